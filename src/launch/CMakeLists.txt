lockstep_room(launch USES checkpoint comm observe PRIVATE ${CMAKE_DL_LIBS})

cmake_path(GET MPIEXEC_EXECUTABLE PARENT_PATH mpi_bin)
set_source_files_properties(mpirun.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_MPI_BIN="${mpi_bin}")
