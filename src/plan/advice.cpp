#include "plan/advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "analysis/nearness.hpp"
#include "analysis/settings.hpp"
#include "knowledge/launchers.hpp"
#include "knowledge/masks.hpp"
#include "knowledge/mpis.hpp"
#include "plan/by_number.hpp"
#include "plan/planner.hpp"
#include "rankscope/stages.hpp"

namespace rankscope::plan {
namespace {

constexpr std::size_t most_hosts_in_a_line = 16;

struct Sample {
  const NodeClass& nodes;
  const Topology& topology;
  const Layout& layout;
};

template <class Test>
bool any_rank(const std::vector<Sample>& samples, Test test) {
  return std::ranges::any_of(samples, [&](const Sample& sample) {
    for (int rank = 0; rank < std::ssize(sample.layout.ranks); ++rank) {
      if (test(sample, rank)) {
        return true;
      }
    }
    return false;
  });
}

IdSet first_threads(const Topology& topology, const IdSet& cpus) {
  std::vector<int> threads;
  for (const IdSet& core : topology.cores) {
    if (core.intersects(cpus)) {
      threads.push_back((core & cpus).first());
    }
  }
  return IdSet::of(std::move(threads));
}

/// Whether the ranks were rankscope's own, on real hosts, rather than described or seen from outside.
bool ran_as_ranks(const Snapshot& snapshot) {
  return std::ranges::count(snapshot.stages, stage::start, &Stage::name) > 0;
}

/// Every allocated host gets ranks, and as many as any other where GPUs would idle.
void count_tasks(const Snapshot& snapshot, const std::vector<Sample>& samples, const Resources& resources,
                 LaunchSpec& spec) {
  const Job& job = snapshot.run.job;
  spec.nodes = 0;
  spec.tasks = 0;
  for (const Sample& sample : samples) {
    spec.nodes += static_cast<int>(sample.nodes.nodes.size());
    spec.tasks += static_cast<int>(sample.nodes.nodes.size() * sample.layout.ranks.size());
  }
  if (job.launcher != Launcher::none && !snapshot.live) {
    spec.nodes = std::max(spec.nodes, static_cast<int>(job.allocated_hosts.size()));
  }
  if (spec.tasks < job.tasks) {
    // Only a part of the job was seen: one node under `watch`, or a few where MPI did not start.
    const int per_node = static_cast<int>(samples.front().layout.ranks.size());
    const int hosts = static_cast<int>(job.allocated_hosts.size());
    spec.nodes = snapshot.live || hosts == 0 ? (job.tasks + per_node - 1) / per_node : std::max(spec.nodes, hosts);
    spec.tasks = job.tasks;
  }
  if (spec.tasks / spec.nodes < std::max<int>(1, static_cast<int>(resources.gpus.size()))) {
    spec.tasks += (spec.nodes - spec.tasks % spec.nodes) % spec.nodes;
  }
}

/// Parts of nodes that are far from their GPUs, or cut to unequal shares of the ranks: whole nodes would mend that.
bool allocation_is_at_fault(const std::vector<Sample>& samples, const Resources& resources,
                            const std::vector<PlannedRank>& plan) {
  const Sample& first = samples.front();
  const bool unequal = std::ranges::any_of(samples, [&](const Sample& sample) {
    return sample.nodes.topology == first.nodes.topology && sample.layout.ranks.size() != first.layout.ranks.size() &&
           sample.layout.allocation.cpu_count != first.layout.allocation.cpu_count;
  });
  return unequal || (resources.cpus != first.topology.cpus && count_far(first.topology, plan) > 0);
}

/// The line asks of every node what the job holds on the poorest, so that it also starts inside the allocation.
void describe_allocation(const std::vector<Sample>& samples, const Resources& resources, Reach reach,
                         LaunchSpec& spec) {
  const Sample& first = samples.front();
  spec.slurm_cpus = resources.cpus.size();
  spec.slurm_gpus = analysis::slurm_gpu_count(first.topology, resources.gpus);
  spec.like_nodes = spec.tasks % spec.nodes == 0;
  if (reach == Reach::held) {
    spec.slurm_cpus = resources.exact || spec.without_smt ? spec.slurm_cpus
                                                          : first.layout.allocation.cpu_count.value_or(spec.slurm_cpus);
    spec.slurm_gpus = first.layout.allocation.gpu_count.value_or(spec.slurm_gpus);
  }
  for (const Sample& sample : samples) {
    const Allocation& allocation = sample.layout.allocation;
    spec.like_nodes &= sample.nodes.topology == first.nodes.topology &&
                       allocation.cpus.value_or({}) == first.layout.allocation.cpus.value_or({});
    if (reach == Reach::held) {
      spec.slurm_cpus = std::min(spec.slurm_cpus, allocation.cpu_count.value_or(spec.slurm_cpus));
      spec.slurm_gpus = std::min(spec.slurm_gpus, allocation.gpu_count.value_or(spec.slurm_gpus));
    }
  }
}

void add_slurm_options(const std::vector<Sample>& samples, const Run& run, Reach reach, LaunchSpec& spec) {
  const Topology& topology = samples.front().topology;
  const Layout& layout = samples.front().layout;
  if (reach == Reach::held && !run.job.id.empty() && !layout.allocation.gpu_count) {
    spec.slurm_gpus = 0;  // the job reaches its GPUs without Slurm, which may not know of them
  }
  // Under older releases `none` also unsets the masks, which are all that says which of a node's GPUs are the job's.
  const int all = analysis::slurm_gpu_count(topology, devices_of(topology));
  if (spec.slurm_gpus < all && all < 64 && analysis::is_old_slurm(layout)) {
    spec.slurm_gpu_bind = fmt::format("mask_gpu:{:#x}", (1ULL << all) - 1);
  } else if (spec.slurm_gpus < all && !layout.env.contains("SLURMD_TRES_BIND")) {
    spec.slurm_gpu_bind.clear();
  }
  if (const auto mpi = lookup(layout.env, "SLURM_MPI_TYPE"); mpi && mpi != "none") {
    spec.slurm_mpi = *mpi;
  }
  spec.slurm_unbinds_memory =
      spec.launcher == Launcher::slurm && lookup(layout.env, "SLURM_MEM_BIND_TYPE").value_or("none") != "none";
}

/// `exec` keeps to the masks that it inherits, so those that are broken or hide held GPUs must go.
/// A scheduler sets its own.
void drop_masks(const Job& job, const Sample& sample, const Resources& resources, LaunchSpec& spec) {
  const knowledge::Masked masked =
      knowledge::apply_masks(sample.topology, devices_of(sample.topology), sample.layout.env);
  const bool blind = std::ranges::any_of(sample.layout.ranks,
                                         [](const RankFacts& rank) { return rank.visible && rank.visible->empty(); });
  for (const knowledge::MaskLayer& layer : masked.layers) {
    const bool is_set_anew =
        (spec.launcher == Launcher::slurm && spec.slurm_gpus > 0 && is_slurms_mask(layer.variable)) ||
        knowledge::means_no_gpu(job, layer.value);
    if (!is_set_anew && !layer.stacked && (blind || !layer.fault.empty() || layer.left < std::ssize(resources.gpus))) {
      spec.env.push_back({layer.variable});
    }
  }
}

void mend_settings(const std::vector<Sample>& samples, int cpus_per_rank, LaunchSpec& spec) {
  const auto remote_nic = [](const Sample& sample, int rank) {
    const std::size_t named = analysis::nics_in_use(sample.topology, sample.layout, rank).size();
    return named > 0 && named < analysis::data_nics(sample.topology).size();
  };
  for (const std::string_view variable : knowledge::nic_variables()) {
    if (samples.front().layout.env.contains(variable) && any_rank(samples, remote_nic)) {
      spec.env.push_back({std::string(variable)});
    }
  }
  if (const auto quota = samples.front().layout.ranks.front().cpu_quota;
      quota && *quota >= 0 && *quota < cpus_per_rank) {
    cpus_per_rank = std::max(1, static_cast<int>(std::ceil(*quota)));
  }
  if (any_rank(samples, [&](const Sample& sample, int rank) {
        return std::max(analysis::openmp_threads(sample.layout, rank), sample.layout.ranks[rank].busy_threads) >
               cpus_per_rank;
      })) {
    spec.env.push_back({"OMP_NUM_THREADS", std::to_string(cpus_per_rank)});
  }
  const auto rebound = [](const Sample& sample, int rank) {
    const RankFacts& facts = sample.layout.ranks[rank];
    return facts.cpus_after_init && *facts.cpus_after_init != facts.cpus;
  };
  if (any_rank(samples, rebound)) {
    for (const std::string_view setting : knowledge::row_of(spec.mpi).keep_binding) {
      const std::size_t equals = setting.find('=');
      if (!knowledge::is_in_force(setting, samples.front().layout.env)) {
        spec.env.push_back({std::string(setting.substr(0, equals)), std::string(setting.substr(equals + 1))});
      }
    }
  }
}

/// A launcher that left hosts of the job empty may have been built without support for the scheduler.
void name_hosts(const Snapshot& snapshot, LaunchSpec& spec) {
  const Job& job = snapshot.run.job;
  if (!ran_as_ranks(snapshot) || spec.nodes == 1) {
    return;
  }
  if (job.id.empty() && snapshot.nodes.size() <= most_hosts_in_a_line) {
    std::ranges::transform(snapshot.nodes, std::back_inserter(spec.hosts), &Node::host);
  } else if (job.allocated_hosts.size() > snapshot.nodes.size()) {
    spec.host_file = knowledge::scheduler_of(job)->host_file;
  }
}

/// Wrappers that would undo the line's work are left out, and their masks go with them.
void choose_command(const UserCommand& command, LaunchSpec& spec) {
  const auto is_theirs = [&](const Setting& setting) { return command.variables.contains(setting.name); };
  const bool in_the_way = command.changes_cpus || command.changes_memory || command.changes_masks() ||
                          std::ranges::any_of(spec.env, is_theirs);
  spec.command = in_the_way && !command.program.empty() ? command.program : command.whole;
  std::erase_if(spec.env, [&](const Setting& setting) { return is_mask(setting.name) && is_theirs(setting); });
}

}  // namespace

void suggest_placements(const Snapshot& snapshot, std::vector<NodeClass>& classes) {
  const std::string command = classes.empty() ? "" : general_line(snapshot, classes, Reach::held);
  const auto as_plan = [&](std::vector<PlannedRank> ranks) { return Plan{std::move(ranks), command}; };
  // Classes that differ only in their ranks' masks or variables have the same best placement.
  std::map<std::tuple<int, int, IdSet, std::vector<GpuId>>, Fact<Plan>> plans;
  for (NodeClass& like : classes) {
    const Fact<Topology>& topology = snapshot.topologies.at(like.topology);
    const auto& [cpus, exact, gpus] = like.resources;
    const auto ranks = static_cast<int>(like.ranks.size());
    const auto [entry, fresh] = plans.try_emplace({like.topology, ranks, cpus, gpus}, Unknown{topology.reason()});
    if (fresh && topology) {
      entry->second = to_fact(plan_ranks(*topology, cpus, gpus, ranks).map(as_plan));
    }
    like.suggestion = entry->second;
  }
}

Result<Advice> advise(const Snapshot& snapshot, const std::vector<NodeClass>& classes, Reach reach) {
  if (std::ranges::count(snapshot.run.job.line, knowledge::program_separator) > 0) {
    return failure("the launcher starts several programs");
  }
  std::vector<Sample> samples;
  for (const NodeClass& nodes : classes) {
    const Fact<Topology>& topology = snapshot.topologies.at(nodes.topology);
    if (!topology) {
      return failure(topology.reason());
    }
    samples.push_back({nodes, *topology, *snapshot.layouts.at(nodes.layout)});
  }
  const Sample& first = samples.at(0);
  const Run& run = snapshot.run;
  Resources resources = first.nodes.resources;
  if (reach == Reach::whole_nodes) {
    resources = {.cpus = first.topology.cpus,
                 .exact = resources.cpus == first.topology.cpus && resources.exact,
                 .gpus = devices_of(first.topology)};
  }
  LaunchSpec spec{.launcher = run.job.launcher,
                  .user = knowledge::parse_line(run.job.launcher, run.job.line),
                  .hex_masks = run.origin == Origin::what_if,
                  .mpi = snapshot.mpi ? snapshot.mpi->family : MpiFamily(),
                  .without_smt = analysis::without_smt(first.layout)};
  resources.cpus = spec.without_smt ? first_threads(first.topology, resources.cpus) : resources.cpus;
  count_tasks(snapshot, samples, resources, spec);
  if (const Result<> kept = keep_gpus(run, first.layout, resources, spec); !kept) {
    return failure(kept.error());
  }
  const auto plan =
      plan_ranks(first.topology, resources.cpus, resources.gpus, (spec.tasks + spec.nodes - 1) / spec.nodes);
  if (!plan) {
    return failure(plan.error());
  }
  if (reach == Reach::held && spec.launcher == Launcher::slurm && !spec.keeps_node &&
      allocation_is_at_fault(samples, resources, *plan)) {
    return failure("the job needs another allocation");
  }
  describe_allocation(samples, resources, reach, spec);
  add_slurm_options(samples, run, reach, spec);
  drop_masks(run.job, first, resources, spec);
  const int narrowest =
      spec.keeps_node
          ? resources.cpus.size()
          : std::ranges::min(*plan, {}, [](const PlannedRank& rank) { return rank.cpus.size(); }).cpus.size();
  // Where Slurm gave only a count, srun hands out all of it, though the plan knows only the cores now in use.
  const bool by_count = spec.launcher == Launcher::slurm && !resources.exact;
  const int granted = by_count ? spec.slurm_cpus : std::min(spec.slurm_cpus, resources.cpus.size());
  mend_settings(samples, std::max(1, static_cast<int>(1LL * narrowest * granted / resources.cpus.size())), spec);
  name_hosts(snapshot, spec);
  UserCommand command = user_command(snapshot);
  choose_command(command, spec);
  return Advice{first.topology, first.layout, std::move(resources), *plan, std::move(spec), std::move(command)};
}

std::string general_line(const Snapshot& snapshot, const std::vector<NodeClass>& classes, Reach reach) {
  return advise(snapshot, classes, reach).map(&Advice::line).value_or("");
}

}  // namespace rankscope::plan
