#include <gtest/gtest.h>

#include "probes/gpu/cuda_hip_api.hpp"
#include "rankscope/gpu.hpp"
#include "tests/gpu/abi.hpp"

#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__           // NOLINT(bugprone-reserved-identifier)
#define __HIP_DISABLE_CPP_FUNCTIONS__  // NOLINT(bugprone-reserved-identifier)
#include <hip/hip_runtime_api.h>
#endif

namespace rankscope::probes::cuda_hip {
namespace {

TEST(Declarations, AgreeWithTheHipHeader) {
#ifdef HIP_VERSION_MAJOR
  // The exported one among its C++ overloads.
  constexpr decltype(static_cast<hipError_t (*)(void**, std::size_t, hipStream_t)>(::hipMallocAsync)) hipMallocAsync{};
#define CHECK_HIP_CALL(member, cuda, hip, parameters)         \
  static_assert(std::string_view(#hip) == AFTER_MACROS(hip)); \
  CHECK_CALL(member, hip, parameters)
  RANKSCOPE_CUDA_HIP_CALLS(CHECK_HIP_CALL)
  RANKSCOPE_HIP_CALLS(CHECK_CALL)
  static_assert(test::same_call(test::declared<const char*(int)>, hipGetErrorName));
  static_assert(test::same_call(test::declared<HipGetProperties>, hipGetDeviceProperties));

  constexpr HipAbi abi = HIP_VERSION_MAJOR >= 6 ? hip_abi_6 : hip_abi_5;
#define EXPORTED_NAME(symbol) AFTER_MACROS(symbol)
  static_assert(std::string_view(abi.get_properties) == EXPORTED_NAME(hipGetDeviceProperties));
  static_assert(abi.architecture_offset == offsetof(hipDeviceProp_t, gcnArchName));
  static_assert(hip_architecture_bytes == sizeof(hipDeviceProp_t::gcnArchName));
  static_assert(hip_properties_room >= sizeof(hipDeviceProp_t));

  EXPECT_EQ(status_no_device, hipErrorNoDevice);
  EXPECT_EQ(status_invalid_device, hipErrorInvalidDevice);
  EXPECT_EQ(error_peer_already_enabled, hipErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(pinned_portable, hipHostMallocPortable);
  EXPECT_EQ(managed_attach_global, hipMemAttachGlobal);
  EXPECT_EQ(stream_non_blocking, hipStreamNonBlocking);
  EXPECT_EQ(abi.ipc_flags, hipIpcMemLazyEnablePeerAccess);
  EXPECT_EQ(hip_copy_any_direction, hipMemcpyDefault);
  EXPECT_EQ(hip_numbers.attribute_integrated, hipDeviceAttributeIntegrated);
  EXPECT_EQ(HIP_VERSION / hip_numbers.version_major_unit, HIP_VERSION_MAJOR);
  EXPECT_EQ(HIP_VERSION % hip_numbers.version_major_unit / hip_numbers.version_minor_unit, HIP_VERSION_MINOR);
#else
  GTEST_SKIP() << "hip/hip_runtime_api.h was not found (Debian: libamdhip64-dev)";
#endif
}

}  // namespace
}  // namespace rankscope::probes::cuda_hip
