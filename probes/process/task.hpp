#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rankscope/environment.hpp"

/// The kernel's formats for a process.
namespace rankscope::probes {

/// A process or a thread.
struct KernelTask {
  int id = 0;
  int parent = 0;
  std::string name;
  bool runnable = false;  ///< on a CPU or waiting for one
  bool exiting = false;
  bool ended = false;  ///< but not yet reaped
  double cpu_seconds = 0;
  double started_seconds = 0;  ///< since boot
};

/// "/proc/7/`entry`".
std::string proc_path(int pid, std::string_view entry);

/// For a `status` file, and the many like it in /proc and /sys: what follows `key` and a colon or blank on the first
/// line that begins so. Empty if none does.
std::string_view status_field(std::string_view lines, std::string_view key);

/// From a folder such as "/proc/7/task/8". Nothing if it is gone or hidden.
std::optional<KernelTask> read_stat(const std::string& folder);

/// From "NAME=VALUE" entries. Of two with one name the first holds, as for `getenv`.
Environment parse_variables(const std::vector<std::string_view>& entries);

}  // namespace rankscope::probes
