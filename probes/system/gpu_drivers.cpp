#include "probes/system/gpu_drivers.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "probes/process/files.hpp"
#include "probes/process/task.hpp"
#include "probes/system/sysfs.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {

std::string pci_folder(const std::string& root, const PciAddress& device) {
  return root + "/sys/bus/pci/devices/" + device.str();
}

bool may_open(const std::string& path) { return ::access(path.c_str(), R_OK | W_OK) == 0; }

std::string render_node(const std::string& root, const PciAddress& gpu) {
  const std::vector<std::string> names = list_directory(pci_folder(root, gpu) + "/drm");
  const auto found = std::ranges::find_if(names, [](const std::string& name) { return name.starts_with("renderD"); });
  return found == names.end() ? "" : "/dev/dri/" + *found;
}

NvidiaEntry nvidia_entry(const std::string& root, const PciAddress& gpu) {
  const std::string text = read_file(root + "/proc/driver/nvidia/gpus/" + gpu.str() + "/information").value_or("");
  const auto minor = parse_integer(status_field(text, "Device Minor"));
  return {.model = std::string(status_field(text, "Model")),
          .uuid = std::string(status_field(text, "GPU UUID")),
          .device_file = minor ? fmt::format("/dev/nvidia{}", *minor) : "",
          .excluded = status_field(text, "GPU Excluded") == "Yes"};
}

std::string kfd_folder(const std::string& root) { return root + "/sys/class/kfd/kfd"; }

std::vector<KfdNode> kfd_nodes(const std::string& root) {
  const std::string folder = kfd_folder(root) + "/topology/nodes/";
  std::vector<std::string> names = list_directory(folder);
  std::ranges::sort(names, {}, [](const std::string& name) { return parse_integer(name); });
  std::vector<KfdNode> nodes;
  for (const std::string& name : names) {
    const std::string text = read_file(folder + name + "/properties").value_or("");
    const auto number = [&](std::string_view key) {
      return sysfs::leading_number(status_field(text, key)).value_or(0);
    };
    // A partition's number takes the place of the PCI function.
    const auto location = static_cast<unsigned>(number("location_id"));
    if (number("simd_count") > 0) {
      nodes.push_back({.pci = {static_cast<unsigned>(number("domain")), location >> 8 & 0xff, location >> 3 & 0x1f},
                       .partition = static_cast<int>(location & 7),
                       .uuid = fmt::format("GPU-{:016x}", number("unique_id")),
                       .device_file = fmt::format("/dev/dri/renderD{}", number("drm_render_minor")),
                       .gpu_id = sysfs::text(folder + name + "/gpu_id")});
    }
  }
  return nodes;
}

std::string amd_partition_mode(const std::string& folder) { return sysfs::text(folder + "/current_compute_partition"); }

bool is_partitioned(const std::string& folder) {
  const std::string mode = amd_partition_mode(folder);
  return mode.ends_with("PX") && mode != "SPX";
}

}  // namespace rankscope::probes
