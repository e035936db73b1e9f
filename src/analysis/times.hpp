#pragma once

#include <string>
#include <vector>

#include "rankscope/analysis.hpp"

/// The ranks of a running job, and where their time went.
namespace rankscope::analysis {

/// Clocks of different hosts disagree a little, and a launcher that ends a job does not reach all ranks at once.
constexpr double same_moment_seconds = 0.25;

/// None unless the snapshot has a record for each rank of its nodes.
std::vector<SeenRank> seen_ranks(const Snapshot& snapshot);

/// The earliest first. Under `--kill-after-stall`, whatever the launcher then did to the others is no failure of their
/// own.
std::vector<SeenRank> failed_ranks(const Snapshot& snapshot, std::vector<SeenRank> seen);

/// Of all ranks together.
double sampled_seconds(const Snapshot& snapshot);

/// Two ranks are alike if their shares differ by no more than sampling explains, or by little.
std::vector<TimeGroup> group_times(const Snapshot& snapshot, const std::vector<SeenRank>& seen);

/// The standard error of a share that was sampled for so long, at its worst.
double sampling_error(double seconds);

/// "computing", "in MPI".
std::string_view describe(RankState state);

/// "MPI_Allreduce from residual"; empty if no stack was read.
std::string describe(const Call& call);

/// "53%".
std::string percent(double share);

}  // namespace rankscope::analysis
