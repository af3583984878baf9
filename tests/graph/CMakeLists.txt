lockstep_test(graph SOURCES autodiff_test.cpp USES graph ops)
