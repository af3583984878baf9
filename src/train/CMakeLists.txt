lockstep_room(train USES setup evaluate)
