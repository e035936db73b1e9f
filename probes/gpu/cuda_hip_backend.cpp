#include <fmt/format.h>

#include "probes/gpu/cuda_hip.hpp"

namespace rankscope::probes::cuda_hip {
namespace {

Result<PciAddress> address_of(const Api& api, int device) {
  std::array<char, 32> text{};
  return api.device_pci(text.data(), text.size(), device).and_then([&]() -> Result<PciAddress> {
    if (const std::optional<PciAddress> address = PciAddress::parse(field_text(text))) {
      return *address;
    }
    return failure(fmt::format("the runtime gave '{}' as a PCI address", field_text(text)));
  });
}

/// Only the address is indispensable.
Result<ListedDevice> describe_device(const Api& api, int ordinal) {
  int device = ordinal;
  std::array<char, 256> name{};
  Uuid uuid{};
  std::size_t memory_bytes = 0;
  const Result<PciAddress> address =
      api.device_at.if_exported(&device, ordinal)
          .and_then([&] { return api.device_name.if_exported(name.data(), name.size(), device); })
          .and_then([&] { return api.device_uuid.if_exported(&uuid, device); })
          .and_then([&] { return api.device_memory.if_exported(&memory_bytes, device); })
          .and_then([&] { return address_of(api, device); });
  if (!address) {
    return failure(address.error());
  }
  int integrated = 0;
  api.device_attribute.status(&integrated, api.numbers.attribute_integrated, device);
  ListedDevice listed{{.id = {*address},
                       .vendor = api.vendor,
                       .model = field_text(name),
                       .memory_bytes = memory_bytes,
                       .integrated = integrated != 0}};
  return api.identify(device, uuid, listed).map([&] {
    return ListedDevice{listed.device, api.device_uuid.exported() ? listed.uuid : ""};
  });
}

RuntimeState state_after(const Api& api, Status failed_start) {
  if (api.means_no_device(failed_start)) {
    return RuntimeState::no_device;
  }
  const bool stub = api.vendor == Vendor::nvidia && failed_start == status_stub_library;
  return stub ? RuntimeState::stub : RuntimeState::failed;
}

std::string version_of(const Api& api) {
  int version = 0;
  if (!api.version(&version) || version <= 0) {
    return {};
  }
  const int major_unit = api.numbers.version_major_unit;
  return fmt::format("{}.{}", version / major_unit, version % major_unit / api.numbers.version_minor_unit);
}

Listing list_devices(const Api& api) {
  const auto outcome = [&](RuntimeState state, Failure detail) {
    return Listing{{api.vendor, state, std::move(detail), api.library.path(), version_of(api)}};
  };
  if (const Status status = api.init.status(0); status != 0) {
    return outcome(state_after(api, status), api.init.describe(status));
  }
  int count = 0;
  if (const Status status = api.device_count.status(&count); status != 0) {
    return outcome(state_after(api, status), api.device_count.describe(status));
  }
  Listing listing = count > 0 ? outcome(RuntimeState::ready, {})
                              : outcome(RuntimeState::no_device, {.text = "the runtime counts no device"});
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Result<ListedDevice> listed = describe_device(api, ordinal);
    if (!listed) {
      return outcome(RuntimeState::failed, listed.error());
    }
    listing.devices.push_back(std::move(*listed));
  }
  return listing;
}

class CudaHipBackend final : public Backend {
 public:
  explicit CudaHipBackend(std::shared_ptr<const Api> api) : api_(std::move(api)), listing_(list_devices(*api_)) {}

  const Listing& listing() const override { return listing_; }

  Result<std::unique_ptr<GpuContext>> open(int index) override {
    int device = index;
    return api_->device_at.if_exported(&device, index).and_then([&] { return open_context(api_, device); });
  }

 private:
  std::shared_ptr<const Api> api_;
  Listing listing_;
};

}  // namespace

std::unique_ptr<Backend> start_backend(std::shared_ptr<const Api> api) {
  return std::make_unique<CudaHipBackend>(std::move(api));
}

}  // namespace rankscope::probes::cuda_hip
