#include "knowledge/slurm_gpus.hpp"

#include <algorithm>

#include "knowledge/masks.hpp"

namespace rankscope::knowledge {
namespace {

/// In the topology's order, which the numbers are taken to follow where no driver speaks.
std::vector<GpuId> numbered_devices(const Topology& topology) {
  std::vector<GpuId> gpus;
  for (const GpuId& device : devices_of(topology)) {
    if (has_slurm_number(topology, device)) {
      gpus.push_back(vendor_of(topology, device) == Vendor::intel ? GpuId{device.pci} : device);
    }
  }
  return gpus;
}

}  // namespace

Fact<std::vector<GpuId>> slurm_numbered(const Topology& topology, const IdSet& numbers) {
  const std::vector<GpuId> all = numbered_devices(topology);
  const std::vector<GpuId> by_number = topology.slurm_gpus.value_or(all);
  std::vector<GpuId> devices = devices_of(topology);
  // To a job that holds them all, their order does not matter.
  if (by_number.size() == all.size() && numbers == IdSet::range(0, static_cast<int>(all.size()) - 1)) {
    return devices;
  }
  std::vector<GpuId> named;
  for (int number = 0; number < std::ssize(by_number); ++number) {
    if (numbers.contains(number) && find_gpu(topology, by_number[number].pci) != nullptr) {
      named.push_back(by_number[number]);
    }
  }
  if (std::ssize(named) != numbers.size()) {
    return Unknown{"neither gres.conf nor the drivers tell which GPUs Slurm's numbers stand for"};
  }
  std::erase_if(devices, [&](const GpuId& device) { return !overlaps_any(device, named); });
  return devices;
}

GpuId slurm_first(const Topology& topology, const std::vector<GpuId>& gpus) {
  const std::vector<GpuId> numbered = topology.slurm_gpus.value_or(std::vector<GpuId>());
  return std::ranges::min(gpus, {}, [&](const GpuId& gpu) {
    return std::ranges::find_if(numbered, [&](const GpuId& other) { return overlap(gpu, other); });
  });
}

}  // namespace rankscope::knowledge
