#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/topology.hpp"

/// What the kernel's GPU drivers tell without a runtime. `root` is where /sys, /proc and /dev lie.
namespace rankscope::probes {

/// Sets each GPU's model, its number of tiles or partitions and its place in ROCr's order, which hwloc learns only from
/// the runtimes.
void complete_gpus(Topology& topology, const std::string& root = {});

/// The devices that this process may open, in the order that masks count them (PCI order for NVIDIA).
/// Nothing if no driver lists any of the topology's GPUs.
std::optional<std::vector<DeviceInstance>> openable_devices(const Topology& topology, const std::string& root = {});

}  // namespace rankscope::probes
