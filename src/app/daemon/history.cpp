#include "app/daemon/history.hpp"

#include <algorithm>
#include <utility>

#include "knowledge/gpu_messages.hpp"

namespace rankscope::app {
namespace {

std::string name_of_step(const JobStatus& job, const StepStatus& step) { return job.id + '.' + step.id; }

/// Why a finding about a job step is no longer there.
ChangeKind fate_in_job(const Change& fault, const std::vector<JobStatus>& jobs) {
  for (const JobStatus& job : jobs) {
    for (const StepStatus& step : job.steps) {
      if (name_of_step(job, step) == fault.job) {
        const bool unknown = step.was_missed() || std::ranges::count(step.not_checked, fault.rule) > 0;
        return unknown ? ChangeKind::not_checked : ChangeKind::cleared;
      }
    }
  }
  return ChangeKind::ended;
}

ChangeKind fate_of(const Change& fault, const Checkup& checkup) {
  if (!fault.job.empty()) {
    return fate_in_job(fault, checkup.jobs);
  }
  const bool unknown = std::ranges::count(checkup.node.not_checked, fault.rule, &NotChecked::rule) > 0;
  return unknown ? ChangeKind::not_checked : ChangeKind::cleared;
}

}  // namespace

bool is_node_fault(const Change& change) { return change.job.empty() && change.severity > Severity::note; }

std::vector<Change> History::record(Checkup& checkup) {
  std::vector<Change> changes;
  compare_log(checkup.node.snapshot, changes);
  compare_faults(checkup, changes);
  for (Change& change : changes) {
    change.time = checkup.finished;
    remember(change);
  }
  checkup.history = changes_;
  checkup.faults_by_rule = by_rule_;
  checkup.faults_by_device = by_device_;
  return changes;
}

History::Faults History::faults_of(const Checkup& checkup) {
  Faults faults;
  const auto add = [&](const Change& fault, const std::string& cause) {
    if (fault.severity > Severity::note) {
      faults.emplace(Key{fault.job, fault.rule, fault.device, cause, fault.severity}, fault);
    }
  };
  if (checkup.node.verdict == Verdict::incomplete) {
    add({.severity = Severity::error, .message = "the check of the node did not finish"}, {});
  }
  for (const Finding& finding : checkup.node.findings) {
    for (const Hardware& part : finding.hardware.empty() ? std::vector<Hardware>(1) : finding.hardware) {
      const Severity severity = finding.accepted ? Severity::note : finding.severity;
      add({.severity = severity, .rule = finding.rule, .device = part.device, .message = finding.message},
          finding.cause);
    }
  }
  for (const JobStatus& job : checkup.jobs) {
    for (const StepStatus& step : job.steps) {
      for (const JobFinding& finding : step.findings) {
        add({.severity = finding.severity,
             .rule = finding.rule,
             .job = name_of_step(job, step),
             .message = finding.summary},
            {});
      }
    }
  }
  return faults;
}

void History::compare_log(const Snapshot& snapshot, std::vector<Change>& changes) {
  for (const GpuLog& log : snapshot.kernel_log.value_or({})) {
    for (const LoggedError& error : log.errors) {
      if (const auto before = std::exchange(logged_[{log.pci, error.code, error.kind}], error.count);
          error.count > before) {
        changes.push_back({.kind = ChangeKind::logged,
                           .severity = error.kind == GpuErrorKind::hardware ? Severity::error : Severity::note,
                           .rule = "gpu-logged-errors",
                           .device = log.pci.str(),
                           .message = knowledge::describe_error(error, error.count - before)});
      }
    }
  }
}

void History::compare_faults(const Checkup& checkup, std::vector<Change>& changes) {
  Faults now = faults_of(checkup);
  Faults unknown;
  for (auto& [key, fault] : open_) {
    if (now.contains(key)) {
      continue;
    }
    if (const ChangeKind fate = fate_of(fault, checkup); std::exchange(fault.kind, fate) != fate) {
      changes.push_back(fault);
    }
    if (fault.kind == ChangeKind::not_checked) {
      unknown.emplace(key, fault);
    }
  }
  for (const auto& [key, fault] : now) {
    if (const auto before = open_.find(key); before == open_.end() || before->second.kind != ChangeKind::found) {
      changes.push_back(fault);
    }
  }
  now.merge(unknown);
  open_ = std::move(now);
}

void History::remember(const Change& change) {
  if (change.kind == ChangeKind::found && change.job.empty() && !change.rule.empty()) {
    ++by_rule_[{change.rule, change.severity}];
    ++by_device_[{change.device, change.severity}];
  }
  changes_.push_back(change);
  if (std::cmp_greater(std::ranges::count(changes_, is_node_fault(change), is_node_fault), most_changes)) {
    changes_.erase(std::ranges::find(changes_, is_node_fault(change), is_node_fault));
  }
}

}  // namespace rankscope::app
