lockstep_test(data
  SOURCES dataset_test.cpp fixtures.cpp idx_test.cpp loader_test.cpp mutation_test.cpp npy_test.cpp options_test.cpp
          sampler_test.cpp synthetic_test.cpp
  USES data
  LINKS ZLIB::ZLIB)
