# The build that scripts/fuzz makes: the rooms that parse files, under AddressSanitizer, UBSan and libFuzzer.

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -gline-tables-only -D_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})

# Most of the time would go into reading the same headers for each file.
function(share_headers_with target)
  if(NOT TARGET common_headers)
    file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
    add_library(common_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
    target_link_libraries(common_headers PRIVATE fmt::fmt)
    target_precompile_headers(common_headers PRIVATE <algorithm> <cmath> <filesystem> <functional> <map> <memory>
                              <optional> <set> <span> <unordered_map> <variant> <vector> <fmt/format.h>)
  endif()
  target_precompile_headers(${target} REUSE_FROM common_headers)
endfunction()

foreach(room core system io tokenizer graph data guard checkpoint ops objective device model watchdog comm observe launch)
  add_subdirectory(src/${room} EXCLUDE_FROM_ALL)
  share_headers_with(lockstep_${room})
endforeach()
add_subdirectory(tests/fuzz)
