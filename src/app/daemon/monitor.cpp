#include "app/daemon/monitor.hpp"

#include "app/log.hpp"
#include "probes/live/gpu_use.hpp"
#include "probes/process/interrupt.hpp"
#include "probes/process/self.hpp"
#include "reports/redact.hpp"
#include "reports/status/status.hpp"
#include "rules/judge.hpp"
#include "rules/node/like_nodes.hpp"

namespace rankscope::app {
namespace {

/// Lets the child report a driver that has used up the timeout.
constexpr double survey_grace_seconds = 5;

/// The baseline is published with each report, and it may be that of somebody's job. Only its machines matter here.
Snapshot machines_of(const Snapshot& baseline) {
  const Unknown left_out{"the daemon keeps only the baseline's machines"};
  Snapshot kept{.run = {.origin = Origin::node, .version = baseline.run.version, .started = baseline.run.started},
                .topologies = baseline.topologies,
                .layouts = {left_out},
                .systems = baseline.systems,
                .healths = baseline.healths,
                .libraries = {left_out}};
  for (const Node& node : baseline.nodes) {
    kept.nodes.push_back({.host = node.host, .topology = node.topology, .system = node.system, .health = node.health});
  }
  return kept;
}

void log_change(const Change& change) {
  const auto write = reports::is_bad_news(change) && is_node_fault(change) ? log::warn : log::info;
  write(reports::describe_change(change));
}

}  // namespace

Monitor::Monitor(const Judging& judging, const DaemonSettings& settings)
    : settings_(&settings), policy_(judging.policy()), jobs_(judging, settings) {
  if (policy_.baseline) {
    policy_.baseline = std::make_shared<const Snapshot>(machines_of(*policy_.baseline));
  }
}

std::optional<Checkup> Monitor::check() {
  const auto start = probes::Clock::now();
  Checkup checkup{.number = ++checks_, .interval_seconds = settings_->interval_seconds};
  Snapshot node = survey();
  const std::vector<probes::KernelTask> processes = probes::list_processes();
  const std::vector<probes::RunningJob> jobs = probes::find_slurm_jobs(processes);
  checkup.jobs = jobs_.check(jobs, processes, node);
  if (probes::interruption() != 0) {
    return std::nullopt;
  }
  checkup.node = judge_node(std::move(node), jobs);
  checkup.duration_seconds = probes::seconds_since(start);
  checkup.finished = probes::timestamp();
  checkup.finished_seconds = probes::wall_seconds();
  std::ranges::for_each(history_.record(checkup), log_change);
  return checkup;
}

Snapshot Monitor::survey() const {
  SurveyRequest request{start_run(Origin::node, settings_->judging), settings_->timeout_seconds};
  request.run.level = Level::map;
  Result<Snapshot> answer = probes::Probe<Snapshot>("survey-probe", request)
                                .wait(probes::after(request.timeout_seconds + survey_grace_seconds));
  if (answer) {
    return std::move(*answer);
  }
  const Unknown unknown{answer.error().text};
  Snapshot lost = make_snapshot(
      request.run, {{.host = probes::host_name(), .gpu_users = unknown}, unknown, unknown, unknown, unknown, unknown});
  lost.stages = {{"survey", StageState::failed}};
  return lost;
}

Report Monitor::judge_node(Snapshot survey, const std::vector<probes::RunningJob>& jobs) {
  for (const probes::RunningJob& job : jobs) {
    probes::claim_gpu_users(job.pids, survey.nodes.at(0));
  }
  survey.kernel_log = kernel_log_.read(survey.healths.at(0));
  survey.earlier_gpus.assign(earlier_gpus_.begin(), earlier_gpus_.end());
  for (const GpuHealth& gpu : survey.healths.at(0).value_or({}).gpus) {
    if (rules::node::is_inspected(gpu)) {
      earlier_gpus_.insert(gpu.pci);
    }
  }
  Policy policy = policy_;
  reports::redact({{&survey, &policy}}, {.keep_hosts = true});
  return rules::judge(std::move(survey), policy);
}

}  // namespace rankscope::app
