#include <gtest/gtest.h>

#include "probes/health/vendors/nvml_api.hpp"
#include "probes/health/vendors/sysman_api.hpp"
#include "tests/gpu/abi.hpp"

#if __has_include(<nvml.h>)
#include <nvml.h>
#endif
#if __has_include(<level_zero/zes_api.h>)
#include <level_zero/zes_api.h>
#endif

// rankscope calls the older names where a driver lacks the newer.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace rankscope::probes::nvml {
namespace {

TEST(Declarations, AgreeWithTheNvmlHeader) {
#ifdef nvmlClocksEventReasonNone
  RANKSCOPE_NVML_CALLS(CHECK_CALL)
  static_assert(test::same_call(test::declared<const char*(probes::Status)>, nvmlErrorString));
  CHECK_FIELD(PciInfo, id, nvmlPciInfo_t, busId);
  CHECK_FIELD(Memory, total, nvmlMemory_t, total);
  CHECK_FIELD(Memory, free, nvmlMemory_t, free);
  CHECK_FIELD(Utilization, gpu_percent, nvmlUtilization_t, gpu);
  CHECK_FIELD(Process, pid, nvmlProcessInfo_t, pid);
  CHECK_FIELD(Process, used_bytes, nvmlProcessInfo_t, usedGpuMemory);
  CHECK_FIELD(FabricInfo, status, nvmlGpuFabricInfo_t, status);
  CHECK_FIELD(FabricInfo, state, nvmlGpuFabricInfo_t, state);
  CHECK_FIELD(FieldValue, status, nvmlFieldValue_t, nvmlReturn);
  CHECK_FIELD(FieldValue, value, nvmlFieldValue_t, value);
  EXPECT_EQ(success, NVML_SUCCESS);
  EXPECT_EQ(not_supported, NVML_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(no_permission, NVML_ERROR_NO_PERMISSION);
  EXPECT_EQ(insufficient_power, NVML_ERROR_INSUFFICIENT_POWER);
  EXPECT_EQ(irq_issue, NVML_ERROR_IRQ_ISSUE);
  EXPECT_EQ(gpu_is_lost, NVML_ERROR_GPU_IS_LOST);
  EXPECT_EQ(reset_required, NVML_ERROR_RESET_REQUIRED);
  EXPECT_EQ(version_mismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
  EXPECT_EQ(unknown_error, NVML_ERROR_UNKNOWN);
  EXPECT_EQ(uncorrected_errors, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
  EXPECT_EQ(since_driver_load, NVML_VOLATILE_ECC);
  EXPECT_EQ(bare_metal, NVML_GPU_VIRTUALIZATION_MODE_NONE);
  EXPECT_EQ(sm_clock, NVML_CLOCK_SM);
  EXPECT_GE(most_links, NVML_NVLINK_MAX_LINKS);
  EXPECT_EQ(fabric_not_supported, NVML_GPU_FABRIC_STATE_NOT_SUPPORTED);
  EXPECT_EQ(fabric_completed, NVML_GPU_FABRIC_STATE_COMPLETED);
  EXPECT_EQ(not_available, static_cast<std::uint64_t>(NVML_VALUE_NOT_AVAILABLE));
  EXPECT_EQ(hardware_slowdown, nvmlClocksThrottleReasonHwSlowdown);
  EXPECT_EQ(thermal_slowdown, nvmlClocksThrottleReasonHwThermalSlowdown);
  EXPECT_EQ(power_brake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
#else
  GTEST_SKIP() << "nvml.h of CUDA 12.2 or later was not found; NVML_INCLUDE_DIR names its folder";
#endif
}

}  // namespace
}  // namespace rankscope::probes::nvml

namespace rankscope::probes::sysman {
namespace {

TEST(Declarations, AgreeWithTheSysmanHeader) {
#ifdef ZES_MAX_RAS_ERROR_CATEGORY_COUNT
  RANKSCOPE_SYSMAN_CALLS(CHECK_CALL)
  CHECK_FIELD(PciProperties, address, zes_pci_properties_t, address);
  CHECK_FIELD(DeviceState, reset, zes_device_state_t, reset);
  CHECK_FIELD(LinkState, status, zes_fabric_port_state_t, status);
  CHECK_FIELD(MemoryState, health, zes_mem_state_t, health);
  CHECK_FIELD(MemoryState, free, zes_mem_state_t, free);
  CHECK_FIELD(ErrorProperties, kind, zes_ras_properties_t, type);
  CHECK_FIELD(ErrorState, counts, zes_ras_state_t, category);
  CHECK_FIELD(FrequencyState, throttle_reasons, zes_freq_state_t, throttleReasons);
  CHECK_FIELD(FrequencyState, actual_mhz, zes_freq_state_t, actual);
  CHECK_FIELD(FrequencyProperties, kind, zes_freq_properties_t, type);
  CHECK_FIELD(FrequencyProperties, max_mhz, zes_freq_properties_t, max);
  CHECK_FIELD(EngineProperties, kind, zes_engine_properties_t, type);
  CHECK_FIELD(EngineTimes, active, zes_engine_stats_t, activeTime);
  EXPECT_EQ(FrequencyProperties().type, ZES_STRUCTURE_TYPE_FREQ_PROPERTIES);
  EXPECT_EQ(EngineProperties().type, ZES_STRUCTURE_TYPE_ENGINE_PROPERTIES);
  EXPECT_EQ(all_compute, ZES_ENGINE_GROUP_COMPUTE_ALL);
  EXPECT_EQ(core_domain, ZES_FREQ_DOMAIN_GPU);
  EXPECT_EQ(PciProperties().type, ZES_STRUCTURE_TYPE_PCI_PROPERTIES);
  EXPECT_EQ(DeviceState().type, ZES_STRUCTURE_TYPE_DEVICE_STATE);
  EXPECT_EQ(LinkState().type, ZES_STRUCTURE_TYPE_FABRIC_PORT_STATE);
  EXPECT_EQ(MemoryState().type, ZES_STRUCTURE_TYPE_MEM_STATE);
  EXPECT_EQ(ErrorProperties().type, ZES_STRUCTURE_TYPE_RAS_PROPERTIES);
  EXPECT_EQ(ErrorState().type, ZES_STRUCTURE_TYPE_RAS_STATE);
  EXPECT_EQ(FrequencyState().type, ZES_STRUCTURE_TYPE_FREQ_STATE);
  EXPECT_EQ(device_lost, ZE_RESULT_ERROR_DEVICE_LOST);
  EXPECT_EQ(wedged, ZES_RESET_REASON_FLAG_WEDGED);
  EXPECT_EQ(needs_repair, ZES_RESET_REASON_FLAG_REPAIR);
  EXPECT_EQ(port_healthy, ZES_FABRIC_PORT_STATUS_HEALTHY);
  EXPECT_EQ(port_degraded, ZES_FABRIC_PORT_STATUS_DEGRADED);
  EXPECT_EQ(port_failed, ZES_FABRIC_PORT_STATUS_FAILED);
  CHECK_FIELD(DeviceState, repaired, zes_device_state_t, repaired);
  EXPECT_EQ(was_repaired, ZES_REPAIR_STATUS_PERFORMED);
  EXPECT_EQ(memory_degraded, ZES_MEM_HEALTH_DEGRADED);
  EXPECT_EQ(memory_critical, ZES_MEM_HEALTH_CRITICAL);
  EXPECT_EQ(uncorrectable, ZES_RAS_ERROR_TYPE_UNCORRECTABLE);
  EXPECT_EQ(compute_errors, ZES_RAS_ERROR_CAT_COMPUTE_ERRORS);
  EXPECT_EQ(other_errors, ZES_RAS_ERROR_CAT_NON_COMPUTE_ERRORS);
  EXPECT_EQ(cache_errors, ZES_RAS_ERROR_CAT_CACHE_ERRORS);
  EXPECT_EQ(thermal_limit, ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT);
  EXPECT_EQ(supply_alert, ZES_FREQ_THROTTLE_REASON_FLAG_PSU_ALERT);
#else
  GTEST_SKIP() << "level_zero/zes_api.h was not found";
#endif
}

// Debian 12's headers are too old to declare these.
#ifdef ZES_MAX_UUID_SIZE
TEST(Declarations, AgreeWithTheHeaderOfStandaloneSysman) { RANKSCOPE_STANDALONE_SYSMAN_CALLS(CHECK_CALL) }
#endif

}  // namespace
}  // namespace rankscope::probes::sysman
