#include "rules/placement/like_nodes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rankscope/text.hpp"
#include "rules/libraries/wrappers.hpp"
#include "rules/placement/cpu_job.hpp"

namespace rankscope::rules::placement {

bool LikeNodes::spans_domains(int rank) const {
  const IdSet& cpus = places.at(rank).cpus;
  return std::ranges::count_if(topology.domains, [&](const Domain& domain) { return domain.cpus.intersects(cpus); }) >
         1;
}

std::string LikeNodes::name(int rank) const { return fmt::format("rank {}", first_node().ranks.at(rank)); }

std::string LikeNodes::describe(int rank) const {
  const RankPlace& place = places.at(rank);
  return fmt::format("{} has {} {} (NUMA {})", name(rank), place.cpus.size() == 1 ? "CPU" : "CPUs", place.cpus.str(),
                     place.numa.str());
}

std::vector<LikeNodes> like_nodes(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  for (int index = 0; index < std::ssize(snapshot.nodes); ++index) {
    const Node& node = snapshot.nodes[index];
    if (outcome.known(snapshot.layouts.at(node.layout), index) &&
        (node.ranks.empty() || subject.analysis.find(node.ranks.front()) == nullptr)) {
      outcome.not_checked("the places of the ranks are not known", index);
    }
  }
  std::vector<LikeNodes> groups;
  for (const NodeClass& like : subject.analysis.classes) {
    // A wrapper that was stopped could still have moved its rank.
    const IdSet all = IdSet::range(0, std::ssize(like.ranks) - 1);
    if (const std::string why = libraries::why_unreached(snapshot, like.nodes.front(), all); !why.empty()) {
      outcome.not_checked(why, like.nodes);
    }
    if (const Fact<Topology>& topology = snapshot.topologies.at(like.topology); outcome.known(topology, like.nodes)) {
      groups.push_back({snapshot, like.nodes, *topology, *snapshot.layouts.at(like.layout), like.ranks, like.resources,
                        like.suggestion});
    }
  }
  return groups;
}

bool job_has_gpus(const std::vector<LikeNodes>& groups) {
  return std::ranges::any_of(groups, [](const LikeNodes& group) {
    return group.layout.allocation.gpu_count > 0 ||
           std::ranges::any_of(group.places, [](const RankPlace& place) { return place.selected.has_value(); });
  });
}

std::vector<LikeNodes> like_gpu_nodes(const Subject& subject, Outcome& outcome) {
  const std::vector<LikeNodes> all = like_nodes(subject, outcome);
  const bool gpu_job = job_has_gpus(all);
  std::vector<LikeNodes> groups;
  const bool cpu_job = !gpu_job && is_cpu_job(subject);
  for (const LikeNodes& group : all) {
    const Fact<std::vector<Gpu>>& on_bus = group.topology.gpus;
    if (!gpu_job && (!outcome.known(on_bus, group.nodes) || !outcome.applies(!on_bus->empty() && !cpu_job))) {
      // A runtime may have GPUs that the bus does not show, as under WSL.
      std::ranges::for_each(group.places, [&](const RankPlace& place) { outcome.known(place.visible, group.nodes); });
      continue;
    }
    for (const RankPlace& place : group.places) {
      if (!place.selected && outcome.known(place.visible, group.nodes)) {
        outcome.not_checked(place.visible->empty() ? "a rank sees no GPU" : "a rank does not use a GPU yet",
                            group.nodes);
      }
    }
    groups.push_back(group);
  }
  return groups;
}

void suggest(const Subject& subject, Draft& draft, std::string_view otherwise, plan::Reach reach) {
  const Run& run = subject.snapshot.run;
  const std::vector<NodeClass>& classes = subject.analysis.classes;
  if (const Fact<Plan>& held = classes.at(0).suggestion; held && reach == plan::Reach::held) {
    draft.command(held->command);
  } else if (reach == plan::Reach::held && !draft.has_help() &&
             run.job.allocated_hosts.size() > subject.snapshot.nodes.size()) {
    // Ranks that are too many for their hosts may fit on all of the job's.
    draft.command(plan::general_line(subject.snapshot, classes, reach));
  }
  // Only under Slurm can the launch line itself ask for more of a node. A planned job has yet to ask for anything.
  const bool planned = run.origin == Origin::what_if;
  if (!draft.has_help() && (run.job.launcher == Launcher::slurm || (planned && reach == plan::Reach::whole_nodes))) {
    draft.command(plan::general_line(subject.snapshot, classes, plan::Reach::whole_nodes));
    draft.note(draft.has_help() && !planned
                   ? "the line asks for whole nodes; in a batch script, ask sbatch for the same"
                   : "");
  }
  draft.help(std::string(otherwise));
}

std::string list_gpus(const std::vector<GpuId>& gpus) {
  constexpr std::size_t most_listed_gpus = 8;
  std::vector<std::string> names;
  std::ranges::transform(gpus, std::back_inserter(names), &GpuId::str);
  return some_of(std::move(names), most_listed_gpus);
}

}  // namespace rankscope::rules::placement
