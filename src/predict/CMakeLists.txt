lockstep_room(predict USES setup evaluate)
