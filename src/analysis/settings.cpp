#include "analysis/settings.hpp"

#include <algorithm>
#include <set>

#include "knowledge/launchers.hpp"
#include "knowledge/variables.hpp"
#include "rankscope/text.hpp"

namespace rankscope::analysis {
namespace {

/// The folder that holds the MPI library, the `lib` beside the launcher's `bin`, or that of PMIx or PRRTE.
bool is_added_by_launcher(const Snapshot& snapshot, std::string_view entry) {
  const Job& job = snapshot.run.job;
  const std::size_t lib = entry.rfind("/lib");
  if (!knowledge::row_of(job.launcher).adds_library_path || lib == std::string_view::npos) {
    return false;
  }
  const std::string name = lower_case(entry);
  return name.find("pmix") != std::string::npos || name.find("prrte") != std::string::npos ||
         (snapshot.mpi && snapshot.mpi->library.starts_with(std::string(entry) + '/')) ||
         (!job.line.empty() && job.line.front().starts_with(std::string(entry.substr(0, lib)) + "/bin/") &&
          entry.find('/', lib + 1) == std::string_view::npos);
}

}  // namespace

std::vector<const Nic*> nics_in_use(const Topology& topology, const Layout& layout, int local_rank) {
  std::vector<const Nic*> nics;
  for (const std::string_view variable : knowledge::nic_variables()) {
    const std::string list = lookup(layout, local_rank, variable).value_or("");
    if (list.empty() || list.starts_with('^') || !topology.nics || !nics.empty()) {
      continue;
    }
    for (const std::string_view port : split(list, ',')) {
      for (const Nic& nic : *topology.nics) {
        if (nic.fabric && std::ranges::find(nic.names, trim(port.substr(0, port.find(':')))) != nic.names.end()) {
          nics.push_back(&nic);
        }
      }
    }
  }
  return nics;
}

std::optional<std::string> users_library_path(const Snapshot& snapshot, std::string_view value) {
  std::vector<std::string> entries;
  std::set<std::string_view> seen;
  for (const std::string_view entry : split(value, ':')) {
    if (seen.insert(entry).second && !is_added_by_launcher(snapshot, entry)) {
      entries.emplace_back(entry);
    }
  }
  // "DIR:$LD_LIBRARY_PATH" leaves an empty entry where the variable was unset.
  const std::string path = join(entries, ":");
  return path.empty() ? std::nullopt : std::optional(path);
}

std::optional<int> openmp_threads(const Layout& layout, int local_rank) {
  const std::string levels = lookup(layout, local_rank, "OMP_NUM_THREADS").value_or("");
  return parse_integer(trim(std::string_view(levels).substr(0, levels.find(','))));
}

std::string slurm_gpu_binding(const Layout& layout) {
  const std::string bindings = lookup(layout.env, "SLURMD_TRES_BIND").value_or("");
  for (std::string_view binding : split(bindings, '+')) {
    const auto drop = [&](std::string_view prefix) {
      const bool there = binding.starts_with(prefix);
      binding.remove_prefix(there ? prefix.size() : 0);
      return there;
    };
    drop("verbose,");
    if (drop("gres/gpu:") || drop("gpu:")) {
      drop("verbose,");
      return binding == "none" ? "" : std::string(binding);
    }
  }
  return {};
}

bool is_old_slurm(const Layout& layout) {
  const std::string bindings = lookup(layout.env, "SLURMD_TRES_BIND").value_or("");
  return !bindings.empty() && bindings.find("gres/") == std::string::npos;
}

bool without_smt(const Layout& layout) { return lookup(layout.env, "SLURM_THREADS_PER_CORE") == "1"; }

}  // namespace rankscope::analysis
