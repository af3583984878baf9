lockstep_test(model USES model)
