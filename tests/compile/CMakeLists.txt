lockstep_test(compile USES compile LINKS lockstep_op_test)
