#include "plan/choice.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/nearness.hpp"
#include "knowledge/masks.hpp"
#include "rankscope/text.hpp"

namespace rankscope::plan {
namespace {

/// Every rank works out the same assignment. Those with the least choice choose first.
GpuId by_bindings(const Topology& topology, const std::vector<GpuId>& gpus, const RankBinding& self) {
  std::map<std::pair<std::size_t, std::vector<GpuId>>, std::vector<int>> rivals;
  for (int rank = 0; rank < std::ssize(self.bindings); ++rank) {
    const std::vector<GpuId> nearest =
        analysis::nearest_gpus(topology, gpus, rank == self.local_rank ? self.cpus : self.bindings[rank]);
    rivals[{nearest.size(), nearest}].push_back(rank);
  }
  std::map<GpuId, int> on_gpu;
  std::map<PciAddress, int> on_card;
  std::map<int, GpuId> chosen;
  for (const auto& [choice, ranks] : rivals) {
    std::vector<const GpuId*> dealt;
    for (std::size_t turn = 0; turn < ranks.size(); ++turn) {
      const GpuId& gpu = *std::ranges::min_element(
          choice.second, {}, [&](const GpuId& one) { return std::pair(on_gpu[one], on_card[one.pci]); });
      ++on_gpu[gpu];
      ++on_card[gpu.pci];
      dealt.push_back(&gpu);
    }
    std::ranges::sort(dealt);  // neighbours share a card
    for (std::size_t turn = 0; turn < ranks.size(); ++turn) {
      chosen[ranks[turn]] = *dealt[turn];
    }
  }
  return chosen.at(self.local_rank);
}

/// Picks by where the rank's cores lie among those of the area. Nothing if it has most of them, or all of a NUMA
/// domain's: other ranks may then have the same cores.
std::optional<int> by_position(const Topology& topology, const IdSet& area, int choices, const RankBinding& self) {
  const IdSet domains = domains_of(topology, self.cpus).cpus;
  int cores = 0;
  int in_domains = 0;
  int own = 0;
  int before = 0;
  for (const IdSet& core : topology.cores) {
    if (core.intersects(area)) {
      ++cores;
      in_domains += static_cast<int>(core.intersects(domains));
      own += static_cast<int>(core.intersects(self.cpus));
      before += static_cast<int>(own == 0);
    }
  }
  if (own == 0 || 2 * own > cores || own == in_domains) {
    return std::nullopt;
  }
  // Ranks that are packed from the first core take the GPUs in turn; ranks that are spread take one stretch each.
  const int slot = before / own;
  return slot <= self.local_rank ? slot % choices : before * choices / cores;
}

/// Launchers deal ranks to localities in blocks or in turn. Moving on by one after each full cycle is even for both.
int by_local_rank(int local_rank, int choices, int localities) {
  return (local_rank + local_rank / std::lcm(choices, localities) % std::gcd(choices, localities)) % choices;
}

}  // namespace

GpuId choose_gpu(const Topology& topology, const std::vector<GpuId>& gpus, const RankBinding& self) {
  if (self.local_rank < std::ssize(self.bindings)) {
    return by_bindings(topology, gpus, self);
  }
  const std::vector<GpuId> nearest = analysis::nearest_gpus(topology, gpus, self.cpus);
  const int choices = static_cast<int>(nearest.size());
  IdSet area;
  for (const GpuId& gpu : nearest) {
    area |= analysis::locality_of(topology, gpu);
  }
  area = area.intersects(self.cpus) ? area : area | widen(self.cpus, topology.packages);
  area = self.cpuset.includes(self.cpus) ? area & self.cpuset : area;
  const int localities = std::max(1, static_cast<int>(gpus.size()) / choices);
  return nearest.at(
      by_position(topology, area, choices, self).value_or(by_local_rank(self.local_rank, choices, localities)));
}

std::optional<std::vector<GpuId>> inherited_gpus(const Topology& topology, const std::vector<DeviceInstance>& openable,
                                                 Environment environment) {
  if (std::ranges::any_of(knowledge::apply_masks(topology, openable, environment).layers,
                          &knowledge::MaskLayer::stacked)) {
    environment.erase("HIP_VISIBLE_DEVICES");
    environment.erase("CUDA_VISIBLE_DEVICES");
  }
  const knowledge::Masked masked = knowledge::apply_masks(topology, openable, environment);
  std::vector<GpuId> gpus;
  for (const GpuId& visible : masked.visible) {
    for (const DeviceInstance& device : openable) {
      if (overlap(device.id, visible)) {
        gpus.push_back(device.id);
      }
    }
  }
  return masked.unresolved ? std::nullopt : std::optional(gpus);
}

Environment narrow_masks(Environment environment, int local_rank) {
  for (const Vendor vendor : {Vendor::nvidia, Vendor::amd}) {  // Intel's mask takes no UUIDs
    const std::string variable(knowledge::row_of(vendor).masks.front());
    const std::string mask = lookup(environment, variable).value_or("");
    if (const std::vector<std::string_view> entries = split(mask, ','); !entries.empty()) {
      environment[variable] = entries[local_rank % entries.size()];
    }
  }
  return environment;
}

}  // namespace rankscope::plan
