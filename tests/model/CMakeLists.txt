lockstep_test(model SOURCES model_test.cpp schedule_test.cpp USES model)
