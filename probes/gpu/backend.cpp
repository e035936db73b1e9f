// To add a back end:
// 1. Name its library in locate.cpp, and start it in `load_backend`.
// 2. List its calls in one table, as level_zero_api.hpp does, and implement `Backend` and `GpuContext`. A runtime that
//    mirrors CUDA needs only a subclass of `cuda_hip::Api`.
// 3. Check the table against the vendor's header, as the header tests in tests/gpu do.
// 4. Write a mock in tests/mocks, enter it in tests/support/mock_gpus.cpp, and add the vendor to `EveryBackend` in
//    tests/gpu/backend_test.cpp.
#include "probes/gpu/backend.hpp"

#include <cstdlib>

#include "knowledge/vendors.hpp"
#include "probes/gpu/cuda_hip.hpp"
#include "probes/gpu/level_zero.hpp"
#include "probes/gpu/locate.hpp"

namespace rankscope::probes {
namespace {

class UnloadedBackend final : public Backend {
 public:
  explicit UnloadedBackend(Runtime runtime) : listing_{std::move(runtime)} {}

  const Listing& listing() const override { return listing_; }
  Result<std::unique_ptr<GpuContext>> open(int /*index*/) override { return failure(listing_.runtime.detail); }

 private:
  Listing listing_;
};

}  // namespace

std::unique_ptr<Backend> load_backend(Vendor vendor, Masks masks) {
  if (masks == Masks::ignored) {
    for (const std::string_view name : knowledge::mask_variables()) {
      ::unsetenv(std::string(name).c_str());
    }
  }
  const Result<RuntimeFile> file = locate_runtime(vendor);
  if (!file) {
    return std::make_unique<UnloadedBackend>(Runtime{vendor, RuntimeState::absent, file.error()});
  }
  Result<VendorLibrary> library = VendorLibrary::load(file->name);
  if (!library) {
    return std::make_unique<UnloadedBackend>(Runtime{vendor, RuntimeState::failed, library.error()});
  }
  if (vendor == Vendor::intel) {
    return level_zero::start_backend(std::move(*library));
  }
  const auto api_of = vendor == Vendor::nvidia ? cuda_hip::cuda_api : cuda_hip::hip_api;
  return cuda_hip::start_backend(api_of(std::move(*library)));
}

}  // namespace rankscope::probes
