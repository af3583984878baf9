lockstep_room(generate USES setup)
