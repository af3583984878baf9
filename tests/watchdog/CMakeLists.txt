lockstep_test(watchdog USES watchdog)
