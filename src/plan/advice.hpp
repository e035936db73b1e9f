#pragma once

#include <string>
#include <vector>

#include "plan/launch_line.hpp"
#include "plan/wrappers.hpp"
#include "rankscope/report.hpp"
#include "rankscope/result.hpp"

namespace rankscope::plan {

/// Gives each class its best placement, and the launch line for it.
void suggest_placements(const Snapshot& snapshot, std::vector<NodeClass>& classes);

enum class Reach { held, whole_nodes };

/// What mends every placement finding of a job at once. It is worked out on the first class.
struct Advice {
  const Topology& topology;
  const Layout& layout;
  Resources resources;
  std::vector<PlannedRank> plan;
  LaunchSpec spec;
  UserCommand command;

  /// The general line: it states the whole placement, whatever the user's own was.
  std::string line() const { return launch_line(topology, resources, plan, spec); }
};

/// On what the job holds, or after asking for whole nodes.
Result<Advice> advise(const Snapshot& snapshot, const std::vector<NodeClass>& classes, Reach reach);

/// The line of that advice; empty if there is none.
std::string general_line(const Snapshot& snapshot, const std::vector<NodeClass>& classes, Reach reach);

}  // namespace rankscope::plan
