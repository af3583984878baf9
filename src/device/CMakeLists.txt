lockstep_room(device USES core graph ops)
