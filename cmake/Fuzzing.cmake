# The build that scripts/fuzz makes: the rooms that the fuzzer links, under AddressSanitizer, UBSan and libFuzzer.

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -gline-tables-only -D_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})
# clang and the GCC that built the system's fmt mangle the name of its vformat_to differently.
add_compile_definitions(FMT_HEADER_ONLY)

# No parser needs the fast back ends, and the CPU's would need an OpenMP for clang.
list(REMOVE_ITEM LOCKSTEP_ROOMS backends/cpu backends/cuda cli api)
foreach(room IN LISTS LOCKSTEP_ROOMS)
  add_subdirectory(src/${room} EXCLUDE_FROM_ALL)
endforeach()
add_subdirectory(tests/fuzz)
