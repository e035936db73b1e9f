#pragma once

#include <map>
#include <string>
#include <vector>

#include "probes/elf/store.hpp"

/// From what the user named to the ELF files that it stands for.
namespace rankscope::probes::elf {

/// The path inside the root. A path of this machine that leads into the root's directory is taken too.
std::string path_inside(const Root& root, const std::string& argument);

/// Refuses what is missing, a script, truncated or not ELF, and names it.
Result<const File*> open_input(Store& store, const std::string& path);

/// Whether it lies below `site-packages` or `dist-packages`.
bool is_installed(std::string_view path);

bool is_python_module(const File& file, std::string_view path);

/// The ELF files below a directory. Links to directories are not followed.
struct Contents {
  std::vector<std::string> programs;
  std::vector<std::string> tools;  ///< programs and modules that are bundled outside the `bin` folders
  std::map<std::string, std::vector<std::string>> modules;  ///< by their interpreter; empty where it is not found
  std::vector<std::string> libraries;  ///< without those of an environment, which count only where they are reached
  std::vector<std::string> unreadable;
};

Result<Contents> scan_directory(Store& store, const std::string& directory);

}  // namespace rankscope::probes::elf
