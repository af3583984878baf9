lockstep_room(graph USES core)
