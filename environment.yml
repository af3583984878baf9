# Builds lockstep and runs its tests without root. docs/install.md has the commands.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binutils
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - pkg-config
  - openmpi >=5
  - onednn >=3 omp_*
  - libhwy
  - cli11
  - nlohmann_json
  - fmt
  - xxhash
  - zlib
  - libzip
  - libjpeg-turbo
  - libpng
  - pcre2
  - fast_float
  - libutf8proc
  # For the tests.
  - catch2 >=3
  - python
  - pytest
  - numpy
  - jsonschema
