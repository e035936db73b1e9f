#pragma once

#include <string>
#include <vector>

#include "rules/rule.hpp"

/// What the rules of running jobs have in common.
namespace rankscope::rules::live {

/// Null if the job's ranks were not read. The rule is then not checked.
const LiveJob* live_job(const Subject& subject, Outcome& outcome);

inline const LiveRank& record_of(const Subject& subject, const SeenRank& seen) {
  return subject.snapshot.live->ranks.at(seen.index);
}

/// Whether the command only starts the ranks somewhere else, as srun does. The rule is then not checked.
bool starts_ranks_elsewhere(const Subject& subject, Outcome& outcome);

/// "rank 3", "ranks 0-2,5".
std::string name_ranks(const IdSet& ranks);

/// Each with its rank.
using Waits = std::vector<std::pair<int, const Wait*>>;

/// For these ranks, one line for each place in which some of them wait: "ranks 0-6: in MPI_Recv from main, for 12 s".
/// The places of the fewest ranks come first.
std::vector<std::string> describe_waits(const Waits& waits);

/// The check of mpi-not-gpu-aware under `run`.
void check_crash_on_gpu_memory(const Subject& subject, Outcome& outcome);

}  // namespace rankscope::rules::live
