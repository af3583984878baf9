# The executable and the plugin hand each other C++ objects, so both must come from the same headers. Each carries a
# hash of those. Only one small file holds it, so a new hash compiles nothing else.
set(folders core system graph ops device comm backends/cuda)
list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/include/lockstep/\\0/*.hpp" OUTPUT_VARIABLE patterns)
file(GLOB headers CONFIGURE_DEPENDS ${patterns})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})

set(fingerprint "")
foreach(header IN LISTS headers)
  file(SHA256 ${header} hash)
  string(SHA256 fingerprint "${fingerprint}${hash}")
endforeach()

add_library(lockstep_cuda_fingerprint OBJECT fingerprint.cpp)
target_link_libraries(lockstep_cuda_fingerprint PRIVATE lockstep_comm_world)
target_compile_definitions(lockstep_cuda_fingerprint PRIVATE LOCKSTEP_FINGERPRINT="${fingerprint}")
