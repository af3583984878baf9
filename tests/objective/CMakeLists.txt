lockstep_test(objective USES objective)
