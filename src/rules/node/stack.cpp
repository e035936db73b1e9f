#include "rules/node/stack.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

namespace rankscope::rules::node {
namespace {

// CUDA's statuses, then NVML's.
constexpr int cuda_system_not_ready = 802;
constexpr int cuda_driver_mismatch = 803;
constexpr int cuda_compat_not_supported = 804;
constexpr int nvml_version_mismatch = 18;

bool is_for_guests(const GpuHealth& gpu) {
  const std::string driver = gpu.kernel_driver.value_or("");
  return driver.find("vfio") != std::string::npos || driver == "pci-stub" || driver == "pciback" || driver == "gim";
}

/// The driver's libraries carry its version: "libcuda.so.550.54.15". Empty for any other name.
std::string version_in(const std::string& library) {
  const std::size_t start = library.rfind(".so.");
  const std::string version = start == std::string::npos ? "" : library.substr(start + 4);
  return version.find('.') == std::string::npos ? "" : version;
}

bool is_system_folder(const std::string& folder) {
  return folder == "/usr/lib" || folder == "/usr/lib64" ||
         (folder.starts_with("/usr/lib/") && folder.find("-linux-gnu") != std::string::npos);
}

std::string mismatch_help(const Stack& stack) {
  const auto& versions = stack.group.system->module_versions;
  const std::string module = versions.contains("nvidia") ? versions.at("nvidia") : stack.driver.version;
  for (const std::string& library : {stack.runtime_fault ? stack.runtime.library : "", stack.driver.library}) {
    if (const std::string version = version_in(library); !module.empty() && !version.empty() && version != module) {
      const std::string folder = std::filesystem::path(library).parent_path();
      return fmt::format(
          "{} is of driver {}, but the loaded kernel module is {}: {}", library, version, module,
          is_system_folder(folder)
              ? "reboot to finish the driver's update, or remove that file if a container's image brings it"
              : fmt::format("take {} off the library path, so that the driver's own is found", folder));
    }
  }
  return "reboot after a driver update; in a container, drop any libcuda or cuda-compat that the image brings";
}

/// A library that is found but not loaded has no path, and says nothing of the kernel's driver.
std::string failure_help(const Stack& stack) {
  if (is_kind(stack.runtime_fault, FailureKind::other) && stack.runtime.library.empty() && !stack.driver.fault) {
    return fmt::format("the loader refuses {}'s library: mend the library path, or install what it lacks",
                       stack.row.runtime);
  }
  if (stack.row.vendor == Vendor::amd && stack.runtime_fault && stack.runtime_fault->code == status_invalid_device) {
    return fmt::format(
        "{} cannot start the rest of ROCm: load libraries of one ROCm release that supports the GPU; "
        "`AMD_LOG_LEVEL=1` makes HIP name the step that fails",
        stack.runtime.library);
  }
  return "read `dmesg` for the driver's errors, then reload the driver or reboot";
}

}  // namespace

bool only_draws(const GpuHealth& gpu) {
  const std::string driver = gpu.kernel_driver.value_or("");
  return driver == "nouveau" || driver == "radeon" || driver.starts_with("nova") || driver.starts_with("Nova");
}

Stack stack_of(const LikeNodes& group, const knowledge::VendorRow& row) {
  Stack stack{group, row};
  for (const GpuHealth& gpu : group.health->gpus) {
    stack.on_bus |= gpu.vendor == row.vendor;
    if (gpu.vendor == row.vendor && !is_for_guests(gpu) && !(gpu.display && only_draws(gpu))) {
      stack.gpus.push_back(&gpu);
    }
  }
  for (const DriverHealth& driver : group.health->drivers) {
    stack.has_driver |= driver.vendor == row.vendor;
    stack.driver = driver.vendor == row.vendor ? driver : stack.driver;
  }
  for (const Runtime& runtime : group.system->runtimes) {
    stack.runtime = runtime.vendor == row.vendor ? runtime : stack.runtime;
  }
  // A probe that could not be started says nothing of the runtime.
  if (stack.runtime.state == RuntimeState::failed && stack.runtime.detail.kind != FailureKind::system) {
    stack.runtime_fault = stack.runtime.detail;
  }
  for (const Device& device : group.system->devices) {
    if (device.vendor == row.vendor) {
      stack.offered.insert(device.id.pci);
    }
  }
  return stack;
}

bool is_kind(const std::optional<Failure>& fault, FailureKind kind) { return fault && fault->kind == kind; }

std::optional<StackFault> fault_of(const Stack& stack) {
  const auto nvidia_status = [&](const std::optional<Failure>& fault) {
    return stack.row.vendor == Vendor::nvidia && is_kind(fault, FailureKind::vendor) ? fault->code : 0;
  };
  const int cuda = nvidia_status(stack.runtime_fault);
  if (cuda == cuda_driver_mismatch || cuda == cuda_compat_not_supported ||
      nvidia_status(stack.driver.fault) == nvml_version_mismatch) {
    return StackFault{"mismatch", "does not match its kernel module", mismatch_help(stack)};
  }
  const bool waits = stack.driver.nvswitch && stack.driver.fabric_pending && stack.runtime.state != RuntimeState::ready;
  if (waits || cuda == cuda_system_not_ready) {
    return StackFault{
        "fabric", "waits for the NVSwitch fabric manager",
        "start nvidia-fabricmanager, of the driver's own version: `systemctl start nvidia-fabricmanager`"};
  }
  if (is_kind(stack.runtime_fault, FailureKind::hung) || is_kind(stack.driver.fault, FailureKind::hung)) {
    return StackFault{"hang", "hangs",
                      "drain the node, save `dmesg` and reboot; if the node is merely busy, raise --timeout"};
  }
  if (stack.runtime_fault || stack.driver.fault) {
    return StackFault{"failure", "fails", failure_help(stack)};
  }
  return std::nullopt;
}

std::string module_help(const Stack& stack, const GpuHealth& gpu) {
  const std::string wanted = fmt::format("{}", fmt::join(stack.row.kernel_modules, " or "));
  if (only_draws(gpu)) {
    return fmt::format(
        "{0} has taken the GPU: put `blacklist {0}` in /etc/modprobe.d, rebuild the initramfs and reboot, so that {1} "
        "gets it",
        gpu.kernel_driver.value_or(""), wanted);
  }
  const std::vector<std::string> modules = stack.group.system->modules.value_or({});
  if (const auto loaded = std::ranges::find_first_of(modules, stack.row.kernel_modules); loaded != modules.end()) {
    return fmt::format(
        "the module {} is loaded, but has refused or dropped the GPU: `dmesg | grep {}` says why; then power-cycle the "
        "node",
        *loaded, gpu.pci.str());
  }
  return fmt::format(
      "load the kernel module {}; after a kernel update it must be rebuilt, and `dmesg` says why it refuses a GPU",
      wanted);
}

}  // namespace rankscope::rules::node
