lockstep_room(compile USES core graph ops device)
