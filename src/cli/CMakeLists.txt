find_package(CLI11 2 REQUIRED)

lockstep_room(cli
  SOURCES cuda_plugin.cpp devices.cpp eval.cpp job.cpp launch.cpp replay.cpp train.cpp
  USES core device comm reference cpu observe train launch
  PRIVATE lockstep_cuda_fingerprint CLI11::CLI11 ${CMAKE_DL_LIBS})

add_executable(lockstep main.cpp)
target_include_directories(lockstep PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lockstep PRIVATE lockstep_cli CLI11::CLI11)
target_compile_definitions(lockstep PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
