lockstep_room(watchdog USES core system)
