#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/live/seen_job.hpp"

namespace rankscope::rules::live {
namespace {

void check_gpu_unused(const Subject& subject, Outcome& outcome) {
  const LiveJob* const job = live_job(subject, outcome);
  if (job == nullptr || !outcome.applies(job->gpus_held > 0) || !outcome.known(job->gpus_in_use)) {
    return;
  }
  outcome.examined();
  if (*job->gpus_in_use > 0) {
    return;
  }
  const bool starting = job->age_seconds < subject.policy.thresholds.gpu_startup_seconds;
  Draft& draft = outcome.finding();
  std::ranges::for_each(subject.analysis.seen, [&](const SeenRank& seen) { draft.on_rank(seen.rank); });
  draft.severity(starting ? Severity::note : Severity::warning)
      .say(
          fmt::format("the job holds {} but runs on none{}", counted(job->gpus_held, "GPU"), starting ? " so far" : ""))
      .note(fmt::format("after {:.0f} s, the driver lists none of its processes", job->age_seconds))
      .help(starting ? "look again once the job has started up"
                     : "run the application's GPU build with its GPU option on, or submit the job without GPUs");
}

/// A mask with fewer CPUs than there are busy threads confined to it, while the rank has enough for all.
std::optional<ThreadGroup> crowded_mask(const LiveRank& rank, const IdSet& cpus) {
  std::optional<ThreadGroup> crowded;
  std::int64_t busy = 0;
  for (const ThreadGroup& group : rank.threads) {
    busy += group.busy;
    if (!crowded && group.busy > group.cpus.size()) {
      crowded = group;
    }
  }
  return busy <= cpus.size() ? crowded : std::nullopt;
}

void check_threads_stacked(const Subject& subject, Outcome& outcome) {
  const LiveJob* const job = live_job(subject, outcome);
  for (const auto& [rank, node, index] : subject.analysis.seen) {
    const RankLocation* const location = subject.analysis.find(rank);
    if (location == nullptr || job->ranks[index].threads.empty()) {
      outcome.not_checked("the CPUs of a rank's threads are not known", node);
      continue;
    }
    outcome.examined();
    const IdSet& cpus = subject.analysis.place(*location).cpus;
    if (const std::optional<ThreadGroup> crowded = crowded_mask(job->ranks[index], cpus)) {
      outcome.finding()
          .on_rank(rank)
          .say([](const Extent& extent) {
            return fmt::format("busy threads of {} queue for some CPUs while others idle",
                               counted(extent.ranks, "rank"));
          })
          .example(fmt::format("rank {} has CPUs {}, but {} busy threads may run only on {}", rank, cpus.str(),
                               crowded->busy, crowded->cpus.str()))
          .help(
              "let one layer pin the threads: set OMP_PROC_BIND=spread and OMP_PLACES=cores, and unset KMP_AFFINITY "
              "and GOMP_CPU_AFFINITY");
    }
  }
}

}  // namespace

Rules running_job_rules() {
  return {
      {.id = "gpu-unused",
       .origins = {Origin::watch},
       .summary = "the job holds GPUs but runs on none",
       .fires = "The scheduler or a visibility mask has set GPUs aside for the job, and no process of the job "
                "has a context on any. Typical causes are a CPU-only build or Python package, a missing "
                "command-line switch, and OpenMP offload falling back to the host. It is only a note while the "
                "youngest rank is less than two minutes old (`gpu_startup_seconds` in the site file).",
       .silent = "Any process of the job uses a GPU. While an MPS server hides who uses one, the rule is not checked.",
       .fix = "Run the GPU build with its GPU option on; `rankscope libs` shows whether a program has device code. "
              "`OMP_TARGET_OFFLOAD=MANDATORY` turns a silent fallback into an error. A job that needs no GPU should "
              "not ask for one.",
       .check = check_gpu_unused},
      {.id = "cpu-threads-stacked",
       .origins = {Origin::watch},
       .summary = "busy threads queue for some of a rank's CPUs while others idle",
       .fires = "Several busy threads of a rank are pinned to fewer CPUs than they need, although the rank as a whole "
                "has a CPU for each busy thread. This happens because a thread inherits the binding of the thread "
                "that creates it, or because two threading runtimes each pin their threads from the first CPU on.",
       .silent = "The threads that share CPUs are idle. A rank with too few CPUs altogether is reported by "
                 "`cpu-too-few` instead.",
       .fix = "Let only one runtime pin the threads, for example with `OMP_PROC_BIND=spread OMP_PLACES=cores`. Or pin "
              "none: within a bound rank the kernel spreads them well.",
       .check = check_threads_stacked},
  };
}

}  // namespace rankscope::rules::live
