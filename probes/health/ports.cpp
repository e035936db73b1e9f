#include "probes/health/ports.hpp"

#include "probes/process/files.hpp"
#include "probes/system/sysfs.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

/// Nothing for a device that is emulated in software.
std::optional<FabricPort> card_of(const std::string& folder, const std::string& name) {
  const auto pci = PciAddress::parse(sysfs::link_name(folder + "/device"));
  if (!pci) {
    return std::nullopt;
  }
  const std::string board = sysfs::text(folder + "/board_id");
  return FabricPort{.device = name,
                    .pci = *pci,
                    .board = board.empty() ? sysfs::text(folder + "/device/device") : board,
                    .firmware = sysfs::text(folder + "/fw_ver")};
}

/// The entries read "4: ACTIVE" and "5: LinkUp".
PortState rdma_state(const std::string& folder) {
  const std::string logical = sysfs::text(folder + "/state");
  const std::string physical = sysfs::text(folder + "/phys_state");
  if (logical.find("ACTIVE") != std::string::npos) {
    return PortState::up;
  }
  if (logical.ends_with("INIT") || logical.ends_with("ARMED")) {
    return PortState::unconfigured;
  }
  // An Ethernet port also reads "Disabled" when it has merely lost its carrier.
  const bool switched_off = physical.ends_with("Disabled") && sysfs::text(folder + "/link_layer") != "Ethernet";
  return switched_off ? PortState::disabled : PortState::down;
}

FabricPort rdma_port(FabricPort port, const std::string& folder, int number) {
  port.number = number;
  port.link_layer = sysfs::text(folder + "/link_layer");
  port.state = rdma_state(folder);
  if (port.state == PortState::up) {
    port.gbit_per_s = static_cast<int>(sysfs::number(folder + "/rate").value_or(0));
  } else if (port.state == PortState::down) {
    port.was_up = sysfs::number(folder + "/counters/port_rcv_packets").value_or(0) > 0;
  }
  return port;
}

/// Slingshot states its link through the card's network interface.
FabricPort slingshot_port(FabricPort port, const std::string& interface) {
  port.link_layer = "Slingshot";
  if (sysfs::text(interface + "/operstate") == "up") {
    port.state = PortState::up;
    port.gbit_per_s = static_cast<int>(sysfs::number(interface + "/speed").value_or(0) / 1000);
  } else {
    port.was_up = sysfs::number(interface + "/carrier_up_count").value_or(0) > 0;
  }
  return port;
}

}  // namespace

Fact<std::vector<FabricPort>> read_ports(const std::string& root) {
  if (!exists(root + "/sys/class")) {
    return Unknown{"/sys/class is not there"};
  }
  std::vector<FabricPort> ports;
  for (const std::string& name : list_directory(root + "/sys/class/infiniband")) {
    const std::string folder = root + "/sys/class/infiniband/" += name;
    const auto card = card_of(folder, name);
    for (const std::string& number : card ? list_directory(folder + "/ports") : std::vector<std::string>()) {
      ports.push_back(rdma_port(*card, folder + "/ports/" += number, parse_integer(number).value_or(1)));
    }
  }
  for (const std::string& name : list_directory(root + "/sys/class/cxi")) {
    const std::string folder = root + "/sys/class/cxi/" += name;
    const auto card = card_of(folder, name);
    const std::vector<std::string> interfaces = list_directory(folder + "/device/net");
    if (card && interfaces.empty()) {
      return Unknown{"the Slingshot interfaces lie in another network namespace"};
    }
    if (card) {
      ports.push_back(slingshot_port(*card, folder + "/device/net/" += interfaces.front()));
    }
  }
  return ports;
}

}  // namespace rankscope::probes
