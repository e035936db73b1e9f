#include <level_zero/zes_api.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

/// A libze_loader.so.1 with Sysman alone: three cards on buses 0x18, 0x42 and 0x6c.
/// MOCK_SYSMAN names the fault of the first. With MOCK_SYSMAN_STANDALONE, `zesInit` works and `zeInit` does not.
namespace {

constexpr std::array<std::uint32_t, 3> buses{0x18, 0x42, 0x6c};
constexpr std::uint32_t ports = 4;

/// A handle is a number: 16 for each card, plus the component's.
template <class Handle>
std::uintptr_t number_of(Handle handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

template <class Handle>
ze_result_t enumerate(std::uintptr_t first, std::uint32_t size, std::uintptr_t step, std::uint32_t* count,
                      Handle* handles) {
  *count = size;
  for (std::uint32_t index = 0; handles != nullptr && index < size; ++index) {
    handles[index] = reinterpret_cast<Handle>(first + index * step);
  }
  return ZE_RESULT_SUCCESS;
}

template <class Handle>
bool suffers(Handle handle, std::string_view fault) {
  const char* const chosen = std::getenv("MOCK_SYSMAN");
  return number_of(handle) == 16 && chosen != nullptr && fault == chosen;
}

ze_result_t expect(zes_structure_type_t given, zes_structure_type_t expected) {
  return given == expected ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

}  // namespace

// Older headers do not declare these three.
extern "C" ze_result_t zesInit(std::uint32_t /*flags*/) {
  return std::getenv("MOCK_SYSMAN_STANDALONE") != nullptr ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

extern "C" ze_result_t zesDriverGet(std::uint32_t* count, zes_driver_handle_t* drivers) {
  return enumerate(1, 1, 1, count, drivers);
}

extern "C" ze_result_t zesDeviceGet(zes_driver_handle_t /*driver*/, std::uint32_t* count,
                                    zes_device_handle_t* devices) {
  return enumerate(16, buses.size(), 16, count, devices);
}

ze_result_t zeInit(ze_init_flags_t /*flags*/) {
  const bool works = std::getenv("ZES_ENABLE_SYSMAN") != nullptr && zesInit(0) != ZE_RESULT_SUCCESS;
  return works ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t zeDriverGet(std::uint32_t* count, ze_driver_handle_t* drivers) {
  return enumerate(1, 1, 1, count, drivers);
}

ze_result_t zeDeviceGet(ze_driver_handle_t /*driver*/, std::uint32_t* count, ze_device_handle_t* devices) {
  return enumerate(16, buses.size(), 16, count, devices);
}

ze_result_t zesDevicePciGetProperties(zes_device_handle_t device, zes_pci_properties_t* properties) {
  properties->address = {0, buses.at(number_of(device) / 16 - 1), 0, 0};
  return expect(properties->stype, ZES_STRUCTURE_TYPE_PCI_PROPERTIES);
}

ze_result_t zesDeviceGetState(zes_device_handle_t device, zes_device_state_t* state) {
  state->reset = (suffers(device, "wedged") ? ZES_RESET_REASON_FLAG_WEDGED : 0) |
                 (suffers(device, "repair") || suffers(device, "repaired") ? ZES_RESET_REASON_FLAG_REPAIR : 0);
  // Intel's driver sets the flag whenever the firmware has applied a repair.
  state->repaired = suffers(device, "repaired") ? ZES_REPAIR_STATUS_PERFORMED : ZES_REPAIR_STATUS_NOT_PERFORMED;
  return expect(state->stype, ZES_STRUCTURE_TYPE_DEVICE_STATE);
}

ze_result_t zesDeviceEnumFabricPorts(zes_device_handle_t device, std::uint32_t* count, zes_fabric_port_handle_t* list) {
  return enumerate(number_of(device), ports, 1, count, list);
}

ze_result_t zesFabricPortGetState(zes_fabric_port_handle_t port, zes_fabric_port_state_t* state) {
  const auto sound =
      number_of(port) % 16 == ports - 1 ? ZES_FABRIC_PORT_STATUS_DISABLED : ZES_FABRIC_PORT_STATUS_HEALTHY;
  state->status = suffers(port, "link") ? ZES_FABRIC_PORT_STATUS_FAILED : sound;
  state->status = suffers(port, "degraded") ? ZES_FABRIC_PORT_STATUS_DEGRADED : state->status;
  return expect(state->stype, ZES_STRUCTURE_TYPE_FABRIC_PORT_STATE);
}

ze_result_t zesDeviceEnumMemoryModules(zes_device_handle_t device, std::uint32_t* count, zes_mem_handle_t* list) {
  return enumerate(number_of(device), 2, 1, count, list);
}

ze_result_t zesMemoryGetState(zes_mem_handle_t memory, zes_mem_state_t* state) {
  state->health = suffers(memory, "replace") ? ZES_MEM_HEALTH_REPLACE : ZES_MEM_HEALTH_OK;
  state->health = suffers(memory, "worn") ? ZES_MEM_HEALTH_DEGRADED : state->health;
  state->free = 1 << 30;
  state->size = 3U << 30;
  return expect(state->stype, ZES_STRUCTURE_TYPE_MEM_STATE);
}

ze_result_t zesDeviceEnumRasErrorSets(zes_device_handle_t device, std::uint32_t* count, zes_ras_handle_t* list) {
  return enumerate(number_of(device), 2, 1, count, list);
}

ze_result_t zesRasGetProperties(zes_ras_handle_t set, zes_ras_properties_t* properties) {
  properties->type = number_of(set) % 16 == 0 ? ZES_RAS_ERROR_TYPE_UNCORRECTABLE : ZES_RAS_ERROR_TYPE_CORRECTABLE;
  return expect(properties->stype, ZES_STRUCTURE_TYPE_RAS_PROPERTIES);
}

/// Every card has corrected errors and the faults of past programs.
ze_result_t zesRasGetState(zes_ras_handle_t set, ze_bool_t clear, zes_ras_state_t* state) {
  state->category[ZES_RAS_ERROR_CAT_PROGRAMMING_ERRORS] = 5;
  state->category[ZES_RAS_ERROR_CAT_CACHE_ERRORS] = suffers(set, "uncorrectable") || number_of(set) % 16 == 1 ? 2 : 0;
  return clear != 0 ? ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS : expect(state->stype, ZES_STRUCTURE_TYPE_RAS_STATE);
}

ze_result_t zesDeviceEnumFrequencyDomains(zes_device_handle_t device, std::uint32_t* count, zes_freq_handle_t* list) {
  return enumerate(number_of(device), 1, 1, count, list);
}

ze_result_t zesDeviceEnumEngineGroups(zes_device_handle_t device, std::uint32_t* count, zes_engine_handle_t* list) {
  return enumerate(number_of(device), 3, 1, count, list);
}

ze_result_t zesEngineGetProperties(zes_engine_handle_t group, zes_engine_properties_t* properties) {
  properties->type = number_of(group) % 16 == 0 ? ZES_ENGINE_GROUP_COPY_ALL : ZES_ENGINE_GROUP_COMPUTE_ALL;
  return expect(properties->stype, ZES_STRUCTURE_TYPE_ENGINE_PROPERTIES);
}

/// The copy engines are idle, and the tiles compute for 40% and 80% of the time.
ze_result_t zesEngineGetActivity(zes_engine_handle_t group, zes_engine_stats_t* stats) {
  static std::array<std::uint64_t, 64> readings{};
  const std::uint64_t reading = ++readings.at(number_of(group));
  *stats = {reading * 400 * (number_of(group) % 16), 5000 + reading * 1000};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesFrequencyGetProperties(zes_freq_handle_t /*domain*/, zes_freq_properties_t* properties) {
  properties->type = ZES_FREQ_DOMAIN_GPU;
  properties->max = 1600;
  return expect(properties->stype, ZES_STRUCTURE_TYPE_FREQ_PROPERTIES);
}

ze_result_t zesFrequencyGetState(zes_freq_handle_t domain, zes_freq_state_t* state) {
  state->actual = suffers(domain, "hot") ? 900 : 1600;
  state->throttleReasons =
      suffers(domain, "hot") ? ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT : ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP;
  return expect(state->stype, ZES_STRUCTURE_TYPE_FREQ_STATE);
}
