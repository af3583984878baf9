lockstep_room(model USES core graph data checkpoint ops objective)
