lockstep_room(setup USES core data guard checkpoint ops device model comm runtime observe)
