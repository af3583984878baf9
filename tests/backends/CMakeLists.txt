add_subdirectory(op_test)

find_package(hwy 1.0 REQUIRED)
lockstep_test(backends SOURCES cpu_test.cpp op_test_test.cpp reference_test.cpp USES cpu LINKS lockstep_op_test hwy::hwy)
target_compile_definitions(test_backends PRIVATE LOCKSTEP_OPS_FOLDER="${PROJECT_SOURCE_DIR}/include/lockstep/ops")

# oneDNN picks its instruction set once in a process, and other algorithms with it.
add_test(NAME "backends: oneDNN's kernels agree with the reference without AVX-512"
         COMMAND ${CMAKE_COMMAND} -E env DNNL_MAX_CPU_ISA=AVX2
                 $<TARGET_FILE:test_backends> "the CPU's kernels agree with the reference")
# Catch2 2 exits with 0 when no test has that name.
set_tests_properties("backends: oneDNN's kernels agree with the reference without AVX-512"
                     PROPERTIES PASS_REGULAR_EXPRESSION "All tests passed" TIMEOUT 300)
