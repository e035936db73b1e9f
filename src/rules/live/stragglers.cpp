#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/avoidance.hpp"
#include "analysis/nodes.hpp"
#include "analysis/times.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/live/seen_job.hpp"

namespace rankscope::rules::live {
namespace {

using analysis::percent;

constexpr double least_seconds = 1.25;
/// By which the others must wait more than a straggler does. Healthy codes have ranks with a little more to do.
constexpr double least_gap = 0.25;
constexpr double notable_share = 0.2;
constexpr double mostly = 0.9;

struct Waiter {
  SeenRank seen;
  const RankProfile* profile = nullptr;
  double seconds = 0;
  double share = 0;  ///< of them, in which it waited for others
};

/// Leaves out `MPI_Init`, in which ranks wait for the launcher, and the wait in which a job has got stuck, of which
/// other rules tell. A rank that has no core does neither wait nor work.
Times times_at_work(const Snapshot& snapshot, const LiveRank& rank) {
  const RankProfile& profile = *rank.profile;
  Times times = profile.times;
  times.mpi -= profile.starting_seconds;
  times.runnable = 0;
  if (snapshot.run.origin == Origin::run && profile.wait && (!rank.end || rank.end->is_failure())) {
    double& seconds = times[profile.wait->call.state];
    seconds = std::max(seconds - profile.wait->call.seconds, 0.0);
  }
  return times;
}

/// Sorted by their shares. None unless all can be compared.
std::vector<Waiter> find_waiters(const Subject& subject, Outcome& outcome) {
  std::vector<Waiter> waiters;
  for (const SeenRank& seen : subject.analysis.seen) {
    const Fact<RankProfile>& profile = record_of(subject, seen).profile;
    if (!outcome.known(profile, seen.node) || !outcome.applies(profile->has_mpi)) {
      continue;
    }
    if (const Times times = times_at_work(subject.snapshot, record_of(subject, seen)); times.total() >= least_seconds) {
      // Without stacks a rank that runs may be waiting in MPI. Only one that sleeps outside it surely is not.
      const Times shares = times.shares();
      waiters.push_back({seen, &*profile, times.total(),
                         profile->untraced.empty() ? shares.mpi + shares.collectives : 1 - shares.asleep});
    } else {
      outcome.not_checked("the ranks were seen too briefly to compare them");
    }
  }
  std::ranges::stable_sort(waiters, {}, &Waiter::share);
  return waiters;
}

RankState main_work(const Times& shares) {
  return std::ranges::max(all_rank_states, {}, [&](RankState one) { return is_communication(one) ? -1 : shares[one]; });
}

std::string describe_work(const Waiter& rank) {
  const Times shares = rank.profile->times.shares();
  const RankState state = main_work(shares);
  const auto call = std::ranges::find(rank.profile->calls, state, &Call::state);
  return fmt::format("rank {} spends {} of its time {}{}", rank.seen.rank, percent(shares[state]),
                     analysis::describe(state),
                     call == rank.profile->calls.end() ? "" : ", most of it in " + analysis::describe(*call));
}

/// Returns whether its hardware is to blame.
bool add_cause(const Subject& subject, const Waiter& rank, Draft& draft) {
  const RankLocation* const location = subject.analysis.find(rank.seen.rank);
  const std::optional<GpuId> gpu = location != nullptr ? subject.analysis.place(*location).selected : std::nullopt;
  for (const GpuUse& use : subject.snapshot.live->gpus) {
    if (use.throttled_share >= notable_share && gpu && use.pci == gpu->pci &&
        use.host == subject.snapshot.nodes[rank.seen.node].host) {
      draft.blame(rank.seen.node, use.pci.str())
          .note(fmt::format("its GPU {} is slowed{} ({}) for {} of the time", use.pci.str(),
                            use.throttled_mhz ? fmt::format(" to {} MHz", *use.throttled_mhz) : "",
                            join(use.slowdowns, ", "), percent(use.throttled_share)));
      return true;
    }
  }
  if (const Times shares = rank.profile->times.shares(); shares.runnable >= notable_share) {
    if (main_work(shares) != RankState::runnable) {
      draft.note(fmt::format("rank {} waits for a core for {} of its time", rank.seen.rank, percent(shares.runnable)));
    }
    draft.help("give it a core of its own; see cpu-oversubscribed");
  } else if (location != nullptr && subject.analysis.place(*location).far) {
    draft.note(fmt::format("rank {} is far from its GPU {}", rank.seen.rank, gpu->str()))
        .help("bind it beside its GPU; see gpu-remote");
  }
  return false;
}

/// Hosts of several ranks, all of which straggle: uneven work would seldom follow the hosts so exactly.
std::vector<int> slow_hosts(const Snapshot& snapshot, std::span<const Waiter> stragglers) {
  std::map<int, std::size_t> count_by_node;
  for (const Waiter& rank : stragglers) {
    ++count_by_node[rank.seen.node];
  }
  std::vector<int> nodes;
  for (const auto& [node, count] : count_by_node) {
    if (count < 2 || count < snapshot.nodes[node].ranks.size()) {
      return {};
    }
    nodes.push_back(node);
  }
  return nodes;
}

void add_causes(const Subject& subject, std::span<const Waiter> stragglers, Draft& draft) {
  IdSet blamed;
  for (const Waiter& rank : stragglers) {
    draft.on_rank(rank.seen.rank).example([&] { return describe_work(rank); });
    if (add_cause(subject, rank, draft)) {
      blamed.add(rank.seen.node);
    }
  }
  if (const std::vector<int> hosts = slow_hosts(subject.snapshot, stragglers);
      !hosts.empty() && blamed.empty() && !draft.has_help()) {
    const std::string names = format_hosts(analysis::hosts_of(subject.snapshot, hosts));
    draft.note(fmt::format("they are all the ranks of {}, so the host may be slow", names))
        .help(fmt::format(
            "run rankscope node --level full on {}, or see whether the same ranks straggle on other hosts", names));
  } else if (!blamed.empty() && blamed.size() < std::ssize(subject.snapshot.nodes)) {
    draft.help("avoid the host: " +
               analysis::how_to_avoid(subject.snapshot, analysis::hosts_of(subject.snapshot, blamed.ids())).words);
  }
  draft.help(blamed.empty() ? "share the work more evenly between the ranks" : "tell the site that this GPU is slowed");
}

void check_straggler(const Subject& subject, Outcome& outcome) {
  if (live_job(subject, outcome) == nullptr || starts_ranks_elsewhere(subject, outcome) ||
      !outcome.applies(subject.snapshot.run.job.tasks > 1)) {
    return;
  }
  const std::vector<Waiter> waiters = find_waiters(subject, outcome);
  if (waiters.size() < 2) {
    return waiters.empty() ? void() : outcome.not_checked("only one rank was seen");
  }
  const auto untraced = std::ranges::find_if(waiters, [](const Waiter& one) { return !one.profile->untraced.empty(); });
  const Waiter& usual = waiters[waiters.size() / 2];
  // Among more ranks, chance alone takes one further from the rest.
  const double standard_errors = 2 + std::sqrt(2 * std::log(waiters.size()));
  const auto straggles = [&](const Waiter& rank) {
    const double gap = std::hypot(least_gap, standard_errors * analysis::sampling_error(rank.seconds));
    return untraced != waiters.end() ? rank.share <= 1 - mostly && usual.share >= mostly
                                     : rank.share <= std::min(usual.share - gap, usual.share / 2);
  };
  std::vector<Waiter> stragglers;
  std::ranges::copy_if(waiters, std::back_inserter(stragglers), straggles);
  if (stragglers.empty()) {
    return untraced == waiters.end()
               ? outcome.examined()
               : outcome.not_checked("MPI spins while it waits, and " + untraced->profile->untraced);
  }
  const std::size_t others = waiters.size() - stragglers.size();
  const std::string whom = stragglers.size() == 1 ? fmt::format("rank {}", stragglers.front().seen.rank)
                                                  : counted(stragglers.size(), "other");
  Draft& draft = outcome.finding().say(
      untraced != waiters.end()
          ? fmt::format("{} all the time, probably waiting for {}", counted(others, "rank runs", "ranks run"), whom)
          : fmt::format("{} {} of {} time waiting for {}", counted(others, "rank spends", "ranks spend"),
                        percent(usual.share), others == 1 ? "its" : "their", whom));
  add_causes(subject, stragglers, draft);
}

}  // namespace

Rules straggler_rules() {
  return {
      {.id = "rank-straggler",
       .origins = {Origin::watch},
       .summary = "ranks wait for a few others",
       .fires = "Most ranks spend much more of their time waiting in MPI or NCCL than a few others do, so they are "
                "probably waiting for those. A rank is such a straggler if its share of waiting is at most half of "
                "the median rank's, and at least 25 percentage points lower. The finding names the stragglers and "
                "says what they do. Where the facts show a cause, it adds that: a throttled GPU, a shared core, a GPU "
                "in another NUMA domain, or a host all of whose ranks straggle. Without stacks, the rule fires only "
                "for a rank that sleeps outside MPI for 90% of the time while most others run for 90% of it.",
       .silent = "All ranks wait about equally, or the run was so short that the difference could be chance. Time in "
                 "`MPI_Init` is left out. NCCL mostly waits on the GPU, and that counts as GPU time and not as "
                 "waiting for other ranks.",
       .fix = "Mend the cause that the notes name. If there is none, the work is shared unevenly.",
       .check = check_straggler},
  };
}

}  // namespace rankscope::rules::live
