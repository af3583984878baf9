lockstep_room(aten BY_FOLDER USES core graph ops pt2)
