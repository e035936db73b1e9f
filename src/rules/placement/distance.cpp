#include <fmt/format.h>

#include <algorithm>

#include "analysis/nearness.hpp"
#include "analysis/resources.hpp"
#include "analysis/settings.hpp"
#include "plan/planner.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/like_nodes.hpp"

namespace rankscope::rules::placement {
namespace {

/// Records whether the distances of the class's GPUs are known. In a single domain nothing is far.
void examine_distances(const LikeNodes& group, Outcome& outcome) {
  const Topology& topology = group.topology;
  if (topology.domains.size() > 1 && outcome.known(topology.gpus, group.nodes)) {
    for (const RankPlace& place : group.places) {
      if (place.selected && analysis::locality_of(topology, *place.selected) == topology.cpus) {
        outcome.not_checked("the machine does not say which NUMA domain its GPUs are in", group.nodes);
      }
    }
  }
  outcome.examined();
}

std::string describe_gpu(const LikeNodes& group, int rank) {
  const GpuId& gpu = *group.places[rank].selected;
  return fmt::format("{}; its GPU {} is on NUMA {}", group.describe(rank), gpu.str(),
                     domains_of(group.topology, analysis::locality_of(group.topology, gpu)).numa.str());
}

/// The far ranks that no placement on the job's cores and GPUs could spare: as many as the best one leaves far,
/// and first those on the same GPUs. A placement file without an allocation has only the cores that it names.
IdSet far_by_allocation(const LikeNodes& group, const std::vector<int>& far) {
  const bool named_only = !group.layout.allocation.cpus && !group.layout.allocation.cpu_count;
  const Resources& resources = group.resources;
  const IdSet cpus = named_only ? analysis::cpus_in_use(group.layout) : resources.cpus;
  const Fact<Plan>& suggestion = group.suggestion;
  const auto best = suggestion && !named_only ? Result<std::vector<PlannedRank>>(suggestion->ranks)
                                              : plan::plan_ranks(group.topology, cpus, resources.gpus, group.size());
  const auto out_of_reach = [&](int rank) {
    return analysis::is_far(group.topology, cpus, *group.places[rank].selected);
  };
  std::vector<int> ranks = far;
  std::ranges::stable_partition(ranks, out_of_reach);
  const auto unavoidable = best ? plan::count_far(group.topology, *best) : std::ranges::count_if(far, out_of_reach);
  ranks.resize(std::min<std::size_t>(ranks.size(), unavoidable));
  return IdSet::of(std::move(ranks));
}

/// Why Slurm chose as it did.
std::string explain_binding(const Layout& layout) {
  const std::string binding = analysis::slurm_gpu_binding(layout);
  if (binding.starts_with("per_task") && analysis::is_old_slurm(layout)) {
    return "--gpus-per-task implies per_task binding, which before Slurm 23.11 ignores locality";
  }
  if (binding.starts_with("map") || binding.starts_with("mask")) {
    return fmt::format("Slurm's binding {} ignores locality", binding.substr(0, binding.find(':')));
  }
  if (binding.starts_with("single") || binding.starts_with("per_task")) {
    return fmt::format("Slurm's binding {} hands out far GPUs once the near ones are taken", binding);
  }
  if (layout.ranks.size() == 1 && layout.env.contains("SLURM_TRES_BIND") && !layout.env.contains("SLURMD_TRES_BIND")) {
    return "before 25.11, Slurm drops the GPU binding on a node with one task";
  }
  return {};
}

std::vector<int> far_ranks(const LikeNodes& group, bool by_allocation, Outcome& outcome) {
  std::vector<int> far = IdSet::range(0, group.size() - 1).ids();
  std::erase_if(far, [&](int rank) { return !group.places[rank].far; });
  if (const Allocation& allocation = group.layout.allocation;
      !far.empty() && !allocation.cpu_count && group.snapshot.run.origin != Origin::what_if) {
    outcome.known(allocation.cpus, group.nodes);
  }
  const IdSet unavoidable = far.empty() ? IdSet() : far_by_allocation(group, far);
  std::erase_if(far, [&](int rank) { return unavoidable.contains(rank) != by_allocation; });
  return far;
}

/// `limit` ends the message.
Draft& add_far_rank(const LikeNodes& group, int rank, const std::string& limit, Outcome& outcome) {
  const RankPlace& place = group.places[rank];
  const std::string& policy = group.snapshot.run.gpu_select;
  const std::string how = policy == "local-rank" ? "local rank" : "--gpu-select " + policy;
  const std::string tail = (place.assumed ? fmt::format(" (assuming selection by {})", how) : "") + limit;
  Draft& draft = outcome.finding().on(group.nodes, {rank}).example([&] { return describe_gpu(group, rank); });
  if (place.assumed) {
    draft.note(fmt::format("a rank sees {} and is assumed to pick {}; --gpu-select changes that",
                           counted(place.visible->size(), "GPU"),
                           policy == "local-rank" ? "its local rank modulo that count" : "what --gpu-select says"));
  }
  return draft.say(ranks_that("runs on cores far from its GPU" + tail, "run on cores far from their GPU" + tail));
}

void check_gpu_remote(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    examine_distances(group, outcome);
    for (const int rank : far_ranks(group, false, outcome)) {
      Draft& draft = add_far_rank(group, rank, "", outcome).note(explain_binding(group.layout));
      suggest(subject, draft, "bind each rank to the cores beside its GPU");
    }
  }
}

void check_allocation_remote(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    examine_distances(group, outcome);
    for (const int rank : far_ranks(group, true, outcome)) {
      Draft& draft = add_far_rank(group, rank, ", and the job's cores and GPUs allow nothing better", outcome);
      suggest(subject, draft, "ask for whole nodes, or for the cores beside the job's GPUs", plan::Reach::whole_nodes);
    }
  }
}

/// A GPU on the rank's own L3 cache that it could have had. One that has its share of the ranks beside it is taken.
std::optional<GpuId> nearer_gpu(const LikeNodes& group, const RankPlace& place) {
  const auto on_l3 = [&](const RankPlace& rank, const GpuId& gpu) {
    const IdSet& near = analysis::locality_of(group.topology, gpu);
    return near.intersects(rank.cpus) || near.intersects(widen(rank.cpus, group.topology.l3_groups));
  };
  if (!place.selected || place.far || on_l3(place, *place.selected)) {
    return std::nullopt;
  }
  const std::vector<GpuId>& held = group.resources.gpus;
  const auto nearer = std::ranges::find_if(held, [&](const GpuId& gpu) {
    const auto users = std::ranges::count_if(
        group.places, [&](const RankPlace& other) { return other.selected == gpu && on_l3(other, gpu); });
    return on_l3(place, gpu) && users * std::ssize(held) < group.size();
  });
  return nearer == held.end() ? std::nullopt : std::optional(*nearer);
}

void check_gpu_not_nearest(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    examine_distances(group, outcome);
    for (int rank = 0; rank < group.size() && outcome.known(group.topology.gpus, group.nodes); ++rank) {
      if (const std::optional<GpuId> nearer = nearer_gpu(group, group.places[rank])) {
        Draft& draft = outcome.finding().on(group.nodes, {rank});
        draft.say(
            ranks_that("could have had a GPU on its own L3 cache", "could each have had a GPU on their own L3 cache"));
        draft.example([&] {
          return fmt::format("{} and GPU {}; {} is nearer", group.describe(rank), group.places[rank].selected->str(),
                             nearer->str());
        });
        suggest(subject, draft, "bind each rank to the cores beside its GPU");
      }
    }
  }
}

bool closest_gave_far_gpus(const Topology& topology, const RankPlace& place) {
  const auto far = [&](const GpuId& gpu) { return analysis::is_far(topology, place.cpus, gpu); };
  // Where Slurm finds no overlap it falls back on the first GPU, and that is no fault of gres.conf.
  const bool predicted =
      !place.closest.empty() && analysis::locality_of(topology, place.closest.front()).intersects(place.cpus);
  return place.far && predicted && place.visible && std::ranges::all_of(*place.visible, far);
}

void check_closest_mismatch(const Subject& subject, Outcome& outcome) {
  const auto may_be_closest = [](const Fact<Layout>& layout) {
    return !layout || analysis::slurm_gpu_binding(*layout) == "closest";
  };
  if (!outcome.applies(std::ranges::any_of(subject.snapshot.layouts, may_be_closest))) {
    return;
  }
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    if (!outcome.applies(analysis::slurm_gpu_binding(group.layout) == "closest")) {
      continue;
    }
    examine_distances(group, outcome);
    const bool part_of_node = group.resources.gpus.size() < devices_of(group.topology).size();
    for (int rank = 0; rank < group.size(); ++rank) {
      if (const RankPlace& place = group.places[rank]; closest_gave_far_gpus(group.topology, place)) {
        Draft& draft =
            outcome.finding()
                .on(group.nodes, {rank})
                .say(ranks_that("got a far GPU from --gpu-bind=closest", "got far GPUs from --gpu-bind=closest"))
                .example([&] {
                  return fmt::format("{}, and the step holds {}", describe_gpu(group, rank), list_gpus(place.closest));
                })
                .note("Cores= in gres.conf disagrees with the hardware; `rankscope node --gres` prints the right lines")
                .note(part_of_node ? "on a part of a node, --gres-flags=allow-task-sharing has the same effect" : "");
        suggest(subject, draft, "correct Cores= in gres.conf");
      }
    }
  }
}

}  // namespace

Rules gpu_distance_rules() {
  return {
      {.id = "gpu-remote",
       .origins = placed,
       .summary = "a rank runs on cores far from its GPU",
       .fires = "A rank's GPU is attached to a NUMA domain in which the rank has no core, and the job's cores and "
                "GPUs would allow a better placement. Before a run, a rank that sees several GPUs is assumed to pick "
                "its local rank modulo their number; `--gpu-select` changes that. In a running job, the GPU that it "
                "really uses is judged.",
       .silent = "The node has only one NUMA domain. If the machine does not say in which domain its GPUs are, the "
                 "rule is not checked. A rank that no placement could bring closer is reported by `allocation-remote` "
                 "instead.",
       .fix = "Run the suggested line, which binds each rank beside a GPU and exposes only that one through `rankscope "
              "exec`.",
       .check = check_gpu_remote},
      {.id = "gpu-not-nearest",
       .severity = Severity::note,
       .origins = placed,
       .summary = "a GPU on the rank's own L3 cache was available",
       .fires = "A rank's GPU is in the right NUMA domain, but another GPU of the job is attached to the cores that "
                "share the rank's L3 cache. Nodes with MI250X GPUs are built that way.",
       .silent = "The nearer GPU is already used by its fair share of the ranks, all of which run beside it. On most "
                 "machines nothing is known of a GPU's place but its NUMA domain, and the rule then finds nothing.",
       .fix = "Run the suggested line. The gain is small.",
       .check = check_gpu_not_nearest},
      {.id = "allocation-remote",
       .origins = placed,
       .summary = "the job's cores are far from its GPUs",
       .fires = "A rank's GPU is attached to a NUMA domain in which the rank has no core, and no other placement on "
                "the job's cores and GPUs would avoid that. Giving some GPUs more ranks than others counts as a way "
                "out only if it brings every rank close to its GPU. A rank that is far from its GPU is reported "
                "either here or by `gpu-remote`.",
       .silent = "The node has only one NUMA domain. If the machine does not say in which domain its GPUs are, the "
                 "rule is not checked.",
       .fix = "Ask for whole nodes, as the suggested line does. Under Slurm, `--gres-flags=enforce-binding` asks for "
              "the cores beside the job's GPUs instead.",
       .check = check_allocation_remote},
      {.id = "closest-mismatch",
       .origins = placed,
       .summary = "`--gpu-bind=closest` gave a far GPU",
       .fires = "The step ran with `--gpu-bind=closest`, and a rank got only GPUs in other NUMA domains, although the "
                "step holds one beside the rank's cores. Slurm takes the place of each GPU from `Cores=` in "
                "gres.conf, so that entry is probably wrong.",
       .silent = "The rank also got a near GPU, because gres.conf is only less exact than the hardware, or the step "
                 "holds no GPU near the rank. The rule does not apply under any other binding.",
       .fix = "Have the administrators correct gres.conf; `rankscope node --gres` prints the lines. Until then run the "
              "suggested line, which does without Slurm's binding.",
       .check = check_closest_mismatch},
  };
}

}  // namespace rankscope::rules::placement
