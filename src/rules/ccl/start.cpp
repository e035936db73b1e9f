#include <fmt/format.h>

#include <algorithm>

#include "analysis/gpu_use.hpp"
#include "rules/catalog.hpp"
#include "rules/ccl/users.hpp"
#include "rules/faults.hpp"

namespace rankscope::rules::ccl {
namespace {

/// Every rank waits there for all the others, so none of those that do is to blame.
bool only_waited(const Fault& fault) {
  return fault.kind == FaultKind::hung && (!fault.activity || fault.activity->test == joining_test);
}

void add_failure(const Snapshot& snapshot, const Fault& fault, Outcome& outcome) {
  const std::string_view product = analysis::ccl_product(snapshot);
  Draft& draft = outcome.finding();
  if (only_waited(fault)) {
    draft.say(fmt::format("{} did not finish starting", product))
        .example(fmt::format("as seen by rank {} on {}: {}", fault.rank, fault.host, fault.detail))
        .help("set NCCL_SOCKET_IFNAME to an interface on which all hosts reach each other, past any firewall");
    return;
  }
  draft.on_rank(fault.rank)
      .say(fmt::format("{} could not start", product))
      .example(fmt::format("rank {} on {}: {}", fault.rank, fault.host, fault.detail))
      .help("mend this report's other findings first; then run the program with NCCL_DEBUG=INFO for the whole log");
}

void check_init(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  std::vector<Fault> faults = snapshot.faults;
  std::erase_if(faults,
                [](const Fault& one) { return one.stage != stage::ccl_start || one.kind == FaultKind::interrupted; });
  if (!std::ranges::all_of(faults, only_waited)) {
    std::erase_if(faults, only_waited);
  }
  std::ranges::for_each(faults, [&](const Fault& fault) { add_failure(snapshot, fault, outcome); });
  bool is_used = false;
  for_each_user(subject, outcome, [&](const User& /*user*/) { is_used = true; });
  if (is_used && faults.empty() && stage_done(snapshot, stage::ccl_start, outcome)) {
    outcome.examined();
  }
}

}  // namespace

Rules start_rules() {
  return {
      {.id = "ccl-init-failed",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "NCCL or RCCL could not be loaded or started",
       .fires = "The program's NCCL or RCCL library does not load, or `ncclCommInitRank` over all ranks crashes, fails "
                "or takes longer than `--timeout`. The finding quotes the warnings in the library's log.",
       .silent = "The program does not use the library. A compiled program uses it if it calls it, and a Python script "
                 "if it names it as a back end. A program that torchrun starts uses it if it loads it, unless the "
                 "script names only Gloo. A copy that is linked statically is not seen. `--require ccl` demands this "
                 "check for any program.",
       .fix = "First mend what `ccl-setting-suspect` and `gpu-exclusive-shared` report. If the start hangs, set "
              "`NCCL_SOCKET_IFNAME` to an interface on which all hosts reach each other.",
       .check = check_init},
  };
}

}  // namespace rankscope::rules::ccl
