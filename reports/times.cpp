#include "reports/times.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analysis/times.hpp"
#include "rankscope/text.hpp"
#include "reports/terminal.hpp"

namespace rankscope::reports {
namespace {

using analysis::percent;

constexpr std::size_t widest_ranks = 20;
constexpr std::size_t widest_call = 56;

Row row_of(const TimeGroup& group, const std::vector<RankState>& states) {
  Row row{shorten(group.ranks.str(), widest_ranks)};
  for (const RankState state : states) {
    const double share = group.shares[state];
    row.push_back(fmt::format("{:>{}}", share < least_shown_share ? "-" : percent(share),
                              std::max<std::size_t>(label(state).size(), 4)));
  }
  row.push_back(describe_longest_call(group, widest_call));
  return row;
}

}  // namespace

std::string_view label(RankState state) {
  constexpr std::array labels{"computing", "GPU", "MPI", "NCCL", "asleep", "waiting for a core"};
  return labels.at(static_cast<std::size_t>(state));
}

std::vector<RankState> states_seen(const Analysis& analysis) {
  std::vector<RankState> states;
  std::ranges::copy_if(all_rank_states, std::back_inserter(states), [&](RankState state) {
    return state == RankState::compute || std::ranges::any_of(analysis.times, [&](const TimeGroup& group) {
             return group.shares[state] >= least_shown_share;
           });
  });
  return states;
}

std::string describe_longest_call(const TimeGroup& group, std::size_t limit) {
  if (!group.traced) {
    return "not traced, so computing includes MPI";
  }
  return group.call ? fmt::format("{}: {}", shorten(analysis::describe(*group.call), limit), percent(group.call_share))
                    : "";
}

std::string time_table(const Report& report, std::size_t most_groups) {
  std::vector<TimeGroup> groups = report.analysis.times;
  if (groups.empty()) {
    return {};
  }
  const std::size_t left = groups.size() - std::min(groups.size(), most_groups);
  if (left > 0) {
    // The largest shows what is usual, and the smallest what is not.
    std::ranges::stable_sort(groups, {}, [](const TimeGroup& group) { return group.ranks.size(); });
    std::ranges::rotate(groups, groups.end() - 1);
    groups.resize(most_groups);
  }
  const std::vector<RankState> states = states_seen(report.analysis);
  std::vector<Row> rows{{"ranks"}};
  std::ranges::transform(states, std::back_inserter(rows.front()),
                         [](RankState state) { return fmt::format("{:>4}", label(state)); });
  std::ranges::transform(groups, std::back_inserter(rows),
                         [&](const TimeGroup& group) { return row_of(group, states); });
  return format_table(rows) + (left > 0 ? fmt::format("... and {} of ranks\n", counted(left, "more group")) : "");
}

std::vector<Row> gpu_use_rows(const Snapshot& snapshot, std::size_t most_gpus) {
  if (!snapshot.live || snapshot.live->gpus.empty()) {
    return {};
  }
  std::vector<GpuUse> gpus = snapshot.live->gpus;
  std::ranges::stable_sort(gpus, std::greater(), &GpuUse::throttled_share);
  gpus.resize(std::min(gpus.size(), most_gpus));
  std::vector<Row> rows{{"host", "GPU", "busy", "peak memory", "slowed"}};
  for (const GpuUse& gpu : gpus) {
    rows.push_back({gpu.host, gpu.pci.str(), gpu.busy_share ? percent(*gpu.busy_share) : "?",
                    gpu.peak_bytes ? format_bytes(*gpu.peak_bytes) : "?",
                    gpu.slowdowns.empty()
                        ? "-"
                        : fmt::format("{} ({})", percent(gpu.throttled_share), join(gpu.slowdowns, ", "))});
  }
  return rows;
}

std::string gpu_use_table(const Snapshot& snapshot, std::size_t most_gpus) {
  const std::vector<Row> rows = gpu_use_rows(snapshot, most_gpus);
  const std::size_t left = rows.empty() ? 0 : snapshot.live->gpus.size() + 1 - rows.size();
  return format_table(rows) + (left > 0 ? fmt::format("... and {}\n", counted(left, "more GPU")) : "");
}

}  // namespace rankscope::reports
