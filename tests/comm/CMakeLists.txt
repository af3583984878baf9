lockstep_test(comm SOURCES cores_test.cpp link_test.cpp sum_test.cpp USES comm)

# These two need several ranks, so tests/jobs starts them.
add_executable(comm_collectives collectives_test.cpp)
target_link_libraries(comm_collectives PRIVATE lockstep_test_support lockstep_comm)

add_executable(comm_probe probe.cpp)
target_include_directories(comm_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(comm_probe PRIVATE lockstep_launch)
