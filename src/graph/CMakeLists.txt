lockstep_room(graph SOURCES autodiff.cpp graph.cpp op.cpp USES core)
