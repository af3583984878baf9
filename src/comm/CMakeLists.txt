# What any `World` offers. It needs no MPI, so that the CUDA plugin can link it.
lockstep_room(comm_world SOURCES world.cpp USES core device)

lockstep_room(comm SOURCES options.cpp USES comm_world)
