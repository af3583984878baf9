find_package(JPEG REQUIRED)

# The fuzz targets use these too.
add_library(lockstep_data_fixtures STATIC fixtures.cpp pictures.cpp)
target_link_libraries(lockstep_data_fixtures PUBLIC lockstep_test_support lockstep_data PRIVATE JPEG::JPEG ZLIB::ZLIB)

lockstep_test(data USES data
  LINKS lockstep_data_fixtures)
