#include "knowledge/masks.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "rankscope/text.hpp"

namespace rankscope::test {
namespace {

/// The bus and part of each device left of four GPUs on buses 0 to 3, then "!" if an entry was rejected.
std::string left_by(Vendor vendor, const Environment& environment) {
  Topology topology{.gpus = std::vector<Gpu>()};
  for (unsigned bus = 0; bus < 4; ++bus) {
    topology.gpus->push_back({.pci = {0, bus}, .vendor = vendor, .parts = vendor == Vendor::intel ? 2 : 1});
  }
  std::vector<DeviceInstance> devices;
  for (const GpuId& id : devices_of(topology)) {
    devices.push_back({id, "GPU-ab" + std::to_string(id.pci.bus)});
  }
  const knowledge::Masked masked = knowledge::apply_masks(topology, devices, environment);
  std::vector<std::string> words;
  words.reserve(masked.visible.size());
  for (const GpuId& id : masked.visible) {
    words.push_back(std::to_string(id.pci.bus) + (id.part ? '.' + std::to_string(*id.part) : ""));
  }
  const bool fault =
      std::ranges::any_of(masked.layers, [](const knowledge::MaskLayer& layer) { return !layer.fault.empty(); });
  return join(words, " ") + (fault ? "!" : "");
}

void expect_readings(Vendor vendor, const char* variable, const Environment& readings, Environment environment = {}) {
  for (const auto& [value, expected] : readings) {
    environment[variable] = value;
    EXPECT_EQ(left_by(vendor, environment), expected) << variable << '=' << value;
  }
}

TEST(Masks, CudaIsLenientWithNumbersAndFailsOnDuplicates) {
  expect_readings(Vendor::nvidia, "CUDA_VISIBLE_DEVICES",
                  {{"", ""},
                   {"2,0", "2 0"},
                   {"1,7,2", "1!"},
                   {"-1", "!"},
                   {"NoDevFiles", "!"},
                   {"0,0", "!"},
                   {"0,", "0"},
                   {",0", "!"},
                   {" 01,+2,3abc", "1 2 3"},
                   {"GPU-AB2,0", "2 0"},
                   {"GPU-ab", "!"},
                   {"ab2", "!"}});
}

TEST(Masks, RocrReadsCNumbersAndStopsAtADuplicate) {
  expect_readings(Vendor::amd, "ROCR_VISIBLE_DEVICES",
                  {{"", ""}, {"0x3, 1", "3 1"}, {"010", "!"}, {"1,1,2", "1!"}, {"2x", "!"}, {"GPU-ab1", "1"}});
}

TEST(Masks, HipWantsCanonicalNumbersAndSkipsADuplicate) {
  expect_readings(Vendor::amd, "HIP_VISIBLE_DEVICES", {{"", ""}, {"1,1,2", "1 2"}, {"01", "!"}, {"0, 1", "0!"}},
                  {{"CUDA_VISIBLE_DEVICES", "3"}});
}

TEST(Masks, AmdsSecondMaskCountsWithinTheFirst) {
  expect_readings(Vendor::amd, "CUDA_VISIBLE_DEVICES", {{"2,3", "!"}, {"1", "3"}, {"0,1", "2 3"}},
                  {{"ROCR_VISIBLE_DEVICES", "2,3"}});
}

TEST(Masks, OtherVendorsVariablesAreIgnored) {
  EXPECT_EQ(left_by(Vendor::nvidia, {{"ROCR_VISIBLE_DEVICES", "9"}, {"ZE_AFFINITY_MASK", "9"}}), "0 1 2 3");
  EXPECT_EQ(left_by(Vendor::amd, {{"GPU_DEVICE_ORDINAL", "1"}}), "0 1 2 3");
}

TEST(Masks, LevelZeroCountsTilesUnlessComposite) {
  const std::string all = "0.0 0.1 1.0 1.1 2.0 2.1 3.0 3.1";
  expect_readings(Vendor::intel, "ZE_AFFINITY_MASK",
                  {{"", all}, {"default", all}, {"5,0,0", "0.0 2.1"}, {"9,1", "0.1!"}, {"0.0", "!"}});
  expect_readings(Vendor::intel, "ZE_AFFINITY_MASK",
                  {{"", "0 1 2 3"}, {"3,1.1", "1.1 3"}, {"0.0,0.1", "0"}, {"0.2,4", "!"}},
                  {{"ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"}});
}

}  // namespace
}  // namespace rankscope::test
