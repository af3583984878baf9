lockstep_test(core USES core)
