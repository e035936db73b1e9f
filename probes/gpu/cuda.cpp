#include <fmt/format.h>

#include "probes/gpu/cuda_hip.hpp"

namespace rankscope::probes::cuda_hip {
namespace {

class CudaApi final : public Api {
 public:
  explicit CudaApi(VendorLibrary loaded) : Api(Vendor::nvidia, cuda_numbers, std::move(loaded)) {
    library.status_name = [this](Status status) {
      const char* name = nullptr;
      error_name.status(status, &name);
      return name;
    };
  }

  Result<> identify(int device, const Uuid& uuid, ListedDevice& listed) const override {
    // A slice has its GPU's address, and only its name says that it is one: "NVIDIA H100 MIG 1g.10gb".
    const bool slice = listed.device.model.find(" MIG ") != std::string::npos;
    listed.device.id.part = slice ? std::optional(0) : std::nullopt;
    listed.uuid = (slice ? "MIG-" : "GPU-") + format_uuid(uuid.bytes);
    int major = 0;
    int minor = 0;
    int mode = 0;
    return device_attribute.if_exported(&major, cuda_attribute_capability_major, device)
        .and_then([&] { return device_attribute.if_exported(&minor, cuda_attribute_capability_minor, device); })
        .map([&] {
          device_attribute.status(&mode, cuda_attribute_compute_mode, device);
          listed.device.architecture = major > 0 ? fmt::format("sm_{}{}", major, minor) : "";
          listed.device.exclusive = mode == cuda_compute_mode_exclusive;
        });
  }

  /// CUDA answers "invalid device" to a mask that names a GPU twice.
  bool means_no_device(Status status) const override {
    return status == status_no_device || status == status_invalid_device;
  }

  /// The primary context is the one that the CUDA runtime, and so an application, would use.
  Result<OpenDevice> open(int device) const override {
    OpenDevice opened{device};
    return retain_context(&opened.context, device).map([&] { return opened; });
  }

  void close(const OpenDevice& opened) const override { release_context.status(opened.device); }
  Result<> make_current(const OpenDevice& opened) const override { return set_context(opened.context); }
  unsigned ipc_flags() const override { return cuda_ipc_flags; }
  Status reach_peer(const OpenDevice& peer) const override { return enable_peer.status(peer.context, 0); }

  Result<> start_copy(void* to, const void* from, std::size_t bytes, Stream stream) const override {
    return copy(to, from, bytes, stream);
  }

 private:
  RANKSCOPE_CUDA_CALLS(RANKSCOPE_DECLARE_CALL)
};

}  // namespace

const char* cuda_name(const VendorLibrary& library, const char* name) {
  // CUDA 11.1 and 11.4 added a "_v2" to these, and kept their parameters.
  for (const char* older : {"cuIpcOpenMemHandle", "cuDeviceGetUuid"}) {
    if (std::string_view(name).starts_with(older) && library.symbol(name) == nullptr) {
      return older;
    }
  }
  return name;
}

std::shared_ptr<const Api> cuda_api(VendorLibrary library) { return std::make_shared<CudaApi>(std::move(library)); }

}  // namespace rankscope::probes::cuda_hip
