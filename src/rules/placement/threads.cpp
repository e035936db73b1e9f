#include <fmt/format.h>

#include <cmath>

#include "analysis/gpu_use.hpp"
#include "analysis/settings.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/like_nodes.hpp"
#include "rules/placement/one_core.hpp"

namespace rankscope::rules::placement {
namespace {

/// The variable by which OpenMP has pinned the main thread to one core, if the busy threads are not OpenMP's own.
std::string pinning_variable(const LikeNodes& group, int rank) {
  const RankFacts& facts = group.layout.ranks[rank];
  const bool is_crowded = facts.busy_threads > facts.cpus.size() && count_cores(group.topology, facts.cpus) == 1 &&
                          facts.busy_threads > analysis::openmp_threads(group.layout, rank);
  const std::string bind = lower_case(lookup(group.layout, rank, "OMP_PROC_BIND").value_or(""));
  const bool has_places = lookup(group.layout, rank, "OMP_PLACES").has_value();
  if (!is_crowded || bind == "false" || (bind.empty() && !has_places)) {
    return {};
  }
  return bind.empty() ? "OMP_PLACES" : has_places ? "OMP_PROC_BIND OMP_PLACES" : "OMP_PROC_BIND";
}

/// Null if the rank has enough CPUs.
Draft* find_too_few(const LikeNodes& group, int rank, std::optional<int> threads, Outcome& outcome) {
  const RankFacts& facts = group.layout.ranks[rank];
  const auto wants = [&] {
    return facts.busy_threads ? fmt::format("{} threads are busy", *threads)
                              : fmt::format("OMP_NUM_THREADS is {}", *threads);
  };
  if (const std::string variables = pinning_variable(group, rank); !variables.empty()) {
    return &outcome.finding("pinned by OpenMP")
                .say(ranks_that("has all its threads on the core to which OpenMP pinned its main thread",
                                "have all their threads on the core to which OpenMP pinned their main thread"))
                .example([&] { return fmt::format("{}, but {}", group.describe(rank), wants()); })
                .note("OpenMP pins the main thread as it loads, and threads that others start inherit that core")
                .help("unset " + variables);
  }
  if (threads > facts.cpus.size()) {
    return &outcome.finding("mask")
                .say(ranks_that("has more threads than CPUs", "have more threads than CPUs"))
                .example([&] { return fmt::format("{}, but {}", group.describe(rank), wants()); });
  }
  if (facts.cpu_quota && threads > std::ceil(*facts.cpu_quota)) {
    return &outcome.finding("quota")
                .say(ranks_that("has more threads than its CPU quota can run",
                                "have more threads than their CPU quota can run"))
                .example([&] {
                  return fmt::format("the cgroup of {} may use {:.3g} CPUs, but {}", group.name(rank), *facts.cpu_quota,
                                     wants());
                });
  }
  if (const auto asked = uninherited_cpus(group, rank)) {
    return &outcome.finding("inherited")
                .say(ranks_that("has fewer CPUs than the job asked for", "have fewer CPUs than the job asked for"))
                .example([&] { return fmt::format("{}, but SLURM_CPUS_PER_TASK is {}", group.describe(rank), *asked); })
                .note("in Slurm 22.05 and 23.02, srun does not inherit -c from sbatch or salloc");
  }
  if (const int gpus = analysis::gpus_driven(group.snapshot.run, group.layout, rank); gpus > facts.cpus.size()) {
    return &outcome.finding("GPUs")
                .say(ranks_that("has fewer CPUs than the GPUs that it drives",
                                "have fewer CPUs than the GPUs that they drive"))
                .example([&] { return fmt::format("{} for {}", group.describe(rank), counted(gpus, "GPU")); });
  }
  return nullptr;
}

void check_cpu_too_few(const Subject& subject, Outcome& outcome) {
  const bool running = subject.snapshot.live.has_value();
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    for (int rank = 0; rank < group.size(); ++rank) {
      const std::optional<int> busy = group.layout.ranks[rank].busy_threads;
      const std::optional<int> threads = busy || running ? busy : analysis::openmp_threads(group.layout, rank);
      if (running && !busy) {
        outcome.not_checked("the job's busy threads were not counted", group.nodes);
      } else if (outcome.applies(threads || lookup(group.layout, rank, "SLURM_CPUS_PER_TASK"))) {
        outcome.examined();
      }
      if (Draft* const draft = find_too_few(group, rank, threads, outcome)) {
        suggest(subject, draft->on(group.nodes, {rank}), "lower OMP_NUM_THREADS, or give each rank more CPUs");
      }
    }
  }
}

void check_cpu_rebound(const Subject& subject, Outcome& outcome) {
  if (!outcome.applies(subject.snapshot.run.mpi_use == MpiUse::tested)) {
    return;
  }
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    outcome.examined();
    for (int rank = 0; rank < group.size(); ++rank) {
      const RankFacts& facts = group.layout.ranks[rank];
      if (outcome.known(facts.cpus_after_init, group.nodes) && *facts.cpus_after_init != facts.cpus) {
        Draft& draft = outcome.finding().on(group.nodes, {rank});
        draft.say(ranks_that("was moved to other CPUs by MPI_Init", "were moved to other CPUs by MPI_Init"));
        draft.example([&] {
          return fmt::format("{} started on CPUs {} and was left on {}", group.name(rank), facts.cpus.str(),
                             facts.cpus_after_init->str());
        });
        suggest(subject, draft, "turn off the MPI library's own pinning, and bind with the launcher");
      }
    }
  }
}

}  // namespace

Rules thread_rules() {
  return {
      {.id = "cpu-too-few",
       .origins = placed,
       .summary = "a rank has more threads than CPUs",
       .fires = "A rank has more threads than the CPUs to which it is bound, or than its cgroup's CPU quota can run. "
                "Before a run the number of threads is `OMP_NUM_THREADS`, and in a running job the busy threads are "
                "counted. `OMP_PROC_BIND` can be the cause: it pins the main thread to one core, and threads that "
                "other libraries start inherit that core. The rule also fires if a rank has fewer CPUs than the GPUs "
                "that it drives, or if a Slurm task got one core although the job asked for more with `-c`.",
       .silent = "The extra threads are idle, as the helper threads of MPI and GPU runtimes mostly are. Before a run, "
                 "threads are not counted unless `OMP_NUM_THREADS` is set.",
       .fix = "Run the suggested line, which shares out all the cores it can and lowers `OMP_NUM_THREADS` if they are "
              "still too few. Always give `srun` its own `-c`.",
       .check = check_cpu_too_few},
      {.id = "cpu-rebound",
       .origins = launched,
       .summary = "`MPI_Init` changed a rank's CPUs",
       .fires = "After `MPI_Init` a rank is bound to other CPUs than it was before. Some MPI libraries pin ranks by "
                "themselves, without regard to GPUs or threads.",
       .silent = "`MPI_Init` leaves the binding as it was, or the program needs no MPI.",
       .fix = "Run the suggested line, which binds the ranks and turns the library's pinning off "
              "(`MV2_ENABLE_AFFINITY=0`, `I_MPI_PIN=0`).",
       .check = check_cpu_rebound},
  };
}

}  // namespace rankscope::rules::placement
