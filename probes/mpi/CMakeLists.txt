rankscope_library(mpi_stack stack.cpp)
target_link_libraries(mpi_stack PUBLIC model)
target_link_libraries(probes INTERFACE mpi_stack)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/stack\\.cpp$")
rankscope_helper(mpi-worker "${sources}" mpi_stack measure ccl launcher ${CMAKE_DL_LIBS})
add_dependencies(probes mpi-worker)

# The worker shares its process with the user's MPI, which may need other releases of any library. So it loads only
# the C library, exports no C++, and has no search path for that MPI to inherit.
set_target_properties(mpi-worker PROPERTIES SKIP_BUILD_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF)
target_link_options(mpi-worker PRIVATE LINKER:--export-dynamic-symbol=PMIx_*
  LINKER:--enable-new-dtags LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
