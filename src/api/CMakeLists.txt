# The one library that is installed. It holds all the rooms, and shows only `lockstep::api`.
add_library(lockstep_api SHARED program_source.cpp trainer.cpp)
target_include_directories(lockstep_api PRIVATE ${PROJECT_SOURCE_DIR}/src
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(lockstep_api PUBLIC cxx_std_20)
link_hot_rooms_first(lockstep_api)
target_link_libraries(lockstep_api PRIVATE lockstep_cli)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(lockstep_api PRIVATE LINKER:--no-undefined LINKER:--version-script=${exports})
set_target_properties(lockstep_api PROPERTIES
  OUTPUT_NAME lockstep EXPORT_NAME api SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
