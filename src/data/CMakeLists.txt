lockstep_room(data
  SOURCES array.cpp array_source.cpp batch.cpp dataset.cpp element_type.cpp file_content.cpp holdout.cpp idx.cpp
          loader.cpp normalize.cpp npy.cpp open_data.cpp options.cpp sampler.cpp synthetic.cpp
  USES core
  PRIVATE ZLIB::ZLIB)

# Converting samples is plain loops over bytes, which GCC leaves scalar at -O2.
target_compile_options(lockstep_data PRIVATE -ftree-vectorize)
