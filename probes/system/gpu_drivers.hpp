#pragma once

#include <string>
#include <vector>

#include "rankscope/pci.hpp"

/// What the kernel's GPU drivers state without a runtime. `root` is put before /sys and /proc, but not before the
/// device files that are returned.
namespace rankscope::probes {

std::string pci_folder(const std::string& root, const PciAddress& device);

/// Whether permissions and the device cgroup allow it. It does not wake the GPU, as opening would.
bool may_open(const std::string& path);

/// "/dev/dri/renderD128"; empty if the GPU has none.
std::string render_node(const std::string& root, const PciAddress& gpu);

/// All empty if the module does not list the GPU. It lists every one, whatever the device cgroup allows.
struct NvidiaEntry {
  std::string model;
  std::string uuid;
  std::string device_file;
  bool excluded = false;
};

NvidiaEntry nvidia_entry(const std::string& root, const PciAddress& gpu);

/// An AMD GPU, or one partition of it.
struct KfdNode {
  PciAddress pci;
  int partition = 0;
  std::string uuid;
  std::string device_file;
  std::string gpu_id;  ///< by which KFD's entries of processes name it
};

std::string kfd_folder(const std::string& root);

/// In KFD's order, which is ROCr's. It refuses to describe those that the device cgroup hides.
std::vector<KfdNode> kfd_nodes(const std::string& root);

/// "SPX", "CPX" and so on; empty for a GPU that cannot be partitioned.
std::string amd_partition_mode(const std::string& folder);

/// Whether that mode splits the GPU, as all but SPX do.
bool is_partitioned(const std::string& folder);

}  // namespace rankscope::probes
