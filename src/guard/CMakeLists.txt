lockstep_room(guard USES core)
