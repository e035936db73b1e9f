cmake_minimum_required(VERSION 3.22)
# On a Cray, CMake would pick the CC wrapper, which links that machine's MPI and GTL into every program.
if(DEFINED ENV{CRAYPE_VERSION} AND NOT DEFINED ENV{CXX} AND NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER gcc)
  set(CMAKE_CXX_COMPILER g++)
endif()
project(rankscope VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Finds out why a multi-GPU MPI job crashes or crawls")

option(RANKSCOPE_TESTS "Build the tests and benchmarks" OFF)
option(RANKSCOPE_WERROR "Treat compiler warnings as errors" OFF)
option(RANKSCOPE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${RANKSCOPE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE MATCHES Rel)
  # GCC's optimiser raises both inside the standard library's own std::string.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(RANKSCOPE_SANITIZE)
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=address,undefined -fno-sanitize-recover=all")
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw>=0.188)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

# toml++ is compiled in, though Debian's target names a shared library.
add_library(toml_headers INTERFACE)
target_include_directories(toml_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)

include(cmake/targets.cmake)

rankscope_library(model src/model/*.cpp src/knowledge/*.cpp)
target_include_directories(model PUBLIC include src ${PROJECT_SOURCE_DIR})
target_link_libraries(model PUBLIC fmt::fmt tl::expected)

add_subdirectory(probes)
add_subdirectory(reports)
add_subdirectory(src)
include(cmake/package.cmake)

if(RANKSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
