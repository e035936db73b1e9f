#include <utility>

#include "knowledge/vendors.hpp"
#include "probes/gpu/cuda_hip.hpp"
#include "probes/process/files.hpp"
#include "probes/system/gpu_drivers.hpp"

namespace rankscope::probes::cuda_hip {
namespace {

class HipApi final : public Api {
 public:
  explicit HipApi(VendorLibrary loaded) : Api(Vendor::amd, hip_numbers, std::move(loaded)) {
    library.name_statuses_by("hipGetErrorName");
  }

  Result<> identify(int device, const Uuid& uuid, ListedDevice& listed) const override {
    listed.device.id = hip_device_id(listed.device.id.pci);
    listed.uuid = "GPU-" + field_text(uuid.bytes);  // hex digits already
    alignas(std::max_align_t) std::array<char, hip_properties_room> properties{};
    return Call<HipGetProperties>(library, abi_.get_properties).if_exported(properties.data(), device).map([&] {
      listed.device.architecture =
          field_text(std::span(properties).subspan(abi_.architecture_offset, hip_architecture_bytes));
    });
  }

  /// Before ROCm 6, HIP also says "invalid device" where it has no kernel driver to talk to.
  bool means_no_device(Status status) const override {
    return status == status_no_device ||
           (status == status_invalid_device && library.symbol(hip_abi_6.get_properties) == nullptr &&
            !may_open(std::string(knowledge::row_of(vendor).kernel_interface)));
  }

  Result<OpenDevice> open(int device) const override { return OpenDevice{device}; }
  void close(const OpenDevice& /*opened*/) const override {}
  Result<> make_current(const OpenDevice& opened) const override { return set_device(opened.device); }
  unsigned ipc_flags() const override { return abi_.ipc_flags; }
  Status reach_peer(const OpenDevice& peer) const override { return enable_peer.status(peer.device, 0); }

  Result<> start_copy(void* to, const void* from, std::size_t bytes, Stream stream) const override {
    return copy(to, from, bytes, hip_copy_any_direction, stream);
  }

 private:
  HipAbi abi_ = library.symbol(hip_abi_6.get_properties) != nullptr ? hip_abi_6 : hip_abi_5;
  RANKSCOPE_HIP_CALLS(RANKSCOPE_DECLARE_CALL)
};

}  // namespace

GpuId hip_device_id(PciAddress stated, const std::string& root) {
  // A virtual function's address is real.
  const bool real = exists(pci_folder(root, stated) + "/drm");
  const auto partition = static_cast<int>(real ? 0 : std::exchange(stated.function, 0));
  return {stated, partition > 0 || is_partitioned(pci_folder(root, stated)) ? std::optional(partition) : std::nullopt};
}

std::shared_ptr<const Api> hip_api(VendorLibrary library) { return std::make_shared<HipApi>(std::move(library)); }

}  // namespace rankscope::probes::cuda_hip
