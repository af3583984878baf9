set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 REQUIRED COMPONENTS CXX)

# What any `World` offers. It needs no MPI, so that the CUDA plugin can link it.
lockstep_room(comm_world ONLY world.cpp USES core system device)

lockstep_room(comm EXCEPT world.cpp USES comm_world watchdog PRIVATE MPI::MPI_CXX)
