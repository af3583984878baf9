find_package(hwy 1.0 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
lockstep_test(backends SOURCES cpu_test.cpp op_test_test.cpp openmp_test.cpp precision_test.cpp reference_test.cpp
  USES cpu LINKS lockstep_op_test hwy::hwy OpenMP::OpenMP_CXX)
target_compile_definitions(test_backends PRIVATE LOCKSTEP_OPS_FOLDER="${PROJECT_SOURCE_DIR}/include/lockstep/ops")

# oneDNN reads this limit once in a process, and our own products in bf16 follow it.
foreach(isa AVX2 AVX512_CORE_BF16)
  set(name "backends: the CPU's kernels agree with the reference with at most ${isa}")
  add_test(NAME "${name}" COMMAND ${CMAKE_COMMAND} -E env DNNL_MAX_CPU_ISA=${isa} $<TARGET_FILE:test_backends> [by_isa])
  # Catch2 2 exits with 0 when no test has the tag.
  set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "All tests passed .* in 4 test cases" TIMEOUT 300)
endforeach()
