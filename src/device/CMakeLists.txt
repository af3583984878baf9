lockstep_room(device SOURCES host_backend.cpp USES core graph)
