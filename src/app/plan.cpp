#include <unistd.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/placing.hpp"
#include "plan/launch_line.hpp"
#include "plan/planner.hpp"
#include "probes/launcher/binding.hpp"
#include "probes/process/self.hpp"
#include "probes/topology/topology.hpp"
#include "reports/placement_file.hpp"
#include "reports/placement_text.hpp"

namespace rankscope::app {
namespace {

/// What the job around this process holds; outside one, what this process may use.
Resources resources_here(const Topology& topology) {
  const Environment environment = probes::capture_environment();
  const Allocation allocation = probes::probe_allocation(environment, topology);
  const IdSet own = probes::current_cpus();
  const bool narrowed = !allocation.cpu_count && own.size() != ::sysconf(_SC_NPROCESSORS_ONLN);
  const auto inherited = own_gpus(topology, environment).visible;
  return {.cpus = allocation.cpus && !narrowed ? *allocation.cpus : own & topology.cpus,
          .exact = static_cast<bool>(allocation.cpus),
          .gpus = allocation.gpus.value_or(inherited.value_or(std::vector<GpuId>()))};
}

Result<Resources> choose_resources(const PlanOptions& options, const Topology& topology) {
  Resources resources =
      options.topology ? Resources{.cpus = topology.cpus, .gpus = devices_of(topology)} : resources_here(topology);
  const Result<IdSet> cpus = parse_cpus("--cpus", options.cpus, resources.cpus);
  const Result<IdSet> reserved = parse_cpus("--reserve", options.reserve, {});
  const Result<std::vector<GpuId>> gpus = restrict_gpus(resources.gpus, options.gpus);
  if (!cpus || !reserved || !gpus) {
    return failure(!cpus ? cpus.error().text : reserved ? gpus.error().text : reserved.error().text);
  }
  if (const IdSet missing = (*cpus | *reserved) - topology.cpus; !missing.empty()) {
    return failure("the node has no CPUs " + missing.str() + "; it has " + topology.cpus.str());
  }
  resources.cpus = *cpus - widen(*reserved, topology.cores);
  resources.gpus = *gpus;
  return resources;
}

plan::LaunchSpec spec_of(const PlanOptions& options, const Topology& topology, const Resources& resources) {
  return {.launcher = from_name<Launcher>(options.launcher).value(),
          .nodes = options.nodes,
          .tasks = options.nodes * options.ranks_per_node,
          .command = {options.app},
          .only_cpus = options.cpus || options.reserve,
          .only_gpus = options.gpus ? resources.gpus : std::vector<GpuId>(),
          .slurm_cpus = resources.cpus.size(),
          .slurm_gpus = analysis::slurm_gpu_count(
              topology, options.gpus && options.topology ? devices_of(topology) : resources.gpus)};
}

Result<> print_plan(const PlanOptions& options, const Topology& topology, const Resources& resources) {
  Result<std::vector<PlannedRank>> ranks =
      plan::plan_ranks(topology, resources.cpus, resources.gpus, options.ranks_per_node);
  if (!ranks) {
    return failure(ranks.error());
  }
  const Plan plan{*ranks, plan::launch_line(topology, resources, *ranks, spec_of(options, topology, resources))};
  return write_json_and_text(options.json, reports::plan_json(topology, plan, options.nodes),
                             reports::plan_text(topology, plan));
}

}  // namespace

Result<Exit> run_plan(const PlanOptions& options) {
  return check_job_size(options.nodes, options.ranks_per_node)
      .and_then([&] { return check_output("--json", options.json, {options.topology, options.app}); })
      .and_then([&] { return probes::load_topology(options.topology); })
      .and_then([&](const Topology& topology) {
        return choose_resources(options, topology).and_then([&](const Resources& resources) {
          return print_plan(options, topology, resources);
        });
      })
      .map([] { return Exit::clean; });
}

}  // namespace rankscope::app
