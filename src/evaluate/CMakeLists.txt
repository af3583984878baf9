lockstep_room(evaluate USES setup)
