find_package(ZLIB REQUIRED)
set(targets target.cpp config_specimens.cpp data_specimens.cpp launch_specimens.cpp model_specimens.cpp
  run_specimens.cpp template_specimens.cpp ../pt2/specimen.cpp)
set(rooms jinja data guard checkpoint aten model optimizer comm observe launch)

if(LOCKSTEP_FUZZ)
  find_package(JPEG REQUIRED)
  add_executable(fuzz libfuzzer.cpp ${targets} ../data/fixtures.cpp ../data/pictures.cpp ../support/helpers.cpp)
  target_include_directories(fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM rooms PREPEND lockstep_)
  target_link_libraries(fuzz PRIVATE ${rooms} JPEG::JPEG ZLIB::ZLIB)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
else()
  lockstep_test(fuzz SOURCES mutation_test.cpp ${targets} USES ${rooms} LINKS lockstep_data_fixtures ZLIB::ZLIB)
  # Only scripts/fuzz links it, but this keeps it compiling.
  add_library(fuzz_entry_points OBJECT libfuzzer.cpp)
  target_link_libraries(fuzz_entry_points PRIVATE lockstep_data_fixtures)
endif()
