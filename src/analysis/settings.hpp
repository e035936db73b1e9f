#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/snapshot.hpp"

/// What a rank's variables ask for.
namespace rankscope::analysis {

/// The fabric NICs that a rank's variables hold it to; none where that is left to the library.
std::vector<const Nic*> nics_in_use(const Topology& topology, const Layout& layout, int local_rank);

/// A value of `LD_LIBRARY_PATH` without what changes nothing: repeated entries, and the MPI's own folders where its
/// launcher adds them. Nothing if no entry is left.
std::optional<std::string> users_library_path(const Snapshot& snapshot, std::string_view value);

/// The threads that `OMP_NUM_THREADS` asks for, at its outer level.
std::optional<int> openmp_threads(const Layout& layout, int local_rank);

/// The GPU binding that Slurm applied, such as "closest" or "per_task:1"; empty if there is none.
std::string slurm_gpu_binding(const Layout& layout);

/// Whether Slurm spells that binding as it did before 23.11, when several bindings worked differently.
bool is_old_slurm(const Layout& layout);

/// Whether the job asked Slurm for one hardware thread of each core.
bool without_smt(const Layout& layout);

}  // namespace rankscope::analysis
