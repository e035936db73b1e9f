#include "probes/topology/drivers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "knowledge/masks.hpp"
#include "probes/process/files.hpp"
#include "probes/system/gpu_drivers.hpp"
#include "probes/system/sysfs.hpp"

namespace rankscope::probes {
namespace {

std::vector<std::string> entries(const std::string& directory, std::string_view prefix) {
  std::vector<std::string> names = list_directory(directory);
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
  return names;
}

struct Listed {
  DeviceInstance device;
  std::string file;
};

/// AMD's in KFD's order, then the others in the topology's.
std::vector<Listed> list_devices(const Topology& topology, const std::string& root) {
  std::vector<Listed> listed;
  for (const KfdNode& node : kfd_nodes(root)) {
    const Gpu* const gpu = find_gpu(topology, node.pci);
    const auto part = gpu != nullptr && gpu->parts > 1 ? std::optional(node.partition) : std::nullopt;
    listed.push_back({{{node.pci, part}, node.uuid}, node.device_file});
  }
  for (const GpuId& id : devices_of(topology)) {
    const Vendor vendor = knowledge::vendor_of(topology, id);
    if (vendor == Vendor::nvidia) {
      const NvidiaEntry entry = nvidia_entry(root, id.pci);
      listed.push_back({{id, entry.uuid}, entry.device_file});
    } else if (vendor == Vendor::intel) {
      listed.push_back({{id}, render_node(root, id.pci)});
    }
  }
  std::erase_if(listed, [](const Listed& one) { return one.file.empty(); });
  return listed;
}

/// The xe driver lists tiles under the device, i915 under its card.
int count_tiles(const std::string& folder) {
  std::size_t tiles = entries(folder, "tile").size();
  for (const std::string& card : entries(folder + "/drm", "card")) {
    tiles = std::max(tiles, entries(fmt::format("{}/drm/{}/gt", folder, card), "gt").size());
  }
  return static_cast<int>(tiles);
}

/// An MI300A has six compute dies and an MI308X four; the rest of the family has eight.
int count_dies(const std::string& folder) {
  const std::map<std::uint64_t, int> fewer{{0x74a0, 6}, {0x74a2, 4}, {0x74a8, 4}, {0x74b6, 4}, {0x74bc, 4}};
  const auto found = fewer.find(sysfs::number(folder + "/device").value_or(0));
  return found == fewer.end() ? 8 : found->second;
}

/// KFD hides the nodes of other jobs, so the count comes from the partition mode. CPX makes one of each die.
int count_partitions(const std::string& folder) {
  const std::map<std::string, int> modes{{"DPX", 2}, {"TPX", 3}, {"QPX", 4}, {"CPX", count_dies(folder)}};
  const auto mode = modes.find(amd_partition_mode(folder));
  return mode == modes.end() ? 1 : mode->second;
}

/// ROCr counts GPUs in KFD's order, not the bus's. Where KFD hides some, the render nodes tell it: both follow the
/// order in which the kernel started the GPUs.
void number_amd_gpus(std::vector<Gpu>& gpus, const std::string& root) {
  const std::vector<KfdNode> nodes = kfd_nodes(root);
  const auto place = [&](const Gpu& gpu) { return std::ranges::find(nodes, gpu.pci, &KfdNode::pci) - nodes.begin(); };
  std::vector<Gpu*> own;
  for (Gpu& gpu : gpus) {
    if (gpu.vendor == Vendor::amd && (place(gpu) < std::ssize(nodes) || !render_node(root, gpu.pci).empty())) {
      own.push_back(&gpu);
    }
  }
  const bool all_listed = std::ranges::all_of(own, [&](const Gpu* gpu) { return place(*gpu) < std::ssize(nodes); });
  std::ranges::sort(
      own, {}, [&](const Gpu* gpu) { return std::pair(all_listed ? place(*gpu) : 0, render_node(root, gpu->pci)); });
  int index = 0;
  for (Gpu* gpu : own) {
    gpu->runtime_index = std::exchange(index, index + gpu->parts);
  }
}

}  // namespace

void complete_gpus(Topology& topology, const std::string& root) {
  if (!topology.gpus) {
    return;
  }
  for (Gpu& gpu : *topology.gpus) {
    const std::string folder = pci_folder(root, gpu.pci);
    std::string model;
    if (gpu.vendor == Vendor::nvidia) {
      model = nvidia_entry(root, gpu.pci).model;
    } else {
      model = sysfs::text(folder + "/product_name");
      gpu.parts = std::max(1, gpu.vendor == Vendor::amd ? count_partitions(folder) : count_tiles(folder));
    }
    gpu.model = model.empty() || model == "Unknown" ? gpu.model : model;
  }
  number_amd_gpus(*topology.gpus, root);
}

std::optional<std::vector<DeviceInstance>> openable_devices(const Topology& topology, const std::string& root) {
  const std::vector<Listed> listed = list_devices(topology, root);
  if (std::ranges::none_of(listed,
                           [&](const Listed& one) { return find_gpu(topology, one.device.id.pci) != nullptr; })) {
    return std::nullopt;
  }
  std::vector<DeviceInstance> openable;
  for (const Listed& one : listed) {
    if (may_open(root + one.file)) {
      openable.push_back(one.device);
    }
  }
  return openable;
}

}  // namespace rankscope::probes
