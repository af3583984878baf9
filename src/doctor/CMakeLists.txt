lockstep_room(doctor USES comm launch)

set_source_files_properties(host_checks.cpp PROPERTIES COMPILE_DEFINITIONS
  "LOCKSTEP_VERSION=\"${PROJECT_VERSION}\";LOCKSTEP_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
