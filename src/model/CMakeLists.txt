lockstep_room(model USES core graph data checkpoint ops pt2 aten objective)
