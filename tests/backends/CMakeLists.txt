add_library(lockstep_op_test STATIC
  op_test/element_cases.cpp op_test/finite_differences.cpp op_test/layer_cases.cpp op_test/op_test.cpp op_test/run.cpp
  op_test/step_cases.cpp op_test/table.cpp op_test/tensors.cpp)
target_include_directories(lockstep_op_test PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(lockstep_op_test PUBLIC lockstep_compile lockstep_reference)
# Unlike other tests, it spends its time in its own loops.
target_compile_options(lockstep_op_test PRIVATE -O1)

find_package(hwy 1.0 REQUIRED)
lockstep_test(backends SOURCES cpu_test.cpp op_test_test.cpp reference_test.cpp USES cpu LINKS lockstep_op_test hwy::hwy)
target_compile_definitions(test_backends PRIVATE LOCKSTEP_OPS_FOLDER="${PROJECT_SOURCE_DIR}/include/lockstep/ops")

# oneDNN picks its instruction set once in a process, and other algorithms with it.
add_test(NAME "backends: oneDNN's kernels agree with the reference without AVX-512"
         COMMAND ${CMAKE_COMMAND} -E env DNNL_MAX_CPU_ISA=AVX2
                 $<TARGET_FILE:test_backends> "the CPU's kernels agree with the reference")
