#include <algorithm>
#include <map>

#include "probes/topology/functions.hpp"
#include "probes/topology/objects.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

PciAddress address_of(hwloc_obj_t function) {
  const auto& pci = function->attr->pcidev;
  return {pci.domain, pci.bus, pci.dev, pci.func};
}

std::string name_of(hwloc_obj_t object) { return object->name == nullptr ? "" : object->name; }

void collect_os_devices(hwloc_obj_t parent, std::vector<hwloc_obj_t>& found) {
  for (hwloc_obj_t child = parent->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type == HWLOC_OBJ_OS_DEVICE) {
      found.push_back(child);
      collect_os_devices(child, found);
    }
  }
}

/// A PCI function with what the operating system and the runtimes made of it.
struct Function {
  explicit Function(hwloc_obj_t function)
      : object(function),
        identity{address_of(function), function->attr->pcidev.class_id, function->attr->pcidev.vendor_id,
                 function->attr->pcidev.device_id} {
    collect_os_devices(function, os_devices);
  }

  /// Those named by the prefix and a number, such as "rsmi3", by that number.
  std::map<int, hwloc_obj_t> numbered(std::string_view prefix) const {
    std::map<int, hwloc_obj_t> found;
    for (hwloc_obj_t device : os_devices) {
      const std::string name = name_of(device);
      if (const auto index = name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt) {
        found[*index] = device;
      }
    }
    return found;
  }

  std::string model() const {
    std::string model = info_of(object, "PCIDevice");
    for (hwloc_obj_t device : os_devices) {
      model = model.empty() ? info_of(device, "GPUModel") : model;
    }
    return model.empty() ? model_number(identity) : model;
  }

  std::vector<PciAddress> bridges() const {
    std::vector<PciAddress> path;
    for (hwloc_obj_t above = object->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent) {
      const auto& bridge = above->attr->bridge;
      const auto& below = bridge.downstream.pci;
      const bool host = bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST;
      path.insert(path.begin(), host ? PciAddress{below.domain, below.secondary_bus} : address_of(above));
    }
    return path;
  }

  hwloc_obj_t object;
  PciIdentity identity;
  std::vector<hwloc_obj_t> os_devices;
};

/// The runtime's devices on this function. CUDA's own numbers come before NVML's, which follow the bus.
std::map<int, hwloc_obj_t> runtime_devices(const Function& function) {
  for (const char* prefix : {"cuda", "nvml", "rsmi", "ze"}) {
    if (auto devices = function.numbered(prefix); !devices.empty()) {
      return devices;
    }
  }
  return {};
}

Gpu describe_gpu(const Function& function, Vendor vendor) {
  const std::map<int, hwloc_obj_t> devices = runtime_devices(function);
  const auto tiles = std::ranges::count_if(
      function.os_devices, [](hwloc_obj_t device) { return device->parent->type == HWLOC_OBJ_OS_DEVICE; });
  return {.pci = function.identity.pci,
          .vendor = vendor,
          .parts = static_cast<int>(std::max<std::ptrdiff_t>({1, tiles, std::ssize(devices)})),
          .runtime_index = devices.empty() ? std::nullopt : std::optional(devices.begin()->first)};
}

void collect_uuids(const Function& function, const Gpu& gpu, std::vector<DeviceInstance>& instances) {
  const bool amd = gpu.vendor == Vendor::amd;
  int part = 0;
  for (const auto& [index, device] : function.numbered(amd ? "rsmi" : "nvml")) {
    const std::string uuid = info_of(device, amd ? "AMDUUID" : "NVIDIAUUID");
    if (!uuid.empty()) {
      instances.push_back(
          {{gpu.pci, gpu.parts > 1 ? std::optional(part++) : std::nullopt}, amd ? "GPU-" + uuid : uuid});
    }
  }
}

std::vector<Interface> interfaces_of(const Function& function) {
  std::vector<Interface> interfaces;
  for (hwloc_obj_t device : function.os_devices) {
    interfaces.push_back({name_of(device),
                          device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS,
                          {info_of(device, "Port1State"), info_of(device, "Port2State")}});
    std::erase(interfaces.back().port_states, "");
  }
  return interfaces;
}

template <class Device>
Device locate(Device device, const Function& function, hwloc_topology_t machine) {
  const hwloc_obj* const holder = hwloc_get_non_io_ancestor_obj(machine, function.object);
  device.model = function.model();
  device.numa = host_memory_of(machine, holder->nodeset);
  device.cpus = to_id_set(holder->cpuset);
  device.bridges = function.bridges();
  return device;
}

/// The GPU that an object of a link matrix belongs to; nothing for a switch or a processor.
std::optional<PciAddress> gpu_at(hwloc_obj_t object, const Topology& topology) {
  while (object != nullptr && object->type == HWLOC_OBJ_OS_DEVICE) {
    object = object->parent;
  }
  const bool gpu = object != nullptr && object->type == HWLOC_OBJ_PCI_DEVICE && find_gpu(topology, address_of(object));
  return gpu ? std::optional(address_of(object)) : std::nullopt;
}

/// One link for each pair of GPUs, and one for all that a GPU has to switches and processors.
std::vector<GpuLink> find_links(hwloc_topology_t machine, const Topology& topology) {
  std::map<std::pair<PciAddress, std::optional<PciAddress>>, hwloc_uint64_t> mb_per_s;
  for (const char* name : {"NVLinkBandwidth", "XGMIBandwidth", "XeLinkBandwidth"}) {
    unsigned count = 1;
    hwloc_distances_s* matrix = nullptr;
    if (hwloc_distances_get_by_name(machine, name, &count, &matrix, 0) != 0 || count == 0) {
      continue;
    }
    for (unsigned cell = 0; cell < matrix->nbobjs * matrix->nbobjs; ++cell) {
      const auto from = gpu_at(matrix->objs[cell / matrix->nbobjs], topology);
      const auto to = gpu_at(matrix->objs[cell % matrix->nbobjs], topology);
      if (const hwloc_uint64_t value = matrix->values[cell]; from && value > 0 && (!to || *from < *to)) {
        hwloc_uint64_t& total = mb_per_s[{*from, to}];
        total = to ? std::max(total, value) : total + value;
      }
    }
    hwloc_distances_release(machine, matrix);
  }
  std::vector<GpuLink> links;
  links.reserve(mb_per_s.size());
  for (const auto& [ends, speed] : mb_per_s) {
    links.push_back({ends.first, ends.second, static_cast<double>(speed) / 1000});
  }
  return links;
}

}  // namespace

void describe_devices(hwloc_topology_t machine, Dump& dump) {
  if (hwloc_get_next_pcidev(machine, nullptr) == nullptr) {
    const Unknown unknown{"the topology holds no PCI data"};
    dump.topology.gpus = unknown;
    dump.topology.nics = unknown;
    return;
  }
  std::vector<Gpu> gpus;
  std::vector<Nic> nics;
  for (hwloc_obj_t object = nullptr; (object = hwloc_get_next_pcidev(machine, object)) != nullptr;) {
    const Function function(object);
    if (const auto vendor = function.numbered("rsmi").empty() ? gpu_vendor(function.identity) : Vendor::amd) {
      gpus.push_back(locate(describe_gpu(function, *vendor), function, machine));
      collect_uuids(function, gpus.back(), dump.devices);
    } else if (is_nic(function.identity)) {
      nics.push_back(locate(describe_nic(function.identity, interfaces_of(function)), function, machine));
    }
  }
  std::ranges::sort(gpus, {}, &Gpu::pci);
  std::ranges::sort(nics, {}, &Nic::pci);
  dump.topology.gpus = std::move(gpus);
  dump.topology.nics = std::move(nics);
  dump.topology.links = find_links(machine, dump.topology);
}

}  // namespace rankscope::probes
