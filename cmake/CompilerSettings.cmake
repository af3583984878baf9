set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The CUDA plugin links the lower rooms too.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Installed files keep finding the libraries of a conda environment or a CUDA toolkit.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The hot loops are vectorised by hand, so -O3 would buy compile time only.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Only ccache is known to cope with GCC's precompiled headers, so another launcher gets none.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CXX_COMPILER_LAUNCHER AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  set(LOCKSTEP_PRECOMPILE ON)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts in different folders share their cache entries. In the depend mode, a miss costs no
  # extra run of the preprocessor.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

# Designated initialisers leave fields at their defaults on purpose, hence the one exception.
set(LOCKSTEP_WARNINGS -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  # GCC 12 sees overlapping copies in ordinary uses of std::string (its bug 105329).
  list(APPEND LOCKSTEP_WARNINGS -Wno-restrict)
endif()
if(LOCKSTEP_WERROR)
  list(APPEND LOCKSTEP_WARNINGS -Werror)
endif()
# They cost a tenth of the time, which a user's build is spared. The wheel's has them, to reuse the tests' objects.
if(LOCKSTEP_TESTS OR LOCKSTEP_WERROR OR SKBUILD)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${LOCKSTEP_WARNINGS}>")
endif()
