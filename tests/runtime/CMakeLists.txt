lockstep_test(runtime USES runtime reference)
