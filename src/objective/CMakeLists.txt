lockstep_room(objective USES core graph data ops)
