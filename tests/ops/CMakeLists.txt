lockstep_test(ops LINKS lockstep_op_test)
