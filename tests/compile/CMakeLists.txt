lockstep_test(compile USES compile)
