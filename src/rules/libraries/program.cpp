// Whether every rank has a program to start.
#include <fmt/format.h>

#include "rankscope/names.hpp"
#include "rules/libraries/process.hpp"

namespace rankscope::rules::libraries {
namespace {

void check_app_unusable(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  for (const LibraryGroup& group : group_by_libraries(snapshot)) {
    const Fact<Libraries>& libraries = snapshot.libraries.at(group.index);
    const std::string obstacle = libraries ? why_unusable(snapshot, *libraries) : "";
    if (obstacle.empty()) {
      if (was_read(snapshot, group, outcome)) {
        outcome.examined();
      }
      continue;
    }
    Draft& draft = outcome.finding(std::string(file_name(libraries->app)));
    (group.whole_nodes ? draft.blame(group.nodes, {}, group.local_ranks) : draft.on(group.nodes, group.local_ranks))
        .say(ranks_that("cannot start " + libraries->app, "cannot start " + libraries->app))
        .example(fmt::format("on {}: {}", snapshot.nodes[group.nodes.front()].host, obstacle))
        .help(
            "keep the program on a file system that every host mounts, or copy it whole to each, and check the path "
            "and the working directory of these ranks");
  }
}

}  // namespace

Rules program_rules() {
  return {
      {.id = "app-unusable",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "the program is missing, damaged or not executable on some host",
       .fires = "For some ranks, the program is missing, truncated, not an ELF file or not executable, or its name "
                "leads to a directory while it leads to a file for others. The other library rules are then not "
                "checked on their hosts.",
       .silent = "The name is wrong for every rank. That is bad usage, with exit status 2 and no report.",
       .fix = "Keep the program on a file system that every host mounts, or copy it to each host, as `sbcast` does. A "
              "relative path starts from each rank's own working directory.",
       .check = check_app_unusable},
  };
}

}  // namespace rankscope::rules::libraries
