lockstep_room(reference USES core graph ops device)
