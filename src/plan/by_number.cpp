#include "plan/by_number.hpp"

#include <algorithm>

#include "analysis/gpu_use.hpp"
#include "knowledge/interpreters.hpp"

namespace rankscope::plan {
namespace {

/// Whether each rank of a Python job was seen on the device of its local rank. Such scripts seldom take a modulo.
bool was_seen_on_local_rank(const Run& run, const Layout& layout) {
  std::size_t local_rank = 0;
  return knowledge::language_of(run.app) == knowledge::Language::python && layout.ranks.size() > 1 &&
         std::ranges::all_of(layout.ranks, [&](const RankFacts& rank) {
           const std::size_t device = local_rank++;
           return rank.visible && device < rank.visible->size() &&
                  std::ranges::count(rank.in_use, rank.visible->at(device)) > 0;
         });
}

}  // namespace

Result<std::vector<PlannedRank>> plan_by_number(const Topology& topology, const IdSet& cpus,
                                                const std::vector<GpuId>& gpus, int ranks, std::string_view policy) {
  std::vector<GpuId> opened;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::optional<int> index = select_gpu(policy, rank, static_cast<int>(gpus.size()));
    if (!index) {
      return plan_ranks(topology, cpus, gpus, ranks);
    }
    opened.push_back(gpus[*index]);
  }
  std::vector<GpuId> used = gpus;
  std::erase_if(used, [&](const GpuId& gpu) { return std::ranges::count(opened, gpu) == 0; });
  return plan_ranks(topology, cpus, used, ranks).map([&](std::vector<PlannedRank> plan) {
    for (auto own = plan.begin(); own != plan.end(); ++own) {
      const GpuId& gpu = opened[own - plan.begin()];
      const auto beside =
          std::find_if(own, plan.end(), [&](const PlannedRank& one) { return std::ranges::count(one.gpus, gpu) > 0; });
      std::iter_swap(own, beside == plan.end() ? own : beside);
      own->gpus = {gpu};
    }
    return plan;
  });
}

Result<> keep_gpus(const Run& run, const Layout& layout, const Resources& resources, LaunchSpec& spec) {
  if (run.job.launcher == Launcher::torchrun && spec.nodes > 1 && run.origin != Origin::what_if) {
    return failure("how torchrun's agents find each other is not known");
  }
  if (run.workers && spec.tasks > spec.nodes) {
    return failure("several tasks of a node start torchrun");
  }
  spec.keeps_node = spec.tasks == spec.nodes && (run.workers || analysis::gpus_driven(run, layout, 0) > 1);
  spec.gpu_select = analysis::opens_by_number(run) && !resources.gpus.empty() ? run.gpu_select : "";
  if (was_seen_on_local_rank(run, layout)) {
    spec.gpu_select = "local-rank-exact";
  }
  return {};
}

}  // namespace rankscope::plan
