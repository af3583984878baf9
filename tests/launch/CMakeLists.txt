lockstep_test(launch SOURCES layout_test.cpp mpirun_test.cpp USES launch)
