#include "plan/what_if.hpp"

#include "app/commands.hpp"
#include "app/judging.hpp"
#include "app/selection.hpp"
#include "probes/launcher/launcher.hpp"
#include "probes/process/files.hpp"
#include "probes/topology/topology.hpp"
#include "reports/placement_file.hpp"
#include "reports/validate.hpp"

namespace rankscope::app {
namespace {

/// A placement beyond the limits of a saved report is refused, since `report` could not read it.
Result<Snapshot> load(const WhatIfOptions& options, Run run) {
  const Result<probes::Dump> dump = probes::load_dump(options.topology);
  const Result<std::string> text = probes::read_file(options.placement == "-" ? "/dev/stdin" : options.placement);
  if (!dump || !text) {
    return failure(dump ? text.error() : dump.error());
  }
  return reports::parse_placement(*text)
      .and_then([&](const Placement& placement) {
        return plan::what_if_snapshot(std::move(run), dump->topology, dump->devices, placement, probes::allow_listed);
      })
      .and_then([](Snapshot snapshot) { return reports::validate(snapshot).map([&] { return std::move(snapshot); }); })
      .map_error(within(options.placement));
}

}  // namespace

Result<Exit> run_what_if(const WhatIfOptions& options) {
  Run run = start_run(Origin::what_if, options.judging);
  run.level = Level::map;
  run.app = options.app;
  run.job.launcher = from_name<Launcher>(options.launcher).value();
  JudgingOptions with_inputs = options.judging;
  with_inputs.inputs = {options.topology, options.placement, options.app};
  return apply_selection(options.selection, run)
      .and_then([&] { return Judging::prepare(with_inputs); })
      .and_then([&](const Judging& judging) {
        return load(options, std::move(run)).and_then([&](Snapshot snapshot) {
          return judging.conclude(std::move(snapshot));
        });
      });
}

}  // namespace rankscope::app
