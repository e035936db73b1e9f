rankscope_library(elf_probe *.cpp)
target_link_libraries(elf_probe PUBLIC process PRIVATE ccl system PkgConfig::libelf PkgConfig::zstd toml_headers)
target_link_libraries(probes INTERFACE elf_probe)
