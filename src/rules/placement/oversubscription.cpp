#include <fmt/format.h>

#include <algorithm>

#include "analysis/settings.hpp"
#include "analysis/times.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/live/seen_job.hpp"
#include "rules/placement/like_nodes.hpp"

namespace rankscope::rules::placement {
namespace {

constexpr double notable_share = 0.25;
/// Less may come from a neighbour's start-up, or from rankscope's own.
constexpr double least_queued_seconds = 0.4;

/// Returns whether the nodes have more busy threads than CPUs. Those that a rank's own mask cannot hold are left to
/// cpu-too-few.
bool count_threads(const Subject& subject, const LikeNodes& group, Outcome& outcome) {
  IdSet cpus;
  int threads = 0;
  int within_masks = 0;
  bool is_stated = false;
  for (int rank = 0; rank < group.size(); ++rank) {
    const RankFacts& facts = group.layout.ranks[rank];
    const std::optional<int> stated =
        subject.snapshot.live ? facts.busy_threads : analysis::openmp_threads(group.layout, rank);
    is_stated |= stated.has_value();
    cpus |= facts.cpus;
    threads += stated.value_or(1);
    within_masks += std::min(stated.value_or(1), facts.cpus.size());
  }
  if (subject.snapshot.live ? !is_stated : !outcome.applies(is_stated)) {
    return false;
  }
  outcome.examined();
  if (within_masks > cpus.size()) {
    Draft& draft = outcome.finding("threads").on(group.nodes, IdSet::range(0, group.size() - 1));
    draft.say(ranks_that("has more busy threads than CPUs", "together have more busy threads than CPUs"))
        .example(fmt::format("on {}, {} run {} on {}", group.first_node().host, counted(group.size(), "rank"),
                             counted(threads, "thread"), counted(cpus.size(), "CPU")));
    if (group.size() <= cpus.size() && threads > group.size() && group.resources.cpus == cpus) {
      draft.help(
          fmt::format("set OMP_NUM_THREADS={}, or the program's own option for threads", cpus.size() / group.size()));
    }
    draft.help("start fewer ranks or threads on each node, or give the ranks more CPUs");
  }
  return threads > cpus.size();
}

/// Whether the rank's own threads explain why they wait, which other rules say.
bool crowds_itself(const LiveRank& rank) {
  return std::ranges::any_of(rank.threads, [](const ThreadGroup& group) { return group.busy > group.cpus.size(); });
}

void measure_waits(const Subject& subject, const IdSet& explained, Outcome& outcome) {
  for (const SeenRank& seen : subject.analysis.seen) {
    const LiveRank& rank = live::record_of(subject, seen);
    if (explained.contains(seen.node) || crowds_itself(rank) || !outcome.known(rank.profile, seen.node) ||
        !outcome.known(rank.profile->queued_seconds, seen.node)) {
      continue;
    }
    const double queued = *rank.profile->queued_seconds;
    // A rank that mostly sleeps loses little by what its few busy moments wait.
    const double whole = std::max(rank.profile->busy_seconds, rank.profile->times.total());
    if (queued >= least_queued_seconds && queued >= notable_share * whole) {
      outcome.finding("waits")
          .on_rank(seen.rank)
          .say(ranks_that("waits for a core", "wait for cores"))
          .example([&] {
            return fmt::format("the busy threads of rank {} have no core for {} of the time", seen.rank,
                               analysis::percent(queued / whole));
          })
          .help("look for other processes on these CPUs, or a CPU quota; ask for the cores or the nodes exclusively");
    }
  }
}

void check_oversubscribed(const Subject& subject, Outcome& outcome) {
  std::vector<int> explained;
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    if (count_threads(subject, group, outcome)) {
      explained.insert(explained.end(), group.nodes.begin(), group.nodes.end());
    }
  }
  if (subject.snapshot.live && live::live_job(subject, outcome) != nullptr) {
    measure_waits(subject, IdSet::of(std::move(explained)), outcome);
  }
}

}  // namespace

Rules oversubscription_rules() {
  return {
      {.id = "cpu-oversubscribed",
       .origins = placed,
       .summary = "busy threads have to take turns on a node's cores",
       .fires = "The ranks of a node together have more busy threads than CPUs, whether they are bound or not. Before "
                "a run, the number of threads is taken from `OMP_NUM_THREADS`. In a running job the rule also fires "
                "if a rank's busy threads wait for a core for a quarter of the time and at least 0.4 s, as they do "
                "when another job uses the same CPUs. Threads that spin while they wait for each other can then make "
                "a job a hundred times slower.",
       .silent = "The extra threads are helpers that sleep. A rank whose own CPUs are too few for its threads is "
                 "reported by `cpu-too-few` instead.",
       .fix = "Start no more ranks and threads than there are CPUs, and keep other work off those CPUs.",
       .check = check_oversubscribed},
  };
}

}  // namespace rankscope::rules::placement
