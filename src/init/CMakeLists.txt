lockstep_room(init USES setup predict)
