# compiler_profile(NAME [OPTIONS flag...] [HEADERS header...] [LINKS target...])
#
# Declares flags for `use_profile`, and precompiles with them the standard library's usual headers, fmt and HEADERS.
# GCC takes a precompiled header only under the flags that made it.
function(compiler_profile name)
  cmake_parse_arguments(PARSE_ARGV 1 profile "" "" "OPTIONS;HEADERS;LINKS")
  add_library(profile_${name} INTERFACE)
  target_compile_options(profile_${name} INTERFACE ${profile_OPTIONS})
  if(NOT LOCKSTEP_PRECOMPILE)
    return()
  endif()
  # GCC would start to collect its garbage at 128 MiB, much of which the header fills.
  target_compile_options(profile_${name} INTERFACE --param=ggc-min-heapsize=524288)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(headers_${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(headers_${name} PRIVATE profile_${name} fmt::fmt ${profile_LINKS})
  target_precompile_headers(headers_${name} PRIVATE
    <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional> <set> <span>
    <string> <variant> <vector> <fmt/core.h> ${profile_HEADERS})
  if(CCACHE)
    # ccache would not keep what it makes of a file that CMake wrote a moment ago. No two runs of GCC give the same
    # precompiled header, so another build folder would then find none of the objects.
    set(launcher ${CMAKE_CXX_COMPILER_LAUNCHER})
    list(TRANSFORM launcher REPLACE "^CCACHE_SLOPPINESS=.*" "\\0,include_file_mtime,include_file_ctime")
    set_property(TARGET headers_${name} PROPERTY CXX_COMPILER_LAUNCHER ${launcher})
  endif()
endfunction()

function(use_profile target name)
  get_target_property(options profile_${name} INTERFACE_COMPILE_OPTIONS)
  target_compile_options(${target} PRIVATE ${options})
  if(LOCKSTEP_PRECOMPILE)
    target_precompile_headers(${target} REUSE_FROM headers_${name})
  endif()
endfunction()
