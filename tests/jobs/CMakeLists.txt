# The first python3 on the PATH is often a private one, which does not see the system's packages.
foreach(candidate python3 /usr/bin/python3)
  if(NOT LOCKSTEP_TEST_PYTHON)
    execute_process(COMMAND ${candidate} -c "import numpy, pytest, sys; print(sys.executable, end='')"
                    OUTPUT_VARIABLE python ERROR_QUIET)
    set(LOCKSTEP_TEST_PYTHON "${python}" CACHE FILEPATH "A Python that has pytest and numpy" FORCE)
  endif()
endforeach()
if(NOT LOCKSTEP_TEST_PYTHON)
  message(FATAL_ERROR "The tests need a Python with pytest and numpy (python3-pytest and python3-numpy). "
                      "Install them, or configure with -DLOCKSTEP_TESTS=OFF.")
endif()

add_library(count_allocations MODULE count_allocations.cpp)
add_library(slow_finalize MODULE slow_finalize.cpp)
add_library(slow_disk MODULE slow_disk.cpp)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 REQUIRED COMPONENTS CXX)
add_library(die_in_mpi MODULE die_in_mpi.cpp)
target_link_libraries(die_in_mpi PRIVATE MPI::MPI_CXX)
find_package(OneDNN REQUIRED)
add_library(wrong_kernel MODULE wrong_kernel.cpp)
target_link_libraries(wrong_kernel PRIVATE OneDNN::OneDNN)
add_library(slow_steps MODULE slow_steps.cpp)
add_library(lost_sigterm MODULE lost_sigterm.cpp)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" name ${file})
  # pytest prunes the folders of earlier runs, so runs side by side each get their own.
  add_test(NAME "jobs: ${name}"
           COMMAND ${LOCKSTEP_TEST_PYTHON} -m pytest ${file} --basetemp ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set_tests_properties("jobs: ${name}" PROPERTIES
    ENVIRONMENT LOCKSTEP_BUILD_DIR=${PROJECT_BINARY_DIR} TIMEOUT 900 SKIP_RETURN_CODE 77
    COST 10)
endforeach()

# CTest starts the costliest first, so that no core waits for one of them at the end.
set_tests_properties("jobs: gpu_check" "jobs: guard_false_alarms" "jobs: stop_requests" "jobs: slurm_stops"
  PROPERTIES COST 100)
