#include <algorithm>
#include <ranges>

#include "analysis/times.hpp"
#include "rankscope/text.hpp"
#include "reports/html/parts.hpp"
#include "reports/phrases.hpp"
#include "reports/times.hpp"

namespace rankscope::reports::html {
namespace {

using analysis::percent;

/// Up to so many ranks get a bar each; more are drawn in groups.
constexpr std::size_t most_single_ranks = 16;
constexpr std::size_t most_gpus = 32;
constexpr std::size_t most_stacks = 30;
constexpr std::size_t widest_ranks = 40;

Markup segments(const Times& shares, std::string_view side) {
  Markup parts;
  for (const RankState state : all_rank_states) {
    if (shares[state] > 0.001) {
      parts += markup("<i class='{}' style='{}:{:.1f}%' title='{}: {}'></i>", name_of(state), side, 100 * shares[state],
                      label(state), percent(shares[state]));
    }
  }
  return parts;
}

Markup legend(const Analysis& analysis) {
  Markup keys;
  for (const RankState state : states_seen(analysis)) {
    keys += markup("<span><i class='{}'></i>{}</span>", name_of(state), label(state));
  }
  return markup("<p class='states'>{}</p>", keys);
}

Markup share_row(const TimeGroup& group) {
  std::vector<std::string> words;
  for (const RankState state : all_rank_states) {
    if (group.shares[state] >= least_shown_share) {
      words.push_back(fmt::format("{} {}", label(state), percent(group.shares[state])));
    }
  }
  return markup(
      "<tr><td>{}</td><td class='shares'><div class='states' role='img' "
      "aria-label='{}'>{}</div><small>{}</small></td><td>{}</td></tr>",
      shorten(group.ranks.str(), widest_ranks), join(words, ", "), segments(group.shares, "width"), join(words, ", "),
      describe_longest_call(group));
}

Markup by_rank(const Report& report) {
  Markup rows;
  const std::vector<SeenRank>& seen = report.analysis.seen;
  for (const SeenRank& rank : seen.size() <= most_single_ranks ? seen : std::vector<SeenRank>()) {
    std::ranges::for_each(analysis::group_times(report.snapshot, {rank}),
                          [&](const TimeGroup& own) { rows += share_row(own); });
  }
  if (rows.empty()) {
    std::ranges::for_each(report.analysis.times, [&](const TimeGroup& group) { rows += share_row(group); });
  }
  return card("By rank",
              legend(report.analysis) + table("Time by rank", {"ranks", "shares", "longest call"}, rows, "calls"));
}

Markup over_time(const Report& report) {
  const Timeline& timeline = report.snapshot.live->timeline;
  Markup columns;
  for (const Times& step : timeline.steps) {
    columns += markup("<div>{}</div>", segments(step.shares(), "height"));
  }
  return timeline.steps.size() < 2
             ? Markup()
             : card("All ranks over time",
                    markup("<div class='timeline states' role='img' aria-label='The shares over time'>{}</div>"
                           "<p class='aside ends'><span>0 s</span><span>{} s</span></p>",
                           columns, format_figure(timeline.step_seconds * timeline.steps.size())));
}

Markup gpus(const Snapshot& snapshot) {
  return card("GPUs", text_table("GPUs", gpu_use_rows(snapshot, most_gpus)) +
                          left_out(snapshot.live->gpus.size(), most_gpus, "GPUs"));
}

Markup frame_list(const std::vector<Frame>& frames) {
  Markup items;
  for (const Frame& frame : frames) {
    items += markup("<li><code>{}</code> <small>{}</small></li>", frame.function,
                    frame.path.empty() ? frame.library : fmt::format("{}:{}", frame.path, frame.line));
  }
  return markup("<ol class='frames'>{}</ol>", items);
}

Markup stacks(const Report& report) {
  const double total = report.analysis.sampled_seconds;
  Markup rows;
  for (const SampledStack& stack : report.snapshot.live->stacks | std::views::take(most_stacks)) {
    if (!stack.frames.empty() && stack.seconds >= least_shown_share * total && total > 0) {
      const Frame& top = stack.frames.front();
      rows += markup("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>", percent(stack.seconds / total),
                     label(stack.state), shorten(stack.ranks.str(), widest_ranks),
                     folded(top.function.empty() ? top.library : top.function, frame_list(stack.frames)));
    }
  }
  return rows.empty() ? rows
                      : card("Merged stacks",
                             table("Merged stacks", {"of all time", "state", "ranks", "stack, innermost first"}, rows));
}

Markup crash(const Report& report) {
  for (const SeenRank& failed : report.analysis.failed) {
    if (const std::vector<Frame>& stack = report.snapshot.live->ranks[failed.index].end->stack; !stack.empty()) {
      return card(fmt::format("Where rank {} died", failed.rank), frame_list(stack));
    }
  }
  return {};
}

}  // namespace

Markup time_section(const Report& report) {
  return report.analysis.times.empty()
             ? crash(report)
             : crash(report) + by_rank(report) + over_time(report) + gpus(report.snapshot) + stacks(report);
}

}  // namespace rankscope::reports::html
