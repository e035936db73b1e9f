#include "analysis/analyse.hpp"

#include <fmt/format.h>

#include <utility>

#include "analysis/links.hpp"
#include "analysis/nodes.hpp"
#include "analysis/rank_map.hpp"
#include "analysis/times.hpp"
#include "rankscope/text.hpp"

namespace rankscope::analysis {
namespace {

std::string describe_unseen(const Snapshot& snapshot, std::size_t ranks) {
  const std::vector<std::string> hosts = absent_hosts(snapshot);
  return fmt::format("only {} of the job's {} left facts in the report's directory{}", ranks,
                     counted(snapshot.run.job.tasks, "rank"),
                     hosts.empty() ? "" : ", and none on " + format_hosts(hosts));
}

/// Only `check` and `run` set out to see the whole job.
std::string describe_unreached(const Snapshot& snapshot) {
  if (snapshot.nodes.empty()) {
    return "no node was examined";
  }
  std::size_t ranks = 0;
  for (const Node& node : snapshot.nodes) {
    ranks += node.ranks.size();
  }
  const int tasks = snapshot.run.job.tasks;
  const bool is_connected = snapshot.mpi && snapshot.mpi->world_size >= tasks;
  if (snapshot.run.origin == Origin::check && snapshot.run.job.launcher == Launcher::pals && !is_connected &&
      std::cmp_less_equal(tasks, snapshot.nodes.front().ranks.size())) {
    return "without MPI it is not known how many ranks PALS started";
  }
  if (snapshot.run.origin == Origin::run && std::cmp_less(ranks, tasks)) {
    return describe_unseen(snapshot, ranks);
  }
  return snapshot.run.origin == Origin::check && std::cmp_less(ranks, tasks)
             ? fmt::format("only {} of the job's {} could be examined", ranks, counted(tasks, "rank"))
             : "";
}

}  // namespace

Analysis analyse(const Snapshot& snapshot, const Policy& policy) {
  Analysis analysis{.classes = map_ranks(snapshot), .unreached = describe_unreached(snapshot)};
  analysis.ranks = locate_ranks(snapshot, analysis.classes);
  analysis.links = assess_links(snapshot, analysis, policy);
  analysis.seen = seen_ranks(snapshot);
  analysis.times = group_times(snapshot, analysis.seen);
  analysis.sampled_seconds = sampled_seconds(snapshot);
  analysis.failed = failed_ranks(snapshot, analysis.seen);
  return analysis;
}

}  // namespace rankscope::analysis
