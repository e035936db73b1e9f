#include "probes/launcher/launcher.hpp"

#include <algorithm>
#include <cctype>

#include "knowledge/launchers.hpp"
#include "probes/launcher/hosts.hpp"
#include "probes/launcher/slurm.hpp"

namespace rankscope::probes {
namespace {

using knowledge::LauncherRow;

std::optional<int> first_number(const Environment& environment, const knowledge::Names& names) {
  for (const std::string_view name : names) {
    if (const auto number = lookup_integer(environment, name); number >= 0 && number <= IdSet::largest) {
      return number;
    }
  }
  return std::nullopt;
}

bool has_marks(const LauncherRow& row, const Environment& environment) {
  return row.launcher == Launcher::slurm ? slurm::in_step(environment)
                                         : first_number(environment, row.marks).has_value();
}

const LauncherRow& innermost_launcher(const Environment& environment) {
  const auto is_there = [&](Launcher other) { return has_marks(knowledge::row_of(other), environment); };
  for (const LauncherRow& row : knowledge::launchers()) {
    if (has_marks(row, environment) && std::ranges::none_of(row.imitated_by, is_there)) {
      return row;
    }
  }
  return knowledge::row_of(Launcher::none);
}

/// Null outside a scheduler.
const knowledge::SchedulerRow* innermost_scheduler(const Environment& environment) {
  const auto row = std::ranges::find_if(knowledge::schedulers(), [&](const knowledge::SchedulerRow& scheduler) {
    return !lookup(environment, scheduler.job_id).value_or("").empty();
  });
  return row == knowledge::schedulers().end() ? nullptr : &*row;
}

/// Fit for a file name.
std::string job_id(const Environment& environment, const knowledge::SchedulerRow& scheduler,
                   const LauncherRow& launcher) {
  std::string id = lookup(environment, scheduler.job_id).value_or("");
  id = id.substr(0, std::min<std::size_t>(id.find('.'), 40));
  if (const auto step = lookup(environment, launcher.step_id); step && !id.empty()) {
    id += '.' + *step;
  }
  std::erase_if(id, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; });
  return id;
}

}  // namespace

int count_tasks(const Environment& environment) {
  const LauncherRow& row = innermost_launcher(environment);
  const int on_node = first_number(environment, row.local_size).value_or(1);
  return std::max(first_number(environment, row.rank).value_or(0) + 1,
                  first_number(environment, row.size).value_or(on_node));
}

Launch detect_launch(const Environment& environment) {
  const LauncherRow& row = innermost_launcher(environment);
  Launch launch{.job = {.launcher = row.launcher, .tasks = count_tasks(environment)},
                .rank = first_number(environment, row.rank).value_or(0),
                .local_rank = first_number(environment, row.local_rank).value_or(0),
                .local_size = row.launcher == Launcher::none ? 1 : first_number(environment, row.local_size)};
  if (row.launcher == Launcher::slurm) {
    launch.local_size = slurm::step_count(environment, row.local_size.front());
  }
  if (const knowledge::SchedulerRow* const scheduler = innermost_scheduler(environment)) {
    launch.job.scheduler = scheduler->scheduler;
    launch.job.id = job_id(environment, *scheduler, row);
    launch.job.allocated_hosts = allocated_hosts(*scheduler, environment, launch.rank);
  }
  return launch;
}

}  // namespace rankscope::probes
