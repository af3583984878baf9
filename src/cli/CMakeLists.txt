find_package(CLI11 2 REQUIRED)

lockstep_room(cli EXCEPT main.cpp
  USES core data device comm reference cpu observe evaluate train predict generate export planning init launch doctor
  PRIVATE lockstep_cuda_fingerprint lockstep_cuda_loader CLI11::CLI11 ${CMAKE_DL_LIBS})
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")
file(RELATIVE_PATH plugin_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/lockstep)
set_source_files_properties(cuda_plugin.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_PLUGIN_FROM_BIN="${plugin_from_bin}")

add_executable(lockstep main.cpp)
target_include_directories(lockstep PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lockstep PRIVATE lockstep_cli)
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
