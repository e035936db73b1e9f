#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "knowledge/masks.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/like_nodes.hpp"

namespace rankscope::rules::placement {
namespace {

/// What each number of a rank's numeric CUDA mask turned out to be, unless the order was fixed.
std::map<int, GpuId> cuda_numbers(const LikeNodes& group, int rank) {
  const Fact<std::vector<GpuId>>& visible = group.places[rank].visible;
  const std::string mask = lookup(group.layout, rank, "CUDA_VISIBLE_DEVICES").value_or("");
  const std::vector<std::string_view> entries = split(mask, ',');
  std::map<int, GpuId> numbers;
  if (!visible || lookup(group.layout, rank, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID") {
    return numbers;
  }
  for (std::size_t index = 0; index < std::min(entries.size(), visible->size()); ++index) {
    const auto number = parse_integer(trim(entries[index]));
    if (number && knowledge::vendor_of(group.topology, (*visible)[index]) == Vendor::nvidia) {
      numbers.emplace(*number, (*visible)[index]);
    }
  }
  return numbers;
}

bool in_pci_order(const std::map<int, GpuId>& numbers) {
  return std::ranges::is_sorted(numbers, {}, [](const auto& entry) { return entry.second.pci; });
}

/// Whether CUDA's numbers run over every GPU of the bus. Without the driver's word, that is taken for granted only
/// outside a scheduler and where the models differ, since CUDA then sorts them by speed.
bool counts_whole_bus(const LikeNodes& group) {
  const std::vector<Gpu> gpus = group.topology.gpus.value_or({});
  if (std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.vendor != Vendor::nvidia; })) {
    return false;
  }
  const Fact<Health>& health = group.snapshot.healths.at(group.first_node().health);
  if (health && std::ranges::any_of(health->gpus, [](const GpuHealth& gpu) { return gpu.permitted.has_value(); })) {
    return std::ranges::all_of(health->gpus,
                               [](const GpuHealth& gpu) { return gpu.permitted == true && !gpu.partitioned; });
  }
  return group.snapshot.run.job.id.empty() &&
         std::ranges::any_of(gpus, [&](const Gpu& gpu) { return gpu.model != gpus.front().model; });
}

/// Whether the ranks' masks count in one list, and that list is not the bus's. Device cgroups give each its own.
bool ranks_reveal_disorder(const LikeNodes& group) {
  std::map<int, GpuId> all;
  for (int rank = 0; rank < group.size(); ++rank) {
    for (const auto& [number, gpu] : cuda_numbers(group, rank)) {
      if (all.try_emplace(number, gpu).first->second != gpu || group.layout.ranks[rank].openable) {
        return false;
      }
    }
  }
  const auto misplaced = [&](const auto& entry) {
    const Fact<std::vector<Gpu>>& gpus = group.topology.gpus;
    return gpus && entry.first >= 0 && entry.first < std::ssize(*gpus) && (*gpus)[entry.first].pci != entry.second.pci;
  };
  return !in_pci_order(all) || (std::ranges::any_of(all, misplaced) && counts_whole_bus(group));
}

void check_gpu_order_differs(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    const bool revealed = ranks_reveal_disorder(group);
    for (int rank = 0; rank < group.size(); ++rank) {
      const std::optional<GpuId>& selected = group.places[rank].selected;
      if (!outcome.applies(selected && lookup(group.layout, rank, "CUDA_VISIBLE_DEVICES") &&
                           knowledge::vendor_of(group.topology, *selected) == Vendor::nvidia)) {
        continue;
      }
      outcome.examined();
      const std::map<int, GpuId> numbers = cuda_numbers(group, rank);
      const auto& openable = group.layout.ranks[rank].openable;
      if (numbers.empty()) {
        continue;
      }
      if (openable ? !std::ranges::is_sorted(*openable) : revealed || !in_pci_order(numbers)) {
        const std::string what = " a numeric CUDA_VISIBLE_DEVICES, but CUDA does not number the GPUs in PCI order";
        Draft& draft =
            outcome.finding()
                .on(group.nodes, {rank})
                .say(ranks_that("has" + what, "have" + what))
                .example(fmt::format("for {}, number {} is {}", group.name(rank), numbers.begin()->first,
                                     numbers.begin()->second.str()))
                .note("Slurm and nvidia-smi count in PCI order; CUDA does so under CUDA_DEVICE_ORDER=PCI_BUS_ID");
        suggest(subject, draft, "export CUDA_DEVICE_ORDER=PCI_BUS_ID");
      } else if (!openable) {
        outcome.known(group.topology.gpus, group.nodes);
      }
    }
  }
}

}  // namespace

Rules cuda_order_rules() {
  return {
      {.id = "gpu-order-differs",
       .origins = {Origin::check, Origin::what_if},
       .summary = "CUDA numbers the GPUs differently from Slurm and nvidia-smi",
       .fires = "`CUDA_VISIBLE_DEVICES` names GPUs by number, and CUDA numbers this node's GPUs differently from "
                "Slurm and `nvidia-smi`. Those two count in PCI order, while CUDA puts the fastest GPU first. A rank "
                "can then get another GPU than was meant.",
       .silent = "Both orders are the same, `CUDA_DEVICE_ORDER=PCI_BUS_ID` is set, or the variable names GPUs by "
                 "UUID.",
       .fix = "Export `CUDA_DEVICE_ORDER=PCI_BUS_ID`, as `rankscope exec` does.",
       .check = check_gpu_order_differs},
  };
}

}  // namespace rankscope::rules::placement
