# What pip puts into the Python package's folder. scripts/wheel then adds Open MPI and the libraries.

set(programs lockstep)
if(TARGET lockstep_cuda)
  list(APPEND programs lockstep_cuda cuda_op_check cuda_op_check_module)
endif()
add_custom_target(wheel_programs)
add_dependencies(wheel_programs ${programs})

install(TARGETS ${programs} RUNTIME DESTINATION bin LIBRARY DESTINATION bin)
install(PROGRAMS scripts/lockstep-run DESTINATION bin)
install(DIRECTORY configs DESTINATION .)
