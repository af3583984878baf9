# It needs nothing else of the tests, so that the check for a real GPU can be built without them.
add_library(lockstep_op_test STATIC
  attention_cases.cpp decoder_cases.cpp
  element_cases.cpp finite_differences.cpp image_cases.cpp layer_cases.cpp op_test.cpp primitive_cases.cpp run.cpp
  step_cases.cpp table.cpp tensors.cpp token_cases.cpp)
compile_in_units(lockstep_op_test)
target_include_directories(lockstep_op_test PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(lockstep_op_test PUBLIC lockstep_compile lockstep_reference)
# Unlike other tests, it spends its time in its own loops.
target_compile_options(lockstep_op_test PRIVATE -O1)
