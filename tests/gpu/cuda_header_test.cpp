#include <gtest/gtest.h>

#include "probes/gpu/cuda_hip_api.hpp"
#include "rankscope/gpu.hpp"
#include "tests/gpu/abi.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace rankscope::probes::cuda_hip {
namespace {

TEST(Declarations, AgreeWithTheCudaHeader) {
#if CUDA_VERSION >= 11040
// The row cannot pass through CHECK_CALL, whose caller would expand the symbol first.
#define CHECK_CUDA_CALL(member, cuda, hip, parameters)          \
  static_assert(std::string_view(#cuda) == AFTER_MACROS(cuda)); \
  CHECK_CALL(member, cuda, parameters)
  RANKSCOPE_CUDA_HIP_CALLS(CHECK_CUDA_CALL)
  RANKSCOPE_CUDA_CALLS(CHECK_CALL)
  EXPECT_EQ(status_no_device, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(status_invalid_device, CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(error_peer_already_enabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  EXPECT_EQ(status_stub_library, CUDA_ERROR_STUB_LIBRARY);
  EXPECT_EQ(cuda_compute_mode_exclusive, CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
  EXPECT_EQ(pinned_portable, CU_MEMHOSTALLOC_PORTABLE);
  EXPECT_EQ(managed_attach_global, CU_MEM_ATTACH_GLOBAL);
  EXPECT_EQ(stream_non_blocking, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(cuda_ipc_flags, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  EXPECT_EQ(cuda_attribute_compute_mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
  EXPECT_EQ(cuda_numbers.attribute_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
  EXPECT_EQ(cuda_attribute_capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(cuda_attribute_capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
#else
  GTEST_SKIP() << "cuda.h of CUDA 11.4 or later was not found";
#endif
}

}  // namespace
}  // namespace rankscope::probes::cuda_hip
