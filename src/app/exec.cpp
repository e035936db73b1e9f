#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "app/commands.hpp"
#include "app/log.hpp"
#include "app/placing.hpp"
#include "app/selection.hpp"
#include "knowledge/masks.hpp"
#include "plan/by_number.hpp"
#include "plan/choice.hpp"
#include "plan/planner.hpp"
#include "probes/launcher/binding.hpp"
#include "probes/launcher/launcher.hpp"
#include "probes/launcher/slurm.hpp"
#include "probes/process/child.hpp"
#include "probes/process/files.hpp"
#include "probes/process/self.hpp"
#include "probes/topology/topology.hpp"
#include "rankscope/what_if.hpp"

namespace rankscope::app {
namespace {

/// Every rank makes the same plan for the CPUs that the node's ranks have between them, and takes its own part.
Result<PlannedRank> bind_by_plan(const ExecOptions& options, const Topology& topology, const std::vector<GpuId>& gpus,
                                 const plan::RankBinding& self, std::optional<int> ranks) {
  if (ranks <= self.local_rank) {
    return failure("--bind needs to know how many ranks this node has; pass --ranks-per-node");
  }
  IdSet shared = self.cpus;
  std::ranges::for_each(self.bindings, [&](const IdSet& binding) { shared |= binding; });
  // Binding to them all first leaves those that the cgroup allows.
  return parse_cpus("--cpus", options.cpus, shared)
      .and_then(probes::bind_to)
      .and_then([&] {
        const IdSet cpus = probes::current_cpus() & topology.cpus;
        return options.gpu_select ? plan::plan_by_number(topology, cpus, gpus, *ranks, *options.gpu_select)
                                  : plan::plan_ranks(topology, cpus, gpus, *ranks);
      })
      .and_then([&](const std::vector<PlannedRank>& plan) {
        return probes::bind_to(plan.at(self.local_rank).cpus).map([&] { return plan.at(self.local_rank); });
      });
}

/// Binds this process if asked to, and returns the command's environment.
Result<Environment> place(const ExecOptions& options, const Topology& topology, const Environment& environment) {
  const probes::Launch launch = probes::detect_launch(environment);
  const std::optional<int> ranks = options.ranks_per_node ? options.ranks_per_node : launch.local_size;
  plan::RankBinding self{
      .cpus = probes::current_cpus(), .local_rank = launch.local_rank, .cpuset = probes::current_cpuset()};
  if (launch.job.launcher == Launcher::slurm) {
    self.bindings = probes::slurm::task_bindings(environment, ranks);
  }
  const auto [openable, inherited, by_uuid] = own_gpus(topology, environment);
  Result<std::vector<GpuId>> gpus = restrict_gpus(inherited.value_or(std::vector<GpuId>()), options.gpus);
  if (gpus && options.bind) {
    gpus = bind_by_plan(options, topology, *gpus, self, ranks).map([](const PlannedRank& own) { return own.gpus; });
  }
  if (!gpus) {
    return failure(gpus.error());
  }
  if (options.gpu_select) {
    return environment;
  }
  if (!inherited || !topology.gpus) {
    return plan::narrow_masks(environment, self.local_rank);
  }
  if (gpus->empty()) {
    topology.gpus->empty() ? log::debug("this node has no GPU")
                           : log::warn("this rank may use none of the node's GPUs");
    return environment;
  }
  const GpuId gpu = plan::choose_gpu(topology, *gpus, self);
  log::debug("local rank " + std::to_string(self.local_rank) + " gets GPU " + gpu.str());
  std::vector<GpuId> ids;
  std::ranges::transform(openable, std::back_inserter(ids), &DeviceInstance::id);
  Environment exposed = knowledge::expose_gpu(topology, std::move(ids), gpu, environment);
  if (by_uuid && knowledge::vendor_of(topology, gpu) == Vendor::nvidia) {
    exposed["CUDA_VISIBLE_DEVICES"] = std::ranges::find(openable, gpu, &DeviceInstance::id)->uuid;
  }
  return exposed;
}

/// Only what changes is touched, so that the command gets all other variables as they came.
void adopt(const Environment& before, const Environment& after) {
  for (const auto& [name, value] : before) {
    if (!after.contains(name)) {
      ::unsetenv(name.c_str());
    }
  }
  for (const auto& [name, value] : after) {
    if (lookup(before, name) != value) {
      ::setenv(name.c_str(), value.c_str(), 1);
    }
  }
}

}  // namespace

Result<Exit> run_exec(ExecOptions& options) {
  if (options.command.empty()) {
    return failure("exec needs a command: rankscope exec -- ./app");
  }
  if ((options.cpus || options.gpu_select) && !options.bind) {
    return failure(options.cpus ? "--cpus needs --bind" : "--gpu-select needs --bind");
  }
  if (Run unused; options.gpu_select) {
    if (const Result<> known = apply_selection({.gpu_select = options.gpu_select}, unused); !known) {
      return failure(known.error());
    }
  }
  if (options.ranks_per_node && (*options.ranks_per_node < 1 || *options.ranks_per_node > most_ranks_per_node)) {
    return failure("--ranks-per-node must be from 1 to " + std::to_string(most_ranks_per_node));
  }
  const Environment environment = probes::capture_environment();
  const Result<Environment> placed =
      probes::load_locality().and_then([&](const Topology& topology) { return place(options, topology, environment); });
  if (!placed) {
    return failure(placed.error());
  }
  adopt(environment, *placed);
  const std::vector<char*> words = probes::pointers_to(options.command);
  ::execvp(words.front(), words.data());
  return probes::system_failure("cannot run " + options.command.front());
}

}  // namespace rankscope::app
