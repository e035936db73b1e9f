// Whether the wrappers of the user's command reached its program.
#include "rules/libraries/wrappers.hpp"

#include <fmt/format.h>

#include "analysis/nodes.hpp"
#include "rules/catalog.hpp"

namespace rankscope::rules::libraries {
namespace {

bool has_failed(const WrapperStop& stop) { return stop.reason == StopReason::ended && !stop.detail.empty(); }

struct Explanation {
  std::string_view cause;
  std::string evidence;
  std::string_view remedy;
};

Explanation explain_untraceable(const WrapperStop& stop) {
  if (stop.wrapper.empty()) {
    return {"tracing is not allowed", fmt::format("the wrappers were not run ({})", stop.detail),
            "put rankscope behind the wrappers, just before the program: WRAPPER rankscope -- PROGRAM"};
  }
  return {"a wrapper cannot be followed", stop.wrapper + " could start the program where rankscope cannot stop it",
          "put rankscope behind the launcher, just before the program, and leave debuggers out of the check"};
}

Explanation explain(const WrapperStop& stop) {
  switch (stop.reason) {
    case StopReason::destroys_file:
      return {"a wrapper would destroy a file",
              fmt::format("{} was about to remove, rename or overwrite {}", stop.wrapper, stop.detail),
              "move that step from the wrapper to the job script, or allow it with --run-wrappers"};
    case StopReason::starts_container:
      return {"a wrapper starts a container", stop.wrapper + " was about to start",
              "start rankscope inside the container, just before the program: RUNTIME ... IMAGE rankscope -- PROGRAM"};
    case StopReason::timed_out:
      return {"a wrapper took too long", fmt::format("{} was still running after {}", stop.wrapper, stop.detail),
              "raise --timeout, or put rankscope just before the program in the wrapper"};
    case StopReason::untraceable:
      return explain_untraceable(stop);
    case StopReason::ended:
      break;
  }
  if (has_failed(stop)) {
    return {"a wrapper failed", fmt::format("{} {}", stop.wrapper, stop.detail),
            "mend the wrapper; what it printed is on this check's standard error"};
  }
  return {"a wrapper ended without starting one", stop.wrapper + " started nothing that needs MPI or a GPU",
          "start the program with exec in the wrapper, or pass it to the wrapper as its last arguments"};
}

void report(const WrapperStop& stop, const Snapshot& snapshot, const std::vector<int>& nodes, int rank,
            Outcome& outcome) {
  const Explanation explanation = explain(stop);
  const Node& node = snapshot.nodes.at(nodes.front());
  const std::string cause(explanation.cause);
  outcome.finding(cause)
      .on(nodes, IdSet::range(rank, rank))
      .say(ranks_that("did not reach its program, because " + cause, "did not reach their program, because " + cause))
      .example(fmt::format("rank {} on {}: {}", node.ranks.at(rank), node.host, explanation.evidence))
      .note("placement and MPI are judged as far as the wrappers got, and what they do later may change both")
      .help(std::string(explanation.remedy));
}

template <bool failures>
void check_wrappers(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  if (!outcome.applies(!snapshot.run.command.empty())) {
    return;
  }
  for (const analysis::NodeGroup& group : analysis::group_nodes(snapshot, &Node::layout)) {
    const Fact<Layout>& layout = snapshot.layouts.at(group.index);
    for (int rank = 0; outcome.known(layout, group.nodes) && rank < std::ssize(layout->ranks); ++rank) {
      const std::optional<WrapperStop>& stop = layout->ranks[rank].stopped;
      if (!stop) {
        outcome.examined();
      } else if (has_failed(*stop) == failures) {
        report(*stop, snapshot, group.nodes, rank, outcome);
      } else {
        outcome.not_checked(why_unreached(snapshot, group.nodes.front(), IdSet::range(rank, rank)), group.nodes);
      }
    }
  }
}

}  // namespace

std::string why_unreached(const Snapshot& snapshot, int node, const IdSet& local_ranks) {
  const Fact<Layout>& layout = snapshot.layouts.at(snapshot.nodes.at(node).layout);
  for (const int rank : local_ranks.ids()) {
    if (layout && rank < std::ssize(layout->ranks) && layout->ranks[rank].stopped) {
      return fmt::format("the program was not reached, because {}", explain(*layout->ranks[rank].stopped).cause);
    }
  }
  return {};
}

Rules wrapper_rules() {
  return {
      {.id = "wrapper-stopped",
       .severity = Severity::warning,
       .origins = {Origin::check},
       .summary = "the command's wrappers did not get as far as the program",
       .fires = "To check the command after `--`, rankscope runs its wrappers, such as shell scripts and `numactl`, "
                "until they start the program. It stops a wrapper that is about to remove, rename or overwrite a file "
                "that was there before, or to start a container, a launcher, `ssh`, `sudo` or a debugger. The rule "
                "also fires if the wrappers take longer than `--timeout` or end without starting a program, or if the "
                "site forbids `ptrace`. The library rules are then not checked for those ranks, and the placement "
                "rules report what they find but do not pass.",
       .silent = "The wrappers only create files, append to files, write to empty ones, or change files that a wrapper "
                 "on the same host made during this check. With `--run-wrappers` they may change any file.",
       .fix = "Move the step that changes the file to the job script, or pass `--run-wrappers` if it does no harm. You "
              "can also put `rankscope --` just before the program, behind the wrapper or inside the container.",
       .check = check_wrappers<false>},
      {.id = "wrapper-failed",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "a wrapper of the command fails before it starts the program",
       .fires = "The command after `--` exited with a status other than 0, or was killed, before it started a program. "
                "The job would fail in the same way.",
       .silent = "A command within the wrapper fails, but the wrapper goes on and starts the program.",
       .fix = "Read what the wrapper printed, which is on the check's standard error. In a check, a wrapper has no "
              "standard input.",
       .check = check_wrappers<true>},
  };
}

}  // namespace rankscope::rules::libraries
