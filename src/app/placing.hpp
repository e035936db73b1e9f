#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/environment.hpp"
#include "rankscope/result.hpp"
#include "rankscope/topology.hpp"

/// What `exec` and `plan` share.
namespace rankscope::app {

/// What this process has of the node's GPUs.
struct OwnGpus {
  std::vector<DeviceInstance> openable;       ///< in the order in which masks count; a GPU under MIG as its slices
  std::optional<std::vector<GpuId>> visible;  ///< those that its masks leave; nothing if they cannot be followed
  bool by_uuid = false;                       ///< there are MIG slices, so an index does not select a device
};

OwnGpus own_gpus(const Topology& topology, const Environment& environment);

/// Those of `gpus` that the value of `--gpus` names; all if there is none.
Result<std::vector<GpuId>> restrict_gpus(std::vector<GpuId> gpus, const std::optional<std::string>& list);

/// The value of an option such as `--cpus`, or the fallback if there is none.
Result<IdSet> parse_cpus(std::string_view option, const std::optional<std::string>& list, IdSet fallback);

}  // namespace rankscope::app
