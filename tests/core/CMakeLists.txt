lockstep_test(core SOURCES config_test.cpp files_test.cpp random_test.cpp text_test.cpp USES core)
