lockstep_room(runtime USES core graph data guard ops device model optimizer compile comm)
