// The probe child that lists the OpenCL platforms which the application's loader finds.
#include <array>

#include "knowledge/vendors.hpp"
#include "probes/process/probe.hpp"
#include "probes/runtimes/opencl_api.hpp"
#include "probes/runtimes/question.hpp"

namespace rankscope::probes::opencl {
namespace {

template <class T>
std::optional<T> property_of(const Call<GetInfo>& info, Handle handle, unsigned property) {
  T value{};
  return info.status(handle, property, sizeof value, &value, nullptr) == 0 ? std::optional(value) : std::nullopt;
}

std::string text_of(const Call<GetInfo>& info, Handle handle, unsigned property) {
  using Text = std::array<char, 1024>;
  return field_text(property_of<Text>(info, handle, property).value_or(Text{}));
}

/// Having none is reported as an error.
template <class List>
std::vector<Handle> handles_of(const List& list) {
  std::vector<Handle> handles(1024);
  unsigned count = 0;
  const Status status = list(handles.size(), handles.data(), &count);
  handles.resize(status == 0 ? std::min<std::size_t>(count, handles.size()) : 0);
  return handles;
}

OpenClDevice describe_device(const Call<GetInfo>& info, Handle handle) {
  OpenClDevice device{.name = text_of(info, handle, device_name),
                      .gpu = (property_of<std::uint64_t>(info, handle, device_type).value_or(0) & type_gpu) != 0};
  const knowledge::VendorRow* const vendor =
      knowledge::find_vendor(property_of<int>(info, handle, device_vendor_id).value_or(0));
  if (device.gpu && vendor != nullptr) {
    device.vendor = vendor->vendor;
    device.wavefront_width =
        property_of<int>(info, handle, device.vendor == Vendor::amd ? wavefront_width_amd : warp_size_nv);
    device.compute_capability_major = property_of<int>(info, handle, compute_capability_major_nv);
  }
  return device;
}

Fact<std::vector<OpenClPlatform>> list_platforms(const LoadRequest& request) {
  const Result<VendorLibrary> library = load_as_application(request);
  if (!library) {
    return Unknown{library.error().text};
  }
  const Call<GetPlatforms> get_platforms(*library, "clGetPlatformIDs");
  const Call<GetDevices> get_devices(*library, "clGetDeviceIDs");
  const Call<GetInfo> platform_info(*library, "clGetPlatformInfo");
  const Call<GetInfo> device_info(*library, "clGetDeviceInfo");
  std::vector<OpenClPlatform> platforms;
  for (Handle handle : handles_of([&](auto... list) { return get_platforms.status(list...); })) {
    platforms.push_back(
        {text_of(platform_info, handle, platform_name), text_of(platform_info, handle, platform_version)});
    for (Handle device : handles_of([&](auto... list) { return get_devices.status(handle, type_all, list...); })) {
      platforms.back().devices.push_back(describe_device(device_info, device));
    }
  }
  return platforms;
}

}  // namespace
}  // namespace rankscope::probes::opencl

int main(int argc, char** argv) {
  return rankscope::probes::serve_probe(argc, argv, rankscope::probes::opencl::list_platforms);
}
