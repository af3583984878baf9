if(TARGET lockstep_cuda)
  add_subdirectory(planning)
  add_subdirectory(standins)
endif()
