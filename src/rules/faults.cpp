#include "rules/faults.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/nodes.hpp"

namespace rankscope::rules {

const Stage* find_stage(const Snapshot& snapshot, std::string_view name) {
  const auto stage = std::ranges::find(snapshot.stages, name, &Stage::name);
  return stage == snapshot.stages.end() ? nullptr : &*stage;
}

bool stage_done(const Snapshot& snapshot, std::string_view name, Outcome& outcome) {
  const Stage* const stage = find_stage(snapshot, name);
  if (stage != nullptr && stage->state == StageState::done) {
    return true;
  }
  const auto omission = std::ranges::find(snapshot.transfers.omissions, name, &Omission::test);
  if (omission != snapshot.transfers.omissions.end()) {
    outcome.not_checked(omission->reason);
  } else if (snapshot.run.level == Level::map && stage == nullptr) {
    outcome.not_checked(std::ranges::any_of(snapshot.stages, stage::is_first, &Stage::name)
                            ? "--level map moves no data"
                            : "only --level full moves data");
  } else {
    outcome.not_checked(fmt::format("the run ended before the stage \"{}\" was done", name));
  }
  return false;
}

Draft& add_fault(Draft& draft, const Snapshot& snapshot, const Fault& fault) {
  if (fault.activity) {
    draft.on_rank(fault.activity->sender).on_rank(fault.activity->receiver);
    draft.example(analysis::describe_activity(snapshot, *fault.activity));
  } else {
    draft.on_rank(fault.rank);
  }
  return draft.example(fmt::format("rank {} on {}: {}", fault.rank, fault.host, fault.detail));
}

}  // namespace rankscope::rules
