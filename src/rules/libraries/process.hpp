#pragma once

#include <string>
#include <vector>

#include "rules/libraries/architecture.hpp"
#include "rules/rule.hpp"

namespace rankscope::rules::libraries {

/// A loaded file that plays a role, such as that of MPI.
struct Part {
  int load = 0;
  const Library* library = nullptr;
  const Component* component = nullptr;
};
using Parts = std::vector<Part>;

/// One process of the application, as all ranks with the same libraries and system would run it.
struct Process {
  const Snapshot& snapshot;
  const Libraries& libraries;
  const Closure& closure;
  const Fact<System>& system;
  const std::vector<int>& nodes;
  const IdSet& local_ranks;

  const Library& library(int load) const { return libraries.objects[closure.loads[load].object]; }
  int size() const { return static_cast<int>(closure.loads.size()); }
  Parts parts(Role role) const;
  /// Whether it is to run on these nodes. If not, they only hold its files, as a login node does.
  bool runs_here() const { return !local_ranks.empty(); }

  /// The first needed library that was not found, among the GPU driver's or among the others. Null if there is none.
  const Library* missing(bool of_driver) const;

  /// Without its directory, so that causes stay the same when a tree is moved.
  std::string short_name(int load) const;
  /// "./app -> libfoo.so -> libbar.so".
  std::string chain(int load) const;
  /// "Open MPI 4.1.4 (/usr/lib/libmpi.so.40): ./app -> libmpi.so.40".
  std::string describe(const Part& part) const;

  /// Those that the user named, or else those of the nodes, each kind once.
  std::vector<Architecture> gpus() const;
  /// The system's, in whatever state. Null if it is not known.
  const Runtime* runtime(Vendor vendor) const;
  bool is_set(std::string_view variable) const;

  /// The finding for this cause, with the process's ranks added.
  Draft& finding(Outcome& outcome, const std::string& cause) const {
    return outcome.finding(cause).on(nodes, local_ranks);
  }
};

/// Why the ranks with these libraries could not start their program; empty if they could.
std::string why_unusable(const Snapshot& snapshot, const Libraries& libraries);

/// Whether the program of these ranks was read. If not, the rule is not checked on their nodes.
bool was_read(const Snapshot& snapshot, const LibraryGroup& group, Outcome& outcome);

/// What a rule must know of a process to pass it. Each includes the one before.
enum class Needs {
  program,
  library_names,  ///< which an interpreter chooses only as it runs
  library_files,
};

using ProcessCheck = void (*)(const Process&, Outcome&);
void check_each_process(const Subject& subject, Outcome& outcome, ProcessCheck check, Needs needs);

/// A rule's `check`, from one that looks at a single process.
template <ProcessCheck check, Needs needs = Needs::library_files>
void each_process(const Subject& subject, Outcome& outcome) {
  check_each_process(subject, outcome, check, needs);
}

/// The finding for files that should not be in one process: "./app loads `what`".
Draft& report_mix(const Process& process, Outcome& outcome, const Parts& parts, std::string_view what);

/// MPI libraries carry kernels for the GPUs that they support, and run without them.
bool has_own_kernels(const Library& library);

/// These come with the kernel driver, and container runtimes mount them in.
bool is_driver_library(std::string_view name);

}  // namespace rankscope::rules::libraries
