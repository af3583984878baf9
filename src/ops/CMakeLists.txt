lockstep_room(ops USES core graph)
