# The build that scripts/fuzz makes: the rooms that the fuzzer links, under AddressSanitizer, UBSan and libFuzzer.

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -gline-tables-only -D_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})
# From release 18 on, clang mangles some of fmt's templates otherwise than the GCC that built the system's library.
add_compile_options(-fclang-abi-compat=14)

# No parser needs the fast back ends, and the CPU's would need an OpenMP for clang.
list(REMOVE_ITEM LOCKSTEP_ROOMS backends/cpu backends/cuda cli api)
foreach(room IN LISTS LOCKSTEP_ROOMS)
  add_subdirectory(src/${room} EXCLUDE_FROM_ALL)
endforeach()
add_subdirectory(tests/fuzz)
