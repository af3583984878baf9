lockstep_test(observe USES observe)
