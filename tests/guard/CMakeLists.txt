lockstep_test(guard scripted_run.cpp stall_test.cpp state_test.cpp verdict_test.cpp
  USES guard)
