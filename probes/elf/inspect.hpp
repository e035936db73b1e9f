#pragma once

#include <string>
#include <vector>

#include "rankscope/libraries.hpp"
#include "rankscope/result.hpp"

/// What glibc's loader would do with a file. Everything here reads; nothing is loaded or executed.
namespace rankscope::probes {

struct LibraryRequest {
  std::vector<std::string> files;  ///< programs, libraries and directories
  std::string root;                ///< an unpacked image, which no path or link leaves; empty for this machine
  Environment env;                 ///< whole; only the variables that the library rules read are kept
};

/// An error is bad input: a file that is missing, a script, truncated or not ELF.
Result<Libraries> inspect_libraries(const LibraryRequest& request);

/// The path that a launcher would start: a bare name is looked up on `PATH`, and else lies in the working directory.
std::string find_program(const std::string& name, const Environment& env);

/// Refuses what `inspect_libraries` would, other than a script, and a program that may not be executed. Reads only
/// headers.
Result<> check_program(const std::string& path);

/// A rank's program; for Python and Julia, with what its script opens. What `check_program` would refuse, and a script
/// that cannot be followed, is recorded in `Libraries::app_failure`.
Libraries inspect_program(const std::string& name, const std::vector<std::string>& arguments, const Environment& env);

/// The variables on which a program's `Libraries` depend.
std::vector<std::string> loader_variables();

/// The files that a live process has mapped, its program first. Those that are not ELF are left out.
Libraries inspect_mapped(const LibraryRequest& request);

}  // namespace rankscope::probes
