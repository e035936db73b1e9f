#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "rankscope/text.hpp"
#include "rules/node/like_nodes.hpp"

namespace rankscope::rules::node {
namespace {

/// A GPU, or a NIC with a live port.
struct Peer {
  const PciePath* path = nullptr;
  const GpuHealth* gpu = nullptr;
};

std::vector<Peer> peers_of(const LikeNodes& group, Outcome& outcome) {
  const Health& health = *group.health;
  std::map<PciAddress, const GpuHealth*> devices;
  if (outcome.known(health.ports, group.nodes)) {
    for (const FabricPort& port : *health.ports) {
      if (port.state == PortState::up) {
        devices[port.pci] = nullptr;
      }
    }
  }
  for (const GpuHealth& gpu : health.gpus) {
    devices[gpu.pci] = &gpu;
  }
  std::vector<Peer> peers;
  for (const PciePath& path : health.pcie) {
    if (const auto found = devices.find(path.device); found != devices.end()) {
      peers.push_back({&path, found->second});
    }
  }
  if (peers.size() < devices.size()) {
    outcome.not_checked("the PCIe paths of some GPUs or NICs were not read", group.nodes);
  }
  return peers;
}

std::size_t shared_bridges(const PciePath& one, const PciePath& other) {
  return std::ranges::mismatch(one.bridges, other.bridges).in1 - one.bridges.begin();
}

/// Like GPUs without links of their own talk over PCIe. A NIC reaches directly the GPUs under its switch.
bool exchange_over_pcie(const Peer& one, const Peer& other, Nodes nodes, Outcome& outcome) {
  if (one.gpu == nullptr || other.gpu == nullptr) {
    return (one.gpu != nullptr || other.gpu != nullptr) && shared_bridges(*one.path, *other.path) >= 2;
  }
  return outcome.known(one.gpu->links, nodes) && outcome.known(other.gpu->links, nodes) &&
         one.gpu->model == other.gpu->model && (one.gpu->links->up == 0 || other.gpu->links->up == 0);
}

/// What diverts the traffic that one device sends to another.
struct Diversions {
  std::set<PciAddress> bridges;
  std::set<PciAddress> translated;
};

void find_diversions(const PciePath& from, const PciePath& to, Diversions& found, Nodes nodes, Outcome& outcome) {
  if (outcome.known(from.translated, nodes) && *from.translated) {
    found.translated.insert(from.device);
  }
  const std::size_t shared = shared_bridges(from, to);
  if (shared >= 2 && outcome.known(from.redirecting, nodes)) {
    for (const PciAddress& bridge : *from.redirecting) {
      if (std::ranges::find(to.bridges, bridge) == to.bridges.end()) {
        found.bridges.insert(bridge);
      }
    }
  }
}

std::string list_addresses(const std::set<PciAddress>& addresses) {
  std::vector<std::string> words;
  std::ranges::transform(addresses, std::back_inserter(words), &PciAddress::str);
  return join(words, " ");
}

void report(const LikeNodes& group, const Diversions& found, Outcome& outcome) {
  if (!found.bridges.empty()) {
    outcome.finding("acs")
        .blame(group.nodes)
        .say(nodes_that("the node sends PCIe peer traffic through the CPU, because of ACS",
                        "send PCIe peer traffic through the CPU, because of ACS"))
        .example(group.prefix + "these bridges redirect it: " + list_addresses(found.bridges))
        .help(fmt::format(
            "turn ACS off in the BIOS, or as root: `for bridge in {}; do setpci -s $bridge ECAP_ACS+0x6.w=0000; done`",
            list_addresses(found.bridges)));
  }
  if (!found.translated.empty()) {
    outcome.finding("iommu")
        .blame(group.nodes)
        .say(nodes_that("the node has a translating IOMMU on a PCIe peer path",
                        "have a translating IOMMU on a PCIe peer path"))
        .example(group.prefix + "it remaps the DMA of " + list_addresses(found.translated))
        .help("boot with `iommu=pt`, or turn the IOMMU off");
  }
}

void check_peer_paths(const Subject& subject, Outcome& outcome) {
  constexpr std::size_t most_peers = 256;
  for (const LikeNodes& group : nodes_with_gpus(subject.snapshot, outcome)) {
    const std::vector<Peer> peers = group.health->virtual_machine ? std::vector<Peer>() : peers_of(group, outcome);
    if (peers.size() > most_peers) {
      outcome.not_checked(fmt::format("a node has more than {} GPUs and NICs", most_peers), group.nodes);
      continue;
    }
    Diversions found;
    bool exchanges = false;
    for (const Peer& from : peers) {
      for (const Peer& to : peers) {
        if (&from != &to && exchange_over_pcie(from, to, group.nodes, outcome)) {
          exchanges = true;
          find_diversions(*from.path, *to.path, found, group.nodes, outcome);
        }
      }
    }
    exchanges ? outcome.examined() : outcome.not_applicable();
    report(group, found, outcome);
  }
}

}  // namespace

Rules peer_path_rules() {
  return {
      {.id = "p2p-redirected",
       .origins = {Origin::check, Origin::node},
       .summary = "ACS or a translating IOMMU lies on a PCIe peer path",
       .fires = "Two devices exchange data directly over PCIe, and something diverts that traffic through the CPU. "
                "Such pairs are two GPUs of one model without a GPU-to-GPU link, or a GPU and a NIC with an active "
                "port under one PCIe switch. The traffic is diverted by a switch port on which ACS (Access Control "
                "Services) is turned on, or by an IOMMU that translates addresses. Copies between GPUs and GPUDirect "
                "RDMA then crawl or hang.",
       .silent = "ACS is off, and the IOMMU is off or in pass-through mode. The rule does not apply where no devices "
                 "exchange data over PCIe, as when the GPUs use NVLink, xGMI or Xe Link and share no switch with a "
                 "NIC. Nor does it apply in a virtual machine, which needs both ACS and the IOMMU. Only root can read "
                 "the ACS settings, so for other users a path through a switch is not checked.",
       .fix = "Turn ACS off in the BIOS or with `setpci`, and boot with `iommu=pt`.",
       .check = check_peer_paths},
  };
}

}  // namespace rankscope::rules::node
