#include "analysis/times.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>

#include "knowledge/sampling.hpp"

namespace rankscope::analysis {
namespace {

constexpr std::size_t most_groups = 32;
constexpr double least_difference = 0.1;

struct Members {
  Times first_shares;
  bool traced = true;
  std::vector<int> ranks;
  Times times;
  std::map<std::tuple<RankState, std::string_view, std::string_view>, double> seconds_by_call;
};

double distance(const Times& one, const Times& other) {
  double largest = 0;
  for (const RankState state : all_rank_states) {
    largest = std::max(largest, std::abs(one[state] - other[state]));
  }
  return largest;
}

Members& group_for(const RankProfile& profile, std::vector<Members>& groups) {
  const Members own{profile.times.shares(), profile.untraced.empty()};
  const auto distance_to = [&](const Members& group) {
    return distance(group.first_shares, own.first_shares) + (group.traced == own.traced ? 0 : 1);
  };
  const auto nearest = std::ranges::min_element(groups, {}, distance_to);
  const double tolerance =
      std::clamp(2 * sampling_error(profile.times.total()), least_difference, 2 * least_difference);
  const bool is_near =
      nearest != groups.end() && distance_to(*nearest) <= (groups.size() < most_groups ? tolerance : 0.99);
  return is_near ? *nearest : groups.emplace_back(own);
}

TimeGroup summary_of(const Members& members) {
  TimeGroup group{IdSet::of(members.ranks), members.times.shares(), members.traced};
  const auto longest =
      std::ranges::max_element(members.seconds_by_call, {}, [](const auto& one) { return one.second; });
  if (longest != members.seconds_by_call.end()) {
    const auto& [state, function, caller] = longest->first;
    group.call = {state, std::string(function), std::string(caller), longest->second};
    group.call_share = longest->second / members.times.total();
  }
  return group;
}

}  // namespace

std::vector<SeenRank> seen_ranks(const Snapshot& snapshot) {
  std::vector<SeenRank> seen;
  for (int node = 0; snapshot.live && node < std::ssize(snapshot.nodes); ++node) {
    for (const int rank : snapshot.nodes[node].ranks) {
      seen.push_back({rank, node, static_cast<int>(seen.size())});
    }
  }
  return snapshot.live && seen.size() == snapshot.live->ranks.size() ? seen : std::vector<SeenRank>();
}

std::vector<SeenRank> failed_ranks(const Snapshot& snapshot, std::vector<SeenRank> seen) {
  const auto end_of = [&](const SeenRank& rank) -> const auto& { return snapshot.live->ranks[rank.index].end; };
  std::erase_if(seen, [&](const SeenRank& rank) { return !end_of(rank) || !end_of(rank)->is_failure(); });
  double stall = std::numeric_limits<double>::infinity();
  for (const SeenRank& rank : seen) {
    stall = end_of(rank)->cause == KillCause::stall ? std::min(stall, end_of(rank)->at) : stall;
  }
  std::erase_if(seen, [&](const SeenRank& rank) { return end_of(rank)->at > stall - same_moment_seconds; });
  // A rank's own failure is likelier to be the cause than a signal that another got at the same moment.
  std::ranges::stable_sort(seen, {}, [&](const SeenRank& rank) {
    const RankEnd& end = *end_of(rank);
    const bool may_follow = end.kind == EndKind::killed && end.cause == KillCause::signal && end.signal == "SIGTERM";
    return end.at + (may_follow ? same_moment_seconds : 0);
  });
  return seen;
}

double sampled_seconds(const Snapshot& snapshot) {
  double seconds = 0;
  for (std::size_t step = 0; snapshot.live && step < snapshot.live->timeline.steps.size(); ++step) {
    seconds += snapshot.live->timeline.steps[step].total();
  }
  return seconds;
}

std::vector<TimeGroup> group_times(const Snapshot& snapshot, const std::vector<SeenRank>& seen) {
  std::vector<Members> groups;
  for (const SeenRank& rank : seen) {
    if (const Fact<RankProfile>& profile = snapshot.live->ranks[rank.index].profile;
        profile && profile->times.total() > 0) {
      Members& group = group_for(*profile, groups);
      group.ranks.push_back(rank.rank);
      group.times += profile->times;
      for (const Call& call : profile->calls) {
        group.seconds_by_call[{call.state, call.function, call.caller}] += call.seconds;
      }
    }
  }
  std::vector<TimeGroup> summaries;
  std::ranges::transform(groups, std::back_inserter(summaries), summary_of);
  return summaries;
}

double sampling_error(double seconds) {
  // Each sample weighs as much as its period.
  double squared_weights = 0;
  for (double from = 0; const auto& [until, period] : knowledge::sampling_phases) {
    squared_weights += (std::clamp(seconds, from, until) - from) * period;
    from = until;
  }
  return seconds > 0 ? 0.5 * std::sqrt(squared_weights) / seconds : 0.5;
}

std::string_view describe(RankState state) {
  constexpr std::array words{"computing", "waiting for its GPU", "in MPI",
                             "in NCCL",   "asleep or in I/O",    "waiting for a core"};
  return words.at(static_cast<std::size_t>(state));
}

std::string describe(const Call& call) {
  return call.caller.empty() ? call.function : call.function + " from " + call.caller;
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

}  // namespace rankscope::analysis
