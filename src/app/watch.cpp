#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "app/commands.hpp"
#include "app/judging.hpp"
#include "app/log.hpp"
#include "app/node_survey.hpp"
#include "app/run/node_files.hpp"
#include "app/seconds.hpp"
#include "probes/live/job.hpp"
#include "probes/process/self.hpp"

namespace rankscope::app {
namespace {

/// This command may itself run within the job, as may the shell that started it.
void leave_out_self(probes::RunningJob& job, const std::vector<probes::KernelTask>& processes,
                    std::optional<int> named_pid) {
  for (auto own = std::ranges::find(processes, ::getpid(), &probes::KernelTask::id);
       own != processes.end() && own->id != named_pid;
       own = std::ranges::find(processes, own->parent, &probes::KernelTask::id)) {
    std::erase(job.pids, own->id);
  }
}

Result<probes::JobRequest> find_job(const WatchOptions& options) {
  if (options.job.has_value() == options.pid.has_value()) {
    return failure("name what to watch: either --job ID or --pid PID");
  }
  const std::string id = options.job.value_or("");
  const std::size_t dot = std::min(id.find('.'), id.size());
  if (options.job && (dot == 0 || id.find_first_not_of("0123456789_") < dot || id.ends_with('.'))) {
    return failure(fmt::format("--job: '{}' is not a Slurm job such as 4711, 4711.0 or 4711_3", id));
  }
  const std::vector<probes::KernelTask> processes = probes::list_processes();
  return (options.pid ? probes::find_process_tree(processes, *options.pid)
                      : probes::find_slurm_job(processes, id.substr(0, dot)))
      .map([&](probes::RunningJob job) {
        leave_out_self(job, processes, options.pid);
        return probes::JobRequest{.run = start_run(Origin::watch, options.judging),
                                  .job = std::move(job),
                                  .step = id.substr(std::min(dot + 1, id.size()))};
      });
}

/// The survey forgets whom it found on the GPUs if it may have missed a stranger, but only the job matters here.
Snapshot survey_for_job(Run run, double timeout_seconds) {
  const probes::Deadline deadline = probes::after(timeout_seconds);
  Snapshot survey = survey_node(std::move(run), timeout_seconds);
  if (Fact<std::vector<GpuUser>>& users = survey.nodes.at(0).gpu_users; !users) {
    const std::vector<GpuUser> holders = probes::HealthProbe(survey.topologies.at(0)).wait(deadline).holders;
    users = holders.empty() ? users : holders;
  }
  return survey;
}

/// A failure is bad input, unless its kind is `crashed`.
Result<Snapshot> read_this_node(const WatchOptions& options) {
  Result<probes::JobRequest> request = find_job(options);
  if (!request) {
    return failure(request.error());
  }
  request->survey = survey_for_job(request->run, options.timeout_seconds);
  request->seconds = options.seconds;
  request->traces = options.trace;
  request->reads_gpu_load = true;
  Result<probes::JobReading> reading =
      probes::start_reading(*request).wait(probes::after(options.seconds + options.timeout_seconds));
  if (!reading) {
    return failure(FailureKind::crashed, "cannot read the job: " + reading.error().text);
  }
  return reading->snapshot ? Result<Snapshot>(std::move(*reading->snapshot)) : failure(reading->snapshot.reason());
}

/// For one task on each of several nodes. Nothing is left to do if another task has taken this node's facts.
std::optional<Result<Snapshot>> read_all_nodes(const WatchOptions& options, const probes::Launch& launch) {
  constexpr double least_patience_seconds = 2;
  NodeFiles files(options.judging, launch_name(launch, probes::capture_environment()));
  const bool is_first = launch.rank == 0 && files.announce("").has_value();
  const probes::Deadline deadline = probes::after(options.seconds + options.timeout_seconds);
  Result<Snapshot> own = read_this_node(options);
  const Snapshot* const node = own ? &*own : nullptr;
  // Before saving, since the announcement goes as soon as the last node has saved.
  const bool is_awaited = files.await([&] { return files.announcement().has_value(); },
                                      probes::after(std::max(options.seconds, least_patience_seconds)));
  const bool is_saved = files.save(node, {launch.rank, launch.local_size.value_or(1)}, true).has_value();
  if (!is_first) {
    if (is_awaited && is_saved) {
      return std::nullopt;
    }
    files.withdraw();
    return own;
  }
  const bool have_all_answered = files.await_end(launch.job.tasks, deadline);
  std::optional<Snapshot> all = files.merge(own ? own->run : start_run(Origin::watch, options.judging), node);
  files.remove_all();
  if (all && !have_all_answered) {
    all->stages = {{"all nodes", StageState::failed}};
  }
  return all ? Result<Snapshot>(std::move(*all)) : own;
}

}  // namespace

Result<Exit> run_watch(const WatchOptions& options) {
  const probes::Launch launch = probes::detect_launch(probes::capture_environment());
  const bool spans_nodes = options.job && launch.job.tasks > 1;
  if (spans_nodes && launch.local_rank != 0) {
    return Exit::clean;
  }
  const JudgingOptions own_part = spans_nodes && launch.rank != 0 ? without_outputs(options.judging) : options.judging;
  const Result<Judging> judging = check_seconds("--timeout", options.timeout_seconds)
                                      .and_then([&] { return check_seconds("--seconds", options.seconds); })
                                      .and_then([&] { return Judging::prepare(own_part); });
  if (!judging) {
    return failure(judging.error());
  }
  std::optional<Result<Snapshot>> snapshot = spans_nodes ? read_all_nodes(options, launch) : read_this_node(options);
  if (!snapshot) {
    return Exit::clean;
  }
  if (!*snapshot && snapshot->error().kind == FailureKind::crashed) {
    log::error(snapshot->error().text);
    return Exit::incomplete;
  }
  return snapshot->and_then([&](Snapshot& read) { return judging->conclude(std::move(read)); });
}

}  // namespace rankscope::app
