#pragma once

#include <array>
#include <cstddef>

/// The parts of the CUDA driver API and of HIP that rankscope uses. The tests check each table
/// against the vendor's header at compile time.
namespace rankscope::probes::cuda_hip {

struct Uuid {
  std::array<char, 16> bytes;
};
struct IpcHandle {
  std::array<char, 64> bytes;
};
using Stream = void*;
using Context = void*;

// clang-format off
/// X(member, CUDA's symbol, HIP's symbol, parameters)
#define RANKSCOPE_CUDA_HIP_CALLS(X)                                                                                  \
  X(init,              cuInit,                 hipInit,                  (unsigned flags))                           \
  X(version,           cuDriverGetVersion,     hipRuntimeGetVersion,     (int* version))                             \
  X(device_count,      cuDeviceGetCount,       hipGetDeviceCount,        (int* count))                               \
  X(device_at,         cuDeviceGet,            hipDeviceGet,             (int* device, int ordinal))                 \
  X(device_name,       cuDeviceGetName,        hipDeviceGetName,         (char* name, int size, int device))         \
  X(device_uuid,       cuDeviceGetUuid_v2,     hipDeviceGetUuid,         (Uuid* uuid, int device))                   \
  X(device_pci,        cuDeviceGetPCIBusId,    hipDeviceGetPCIBusId,     (char* address, int size, int device))      \
  X(device_memory,     cuDeviceTotalMem_v2,    hipDeviceTotalMem,        (std::size_t* bytes, int device))           \
  X(device_attribute,  cuDeviceGetAttribute,   hipDeviceGetAttribute,    (int* value, int attribute, int device))    \
  X(can_access_peer,   cuDeviceCanAccessPeer,  hipDeviceCanAccessPeer,   (int* can, int device, int peer))           \
  X(memory_info,       cuMemGetInfo_v2,        hipMemGetInfo,            (std::size_t* free, std::size_t* total))    \
  X(allocate_device,   cuMemAlloc_v2,          hipMalloc,                (void** memory, std::size_t))               \
  X(allocate_pinned,   cuMemHostAlloc,         hipHostMalloc,            (void** memory, std::size_t, unsigned))     \
  X(allocate_managed,  cuMemAllocManaged,      hipMallocManaged,         (void** memory, std::size_t, unsigned))     \
  X(allocate_pooled,   cuMemAllocAsync,        hipMallocAsync,           (void** memory, std::size_t, Stream))       \
  X(free_device,       cuMemFree_v2,           hipFree,                  (void* memory))                             \
  X(free_pinned,       cuMemFreeHost,          hipHostFree,              (void* memory))                             \
  X(free_pooled,       cuMemFreeAsync,         hipFreeAsync,             (void* memory, Stream))                     \
  X(fill,              cuMemsetD8Async,        hipMemsetD8Async,         (void*, unsigned char, std::size_t, Stream))\
  X(create_stream,     cuStreamCreate,         hipStreamCreateWithFlags, (Stream* stream, unsigned flags))           \
  X(destroy_stream,    cuStreamDestroy_v2,     hipStreamDestroy,         (Stream))                                   \
  X(synchronize,       cuStreamSynchronize,    hipStreamSynchronize,     (Stream))                                   \
  X(export_handle,     cuIpcGetMemHandle,      hipIpcGetMemHandle,       (IpcHandle* handle, void* memory))          \
  X(open_handle,       cuIpcOpenMemHandle_v2,  hipIpcOpenMemHandle,      (void** memory, IpcHandle, unsigned flags)) \
  X(close_handle,      cuIpcCloseMemHandle,    hipIpcCloseMemHandle,     (void* memory))

/// X(member, symbol, parameters)
#define RANKSCOPE_CUDA_CALLS(X)                                                                                      \
  X(error_name,        cuGetErrorName,               (int status, const char** name))                                \
  X(retain_context,    cuDevicePrimaryCtxRetain,     (Context* context, int device))                                 \
  X(release_context,   cuDevicePrimaryCtxRelease_v2, (int device))                                                   \
  X(set_context,       cuCtxSetCurrent,              (Context))                                                      \
  X(enable_peer,       cuCtxEnablePeerAccess,        (Context peer, unsigned flags))                                 \
  X(copy,              cuMemcpyAsync,                (void* to, const void* from, std::size_t, Stream))

#define RANKSCOPE_HIP_CALLS(X)                                                                                       \
  X(set_device,        hipSetDevice,                 (int device))                                                   \
  X(enable_peer,       hipDeviceEnablePeerAccess,    (int peer, unsigned flags))                                     \
  X(copy,              hipMemcpyAsync,               (void* to, const void* from, std::size_t, int kind, Stream))
// clang-format on

// Equal in both runtimes.
constexpr int error_peer_already_enabled = 704;
constexpr unsigned pinned_portable = 1;
constexpr unsigned managed_attach_global = 1;
constexpr unsigned stream_non_blocking = 1;

/// What is numbered differently in the two.
struct Numbers {
  int attribute_integrated;
  int version_major_unit;
  int version_minor_unit;
};
constexpr Numbers cuda_numbers{18, 1000, 10};
constexpr Numbers hip_numbers{16, 10'000'000, 100'000};

constexpr unsigned cuda_ipc_flags = 1;  ///< enables peer access when it is needed
constexpr int cuda_attribute_compute_mode = 20;
constexpr int cuda_compute_mode_exclusive = 3;
constexpr int cuda_attribute_capability_major = 75;
constexpr int cuda_attribute_capability_minor = 76;

constexpr int hip_copy_any_direction = 4;

using HipGetProperties = int(void* properties, int device);

/// What changed in ROCm 6, which exports both functions for the properties.
struct HipAbi {
  const char* get_properties;
  std::size_t architecture_offset;
  unsigned ipc_flags;  ///< the only value that the runtime accepts
};
constexpr HipAbi hip_abi_6{"hipGetDevicePropertiesR0600", 1160, 1};
constexpr HipAbi hip_abi_5{"hipGetDeviceProperties", 396, 0};
constexpr std::size_t hip_architecture_bytes = 256;
constexpr std::size_t hip_properties_room = 4096;

}  // namespace rankscope::probes::cuda_hip
