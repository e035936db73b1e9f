#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rankscope/fields.hpp"
#include "rankscope/pci.hpp"
#include "rankscope/result.hpp"

namespace rankscope {

enum class Vendor { nvidia, amd, intel };
constexpr std::string_view spellings(Vendor) { return "nvidia, amd, intel"; }

/// What a runtime says of a device, and would say of the same device on any like node.
struct Device {
  GpuId id;
  Vendor vendor = Vendor::nvidia;
  std::string model;
  std::string architecture;  ///< "sm_90", "gfx90a:sramecc+:xnack-", "12.60.7"
  std::uint64_t memory_bytes = 0;
  bool exclusive = false;   ///< only one process may hold a context
  bool integrated = false;  ///< shares the CPU's memory
  RANKSCOPE_FIELDS(id, vendor, model, architecture, memory_bytes, exclusive, integrated);
};

/// A processor's own graphics. An MI300A is integrated too, but is the GPU that its node was built for.
inline bool is_graphics_chip(const Device& device) {
  return device.integrated && !device.architecture.starts_with("gfx94");
}

/// What sets one physical device apart from its twins.
struct DeviceInstance {
  GpuId id;
  std::string uuid;
  std::optional<std::uint64_t> free_bytes;  ///< before rankscope allocated anything
  RANKSCOPE_FIELDS(id, uuid, free_bytes);
};

enum class RuntimeState { absent, stub, no_device, failed, ready };
constexpr std::string_view spellings(RuntimeState) { return "absent, stub, no-device, failed, ready"; }

// The codes that both probes and rules read. They are CUDA's, and HIP shares all but the first.
constexpr int status_stub_library = 34;
constexpr int status_insufficient_driver = 35;
constexpr int status_no_device = 100;
constexpr int status_invalid_device = 101;

/// The outcome of loading one vendor's runtime.
struct Runtime {
  Vendor vendor = Vendor::nvidia;
  RuntimeState state = RuntimeState::absent;
  Failure detail;         ///< why it is not ready; a vendor's code is CUDA's, HIP's or Level Zero's
  std::string library;    ///< the file that was loaded
  std::string version;    ///< the newest API that the driver supports: "13.0"
  bool unmasked = false;  ///< the visibility masks were set aside, so it should list every GPU that may be opened
  RANKSCOPE_FIELDS(vendor, state, detail, library, version, unmasked);
};

}  // namespace rankscope
