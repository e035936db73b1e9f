# An installed program still finds the libraries of a module or a conda environment that it was built with.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# A program loads only the libraries that it calls: every rank pays for start-up.
add_link_options(LINKER:--as-needed)

# rankscope_library(NAME PATTERN...): a static library of the files that match, sub-folders included.
function(rankscope_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$")
  add_library(${name} STATIC ${sources})
endfunction()

# rankscope_program(NAME MAIN FOLDER LIBRARY...): a program that lies in FOLDER of both the build and the installation.
# It holds its own C++ library and exports none of it. That shortens its start-up, and leaves a site's modules, and the MPI
# or GPU runtime that it loads, free to bring any other release.
function(rankscope_program name main folder)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${ARGN})
  if(NOT RANKSCOPE_SANITIZE)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS ${name} DESTINATION ${folder})
endfunction()

# rankscope_helper(NAME MAIN LIBRARY...): a program that only rankscope starts.
function(rankscope_helper name main)
  rankscope_program(${name} "${main}" libexec/rankscope ${ARGN})
endfunction()
