add_library(lockstep_op_test STATIC
  op_test/element_cases.cpp op_test/finite_differences.cpp op_test/layer_cases.cpp op_test/op_test.cpp op_test/run.cpp
  op_test/step_cases.cpp op_test/table.cpp op_test/tensors.cpp)
target_include_directories(lockstep_op_test PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(lockstep_op_test PUBLIC lockstep_compile lockstep_reference)
# Unlike other tests, it spends its time in its own loops.
target_compile_options(lockstep_op_test PRIVATE -O1)

lockstep_test(backends SOURCES op_test_test.cpp reference_test.cpp LINKS lockstep_op_test)
target_compile_definitions(test_backends PRIVATE LOCKSTEP_OPS_FOLDER="${PROJECT_SOURCE_DIR}/include/lockstep/ops")
