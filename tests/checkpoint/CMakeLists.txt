lockstep_test(checkpoint
  SOURCES crash_test.cpp fixtures.cpp init_from_test.cpp resume_test.cpp run_folder_test.cpp safetensors_test.cpp
          store_test.cpp
  USES checkpoint)
