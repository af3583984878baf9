lockstep_test(launch USES launch)
