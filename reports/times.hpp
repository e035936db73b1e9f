#pragma once

#include <string>
#include <vector>

#include "reports/phrases.hpp"

/// Where the time of a running job went.
namespace rankscope::reports {

/// A smaller share would be printed as "0%".
constexpr double least_shown_share = 0.005;

/// As the heading of a column: "computing", "MPI".
std::string_view label(RankState state);

/// The states in which any rank was seen, and "computing" in any case.
std::vector<RankState> states_seen(const Analysis& analysis);

/// "MPI_Allreduce from residual: 53%", or that the ranks were not traced; empty if neither applies.
std::string describe_longest_call(const TimeGroup& group, std::size_t limit = std::string::npos);

/// The shares of each group of like ranks, the smallest groups first if not all can be shown.
std::string time_table(const Report& report, std::size_t most_groups);

/// Headings, then a row for each GPU; slowed ones first. Empty without any.
std::vector<Row> gpu_use_rows(const Snapshot& snapshot, std::size_t most_gpus);
std::string gpu_use_table(const Snapshot& snapshot, std::size_t most_gpus);

}  // namespace rankscope::reports
