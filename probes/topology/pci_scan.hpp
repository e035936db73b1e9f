#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/topology.hpp"

/// This machine's GPUs and NICs from sysfs. hwloc would read the configuration space of every PCI function, which takes
/// milliseconds each in a virtual machine.
namespace rankscope::probes {

struct PciDevices {
  std::vector<Gpu> gpus;
  std::vector<Nic> nics;
};

/// Nothing where sysfs shows no bus, or hwloc knows better. `root` is put before /sys.
std::optional<PciDevices> scan_pci(const std::string& root = {});

/// Also gives each device its NUMA nodes.
void add_devices(PciDevices devices, Topology& topology);

}  // namespace rankscope::probes
