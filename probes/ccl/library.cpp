#include "probes/ccl/library.hpp"

namespace rankscope::probes {

Result<std::unique_ptr<CclLibrary>> CclLibrary::load(const std::string& path) {
  return VendorLibrary::load(path).map([](VendorLibrary loaded) {
    loaded.name_statuses_by("ncclGetErrorString");
    return std::make_unique<CclLibrary>(std::move(loaded));
  });
}

}  // namespace rankscope::probes
