if(NOT TARGET lockstep_cuda)
  return()
endif()

# For scripts/gpu-check. It fails without a GPU, so it is not a CTest test.
add_executable(cuda_op_check op_check.cpp)
target_link_libraries(cuda_op_check PRIVATE lockstep_cuda_objects lockstep_op_test)
set_target_properties(cuda_op_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(planning)
add_subdirectory(standins)
