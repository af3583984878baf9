find_package(Catch2 REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${Catch2_DIR})
include(Catch)

# With the flags that it has in a build without tests, so that the wheel reuses it.
add_subdirectory(backends/op_test)

# Tests spend their time in the rooms that they call, so optimising them would only slow the build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

add_subdirectory(support)

# lockstep_test(NAME [COST seconds] [SOURCES file...] [USES room...] [LINKS target...])
#
# Declares the Catch2 program `test_NAME`, and makes each of its cases a CTest test. By default, its sources are
# the current folder's `*_test.cpp`. They compile as one unit. CTest starts the tests of the highest COST first.
function(lockstep_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" COST "SOURCES;USES;LINKS")
  list(TRANSFORM test_USES PREPEND lockstep_)
  if(NOT test_SOURCES)
    file(GLOB test_SOURCES CONFIGURE_DEPENDS *_test.cpp)
  endif()
  add_executable(test_${name} ${test_SOURCES})
  compile_in_units(test_${name})
  target_link_libraries(test_${name} PRIVATE lockstep_test_support ${test_USES} ${test_LINKS})
  list(TRANSFORM test_COST PREPEND "COST;")
  catch_discover_tests(test_${name} TEST_PREFIX "${name}: "
                       PROPERTIES TIMEOUT 900 SKIP_REGULAR_EXPRESSION "SKIPPED:" ${test_COST})
endfunction()

# The shared op test in backends/ covers ops and device. The whole-program tests in jobs/ cover the rooms from runtime on.
foreach(folder IN LISTS LOCKSTEP_ROOMS ITEMS backends fuzz jobs op_db)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
