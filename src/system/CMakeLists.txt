lockstep_room(system USES core)
