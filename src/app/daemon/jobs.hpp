#pragma once

#include <map>
#include <string>
#include <vector>

#include "app/daemon/daemon.hpp"
#include "probes/live/job.hpp"
#include "probes/live/steps.hpp"
#include "rankscope/monitor.hpp"

namespace rankscope::app {

/// Takes the numbers and rule names of a step's report, and none of its text. It fails for a step whose ranks were
/// not all seen, because one was just ending.
Result<> summarise(const Report& report, StepStatus& status);

/// Reads every step of the node's jobs, through children under a deadline, and keeps only what may be published.
class JobMonitor {
 public:
  JobMonitor(const Judging& judging, const DaemonSettings& settings) : judging_(&judging), settings_(&settings) {}

  std::vector<JobStatus> check(const std::vector<probes::RunningJob>& jobs,
                               const std::vector<probes::KernelTask>& processes, const Snapshot& survey);

 private:
  struct KnownStep {
    StepStatus status;
    std::optional<int> gpus_held;  ///< by the whole job, as this step's reading counted them
    std::optional<int> gpus_in_use;
    std::uint64_t checks_to_sit_out = 0;
    bool ended = false;
  };
  struct KnownJob {
    probes::JobNames names;
    std::vector<KnownStep> steps;
  };
  struct DueStep {
    const probes::RunningJob* job = nullptr;
    probes::JobStep step;
    KnownStep* known = nullptr;
  };

  probes::JobNames names_of(const probes::RunningJob& job) const;
  void list_steps(const probes::RunningJob& job, const std::vector<probes::KernelTask>& processes,
                  std::vector<DueStep>& due);
  void read_steps(const std::vector<DueStep>& due, const Snapshot& survey) const;
  void conclude(const DueStep& due, Result<probes::JobReading> reading) const;
  Result<> judge_step(probes::JobReading reading, KnownStep& step) const;
  JobStatus status_of(const std::string& id) const;

  const Judging* judging_;
  const DaemonSettings* settings_;
  std::map<std::string, KnownJob> jobs_;  // by Slurm's own number
};

}  // namespace rankscope::app
