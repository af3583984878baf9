find_package(CLI11 2 REQUIRED)

lockstep_room(cli EXCEPT main.cpp
  USES core data aten device comm reference cpu observe evaluate train predict generate export planning init launch doctor
  PRIVATE lockstep_cuda_fingerprint lockstep_cuda_loader CLI11::CLI11 ${CMAKE_DL_LIBS})
file(RELATIVE_PATH plugin_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/lockstep)
target_compile_definitions(lockstep_cli PRIVATE
  LOCKSTEP_VERSION="${PROJECT_VERSION}" LOCKSTEP_PLUGIN_FROM_BIN="${plugin_from_bin}")

add_executable(lockstep main.cpp)
target_include_directories(lockstep PRIVATE ${PROJECT_SOURCE_DIR}/src)
link_hot_rooms_first(lockstep)
target_link_libraries(lockstep PRIVATE lockstep_cli)
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
