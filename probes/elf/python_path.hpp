#pragma once

#include <string>
#include <vector>

#include "probes/elf/store.hpp"
#include "rankscope/environment.hpp"

namespace rankscope::probes::elf {

/// Where a Python interpreter looks for modules, worked out from its files.
struct PythonPath {
  std::string version;                ///< "3.12"; empty if it is not known
  std::string standard_library;       ///< one of `folders`
  std::vector<std::string> folders;   ///< `sys.path`, without the script's own
  std::vector<std::string> prefixes;  ///< of the virtual environment, user and installation, where they count
};

/// `options` are the letters of the interpreter's options, of which `E`, `I` and `s` matter.
PythonPath python_path(Store& store, const std::string& interpreter, std::string_view options, const Environment& env);

}  // namespace rankscope::probes::elf
