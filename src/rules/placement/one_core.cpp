#include "rules/placement/one_core.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/resources.hpp"
#include "analysis/settings.hpp"
#include "rules/placement/cpu_job.hpp"

namespace rankscope::rules::placement {
namespace {

/// A gain of less is not worth a word.
constexpr int least_cores = 4;

/// Without a cpuset, the plan for a part of a node knows only the cores in use. Slurm's count then tells of the rest.
bool could_have_more(const LikeNodes& group, int cpus) {
  const Fact<Plan>& best = group.suggestion;
  return !best || (!group.resources.exact && group.layout.allocation.cpu_count.value_or(0) / group.size() > cpus) ||
         std::ranges::all_of(best->ranks, [&](const PlannedRank& planned) { return planned.cpus.size() > cpus; });
}

/// The cores of each rank, if the job's were shared out.
int held_cores(const LikeNodes& group) {
  const Topology& topology = group.topology;
  const long long counted = group.resources.exact ? 0 : group.layout.allocation.cpu_count.value_or(0);
  const auto by_count = static_cast<int>(counted * std::ssize(topology.cores) / std::max(1, topology.cpus.size()));
  return std::max(count_cores(topology, group.resources.cpus), by_count) / group.size();
}

/// The same, if the job had as large a share of the node's cores as of its GPUs.
int cores_beside_gpus(const LikeNodes& group) {
  const std::size_t all = std::max<std::size_t>({1, devices_of(group.topology).size(), group.resources.gpus.size()});
  return static_cast<int>(group.topology.cores.size() * group.resources.gpus.size() / all) / group.size();
}

bool has_cpu_list(const LikeNodes& group, int rank) {
  return lookup(group.layout, rank, "SLURM_CPU_BIND_TYPE").value_or("").starts_with("map_cpu");
}

/// One thread or a list of single CPUs is a choice, and suits a compiled program. Python's data loaders are further
/// processes, and torchrun sets the variable by itself. Too many threads are cpu-too-few's to report.
bool is_left_alone(const LikeNodes& group, int rank) {
  const std::optional<int> threads = analysis::openmp_threads(group.layout, rank);
  const Allocation& allocation = group.layout.allocation;
  const bool is_chosen =
      threads || has_cpu_list(group, rank) || (group.snapshot.run.origin == Origin::what_if && !allocation.cpus);
  return uninherited_cpus(group, rank) || threads > group.places[rank].cpus.size() ||
         (is_chosen && !is_interpreter(group.snapshot.run.app));
}

void add_rank(const Subject& subject, const LikeNodes& group, int rank, Outcome& outcome) {
  const bool holds_them = held_cores(group) >= least_cores;
  Draft& draft =
      outcome.finding()
          .on(group.nodes, {rank})
          .say(ranks_that("has a GPU and only one core", "have a GPU and only one core each"))
          .note(fmt::format("the ranks have {} of the node's {} cores",
                            count_cores(group.topology, analysis::cpus_in_use(group.layout)),
                            group.topology.cores.size()))
          .note("data loaders and the helper threads of MPI and the GPU runtime share that core with the main thread");
  suggest(subject, draft, fmt::format("ask for {} cores for each rank", cores_beside_gpus(group)),
          holds_them ? plan::Reach::held : plan::Reach::whole_nodes);
}

void check_one_core(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    outcome.examined();
    if (group.size() == 0 || std::max(held_cores(group), cores_beside_gpus(group)) < least_cores) {
      continue;
    }
    for (int rank = 0; rank < group.size(); ++rank) {
      const RankPlace& place = group.places[rank];
      if (place.selected && count_cores(group.topology, place.cpus) == 1 && !is_left_alone(group, rank)) {
        add_rank(subject, group, rank, outcome);
      }
    }
  }
}

}  // namespace

/// A list of single CPUs is the user's own choice, and a running program may have been narrowed by OpenMP.
std::optional<int> uninherited_cpus(const LikeNodes& group, int rank) {
  const IdSet& cpus = group.places[rank].cpus;
  const auto asked = parse_integer(lookup(group.layout, rank, "SLURM_CPUS_PER_TASK").value_or(""));
  const bool pinned =
      group.snapshot.live && (lookup(group.layout, rank, "OMP_PROC_BIND") || lookup(group.layout, rank, "OMP_PLACES"));
  const bool lost = group.snapshot.run.job.launcher == Launcher::slurm && asked > cpus.size() &&
                    !has_cpu_list(group, rank) && !pinned && count_cores(group.topology, cpus) == 1;
  return lost && could_have_more(group, cpus.size()) ? asked : std::nullopt;
}

Rule one_core_rule() {
  return {.id = "cpu-one-core",
          .severity = Severity::note,
          .origins = {Origin::check, Origin::what_if},
          .summary = "a rank with a GPU has only one core",
          .fires =
              "A rank with a GPU is bound to one core, although it could have four or more. That count comes "
              "from sharing out the cores that the job holds, or as large a part of the node's cores as the job "
              "has of its GPUs. `srun` without `-c` gives each rank one core, and so does Open MPI's `mpirun` "
              "for one or two ranks.",
          .silent =
              "The single core looks deliberate: `OMP_NUM_THREADS` is set and asks for no more, Slurm's "
              "`map_cpu` lists the core, or a placement file has no `granted.cpus`. These exceptions do not "
              "hold for an interpreter such as Python, whose data loaders are further processes. A rank with "
              "more threads than CPUs is reported by `cpu-too-few` instead.",
          .fix =
              "Run the suggested line, which shares out the cores. A program with one thread and no data loaders "
              "gains little.",
          .check = check_one_core};
}

}  // namespace rankscope::rules::placement
