#include "rules/node/like_nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace rankscope::rules::node {
namespace {

bool holds_gpus(const Fact<Layout>& layout) {
  return layout && (layout->allocation.gpu_count > 0 || (layout->allocation.gpus && !layout->allocation.gpus->empty()));
}

}  // namespace

std::vector<LikeNodes> group_like_nodes(const Snapshot& snapshot) {
  std::vector<LikeNodes> groups;
  std::map<std::tuple<int, int, int, bool>, std::size_t> places;
  for (int index = 0; index < std::ssize(snapshot.nodes); ++index) {
    const Node& node = snapshot.nodes[index];
    const bool allocated = holds_gpus(snapshot.layouts.at(node.layout));
    const auto [place, fresh] = places.try_emplace({node.topology, node.system, node.health, allocated}, groups.size());
    if (fresh) {
      groups.push_back({snapshot.topologies.at(node.topology), snapshot.systems.at(node.system),
                        snapshot.healths.at(node.health), allocated,
                        snapshot.nodes.size() > 1 ? node.host + ": " : ""});
    }
    groups[place->second].nodes.push_back(index);
  }
  return groups;
}

std::vector<LikeNodes> surveyed_nodes(const Snapshot& snapshot, Outcome& outcome) {
  if (snapshot.nodes.empty()) {
    outcome.not_checked("no node was surveyed");
  }
  std::vector<LikeNodes> groups;
  std::ranges::copy_if(group_like_nodes(snapshot), std::back_inserter(groups),
                       [&](const LikeNodes& group) { return outcome.known(group.health, group.nodes); });
  return groups;
}

bool omits_gpus(const LikeNodes& group) {
  return group.system && std::ranges::any_of(group.system->devices, [&](const Device& device) {
           return std::ranges::count(group.health->gpus, device.id.pci, &GpuHealth::pci) == 0;
         });
}

bool has_gpus(const LikeNodes& group, Outcome& outcome) {
  const Health& health = *group.health;
  if (omits_gpus(group)) {
    outcome.not_checked("the PCI bus does not show the runtime's GPUs", group.nodes);
  } else if (!health.gpus.empty()) {
    // Without the bus, only the ranks' runtimes can name GPUs that are hidden from the first rank.
    if (!group.topology || !group.topology->gpus) {
      outcome.known(group.system, group.nodes);
    }
  } else if (group.allocated_gpus || !health.drivers.empty()) {
    outcome.not_checked("the PCI bus shows no GPU, although the allocation or a driver implies one", group.nodes);
  } else if (outcome.known(group.topology, group.nodes) && outcome.known(group.topology->gpus, group.nodes) &&
             outcome.known(group.system, group.nodes) && outcome.applies(!group.topology->gpus->empty())) {
    outcome.not_checked("the GPUs were not inspected", group.nodes);
  }
  return !health.gpus.empty();
}

std::vector<LikeNodes> nodes_with_gpus(const Snapshot& snapshot, Outcome& outcome) {
  std::vector<LikeNodes> groups;
  std::ranges::copy_if(surveyed_nodes(snapshot, outcome), std::back_inserter(groups),
                       [&](const LikeNodes& group) { return has_gpus(group, outcome); });
  return groups;
}

std::string processor_of(const LikeNodes& group) { return group.topology ? group.topology->cpu_model : ""; }

bool is_inspected(const GpuHealth& gpu) { return gpu.memory_errors || gpu.links || gpu.slowdowns; }

bool has_failing_driver(const Health& health) {
  return std::ranges::any_of(health.drivers, [](const DriverHealth& driver) { return driver.fault.has_value(); });
}

std::string label(const GpuHealth& gpu) { return "GPU " + gpu.pci.str(); }

Wording gpus_that(const GpuHealth& gpu, std::string_view one, std::string_view many) {
  return cases_that(fmt::format("{} {}", label(gpu), one), fmt::format("GPUs {}", many));
}

Wording nodes_that(std::string one, std::string many) {
  return [one = std::move(one), many = std::move(many)](const Extent& extent) {
    return extent.nodes == 1 ? one : fmt::format("{} nodes {}", extent.nodes, many);
  };
}

}  // namespace rankscope::rules::node
