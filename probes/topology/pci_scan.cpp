#include "probes/topology/pci_scan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "probes/process/files.hpp"
#include "probes/system/gpu_drivers.hpp"
#include "probes/system/pci_chain.hpp"
#include "probes/system/sysfs.hpp"
#include "probes/topology/functions.hpp"

namespace rankscope::probes {
namespace {

std::map<PciAddress, std::vector<Interface>> list_interfaces(const std::string& root) {
  std::map<PciAddress, std::vector<Interface>> interfaces;
  for (const std::string_view kind : {"net", "infiniband", "bxi"}) {
    for (const std::string& name : list_directory(fmt::format("{}/sys/class/{}", root, kind))) {
      const std::string folder = fmt::format("{}/sys/class/{}/{}", root, kind, name);
      const std::vector<PciAddress> chain = pci_chain(folder);
      if (chain.empty()) {
        continue;
      }
      Interface& interface = interfaces[chain.back()].emplace_back(Interface{name, kind == "infiniband"});
      for (const std::string& port : list_directory(folder + "/ports")) {
        interface.port_states.push_back(sysfs::text(fmt::format("{}/ports/{}/state", folder, port)).substr(0, 1));
      }
    }
  }
  return interfaces;
}

template <class Device>
Device locate(Device device, const PciIdentity& identity, const std::string& folder) {
  device.model = model_number(identity);
  device.cpus = IdSet::parse(sysfs::text(folder + "/local_cpulist")).value_or(IdSet());
  device.bridges = pci_chain(folder);
  if (!device.bridges.empty()) {
    const PciAddress host_bridge{device.bridges.front().domain, device.bridges.front().bus};
    device.bridges.pop_back();
    device.bridges.insert(device.bridges.begin(), host_bridge);
  }
  return device;
}

template <class Device>
std::vector<Device> place_in(const Topology& topology, std::vector<Device> devices) {
  for (Device& device : devices) {
    const IdSet online = device.cpus & topology.cpus;
    device.cpus = online.empty() ? topology.cpus : online;
    device.numa = domains_of(topology, device.cpus).numa;
  }
  std::ranges::sort(devices, {}, &Device::pci);
  return devices;
}

}  // namespace

std::optional<PciDevices> scan_pci(const std::string& root) {
  constexpr unsigned mi250x = 0x7408;  // hwloc moves each die from its NUMA domain to its own L3 group
  const std::vector<std::string> functions = list_directory(root + "/sys/bus/pci/devices");
  std::map<PciAddress, std::vector<Interface>> interfaces = list_interfaces(root);
  PciDevices devices;
  for (const std::string& name : functions) {
    const PciAddress pci = PciAddress::parse(name).value_or(PciAddress());
    const std::string folder = pci_folder(root, pci);
    const auto id = [&](const char* entry) { return static_cast<unsigned>(sysfs::number(folder + entry).value_or(0)); };
    const PciIdentity identity{pci, id("/class") >> 8, id("/vendor"), id("/device")};
    const std::optional<Vendor> vendor = gpu_vendor(identity);
    if (vendor == Vendor::amd && identity.device_id == mi250x) {
      return std::nullopt;
    }
    if (vendor) {
      devices.gpus.push_back(locate(Gpu{.pci = pci, .vendor = *vendor}, identity, folder));
    } else if (is_nic(identity)) {
      devices.nics.push_back(locate(describe_nic(identity, interfaces[pci]), identity, folder));
    }
  }
  return functions.empty() ? std::nullopt : std::optional(std::move(devices));
}

void add_devices(PciDevices devices, Topology& topology) {
  topology.gpus = place_in(topology, std::move(devices.gpus));
  topology.nics = place_in(topology, std::move(devices.nics));
}

}  // namespace rankscope::probes
