#include "probes/health/health.hpp"

#include <algorithm>

#include "knowledge/vendors.hpp"
#include "probes/health/gres.hpp"
#include "probes/health/pcie.hpp"
#include "probes/health/ports.hpp"
#include "probes/process/files.hpp"
#include "probes/system/gpu_drivers.hpp"
#include "probes/system/sysfs.hpp"

namespace rankscope::probes {
namespace {

constexpr std::uint64_t vga_class = 0x0300;

/// A topology may come from a dump, so sysfs counts only where it has that vendor's device at the address.
GpuHealth on_the_bus(const std::string& root, const Gpu& gpu) {
  GpuHealth health{.pci = gpu.pci, .vendor = gpu.vendor, .model = gpu.model, .bus_name = gpu.model};
  const std::string folder = pci_folder(root, gpu.pci);
  const std::uint64_t kind = sysfs::number(folder + "/class").value_or(0) >> 8;
  const bool graphics_or_accelerator = kind >> 8 == 0x03 || kind >> 8 == 0x12;
  if (graphics_or_accelerator && sysfs::number(folder + "/vendor") == knowledge::row_of(gpu.vendor).pci_id) {
    health.display = kind == vga_class;
    // An SR-IOV function without a driver only waits for a guest.
    const std::string driver = sysfs::link_name(folder + "/driver");
    health.kernel_driver = driver.empty() && exists(folder + "/physfn") ? std::nullopt : std::optional(driver);
  }
  return health;
}

/// Sysfs knows both ends of every link. The driver's word serves without it, and on whether a GPU is busy.
PciePath path_of(const std::string& root, const InspectedGpu& gpu, bool virtual_machine) {
  PciePath path{.device = gpu.health.pci};
  if (gpu.health.kernel_driver) {
    path = read_path(root, gpu.health.pci, virtual_machine);
    allow_for_idling(root, gpu.health, path);
  } else {
    path.translated = Unknown{"sysfs does not list the GPU"};
    path.redirecting = Unknown{path.translated.reason()};
  }
  if (gpu.link && path.links.empty()) {
    path.links.push_back(*gpu.link);
  } else if (gpu.link && path.links.back().device == path.device && !path.links.back().generation) {
    path.links.back().generation = gpu.link->generation;
  }
  return path;
}

void add_port_paths(const std::string& root, Health& health) {
  for (const FabricPort& port : health.ports.value_or({})) {
    if (std::ranges::find(health.pcie, port.pci, &PciePath::device) == health.pcie.end()) {
      health.pcie.push_back(read_path(root, port.pci, health.virtual_machine));
    }
  }
}

/// What remains to be said when the child gave no answer. One that could not be started says nothing of the driver.
Inspection failed_inspection(const InspectionRequest& request, const Failure& cause) {
  Inspection inspection = blank_inspection(request, "the driver could not be asked: " + cause.text);
  if (cause.kind != FailureKind::system) {
    inspection.driver.fault = cause;
  }
  return inspection;
}

bool has_stranger(const std::vector<GpuUser>& users) {
  return std::ranges::find(users, GpuUserKind::foreign, &GpuUser::kind) != users.end();
}

/// One stranger is an answer, even if others were missed.
Fact<std::vector<GpuUser>> users_of(const InspectedGpu& gpu) {
  if (gpu.health.partitioned && has_stranger(gpu.users)) {
    return Unknown{"a process outside the job uses a partitioned GPU, perhaps another part of it"};
  }
  return gpu.users_missed.empty() || has_stranger(gpu.users) ? Fact(gpu.users) : Unknown{gpu.users_missed};
}

/// A gap matters only on a GPU that the job sees.
Fact<std::vector<GpuUser>> users_of(const std::vector<DeviceInstance>& gpus, const NodeHealth& health) {
  const auto uninspected = [&](const DeviceInstance& gpu) { return !health.users.contains(gpu.id.pci); };
  std::string missed = std::ranges::any_of(gpus, uninspected) ? "the PCI bus does not show the runtime's GPUs" : "";
  std::vector<GpuUser> all;
  for (const auto& [pci, users] : health.users) {
    if (users) {
      all.insert(all.end(), users->begin(), users->end());
    } else if (gpus.empty() ||
               std::ranges::count(gpus, pci, [](const DeviceInstance& gpu) { return gpu.id.pci; }) > 0) {
      missed = users.reason();
    }
  }
  return missed.empty() || has_stranger(all) ? Fact(all) : Unknown{missed};
}

}  // namespace

std::vector<InspectionRequest> inspection_requests(const Fact<Topology>& topology, const std::string& root) {
  const std::vector<Gpu> gpus = topology ? topology->gpus.value_or({}) : std::vector<Gpu>();
  std::vector<InspectionRequest> requests;
  for (const knowledge::VendorRow& row : knowledge::vendors()) {
    InspectionRequest request{.vendor = row.vendor, .root = root};
    for (const Gpu& gpu : gpus) {
      if (gpu.vendor == row.vendor) {
        request.gpus.push_back(on_the_bus(root, gpu));
      }
    }
    // Some sandboxes pass NVIDIA's driver through but show no PCI bus.
    if (!request.gpus.empty() || (row.vendor == Vendor::nvidia && exists(root + std::string(row.kernel_interface)))) {
      requests.push_back(std::move(request));
    }
  }
  return requests;
}

HealthProbe::HealthProbe(const Fact<Topology>& topology, std::string root) : root_(std::move(root)) {
  for (const InspectionRequest& request : inspection_requests(topology, root_)) {
    pending_.push_back({request, Probe<Inspection>("health-probe", HealthQuestion{.health = request})});
  }
}

NodeHealth HealthProbe::wait(Deadline deadline) {
  NodeHealth node;
  Health health{.ports = read_ports(root_)};
  if (!pending_.empty() || !health.ports.value_or({}).empty()) {
    health.virtual_machine = is_virtual_machine(root_);
  }
  for (Pending& pending : pending_) {
    const Result<Inspection> answer = pending.probe.wait(deadline);
    const Inspection inspection = answer ? *answer : failed_inspection(pending.request, answer.error());
    health.drivers.push_back(inspection.driver);
    for (const InspectedGpu& gpu : inspection.gpus) {
      health.gpus.push_back(gpu.health);
      health.pcie.push_back(path_of(root_, gpu, health.virtual_machine));
      node.gpus.push_back({.id = {gpu.health.pci}, .uuid = gpu.uuid, .free_bytes = gpu.free_bytes});
      node.holders.insert(node.holders.end(), gpu.users.begin(), gpu.users.end());
      node.users[gpu.health.pci] = users_of(gpu);
    }
  }
  add_port_paths(root_, health);
  health.gres = health.gpus.empty() ? Unknown{"the node has no GPU"} : read_gres_conf(root_);
  node.health = std::move(health);
  return node;
}

void apply_health(NodeHealth health, NodeFacts& facts) {
  facts.health = std::move(health.health);
  facts.node.gpu_users = users_of(facts.node.gpus, health);
  for (DeviceInstance& gpu : facts.node.gpus) {
    const auto managed = std::ranges::find(health.gpus, gpu.id, &DeviceInstance::id);
    if (managed != health.gpus.end() && managed->free_bytes) {
      gpu.free_bytes = managed->free_bytes;
    }
  }
}

}  // namespace rankscope::probes
