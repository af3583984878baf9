lockstep_test(io USES io)
