#include "probes/system/system.hpp"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>

#include "probes/process/files.hpp"
#include "probes/process/task.hpp"
#include "probes/system/sysfs.hpp"

namespace rankscope::probes {
namespace {

constexpr std::uint64_t gib = 1 << 30;

// Modules that load on first use, such as nvidia_uvm, are left out: they would set like nodes apart.
constexpr std::array watched_modules{
    "amdgpu",      "bnxt_re", "cxi_core",  "cxi_ss1",        "cxi_user", "efa",  "efa_nv_peermem", "gdrdrv",
    "hfi1",        "i915",    "ib_core",   "ib_uverbs",      "irdma",    "knem", "mlx4_ib",        "mlx5_ib",
    "nv_peer_mem", "nvidia",  "nvidia_fs", "nvidia_peermem", "xe",       "xpmem"};

void read_modules(const std::string& root, System& system) {
  if (!exists(root + "/sys/module")) {
    system.modules = system.peer_memory = Unknown{"/sys/module is not there"};
    return;
  }
  system.modules = std::vector<std::string>();
  system.peer_memory = list_directory(root + "/sys/kernel/mm/memory_peers");
  for (const std::string name : watched_modules) {
    const std::string folder = root + "/sys/module/" += name;
    if (!exists(folder)) {
      continue;
    }
    system.modules->push_back(name);
    if (name.find("peer") != std::string::npos) {
      system.peer_memory->push_back(name);
    }
    if (const std::string version = sysfs::text(folder + "/version"); !version.empty()) {
      system.module_versions[name] = version;
    }
  }
}

/// RDMA takes dma-buf since Linux 5.12. Of NVIDIA's two kernel modules, only the open one exports it.
Fact<bool> offers_dma_buf(const std::string& root, const std::string& kernel) {
  const std::string nvidia = sysfs::text(root + "/proc/driver/nvidia/version");
  if (!nvidia.empty() && nvidia.find("Open Kernel Module") == std::string::npos) {
    return false;
  }
  const std::pair release(sysfs::leading_number(kernel).value_or(0),
                          sysfs::leading_number(kernel.substr(kernel.find('.') + 1)).value_or(0));
  if (release >= decltype(release)(5, 12)) {
    return true;
  }
  if (kernel.empty() || kernel.find(".el8") != std::string::npos) {
    return Unknown{"kernel " + kernel + " may have dma-buf for RDMA as a backport"};
  }
  return false;
}

std::vector<std::string> rdma_devices(const std::string& root) {
  std::vector<std::string> names;
  for (const std::string& folder : {root + "/sys/class/infiniband/", root + "/sys/class/cxi/"}) {
    std::ranges::copy_if(list_directory(folder), std::back_inserter(names),
                         [&](const std::string& name) { return exists(folder + name + "/device/vendor"); });
  }
  return names;
}

Fact<int> memory_gib(const std::string& root) {
  const auto kib = sysfs::leading_number(status_field(sysfs::text(root + "/proc/meminfo"), "MemTotal"));
  if (!kib) {
    return Unknown{"cannot read /proc/meminfo"};
  }
  return static_cast<int>((*kib * 1024 + gib / 2) / gib);
}

/// Default limits are a share of the memory, which differs by a few pages between like nodes.
std::uint64_t coarse(std::uint64_t bytes) { return bytes < gib ? bytes : bytes / gib * gib; }

std::optional<std::uint64_t> memlock_bytes() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) {
    return std::nullopt;
  }
  return coarse(limit.rlim_cur);
}

Fact<std::uint64_t> shm_bytes(const std::string& root) {
  struct statvfs status{};
  if (::statvfs((root + "/dev/shm").c_str(), &status) != 0) {
    return Unknown{system_failure("cannot read /dev/shm").value().text};
  }
  if (status.f_blocks == 0) {
    return Unknown{"/dev/shm states no size"};
  }
  return coarse(status.f_blocks * status.f_frsize);
}

}  // namespace

System probe_system(const std::string& root) {
  System system;
  system.kernel = sysfs::text(root + "/proc/sys/kernel/osrelease");
  read_modules(root, system);
  system.memory_gib = memory_gib(root);
  system.memlock_bytes = memlock_bytes();
  system.shm_bytes = shm_bytes(root);
  system.rdma_devices = rdma_devices(root);
  system.dma_buf = offers_dma_buf(root, system.kernel);
  return system;
}

}  // namespace rankscope::probes
