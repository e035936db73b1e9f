#include <gtest/gtest.h>

#include <map>

#include "probes/gpu/level_zero_api.hpp"
#include "tests/gpu/abi.hpp"

#if __has_include(<ze_api.h>)
#include <ze_api.h>
#endif

namespace rankscope::probes::level_zero {
namespace {

#define CHECK_STRUCT(Ours, Theirs, type)                   \
  static_assert(test::same_abi<Ours, Theirs>());           \
  static_assert(Ours().stype == ZE_STRUCTURE_TYPE_##type); \
  CHECK_FIELD(Ours, next, Theirs, pNext)

TEST(Declarations, AgreeWithTheLevelZeroHeader) {
#ifdef ZE_MAX_IPC_HANDLE_SIZE
  RANKSCOPE_LEVEL_ZERO_CALLS(CHECK_CALL)
  CHECK_STRUCT(DeviceProperties, ze_device_properties_t, DEVICE_PROPERTIES);
  CHECK_FIELD(DeviceProperties, type, ze_device_properties_t, type);
  CHECK_FIELD(DeviceProperties, flags, ze_device_properties_t, flags);
  CHECK_FIELD(DeviceProperties, subdevice, ze_device_properties_t, subdeviceId);
  CHECK_FIELD(DeviceProperties, uuid, ze_device_properties_t, uuid);
  CHECK_FIELD(DeviceProperties, name, ze_device_properties_t, name);
  CHECK_STRUCT(PciProperties, ze_pci_ext_properties_t, PCI_EXT_PROPERTIES);
  CHECK_FIELD(PciProperties, domain, ze_pci_ext_properties_t, address.domain);
  CHECK_FIELD(PciProperties, bus, ze_pci_ext_properties_t, address.bus);
  CHECK_FIELD(PciProperties, device, ze_pci_ext_properties_t, address.device);
  CHECK_FIELD(PciProperties, function, ze_pci_ext_properties_t, address.function);
  CHECK_STRUCT(MemoryProperties, ze_device_memory_properties_t, DEVICE_MEMORY_PROPERTIES);
  CHECK_FIELD(MemoryProperties, total_bytes, ze_device_memory_properties_t, totalSize);
  CHECK_STRUCT(QueueGroupProperties, ze_command_queue_group_properties_t, COMMAND_QUEUE_GROUP_PROPERTIES);
  CHECK_FIELD(QueueGroupProperties, flags, ze_command_queue_group_properties_t, flags);
  CHECK_STRUCT(ContextRequest, ze_context_desc_t, CONTEXT_DESC);
  CHECK_STRUCT(QueueRequest, ze_command_queue_desc_t, COMMAND_QUEUE_DESC);
  CHECK_FIELD(QueueRequest, group, ze_command_queue_desc_t, ordinal);
  CHECK_FIELD(QueueRequest, mode, ze_command_queue_desc_t, mode);
  CHECK_STRUCT(EventPoolRequest, ze_event_pool_desc_t, EVENT_POOL_DESC);
  CHECK_FIELD(EventPoolRequest, flags, ze_event_pool_desc_t, flags);
  CHECK_FIELD(EventPoolRequest, count, ze_event_pool_desc_t, count);
  CHECK_STRUCT(EventRequest, ze_event_desc_t, EVENT_DESC);
  CHECK_FIELD(EventRequest, signal_scope, ze_event_desc_t, signal);
  CHECK_FIELD(EventRequest, wait_scope, ze_event_desc_t, wait);
  CHECK_STRUCT(DeviceMemoryRequest, ze_device_mem_alloc_desc_t, DEVICE_MEM_ALLOC_DESC);
  CHECK_STRUCT(HostMemoryRequest, ze_host_mem_alloc_desc_t, HOST_MEM_ALLOC_DESC);

  EXPECT_EQ(QueueRequest().mode, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
  EXPECT_EQ(EventPoolRequest().flags, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
  EXPECT_EQ(EventRequest().signal_scope, ZE_EVENT_SCOPE_FLAG_HOST);
  EXPECT_EQ(EventRequest().wait_scope, ZE_EVENT_SCOPE_FLAG_HOST);
  EXPECT_EQ(init_gpu_only, ZE_INIT_FLAG_GPU_ONLY);
  EXPECT_EQ(device_type_gpu, ZE_DEVICE_TYPE_GPU);
  EXPECT_EQ(device_is_integrated, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED);
  EXPECT_EQ(queue_computes, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE);
  EXPECT_EQ(queue_copies, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY);

#define NAMED(error)                                   \
  {                                                    \
    ZE_RESULT_ERROR_##error, "ZE_RESULT_ERROR_" #error \
  }
  std::map<int, std::string_view> theirs{NAMED(DEVICE_LOST),
                                         NAMED(OUT_OF_HOST_MEMORY),
                                         NAMED(OUT_OF_DEVICE_MEMORY),
                                         NAMED(INSUFFICIENT_PERMISSIONS),
                                         NAMED(DEPENDENCY_UNAVAILABLE),
                                         NAMED(UNINITIALIZED),
                                         NAMED(UNSUPPORTED_FEATURE),
                                         NAMED(INVALID_ARGUMENT),
                                         NAMED(UNSUPPORTED_SIZE)};
  for (const NamedStatus& ours : status_names) {
    EXPECT_EQ(ours.name, theirs[ours.status]);
  }
#else
  GTEST_SKIP() << "ze_api.h was not found (Debian: libze-dev)";
#endif
}

// Debian 12's headers are too old to declare it.
#ifdef ZE_DEVICE_IP_VERSION_EXT_NAME
TEST(Declarations, AgreeWithTheLevelZeroExtensionForTheArchitecture) {
  CHECK_STRUCT(IpVersion, ze_device_ip_version_ext_t, DEVICE_IP_VERSION_EXT);
  CHECK_FIELD(IpVersion, version, ze_device_ip_version_ext_t, ipVersion);
}
#endif

}  // namespace
}  // namespace rankscope::probes::level_zero
