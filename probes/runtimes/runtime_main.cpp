// The probe child that starts the application's own CUDA or HIP runtime.
#include <fmt/format.h>

#include "probes/gpu/cuda_hip_api.hpp"
#include "probes/process/probe.hpp"
#include "probes/runtimes/question.hpp"

namespace rankscope::probes {
namespace {

using Query = Call<Status(int*)>;

std::string version_from(const VendorLibrary& library, const std::string& function, const cuda_hip::Numbers& units) {
  int version = 0;
  if (Query(library, function.c_str()).status(&version) != 0 || version <= 0) {
    return {};
  }
  return fmt::format("{}.{}", version / units.version_major_unit,
                     version % units.version_major_unit / units.version_minor_unit);
}

RuntimeTrial try_runtime(const LoadRequest& request) {
  Result<VendorLibrary> library = load_as_application(request);
  if (!library) {
    return {.status = Unknown{library.error().text}};
  }
  if (request.role == Role::cuda_driver) {
    return {.status = 0, .driver_version = version_from(*library, "cuDriverGetVersion", cuda_hip::cuda_numbers)};
  }
  const bool hip = request.role == Role::hip_runtime;
  const std::string prefix = hip ? "hip" : "cuda";
  const cuda_hip::Numbers& units = hip ? cuda_hip::hip_numbers : cuda_hip::cuda_numbers;
  library->name_statuses_by((prefix + "GetErrorName").c_str());

  const std::string function = prefix + "GetDeviceCount";
  const Query device_count(*library, function.c_str());
  int count = 0;
  const Status status = device_count.status(&count);
  return {.status = status,
          .detail = status == 0 ? "" : device_count.describe(status).text,
          .runtime_version = version_from(*library, prefix + "RuntimeGetVersion", units),
          .driver_version = version_from(*library, prefix + "DriverGetVersion", units)};
}

}  // namespace
}  // namespace rankscope::probes

int main(int argc, char** argv) { return rankscope::probes::serve_probe(argc, argv, rankscope::probes::try_runtime); }
