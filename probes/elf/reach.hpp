#pragma once

#include <optional>
#include <string>
#include <vector>

#include "probes/elf/process.hpp"
#include "probes/elf/python_traits.hpp"

/// Which files an interpreter opens for a job. Everything here reads; neither interpreter nor script is run.
namespace rankscope::probes::elf {

struct Reach {
  std::string interpreter;
  std::string script;                        ///< empty unless `needed` and `optional` stand for all that it imports
  std::vector<std::string> mpi;              ///< the files that lead to MPI, which are also among the next two
  std::vector<std::string> needed;           ///< in the order of opening
  std::vector<std::string> optional;         ///< the job goes on without those that cannot be loaded
  std::vector<std::string> library_folders;  ///< from which packages open libraries before the files that need them
  std::vector<std::string> not_found;        ///< scripts, modules and packages, whose libraries stay unknown
  ScriptTraits traits;
  std::optional<int> workers;  ///< as `Run::workers`
  bool needs_mpi4py = false;
};

/// An interpreter, with what follows it on the command line.
struct Command {
  std::string interpreter;
  std::vector<std::string> arguments;
};

/// What an interpreter's arguments have it run. Both are empty if it reads its standard input.
struct Script {
  std::string name;  ///< a file or a module
  std::string code;  ///< given on the command line
};

Script python_script(const std::vector<std::string>& arguments);
Script julia_script(const std::vector<std::string>& arguments);

/// How far to read: the user's own scripts, until MPI is found, every import, or also the modules that may be imported.
enum class Extent { own_files, mpi, imports, everything };

/// Nothing unless the program is Python or Julia, or a script whose `#!` line names one.
std::optional<Reach> reach_of(Loaders& loaders, const std::string& program, const std::vector<std::string>& arguments,
                              Extent extent);

Reach python_reach(Loaders& loaders, const Command& command, Extent extent);
Reach julia_reach(Loaders& loaders, const Command& command);

/// For the extension modules of a directory: what the import of each package needs. The interpreter may be empty.
Reach reach_of_modules(Loaders& loaders, const std::string& interpreter, const std::vector<std::string>& modules);

/// The files, after those libraries of `Reach::library_folders` that they would otherwise lack.
std::vector<std::string> with_preloads(Loaders& loaders, const Reach& reach, std::vector<std::string> files);

}  // namespace rankscope::probes::elf
