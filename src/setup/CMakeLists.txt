lockstep_room(setup USES core graph tokenizer data guard checkpoint ops pt2 aten device model optimizer comm runtime observe)
