#include "reports/prometheus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "rankscope/text.hpp"
#include "reports/status/gpus.hpp"

namespace rankscope::reports {
namespace {

using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

std::string quoted(std::string_view value) {
  std::string text = "\"";
  for (const char letter : printable(value)) {
    text += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  }
  return text + '"';
}

/// Samples come in any order. Those with the same name and labels add up.
class Metrics {
 public:
  template <class Number>
  void add(std::string_view name, std::string_view help, const Labels& labels, Number value) {
    std::vector<std::string> pairs;
    for (const auto& [label, text] : labels) {
      pairs.push_back(fmt::format("{}={}", label, quoted(text)));
    }
    Family& family = families_[name];
    family.help = help;
    family.samples[pairs.empty() ? "" : '{' + join(pairs, ",") + '}'] += static_cast<double>(value);
  }

  template <class Number>
  void add(std::string_view name, std::string_view help, const Labels& labels, std::optional<Number> value) {
    if (value) {
      add(name, help, labels, *value);
    }
  }

  std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += fmt::format("# HELP rankscope_{0} {1}\n# TYPE rankscope_{0} {2}\n", name, family.help,
                          name.ends_with("_total") ? "counter" : "gauge");
      for (const auto& [labels, value] : family.samples) {
        text += fmt::format("rankscope_{}{} {:.15g}\n", name, labels, value);
      }
    }
    return text;
  }

 private:
  struct Family {
    std::string_view help;
    std::map<std::string, double> samples;
  };
  std::map<std::string_view, Family> families_;
};

void add_daemon(Metrics& metrics, const Checkup& checkup) {
  metrics.add("build_info", "The version of rankscope.", {{"version", checkup.node.snapshot.run.version}}, 1);
  metrics.add("checks_total", "Checks since the daemon started.", {}, checkup.number);
  metrics.add("last_check_timestamp_seconds", "When the last check finished.", {}, checkup.finished_seconds);
  metrics.add("check_duration_seconds", "How long the last check took.", {}, checkup.duration_seconds);
  metrics.add("check_interval_seconds", "The pause between checks.", {}, checkup.interval_seconds);
}

/// A counter starts at 0, since Prometheus sees no increase in the first sample of a series.
void add_fault_counts(Metrics& metrics, std::string_view name, std::string_view help, const Labels::value_type& label,
                      const FaultCounts& counts) {
  for (const Severity severity : {Severity::warning, Severity::error}) {
    const auto count = counts.find({std::string(label.second), severity});
    metrics.add(name, help, {label, {"severity", name_of(severity)}}, count != counts.end() ? count->second : 0);
  }
}

void add_node(Metrics& metrics, const Checkup& checkup) {
  const Report& report = checkup.node;
  for (const Verdict verdict : {Verdict::pass, Verdict::warn, Verdict::fail, Verdict::incomplete}) {
    metrics.add("node_verdict", "1 for the node's verdict, in which its jobs have no part.",
                {{"verdict", name_of(verdict)}}, verdict == checkup.verdict());
  }
  std::map<std::string_view, std::string_view> outcomes;
  for (const std::string& rule : report.passed) {
    outcomes[rule] = "passed";
  }
  for (const NotChecked& gap : report.not_checked) {
    outcomes[gap.rule] = "not_checked";
  }
  for (const std::string& rule : report.not_applicable) {
    outcomes[rule] = "not_applicable";
  }
  for (const Finding& finding : report.findings) {
    outcomes[finding.rule] = "finding";
    metrics.add("node_findings", "Findings about the node, but for accepted ones.",
                {{"rule", finding.rule}, {"severity", name_of(finding.severity)}}, !finding.accepted);
  }
  for (const auto& [rule, outcome] : outcomes) {
    metrics.add("node_rule_outcome", "1 for the rule's outcome: finding, passed, not_checked or not_applicable.",
                {{"rule", rule}, {"outcome", outcome}}, 1);
    add_fault_counts(metrics, "node_faults_total", "Warnings and errors that have appeared since the daemon started.",
                     {"rule", rule}, checkup.faults_by_rule);
    if (outcome != "not_applicable") {
      metrics.add("node_rule_checked", "Whether a rule that applies had all its facts.", {{"rule", rule}},
                  std::ranges::count(report.not_checked, rule, &NotChecked::rule) == 0);
    }
  }
}

void add_readings(Metrics& metrics, const GpuHealth& gpu) {
  const std::string pci = gpu.pci.str();
  const Labels labels{{"pci", pci}};
  metrics.add("gpu_info", "A GPU on the bus.", {{"pci", pci}, {"vendor", name_of(gpu.vendor)}, {"model", gpu.model}},
              1);
  metrics.add("gpu_power_cap_watts", "The power limit in force.", labels, gpu.power_cap_watts);
  if (gpu.memory_errors) {
    metrics.add("gpu_uncorrectable_errors_total", "Memory errors since the driver was loaded.", labels,
                gpu.memory_errors->uncorrectable);
    metrics.add("gpu_memory_needs_repair", "Whether a remapping is pending or has failed.", labels,
                gpu.memory_errors->repair_pending || gpu.memory_errors->repair_failed);
  }
  if (gpu.links) {
    metrics.add("gpu_links_up", "NVLink, xGMI or Xe Link ports that are up.", labels, gpu.links->up);
  }
  if (gpu.slowdowns) {
    metrics.add("gpu_throttled", "Whether the hardware slows the GPU down.", labels, !gpu.slowdowns->empty());
  }
}

void add_gpu(Metrics& metrics, const GpuStatus& gpu, const Checkup& checkup) {
  const std::string& pci = gpu.address;
  metrics.add("gpu_lost", "Whether the GPU has left the bus or its driver, or cannot be used.", {{"pci", pci}},
              gpu.lost);
  add_fault_counts(metrics, "gpu_faults_total", "Warnings and errors about the GPU since the daemon started.",
                   {"pci", pci}, checkup.faults_by_device);
  for (const Finding* finding : gpu.findings) {
    metrics.add("gpu_findings", "Findings that blame the GPU, but for accepted ones.",
                {{"pci", pci}, {"rule", finding->rule}, {"severity", name_of(finding->severity)}}, !finding->accepted);
  }
  if (gpu.health != nullptr) {
    add_readings(metrics, *gpu.health);
  }
  if (const Fact<std::vector<GpuUser>>& users = checkup.node.snapshot.nodes.at(0).gpu_users; users && gpu.answered) {
    metrics.add("gpu_processes", "Processes that hold the GPU.", {{"pci", pci}},
                std::ranges::count(*users, gpu.health->pci, [](const GpuUser& user) { return user.gpu.pci; }));
  }
}

void add_log(Metrics& metrics, const GpuLog& log) {
  for (const GpuErrorKind kind : {GpuErrorKind::application, GpuErrorKind::other, GpuErrorKind::hardware}) {
    std::uint64_t count = 0;
    for (const LoggedError& error : log.errors) {
      count += error.kind == kind ? error.count : 0;
    }
    metrics.add("gpu_logged_errors_total", "Messages about the GPU that were read from the kernel's log.",
                {{"pci", log.pci.str()}, {"kind", name_of(kind)}}, count);
  }
}

void add_ports(Metrics& metrics, const Health& health) {
  for (const FabricPort& port : health.ports.value_or({})) {
    metrics.add("nic_speed_bytes_per_second", "The speed of a fabric port; 0 unless it is up.", {{"port", port.name()}},
                port.gbit_per_s * 1e9 / 8);
  }
}

void add_step(Metrics& metrics, const std::string& job, const StepStatus& step) {
  if (step.state == StepState::read) {
    metrics.add("job_ranks", "The ranks of the job's steps on this node.", {{"job_id", job}}, step.ranks);
  }
  metrics.add("job_step_state", "1 for the step's state: read, launching, denied, timed-out or failed.",
              {{"job_id", job}, {"step", step.id}, {"state", name_of(step.state)}}, 1);
  for (const GpuId& gpu : step.gpus) {
    metrics.add("job_gpu_ranks", "The job's ranks that use a GPU.", {{"job_id", job}, {"pci", gpu.pci.str()}}, 1);
  }
  for (const JobFinding& finding : step.findings) {
    metrics.add("job_findings", "Findings about a running job.",
                {{"job_id", job}, {"rule", finding.rule}, {"severity", name_of(finding.severity)}}, 1);
  }
}

void add_job(Metrics& metrics, const JobStatus& job) {
  const Labels labels{{"job_id", job.id}};  // Prometheus has its own use for "job"
  metrics.add("job_read", "Whether every step of the job could be read.", labels,
              std::ranges::none_of(job.steps, &StepStatus::was_missed));
  metrics.add("job_gpus_held", "GPUs that the job holds on this node.", labels, job.gpus_held);
  metrics.add("job_gpus_in_use", "GPUs that the job uses on this node.", labels, job.gpus_in_use);
  if (job.owner) {
    metrics.add("job_info", "The job's owner.", {{"job_id", job.id}, {"user", *job.owner}}, 1);
  }
  std::ranges::for_each(job.steps, [&](const StepStatus& step) { add_step(metrics, job.id, step); });
}

}  // namespace

std::string render_prometheus(const Checkup& checkup) {
  Metrics metrics;
  add_daemon(metrics, checkup);
  add_node(metrics, checkup);
  const Snapshot& snapshot = checkup.node.snapshot;
  std::ranges::for_each(gpu_statuses(checkup.node), [&](const GpuStatus& gpu) { add_gpu(metrics, gpu, checkup); });
  std::ranges::for_each(snapshot.kernel_log.value_or({}), [&](const GpuLog& log) { add_log(metrics, log); });
  add_ports(metrics, health_of(checkup.node).value_or({}));
  metrics.add("jobs", "Slurm jobs with a process on this node.", {}, checkup.jobs.size());
  for (const JobStatus& job : checkup.jobs) {
    add_job(metrics, job);
  }
  return metrics.text();
}

}  // namespace rankscope::reports
