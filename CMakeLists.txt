cmake_minimum_required(VERSION 3.22)
project(lockstep VERSION 0.1.0 DESCRIPTION "A data-parallel trainer that never fails silently" LANGUAGES C CXX)

option(LOCKSTEP_TESTS "Build the tests" ON)
option(LOCKSTEP_FUZZ "Build the fuzzer alone, as scripts/fuzz does" OFF)
option(LOCKSTEP_UNITY "Compile many sources as one unit" ON)
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake ${PROJECT_SOURCE_DIR}/third_party)
include(GNUInstallDirs)
include(CompilerSettings)
include(Dependencies)
include(Rooms)

# A room may use only the rooms before it.
set(LOCKSTEP_ROOMS
    core system io jinja tokenizer graph data guard checkpoint ops pt2 aten objective device model optimizer compile
    watchdog comm backends/reference backends/cpu backends/cuda
    runtime observe setup evaluate train predict generate export planning init launch doctor cli api)
# These and the CPU back end loop over samples, tokens or weights. The others get -O1, which is quicker to compile.
set(LOCKSTEP_HOT_ROOMS core io jinja tokenizer data comm reference runtime)

if(LOCKSTEP_FUZZ)
  include(Fuzzing)
  return()
endif()

foreach(room IN LISTS LOCKSTEP_ROOMS)
  add_subdirectory(src/${room})
endforeach()

if(SKBUILD)
  include(Wheel)
else()
  include(Install)
endif()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
