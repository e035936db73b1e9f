#include "app/placing.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "knowledge/slurm_gpus.hpp"
#include "knowledge/vendors.hpp"
#include "plan/choice.hpp"
#include "probes/health/mig.hpp"
#include "probes/launcher/slurm.hpp"
#include "probes/topology/drivers.hpp"
#include "rankscope/text.hpp"

namespace rankscope::app {
namespace {

std::vector<DeviceInstance> openable_gpus(const Topology& topology, const Environment& environment) {
  if (auto listed = probes::openable_devices(topology)) {
    return std::move(*listed);
  }
  // Without the driver's word: where Slurm's masks count from 0 and its GPUs do not, a device cgroup holds just those.
  const std::optional<IdSet> step = probes::slurm::step_gpus(environment);
  const bool confined =
      step && std::ranges::any_of(knowledge::mask_variables(), [&](std::string_view variable) {
        return IdSet::parse(lookup(environment, variable).value_or("")) == IdSet::range(0, step->size() - 1);
      });
  std::vector<DeviceInstance> openable;
  for (const GpuId& gpu : confined ? knowledge::slurm_numbered(topology, *step).value_or({}) : devices_of(topology)) {
    openable.push_back({gpu});
  }
  return openable;
}

std::vector<GpuId> parts_of(const std::vector<GpuId>& gpus, const std::vector<DeviceInstance>& devices) {
  std::vector<GpuId> parts;
  for (const DeviceInstance& device : devices) {
    if (overlaps_any(device.id, gpus)) {
      parts.push_back(device.id);
    }
  }
  return parts;
}

}  // namespace

OwnGpus own_gpus(const Topology& topology, const Environment& environment) {
  OwnGpus own{.openable = openable_gpus(topology, environment)};
  own.visible = plan::inherited_gpus(topology, own.openable, environment);
  const Result<std::vector<DeviceInstance>> slices = probes::mig_slices(topology);
  if (!slices || slices->empty()) {
    return slices ? own : OwnGpus();
  }
  std::erase_if(own.openable, [&](const DeviceInstance& gpu) {
    return std::ranges::any_of(*slices, [&](const DeviceInstance& slice) { return overlap(gpu.id, slice.id); });
  });
  own.openable.insert(own.openable.end(), slices->begin(), slices->end());
  own.by_uuid = true;
  // A mask that names whole GPUs leaves all their slices.
  own.visible =
      own.visible ? parts_of(*own.visible, own.openable) : plan::inherited_gpus(topology, own.openable, environment);
  return own;
}

Result<std::vector<GpuId>> restrict_gpus(std::vector<GpuId> gpus, const std::optional<std::string>& list) {
  if (!list) {
    return gpus;
  }
  std::vector<GpuId> named;
  for (const std::string_view entry : split(*list, ',')) {
    const std::optional<GpuId> gpu = GpuId::parse(entry);
    if (!gpu || !overlaps_any(*gpu, gpus)) {
      return failure(fmt::format("--gpus: '{}' is not the PCI address of a GPU that can be used here", entry));
    }
    named.push_back(*gpu);
  }
  std::erase_if(gpus, [&](const GpuId& gpu) { return !overlaps_any(gpu, named); });
  return gpus;
}

Result<IdSet> parse_cpus(std::string_view option, const std::optional<std::string>& list, IdSet fallback) {
  const std::optional<IdSet> cpus = list ? IdSet::parse(*list) : std::move(fallback);
  if (!cpus) {
    return failure(fmt::format("{}: '{}' is not a list of CPUs such as 0-15,64-79", option, *list));
  }
  return *cpus;
}

}  // namespace rankscope::app
