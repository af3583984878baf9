lockstep_room(setup USES core data guard checkpoint ops pt2 device model optimizer comm runtime observe)
