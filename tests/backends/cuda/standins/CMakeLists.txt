find_package(CUDAToolkit REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(Nccl REQUIRED)
include(${PROJECT_SOURCE_DIR}/src/backends/cuda/Sources.cmake)

# A GPU faults on a misaligned load, and AddressSanitizer does not see past the end of an array in shared memory.
set(kernel_checks -fsanitize=alignment,bounds -fno-sanitize-recover=all)
set(kernels ${LOCKSTEP_CUDA_SOURCES})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} tests/large_ops_test.cpp tests/kernels_test.cpp PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-include;kernels/cuda_on_host.hpp;-fno-strict-aliasing;${kernel_checks}")
add_link_options(${kernel_checks})

# A real driver on LD_LIBRARY_PATH must not take the place of the stand-ins.
add_link_options(LINKER:--disable-new-dtags)

# standin_folder(NAME [FLAG...])
#
# Fills the folder NAME with the stand-ins, the CUDA plugin built on them, and an executable that finds that plugin
# beside it. The flags go to the compiler and the linker.
function(standin_folder name)
  add_library(standins_${name} SHARED
    gpu/fault.cpp gpu/gpu.cpp gpu/memory.cpp gpu/scheduler.cpp gpu/settings.cpp
    kernels/block.cpp kernels/fiber.cpp kernels/launch.cpp
    libraries/cublas_lt_descriptors.cpp libraries/cublas_lt_matmul.cpp libraries/cuda_devices.cpp
    libraries/cuda_driver.cpp libraries/cuda_graphs.cpp libraries/cuda_memory.cpp libraries/cuda_streams.cpp
    libraries/cudnn/attention.cpp libraries/cudnn/convolution.cpp libraries/cudnn/norms.cpp libraries/cudnn/plan.cpp
    libraries/nccl_collectives.cpp libraries/nccl_communicator.cpp libraries/nccl_groups.cpp libraries/peers.cpp)
  compile_in_units(standins_${name} BY_FOLDER)
  target_include_directories(standins_${name} PUBLIC . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(standins_${name} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${Nccl_INCLUDE_DIR})
  target_compile_definitions(standins_${name} PRIVATE OMPI_SKIP_MPICXX)
  target_compile_options(standins_${name} PRIVATE -O2 -fno-semantic-interposition ${ARGN})
  target_link_options(standins_${name} PUBLIC ${ARGN})
  target_link_libraries(standins_${name} PRIVATE fmt::fmt MPI::MPI_C)
  # It takes the driver's name, which the executable looks for.
  set_target_properties(standins_${name} PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${name})

  add_library(standin_plugin_${name} SHARED ${LOCKSTEP_CUDA_SOURCES})
  compile_in_units(standin_plugin_${name} BY_FOLDER)
  target_compile_options(standin_plugin_${name} PRIVATE -O1 ${ARGN})
  target_link_options(standin_plugin_${name} PRIVATE LINKER:--no-undefined)
  target_link_libraries(standin_plugin_${name} PUBLIC standins_${name} lockstep_ops lockstep_device lockstep_comm_world
                                               PRIVATE lockstep_cuda_fingerprint)
  set_target_properties(standin_plugin_${name} PROPERTIES OUTPUT_NAME lockstep_cuda LIBRARY_OUTPUT_DIRECTORY ${name})

  # Linked anew rather than copied, since a sanitizer's runtime must be in the process from its start.
  add_executable(standin_lockstep_${name} $<TARGET_OBJECTS:lockstep>)
  target_link_libraries(standin_lockstep_${name} PRIVATE lockstep_cli)
  target_link_options(standin_lockstep_${name} PRIVATE ${ARGN})
  set_target_properties(standin_lockstep_${name} PROPERTIES OUTPUT_NAME lockstep RUNTIME_OUTPUT_DIRECTORY ${name})
endfunction()

standin_folder(plain)
standin_folder(asan -fsanitize=address -g1)

# The plain build runs the same cases in tests/jobs/test_gpu_check.py.
lockstep_test(standins_asan_ops COST 30 SOURCES tests/ops_test.cpp LINKS standin_plugin_asan lockstep_op_test)
# Under AddressSanitizer, these would take too long.
lockstep_test(standins_plain_ops SOURCES tests/large_ops_test.cpp LINKS standin_plugin_plain lockstep_op_test)

add_test(NAME "standins: our own kernels serve where the libraries have only bare products"
         COMMAND ${CMAKE_COMMAND} -E env STANDIN_PLAIN_ONLY=1 $<TARGET_FILE:test_standins_asan_ops> [fallbacks])

# With it beside the executable and the plugin, scripts/gpu-check can be tried on this folder.
add_executable(standin_op_check ../op_check.cpp)
target_link_libraries(standin_op_check PRIVATE standin_plugin_plain lockstep_op_test)
set_target_properties(standin_op_check PROPERTIES OUTPUT_NAME cuda_op_check RUNTIME_OUTPUT_DIRECTORY plain)

add_library(standin_scenario STATIC tests/scenario.cpp)
target_link_libraries(standin_scenario PUBLIC standins_plain lockstep_test_support)

lockstep_test(standins
  SOURCES tests/cublas_lt_test.cpp tests/cudnn_test.cpp tests/kernels_test.cpp tests/memory_test.cpp
          tests/streams_test.cpp
  LINKS standin_scenario)

add_executable(nccl_ranks tests/nccl_ranks.cpp)
target_compile_definitions(nccl_ranks PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(nccl_ranks PRIVATE standin_scenario MPI::MPI_C)
