find_package(hwy 1.0 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG 1.6.32 REQUIRED)

lockstep_room(data
  USES core system io tokenizer
  PRIVATE FastFloat::fast_float Utf8proc::Utf8proc ZLIB::ZLIB hwy::hwy JPEG::JPEG PNG::PNG)

set_source_files_properties(augment/resample.cpp PROPERTIES COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
