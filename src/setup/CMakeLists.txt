lockstep_room(setup USES core data guard checkpoint ops device model optimizer comm runtime observe)
