find_package(OneDNN 2.6 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(intrinsics <immintrin.h>)
endif()
# Only a `MulAdd` is fused, so that an update gives the same bits on every processor and replicas stay equal.
compiler_profile(cpu OPTIONS -ffp-contract=off HEADERS ${intrinsics} LINKS OpenMP::OpenMP_CXX)

lockstep_room(cpu PROFILE cpu USES core graph ops device PRIVATE OneDNN::OneDNN hwy::hwy OpenMP::OpenMP_CXX)

# Highway compiles a file once for each target. These are the ones worth that time, with the two that run anywhere.
target_compile_definitions(lockstep_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
