lockstep_room(planning USES setup train)
