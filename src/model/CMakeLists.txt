lockstep_room(model USES core graph checkpoint ops)
