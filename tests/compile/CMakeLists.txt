lockstep_test(compile SOURCES compile_test.cpp gradient_layout_test.cpp USES compile)
