#include "probes/topology/functions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "knowledge/vendors.hpp"

namespace rankscope::probes {
namespace {

/// Slingshot's Cassini, Amazon's EFA and Bull's BXI present themselves as Ethernet.
bool is_plain_ethernet(const PciIdentity& ids, const std::vector<Interface>& interfaces) {
  const bool cassini = ids.vendor_id == 0x17db || (ids.vendor_id == 0x1590 && ids.device_id == 0x0371);
  const bool efa = ids.vendor_id == 0x1d0f && ids.device_id >> 4 == 0xefa;
  const bool bxi = std::ranges::any_of(interfaces, [](const Interface& one) { return one.name.starts_with("bxi"); });
  return ids.class_id != 0x0207 && ids.class_id != 0x0208 && ids.class_id != 0x0c06 && !cassini && !efa && !bxi;
}

}  // namespace

std::optional<Vendor> gpu_vendor(const PciIdentity& identity) {
  const bool display = identity.class_id >> 8 == 0x03;
  const bool vga = identity.class_id == 0x0300;
  const bool accelerator = identity.class_id == 0x1200;
  const bool gcn_or_later = identity.device_id >= 0x6600 && identity.device_id <= 0x75ff;
  const knowledge::VendorRow* const row = knowledge::find_vendor(identity.vendor_id);
  if (row == nullptr) {
    return std::nullopt;
  }
  const bool computes = row->vendor == Vendor::intel
                            ? display && identity.pci != PciAddress{0, 0, 2, 0}
                            : (display || accelerator) && (row->vendor != Vendor::amd || !vga || gcn_or_later);
  return computes ? std::optional(row->vendor) : std::nullopt;
}

bool is_nic(const PciIdentity& identity) { return identity.class_id >> 8 == 0x02 || identity.class_id == 0x0c06; }

Nic describe_nic(const PciIdentity& identity, const std::vector<Interface>& interfaces) {
  constexpr std::string_view active = "4";
  Nic nic{.pci = identity.pci, .ethernet = is_plain_ethernet(identity, interfaces)};
  nic.fabric = !nic.ethernet;
  for (const Interface& interface : interfaces) {
    nic.names.push_back(interface.name);
    if (interface.is_rdma) {
      nic.fabric = true;
      nic.down = !interface.port_states.empty() && std::ranges::count(interface.port_states, active) == 0;
    }
  }
  return nic;
}

std::string model_number(const PciIdentity& identity) {
  return fmt::format("{:04x}:{:04x}", identity.vendor_id, identity.device_id);
}

}  // namespace rankscope::probes
