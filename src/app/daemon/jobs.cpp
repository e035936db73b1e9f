#include "app/daemon/jobs.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "app/log.hpp"
#include "probes/process/forked.hpp"
#include "probes/process/self.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"

namespace rankscope::app {
namespace {

constexpr std::size_t steps_at_once = 8;
/// A step sits out one check for each such share of CPU time that reading it took: the kernel walks its page tables.
constexpr double cpu_seconds_per_check = 0.2;

bool has_ended(const probes::JobStep& step) {
  return std::ranges::none_of(step.pids,
                              [](int pid) { return probes::read_task(probes::proc_path(pid, "")).has_value(); });
}

}  // namespace

Result<> summarise(const Report& report, StepStatus& status) {
  const Fact<Layout>& layout = report.snapshot.layouts.at(0);
  if (!layout) {
    return failure(layout.reason());
  }
  status.state = StepState::read;
  for (const RankFacts& rank : layout->ranks) {
    ++status.ranks;
    status.gpus.insert(status.gpus.end(), rank.in_use.begin(), rank.in_use.end());
  }
  for (const Finding& finding : report.findings) {
    status.findings.push_back(
        {finding.rule, finding.severity, std::string(rules::find_rule(finding.rule)->summary), finding.ranks});
  }
  std::ranges::transform(report.not_checked, std::back_inserter(status.not_checked), &NotChecked::rule);
  return {};
}

std::vector<JobStatus> JobMonitor::check(const std::vector<probes::RunningJob>& jobs,
                                         const std::vector<probes::KernelTask>& processes, const Snapshot& survey) {
  std::erase_if(jobs_,
                [&](const auto& job) { return std::ranges::count(jobs, job.first, &probes::RunningJob::id) == 0; });
  std::vector<DueStep> due;
  for (const probes::RunningJob& job : jobs) {
    list_steps(job, processes, due);
  }
  read_steps(due, survey);
  std::vector<JobStatus> statuses;
  std::ranges::transform(jobs, std::back_inserter(statuses), [&](const auto& job) { return status_of(job.id); });
  std::erase_if(statuses, [](const JobStatus& job) { return job.steps.empty(); });
  return statuses;
}

/// Asked in each check, because a task has slurmstepd's variables and owner until it has started.
probes::JobNames JobMonitor::names_of(const probes::RunningJob& job) const {
  const auto read = [&] { return Result<probes::JobNames>(probes::read_job_names(job, settings_->show_owners)); };
  return probes::Forked<probes::JobNames>("the reading of a job's name", read)
      .wait(probes::after(settings_->timeout_seconds))
      .value_or(probes::JobNames{.id = job.id});
}

void JobMonitor::list_steps(const probes::RunningJob& job, const std::vector<probes::KernelTask>& processes,
                            std::vector<DueStep>& due) {
  KnownJob& known = jobs_[job.id];
  known.names = names_of(job);
  const std::vector<probes::JobStep> steps = probes::find_steps(job, processes);
  const std::vector<KnownStep> earlier = std::exchange(known.steps, std::vector<KnownStep>(steps.size()));
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const probes::JobStep& step = steps[index];
    KnownStep& now = known.steps[index];
    now.status = {.id = step.id, .checked = probes::timestamp()};
    const auto before = std::ranges::find(earlier, step.id, [](const KnownStep& one) { return one.status.id; });
    if (step.launches) {
      now.status.state = StepState::launching;
    } else if (::geteuid() != 0 && ::geteuid() != job.owner.uid) {
      now.status.state = StepState::denied;
    } else if (before != earlier.end() && before->checks_to_sit_out > 0) {
      now = *before;
      --now.checks_to_sit_out;
    } else {
      due.push_back({&job, step, &now});
    }
  }
}

void JobMonitor::read_steps(const std::vector<DueStep>& due, const Snapshot& survey) const {
  const Run run = start_run(Origin::watch, settings_->judging);
  for (std::size_t first = 0; first < due.size(); first += steps_at_once) {
    std::map<std::size_t, probes::Probe<probes::JobReading>> readings;
    for (std::size_t next = first; next < std::min(first + steps_at_once, due.size()); ++next) {
      const std::string& id = due[next].step.id;
      readings.emplace(
          next, probes::start_reading(
                    {.run = run, .survey = survey, .job = *due[next].job, .step = parse_integer(id) ? id : "batch"}));
    }
    const probes::Deadline deadline = probes::after(settings_->timeout_seconds);
    for (auto& [index, reading] : readings) {
      conclude(due[index], reading.wait(deadline));
    }
  }
}

void JobMonitor::conclude(const DueStep& due, Result<probes::JobReading> reading) const {
  KnownStep& step = *due.known;
  const Result<> read = reading ? judge_step(std::move(*reading), step) : failure(reading.error());
  if (!read) {
    log::debug(fmt::format("job {}.{} was not read: {}", due.job->id, due.step.id, read.error().text));
    step.status.state = read.error().kind == FailureKind::hung ? StepState::timed_out : StepState::failed;
    step.ended = has_ended(due.step);
  }
}

Result<> JobMonitor::judge_step(probes::JobReading reading, KnownStep& step) const {
  if (!reading.snapshot) {
    return failure(reading.snapshot.reason());
  }
  const Report report = judging_->report_of(std::move(*reading.snapshot));
  const LiveJob& live = report.snapshot.live.value();
  step.gpus_held = live.gpus_held;
  step.gpus_in_use = live.gpus_in_use ? std::optional(*live.gpus_in_use) : std::nullopt;
  step.checks_to_sit_out = static_cast<std::uint64_t>(reading.cpu_seconds / cpu_seconds_per_check);
  return summarise(report, step.status);
}

JobStatus JobMonitor::status_of(const std::string& id) const {
  const KnownJob& job = jobs_.at(id);
  // The name comes from the job's own variables, so it cannot be trusted to be unique.
  const auto namesakes =
      std::ranges::count(jobs_, job.names.id, [](const auto& other) { return other.second.names.id; });
  JobStatus status{.id = namesakes == 1 ? job.names.id : id};
  if (!job.names.owner.empty()) {
    status.owner = job.names.owner;
  }
  for (const KnownStep& step : job.steps) {
    if (!step.ended) {
      status.steps.push_back(step.status);
      status.gpus_held = std::max(status.gpus_held, step.gpus_held);
      status.gpus_in_use = std::max(status.gpus_in_use, step.gpus_in_use);
    }
  }
  return status;
}

}  // namespace rankscope::app
