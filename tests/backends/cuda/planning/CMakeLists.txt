lockstep_test(cuda_planning SOURCES planning_test.cpp USES cuda_objects data model LINKS lockstep_op_test)
target_compile_definitions(test_cuda_planning PRIVATE LOCKSTEP_CONFIGS="${PROJECT_SOURCE_DIR}/configs"
                                                      H100_PROPERTIES="${CMAKE_CURRENT_SOURCE_DIR}/h100.json")
