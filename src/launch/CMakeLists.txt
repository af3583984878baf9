lockstep_room(launch USES io checkpoint comm observe PRIVATE ${CMAKE_DL_LIBS})

cmake_path(GET MPIEXEC_EXECUTABLE PARENT_PATH mpi_bin)
target_compile_definitions(lockstep_launch PRIVATE LOCKSTEP_MPI_BIN="${mpi_bin}")
