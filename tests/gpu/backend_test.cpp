#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "rankscope/text.hpp"
#include "tests/support/mock_gpus.hpp"
#include "tests/support/shell.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

const std::vector<std::string> one_gpu{"0000:03:00.0"};
const std::vector<std::string> two_gpus{"0000:03:00.0", "0000:c1:00.0"};

class Probes : public testing::Test {
 protected:
  /// What `gpu_probes` finds under these assignments, through a jq filter.
  std::string probe(const std::string& assignments, const std::string& filter, const std::string& words = "") {
    const Ran ran = sandbox.run(fmt::format("{} {} {} >found.json", assignments, tool("gpu_probes"), words));
    EXPECT_EQ(ran.status, 0) << ran;
    return sandbox.jq("found.json", filter);
  }

  std::string visible(const std::string& assignments, const std::string& words = "") {
    return probe(assignments, R"(.visible | map(ltrimstr("0000:")) | join(" "))", words);
  }

  std::string runtime(Vendor vendor, const std::string& assignments, const std::string& words = "") {
    return probe(assignments,
                 fmt::format(R"(.listings[{}].runtime | .state + ": " + .detail.text)", static_cast<int>(vendor)),
                 words);
  }

  static std::string tool(const std::string& name) { return shell_quote(build_path("tests/" + name)); }

  Sandbox sandbox;
};

/// Hides a real GPU from tests of the other vendors' mocks.
class MockedProbes : public Probes {
 protected:
  static std::string mock(const MockGpus& gpus) {
    const bool hide = gpus.vendor != Vendor::nvidia && have_real_gpu();
    return (hide ? mock_gpus({.pci = {}}) : "") + mock_gpus(gpus);
  }
};

class EveryBackend : public MockedProbes, public testing::WithParamInterface<Vendor> {
 protected:
  void SetUp() override {
    if (!have_mock(GetParam())) {
      GTEST_SKIP() << "the mock needs Level Zero's loader and headers (Debian: libze-dev)";
    }
  }

  static std::string mock(MockGpus gpus) {
    gpus.vendor = GetParam();
    return MockedProbes::mock(gpus);
  }

  Ran contract(const MockGpus& gpus) {
    return sandbox.run(fmt::format("{} {} {}", mock(gpus), tool("gpu_contract"), name_of(GetParam())));
  }

  static std::string mask(const std::string& value) {
    constexpr std::array names{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"};
    return fmt::format("{}={} ", names.at(static_cast<std::size_t>(GetParam())), value);
  }
};

INSTANTIATE_TEST_SUITE_P(Mock, EveryBackend, testing::Values(Vendor::nvidia, Vendor::amd, Vendor::intel),
                         [](const auto& instance) { return std::string(name_of(instance.param)); });

TEST_P(EveryBackend, KeepsTheContract) {
  const Ran ran = contract({.pci = two_gpus});
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_THAT(ran.out, Not(HasSubstr("SKIPPED")));
}

TEST_P(EveryBackend, SaysWhichCallRefusedIpc) {
  const Ran ran = contract({.refuses_ipc = true});
  EXPECT_THAT(ran.out, testing::ContainsRegex("(IpcOpenMemHandle(_v2)?|OpenIpcHandle) returned [A-Za-z_]+ \\("));
  EXPECT_THAT(ran.out, HasSubstr(" 1 FAILED TEST"));
}

TEST_P(EveryBackend, ReportsWhatTheRuntimeSaysOfADevice) {
  const std::string architecture =
      std::array{"sm_120", "gfx942:sramecc+:xnack+", "20.1.4"}.at(static_cast<int>(GetParam()));
  EXPECT_EQ(probe(mock({.pci = {"0019:0a:00.0"},
                        .architecture = architecture,
                        .memory_bytes = 3ULL << 30,
                        .integrated = true,
                        .driver_version = "12.8"}),
                  ".listings[] | select(.devices != []) | [.runtime.version, (.devices[0].device | .id, .architecture, "
                  ".memory_bytes, .integrated)] | map(tostring) | join(\" \")"),
            "12.8 0019:0a:00.0 " + architecture + " 3221225472 true");
}

TEST_P(EveryBackend, PartsOfAGpuAreDevices) {
  EXPECT_EQ(visible(mock({.pci = two_gpus, .parts = 2})), "03:00.0/0 03:00.0/1 c1:00.0/0 c1:00.0/1");
}

TEST_P(EveryBackend, AMaskHidesDevicesUnlessItIsIgnored) {
  EXPECT_EQ(visible(mask("1") + mock({.pci = two_gpus})), "c1:00.0");
  EXPECT_EQ(visible(mask("1") + mock({.pci = two_gpus}), "unmasked"), "03:00.0 c1:00.0");
}

TEST_P(EveryBackend, AMaskThatLeavesNothingIsNoFailure) {
  EXPECT_THAT(runtime(GetParam(), mask("7") + mock({})), testing::StartsWith("no-device: "));
  EXPECT_EQ(sandbox.jq("found.json", ".visible"), "[]");
}

TEST_P(EveryBackend, ACrashOfTheRuntimeEndsOnlyTheProbe) {
  EXPECT_THAT(runtime(GetParam(), mock({.start = MockStart::crashes})), MatchesRegex("failed: .*SIGSEGV.*"));
  EXPECT_THAT(sandbox.jq("found.json", ".visible.unknown"), HasSubstr("SIGSEGV"));
}

TEST_P(EveryBackend, AHangOfTheRuntimeEndsAtTheDeadline) {
  EXPECT_EQ(runtime(GetParam(), mock({.start = MockStart::hangs}), "impatient"),
            "failed: the probe did not answer in time");
}

TEST_P(EveryBackend, AFailedStartKeepsTheRuntimesWords) {
  EXPECT_THAT(runtime(GetParam(), mock({.start = MockStart::fails})),
              MatchesRegex("failed: (cu|hip|ze)Init returned [A-Za-z_]+ .*"));
}

TEST_P(EveryBackend, TheCopyProbeCoversEachDeviceAndEachPair) {
  EXPECT_EQ(probe(mock({.pci = two_gpus}),
                  ".copies | [(.host_copies[] | .gpu), (.peer_copies[] | .from[5:7] + .to[5:7], .direct, "
                  ".gb_per_s.median > 0), .corruptions, .omissions]",
                  "copies"),
            R"(["0000:03:00.0","0000:c1:00.0","03c1",true,true,"c103",true,true,[],[]])");
}

TEST_F(MockedProbes, CorruptCopiesAreBlamedOnTheirDirection) {
  const auto blamed = [&](MockCorruption corruption, const std::vector<std::string>& pci) {
    return probe(mock({.pci = pci, .corruption = corruption}),
                 R"jq(.copies.corruptions[] | "\(.activity.test): \(.wrong_bytes) at \(.first_offset)")jq", "copies");
  };
  EXPECT_EQ(blamed(MockCorruption::to_device, one_gpu), "copy from host to device, 0000:03:00.0: 1 at 16777216");
  EXPECT_EQ(blamed(MockCorruption::to_host, one_gpu), "copy from device to host, 0000:03:00.0: 1 at 16777216");
  EXPECT_EQ(
      blamed(MockCorruption::between_devices, two_gpus),
      "copy from 0000:03:00.0 to 0000:c1:00.0: 1 at 33554432\ncopy from 0000:c1:00.0 to 0000:03:00.0: 1 at 33554432");
}

TEST_F(MockedProbes, PeersWithoutAccessAreStillTimed) {
  EXPECT_EQ(probe(mock({.pci = two_gpus, .refuses_peers = true}), "[.copies.peer_copies[].direct]", "copies"),
            "[false,false]");
}

TEST_F(MockedProbes, AFullDeviceIsAnOmission) {
  EXPECT_THAT(probe(mock({.memory_bytes = 1 << 20}), ".copies.omissions[].reason", "copies"),
              HasSubstr("CUDA_ERROR_OUT_OF_MEMORY"));
}

TEST_F(MockedProbes, CudaDevicesComeInTheRuntimesOrder) {
  const std::string fastest_first = mock({.pci = {"0000:c1:00.0", "0000:03:00.0"}});
  EXPECT_EQ(visible(fastest_first), "c1:00.0 03:00.0");
  EXPECT_EQ(visible(fastest_first + "CUDA_DEVICE_ORDER=PCI_BUS_ID"), "03:00.0 c1:00.0");
}

TEST_F(MockedProbes, AReportedUuidSelectsItsDevice) {
  const std::string gpus = mock({.pci = two_gpus});
  EXPECT_EQ(visible(gpus + "CUDA_VISIBLE_DEVICES=" + probe(gpus, ".listings[0].devices[1].uuid")), "c1:00.0");
  const std::string dies = mock({.vendor = Vendor::amd, .pci = two_gpus});
  EXPECT_EQ(visible(dies + "ROCR_VISIBLE_DEVICES=" + probe(dies, ".listings[1].devices[1].uuid")), "c1:00.0");
}

TEST_F(MockedProbes, ACudaMaskThatNamesAGpuTwiceLeavesNoDevice) {
  EXPECT_EQ(runtime(Vendor::nvidia, mock({}) + "CUDA_VISIBLE_DEVICES=0,0"),
            "no-device: cuInit returned CUDA_ERROR_INVALID_DEVICE (101)");
}

TEST_F(MockedProbes, ExclusiveModeIsReported) {
  EXPECT_EQ(probe(mock({.exclusive = true}), ".listings[0].devices[0].device.exclusive"), "true");
}

TEST_F(MockedProbes, Rocm5KeepsTheContractThroughItsOlderAbi) {
  const Ran ran = sandbox.run(mock({.vendor = Vendor::amd, .driver_version = "5.7"}) + tool("gpu_contract") + " amd");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(probe(mock({.vendor = Vendor::amd, .architecture = "gfx908", .driver_version = "5.7"}),
                  ".listings[1].devices[0].device.architecture"),
            "gfx908");
}

TEST_F(MockedProbes, AnMi300PartitionKeepsItsNumberAndItsGpusAddress) {
  EXPECT_EQ(visible(mock({.vendor = Vendor::amd, .parts = 6}) + "ROCR_VISIBLE_DEVICES=4"), "03:00.0/4");
  EXPECT_EQ(visible(mock({.vendor = Vendor::amd, .parts = 2, .driver_version = "6.1"})), "03:00.0/0 03:00.0/1");
}

TEST_F(MockedProbes, IntelTilesKeepTheirNumbersUnderEitherHierarchy) {
  if (!have_mock(Vendor::intel)) {
    GTEST_SKIP() << "the mock needs Level Zero's loader and headers (Debian: libze-dev)";
  }
  const std::string cards = mock({.vendor = Vendor::intel, .pci = two_gpus, .parts = 2});
  EXPECT_EQ(visible(cards + "ZE_AFFINITY_MASK=3,0"), "03:00.0/0 c1:00.0/1");
  EXPECT_EQ(visible(cards + "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=1.1"), "c1:00.0/1");
  EXPECT_EQ(visible(cards + "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"), "03:00.0 c1:00.0");
}

TEST_F(Probes, ALibraryThatCannotLoadKeepsTheLoadersWords) {
  sandbox.write("lib/libcuda.so.1", std::string(4096, 'x'));
  EXPECT_THAT(runtime(Vendor::nvidia, "LD_LIBRARY_PATH=lib"),
              MatchesRegex("failed: .*libcuda.so.1: invalid ELF header"));
}

TEST_F(Probes, TheToolkitsStubIsNamedAsOne) {
  const std::string stub = "/usr/local/cuda/lib64/stubs/libcuda.so";
  if (!std::filesystem::exists(stub)) {
    GTEST_SKIP() << stub << " does not exist";
  }
  std::filesystem::create_symlink(stub, sandbox.path("libcuda.so.1"));
  EXPECT_THAT(runtime(Vendor::nvidia, "LD_LIBRARY_PATH=$PWD"), MatchesRegex("stub: cuInit returned .*34.*"));
}

class InstalledRuntime : public Probes {
 protected:
  /// Puts it on the library path, which has it loaded even on a node without its kernel driver.
  bool link(const std::string& name) {
    return sandbox.run("ln -s $(/sbin/ldconfig -p | awk '/" + name + "/ {print $NF}') . && ls " + name + "*").status ==
           0;
  }
};

TEST_F(InstalledRuntime, OfHipFindsNoDevice) {
  if (!link("libamdhip64.so") || std::filesystem::exists("/dev/kfd")) {
    GTEST_SKIP() << "needs HIP (Debian: libamdhip64-dev) and no AMD GPU";
  }
  EXPECT_THAT(runtime(Vendor::amd, "LD_LIBRARY_PATH=$PWD"),
              MatchesRegex("no-device: hip[A-Za-z]+ returned hipError(No|Invalid)Device .*"));
  EXPECT_THAT(sandbox.jq("found.json", ".listings[1].runtime.library"), HasSubstr("libamdhip64.so."));
  EXPECT_EQ(runtime(Vendor::amd, "LD_LIBRARY_PATH="), "no-device: /dev/kfd does not exist");
}

TEST_F(InstalledRuntime, OfLevelZeroFindsNoDevice) {
  if (!link("libze_loader.so.1") || std::filesystem::exists("/dev/dri")) {
    GTEST_SKIP() << "needs Level Zero's loader (Debian: libze-dev) and no GPU";
  }
  EXPECT_EQ(runtime(Vendor::intel, "LD_LIBRARY_PATH=$PWD"),
            "no-device: zeInit returned ZE_RESULT_ERROR_UNINITIALIZED (0x78000001)");
}

class RealGpuBackend : public Probes {
 protected:
  void SetUp() override {
    if (!have_real_gpu()) {
      GTEST_SKIP() << "needs an NVIDIA GPU";
    }
  }
};

TEST_F(RealGpuBackend, KeepsTheContract) {
  const Ran ran = sandbox.run(tool("gpu_contract") + " nvidia");
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST_F(RealGpuBackend, AgreesWithNvidiaSmi) {
  const Ran ran = sandbox.run("nvidia-smi --query-gpu=uuid,name,compute_cap,pci.bus_id --format=csv,noheader");
  const std::string filter = R"(.listings[0].devices[] | [.uuid, (.device | .model, .architecture[3:-1] + "." + )"
                             R"(.architecture[-1:], "0000" + (.id | ascii_upcase))] | join(", "))";
  EXPECT_EQ(probe("CUDA_DEVICE_ORDER=PCI_BUS_ID", filter, "unmasked"), trim(ran.out)) << ran;
}

TEST_F(RealGpuBackend, RejectedMasksLeaveNoDevice) {
  for (const std::string mask : {"", "-1", "0,0", "NoDevFiles"}) {
    EXPECT_THAT(runtime(Vendor::nvidia, "CUDA_VISIBLE_DEVICES=" + mask), testing::StartsWith("no-device: ")) << mask;
  }
}

TEST_F(RealGpuBackend, TheCopyProbeVerifiesItsCopies) {
  EXPECT_EQ(probe("", ".copies | [.host_copies[0].speeds.to_host.median > 0, .corruptions, .omissions]", "copies"),
            "[true,[],[]]")
      << sandbox.read("found.json");
}

}  // namespace
}  // namespace rankscope::test
