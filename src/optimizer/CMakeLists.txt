lockstep_room(optimizer USES core graph ops device model)
