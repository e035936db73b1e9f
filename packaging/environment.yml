# Everything that the build needs, without root. It needs no MPI.
name: rankscope
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - c-compiler
  - cmake
  - ninja
  - pkg-config
  - libhwloc
  - libxml2-devel
  - zlib
  - spdlog
  - fmt
  - cli11
  - nlohmann_json
  - elfutils
  - zstd
  - liblzma-devel
  - cpp-expected
  - libmicrohttpd
  - tomlplusplus
