lockstep_room(export USES setup)
