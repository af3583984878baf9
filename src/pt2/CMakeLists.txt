lockstep_room(pt2 USES core io)
