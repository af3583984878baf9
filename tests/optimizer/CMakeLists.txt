lockstep_test(optimizer USES optimizer)
