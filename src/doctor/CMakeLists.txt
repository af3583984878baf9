lockstep_room(doctor USES comm launch)

target_compile_definitions(lockstep_doctor PRIVATE
  LOCKSTEP_VERSION="${PROJECT_VERSION}" LOCKSTEP_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
