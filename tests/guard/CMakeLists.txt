lockstep_test(guard
  SOURCES bad_steps_test.cpp options_test.cpp ranks_test.cpp scripted_run.cpp stall_test.cpp state_test.cpp verdict_test.cpp
  USES guard)
