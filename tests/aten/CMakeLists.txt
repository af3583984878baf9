lockstep_test(aten USES aten)
