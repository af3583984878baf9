lockstep_test(comm SOURCES cores_test.cpp link_test.cpp sum_test.cpp USES comm)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 REQUIRED COMPONENTS CXX)

# These two need several ranks, so tests/jobs starts them.
add_executable(comm_collectives collectives_test.cpp)
target_link_libraries(comm_collectives PRIVATE lockstep_test_support lockstep_comm MPI::MPI_CXX)

add_executable(comm_probe probe.cpp)
target_include_directories(comm_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(comm_probe PRIVATE lockstep_launch)
