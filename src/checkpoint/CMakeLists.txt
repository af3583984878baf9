lockstep_room(checkpoint USES core)
