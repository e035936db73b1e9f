#include "probes/health/pcie.hpp"

#include <linux/pci_regs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>

#include "probes/process/files.hpp"
#include "probes/system/gpu_drivers.hpp"
#include "probes/system/pci_chain.hpp"
#include "probes/system/sysfs.hpp"

namespace rankscope::probes {
namespace {

constexpr int widest_link = 32;

/// "2.5 GT/s" is generation 1 and "5.0 GT/s" is 2; from 8 GT/s on, each doubles the last.
std::optional<int> read_generation(const std::string& path) {
  const std::uint64_t gt_per_s = sysfs::number(path).value_or(0);
  return gt_per_s < 2 ? std::nullopt : std::optional(static_cast<int>(std::bit_width(gt_per_s)) - 1);
}

/// Functions without a link of their own read 0 or 255.
std::optional<int> read_lanes(const std::string& path) {
  const std::uint64_t lanes = sysfs::number(path).value_or(0);
  return lanes == 0 || lanes > widest_link ? std::nullopt : std::optional(static_cast<int>(lanes));
}

std::optional<PcieLink> read_link(const std::string& root, const PciAddress& device,
                                  const std::optional<PciAddress>& port) {
  const std::string near = pci_folder(root, device);
  const std::string far = pci_folder(root, port.value_or(device));
  const auto lanes = read_lanes(near + "/current_link_width");
  const auto generation = read_generation(near + "/current_link_speed");
  const auto max_lanes = std::min(read_lanes(near + "/max_link_width"), read_lanes(far + "/max_link_width"));
  const auto max_generation =
      std::min(read_generation(near + "/max_link_speed"), read_generation(far + "/max_link_speed"));
  if (!lanes || !generation || !max_lanes || !max_generation) {
    return std::nullopt;
  }
  return PcieLink{device, port.has_value(), lanes, *max_lanes, generation, *max_generation};
}

std::uint32_t little_endian_word(std::string_view bytes, std::size_t offset) {
  std::uint32_t word = 0;
  for (std::size_t byte = 0; byte < 4 && offset + byte < bytes.size(); ++byte) {
    word |= std::uint32_t{static_cast<unsigned char>(bytes[offset + byte])} << (8 * byte);
  }
  return word;
}

/// Each word read is a slow access to the hardware, so the stream reads no others.
std::ifstream open_config(const std::string& folder) {
  std::ifstream config;
  config.rdbuf()->pubsetbuf(nullptr, 0);
  config.open(folder + "/config", std::ios::binary);
  return config;
}

/// Walks the extended capabilities.
Fact<bool> redirects(const std::string& folder) {
  std::ifstream config = open_config(folder);
  std::array<char, 8> entry{};
  std::uint32_t offset = PCI_CFG_SPACE_SIZE;
  for (int left = PCI_CFG_SPACE_EXP_SIZE / 8; offset >= PCI_CFG_SPACE_SIZE && left > 0; --left) {
    if (!config.seekg(offset).read(entry.data(), entry.size())) {
      return Unknown{"only root may read the ACS settings of PCIe bridges"};
    }
    const std::string_view bytes(entry.data(), entry.size());
    const std::uint32_t header = little_endian_word(bytes, 0);
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS) {
      return (little_endian_word(bytes, PCI_ACS_CTRL) & (PCI_ACS_RR | PCI_ACS_CR)) != 0;
    }
    offset = PCI_EXT_CAP_NEXT(header);
  }
  return false;
}

/// Only a switch's downstream ports matter: traffic that reaches the root port is at the CPU anyway.
Fact<std::vector<PciAddress>> redirecting_bridges(const std::string& root, const std::vector<PciAddress>& bridges) {
  std::vector<PciAddress> found;
  for (std::size_t index = 2; index < bridges.size(); index += 2) {
    const Fact<bool> redirected = redirects(pci_folder(root, bridges[index]));
    if (!redirected) {
      return Unknown{redirected.reason()};
    }
    if (*redirected) {
      found.push_back(bridges[index]);
    }
  }
  return found;
}

Fact<bool> is_translated(const std::string& folder) {
  if (!exists(folder + "/iommu_group")) {
    return false;
  }
  const std::string type = sysfs::text(folder + "/iommu_group/type");
  if (type.empty()) {
    return Unknown{"this kernel does not state the IOMMU's mode"};
  }
  return type.starts_with("DMA");
}

}  // namespace

bool is_virtual_machine(const std::string& root) {
  // Only the first CPU's entry: the whole file is slow to make on a large node.
  std::ifstream cpus(root + "/proc/cpuinfo");
  for (std::string line; std::getline(cpus, line) && !line.empty();) {
    if (line.starts_with("flags")) {
      return line.find(" hypervisor") != std::string::npos;
    }
  }
  // Other architectures have no such flag.
  const std::string product = sysfs::text(root + "/sys/class/dmi/id/product_name");
  const std::string maker = sysfs::text(root + "/sys/class/dmi/id/sys_vendor");
  return maker == "QEMU" || product.find("Virtual") != std::string::npos || product == "Google Compute Engine" ||
         (maker == "Amazon EC2" && product.find("metal") == std::string::npos);
}

bool is_off_the_bus(const std::string& root, const PciAddress& device) {
  // Not the vendor's id, which a virtual function gives as all ones too.
  std::array<char, 4> word{};
  return open_config(pci_folder(root, device)).seekg(PCI_CLASS_REVISION).read(word.data(), word.size()) &&
         std::ranges::count(word, '\xff') == std::ssize(word);
}

PciePath read_path(const std::string& root, const PciAddress& device, bool virtual_machine) {
  const std::string folder = pci_folder(root, device);
  PciePath path{.device = device, .translated = is_translated(folder)};
  if (!virtual_machine) {
    path.bridges = pci_chain(folder);
    std::erase(path.bridges, device);
  }
  path.redirecting = redirecting_bridges(root, path.bridges);
  const auto add_link = [&](const PciAddress& end, const std::optional<PciAddress>& port) {
    if (const auto link = read_link(root, end, port)) {
      path.links.push_back(*link);
    }
  };
  // The bridges are the root port, then each switch's upstream and downstream port. No link lies within a switch.
  for (std::size_t port = 0; port + 2 < path.bridges.size(); port += 2) {
    add_link(path.bridges[port + 1], path.bridges[port]);
  }
  add_link(device, path.bridges.empty() ? std::nullopt : std::optional(path.bridges.back()));
  return path;
}

void allow_for_idling(const std::string& root, const GpuHealth& gpu, PciePath& path) {
  const auto vendor_of = [&](const PciAddress& device) { return sysfs::text(pci_folder(root, device) + "/vendor"); };
  for (PcieLink& link : path.links) {
    // AMD's and Intel's cards have a switch of their own, whose link is the slot's. An Instinct's has the vendor id of
    // AMD's processors.
    const std::string vendor = vendor_of(link.device);
    if (vendor != vendor_of(gpu.pci) && (gpu.vendor != Vendor::amd || vendor != "0x1022")) {
      continue;
    }
    if (link.generation < link.max_generation) {
      link.generation.reset();
    }
    if (gpu.display && link.lanes < link.max_lanes) {
      link.lanes.reset();  // only graphics cards switch lanes off
    }
  }
}

void sample_links(const std::string& root, PciePath& path) {
  for (PcieLink& link : path.links) {
    const std::string folder = pci_folder(root, link.device);
    link.lanes = std::max(link.lanes, read_lanes(folder + "/current_link_width"));
    link.generation = std::max(link.generation, read_generation(folder + "/current_link_speed"));
  }
}

}  // namespace rankscope::probes
