lockstep_test(system USES system)
