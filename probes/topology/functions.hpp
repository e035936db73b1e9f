#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/topology.hpp"

/// What a PCI function is, whether hwloc or sysfs tells of it.
namespace rankscope::probes {

struct PciIdentity {
  PciAddress pci;
  unsigned class_id = 0;
  unsigned vendor_id = 0;
  unsigned device_id = 0;
};

/// A function's network interface or RDMA device.
struct Interface {
  std::string name;
  bool is_rdma = false;
  std::vector<std::string> port_states;  ///< as the kernel numbers them
};

/// Nothing for what is no GPU for computing: a server board's display chip, or a processor's own graphics.
std::optional<Vendor> gpu_vendor(const PciIdentity& identity);

bool is_nic(const PciIdentity& identity);

/// All but its model and its place.
Nic describe_nic(const PciIdentity& identity, const std::vector<Interface>& interfaces);

/// Stands in for a model whose name is unknown: "10de:2330".
std::string model_number(const PciIdentity& identity);

}  // namespace rankscope::probes
