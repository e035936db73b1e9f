#include <gmock/gmock.h>

#include "tests/check/launch.hpp"
#include "tests/support/mock_gpus.hpp"
#include "tests/support/shapes.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;

constexpr const char* accesses = "[.snapshot.transfers.awareness[] | [.scope, .access]] | unique";
constexpr const char* paths = "[.transfers[] | select(.bytes == 4194304 and .gb_per_s > 0) | .path] | unique";
/// Speeds of mock devices on a busy machine say nothing.
const std::string check = "rankscope --json r.json --ignore transfer-aware-slower --ignore transfer-slow ";

std::string two_gpus(MockGpus gpus = {}) {
  gpus.pci = {"0000:03:00.0", "0000:41:00.0"};
  return "export " + mock_gpus(gpus) + "; ";
}

std::string finding(const Sandbox& box, std::string_view rule, std::string_view field) {
  return box.jq("r.json", fmt::format(R"(.findings[] | select(.rule == "{}") | {})", rule, field));
}

class AcrossHosts : public testing::TestWithParam<Vendor> {
 protected:
  void SetUp() override {
    if (!can_make_hosts() || !have_mock(GetParam())) {
      GTEST_SKIP() << (have_mock(GetParam()) ? no_hosts : "this vendor's headers are missing");
    }
  }
  Ran run(bool cpu_accessible, std::string_view settings) const {
    return box.run("export " + mock_gpus({.vendor = GetParam(), .cpu_accessible = cpu_accessible}) + "; " +
                   on_hosts(2, open_mpi_across(2) + shim(settings) + check));
  }
  Sandbox box;
};

TEST_P(AcrossHosts, AnAwareMpiPassesAndAllThreePathsAreMeasured) {
  const Ran ran = run(false, fully_aware);
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", ".verdict"), "pass") << ran;
  // The CPU can read an Instinct's memory, so a transfer that works proves nothing.
  EXPECT_EQ(box.jq("r.json", accesses),
            GetParam() == Vendor::amd ? R"([["inter-node","cpu-accessible"]])" : R"([["inter-node","aware"]])");
  EXPECT_EQ(box.jq("r.json", paths), R"(["gpu-aware","host","staged"])");
  EXPECT_EQ(box.jq("r.json", ".snapshot.transfers | [.latencies, .host_copies | length]"), "[3,2]");
}

/// Only CUDA's memory can be given a decoy.
class WithADecoy : public AcrossHosts {};
INSTANTIATE_TEST_SUITE_P(Mock, WithADecoy, testing::Values(Vendor::nvidia));

TEST_P(WithADecoy, AnUnawareMpiIsFoundWithoutACrash) {
  const Ran ran = run(false, "");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", accesses), R"([["inter-node","cpu"]])");
  EXPECT_EQ(box.jq("r.json", paths), R"(["host","staged"])");
  EXPECT_EQ(box.jq("r.json", "[.findings[] | [.rule, .severity]]"), R"([["mpi-not-gpu-aware","warning"]])");
}

TEST_P(AcrossHosts, CpuAccessibleMemoryIsNeitherBlamedNorPassed) {
  const Ran ran = run(true, "");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", accesses), R"([["inter-node","cpu-accessible"]])");
  EXPECT_EQ(box.jq("r.json", ".findings"), "[]");
  EXPECT_THAT(box.jq("r.json", R"(.not_checked[] | select(.rule == "mpi-not-gpu-aware") | .reason)"),
              HasSubstr("the CPU can read"));
}

INSTANTIATE_TEST_SUITE_P(Mock, AcrossHosts, testing::Values(Vendor::nvidia, Vendor::amd, Vendor::intel),
                         [](const auto& instance) { return std::string(name_of(instance.param)); });

TEST(MockGpu, AFalseClaimIsAnErrorThatListsTheOperations) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus() + hydra(2) + shim("SHIM_CLAIM=1 SHIM_AWARE=send,bcast") + check);
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_EQ(finding(box, "mpi-not-gpu-aware", ".message"), "MPI claims GPU support but is GPU-aware only in part");
  EXPECT_EQ(
      finding(box, "mpi-not-gpu-aware", ".notes[0]"),
      "within a node, these would crash on a GPU buffer: allreduce, all-to-all; these work: send-receive, broadcast");
  EXPECT_EQ(box.jq("r.json", ".snapshot.transfers.corruptions"), "[]");
}

TEST(MockGpu, AwarenessOnOneSideIsNotCorruption) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus() + hydra(1) + shim(fully_aware) + check + ": -n 1 " + check);
  EXPECT_EQ(box.jq("r.json", accesses), R"([["intra-node","cpu"],["intra-node","one-sided"]])") << ran;
  EXPECT_EQ(box.jq("r.json", "[.findings[].rule]"), R"(["mpi-not-gpu-aware"])");
}

TEST(MockGpu, SuballocatedMemoryGetsADecoyToo) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus({.mapping = MockMapping::suballocated}) + hydra(2) + check);
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", accesses), R"([["intra-node","cpu"]])");
}

TEST(MockGpu, MemoryThatMapsAFileIsTriedWithoutADecoy) {
  for (const bool aware : {true, false}) {
    const Sandbox box;
    const Ran ran =
        box.run(two_gpus({.mapping = MockMapping::file}) + hydra(2) + shim(aware ? fully_aware : "") + check);
    EXPECT_EQ(box.jq("r.json", "[.findings[].rule]"), aware ? "[]" : R"(["mpi-not-gpu-aware"])") << ran;
  }
}

TEST(MockGpu, AnUnawareMpiIsFoundOnIntelsUnmappedMemory) {
  if (!have_mock(Vendor::intel)) {
    GTEST_SKIP() << "this vendor's headers are missing";
  }
  const Sandbox box;
  const Ran ran = box.run(two_gpus({.vendor = Vendor::intel}) + hydra(2) + check);
  EXPECT_EQ(box.jq("r.json", "[.findings[].rule]"), R"(["mpi-not-gpu-aware"])") << ran;
}

TEST(MockGpu, ADecoyOnOnlyOneRankIsNotCorruption) {
  const Sandbox box;
  const std::string readable = mock_gpus({.pci = {"0000:03:00.0", "0000:41:00.0"}, .cpu_accessible = true});
  const Ran ran = box.run(two_gpus() + hydra(1) + check + ": -n 1 env " + readable + check);
  EXPECT_EQ(box.jq("r.json", ".snapshot.transfers.corruptions"), "[]") << ran;
  EXPECT_EQ(finding(box, "mpi-not-gpu-aware", ".message"), "MPI is not GPU-aware") << ran;
}

/// What the other mock driver of that folder makes of a run.
Ran run_on_driver(const Sandbox& box, const std::string& folder) {
  return box.run(two_gpus() + "export LD_LIBRARY_PATH=" + shell_quote(build_path("tests/mocks/" + folder)) + "; " +
                 hydra(2) + shim(fully_aware) + check);
}

TEST(MockGpu, AnOldDriverLosesOnlyWhatItLacks) {
  const Sandbox box;
  const Ran ran = run_on_driver(box, "cuda_old");
  EXPECT_EQ(box.jq("r.json", ".verdict"), "pass") << ran;
  EXPECT_EQ(box.jq("r.json", paths), R"(["gpu-aware","host","staged"])");
  EXPECT_THAT(box.jq("r.json", ".snapshot.nodes[0].gpus[0].uuid"), testing::StartsWith("GPU-"));
  EXPECT_THAT(box.jq("r.json", R"(.not_checked[] | select(.rule == "mpi-ipc-blocked") | .reason)"),
              HasSubstr("does not export cuIpcGetMemHandle"));
}

TEST(MockGpu, ADriverThatOnlyListsDevicesStillGivesTheMap) {
  const Sandbox box;
  const Ran ran = run_on_driver(box, "cuda_listing");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", "[.classes[0].ranks[].selected] | flatten"), R"(["0000:03:00.0","0000:41:00.0"])");
  EXPECT_EQ(box.jq("r.json", R"(.not_checked[] | select(.rule == "mpi-not-gpu-aware") | .reason)"),
            "no rank could use its GPU");
}

TEST(MockGpu, TheRuntimeNamesAGpuThatThePciListLacks) {
  const Sandbox box;
  auto shape = four_gpu_shape();
  shape.gpu_model.clear();
  box.write("node.xml", shape_xml(shape));
  const Ran ran = box.run(two_gpus() + "HWLOC_XMLFILE=node.xml rankscope node --json r.json");
  EXPECT_THAT(box.jq("r.json", ".snapshot.topologies[0].gpus[0].model"), HasSubstr("Mock")) << ran;
}

TEST(MockGpu, RequiringAwarenessFailsWithoutItAndWithoutGpus) {
  for (const std::string& gpus : {two_gpus(), std::string()}) {
    const Sandbox box;
    const Ran ran = box.run(gpus + hydra(2) + check + "--require gpu-aware");
    EXPECT_EQ(ran.status, 1) << ran;
    EXPECT_EQ(finding(box, "mpi-not-gpu-aware", ".severity"), "error");
  }
}

TEST(MockGpu, ASlowAwarePathIsNamed) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus() + hydra(2) + shim("SHIM_AWARE=send,bcast,allreduce,alltoall SHIM_DELAY=200000") +
                          "rankscope --json r.json");
  EXPECT_THAT(finding(box, "transfer-aware-slower", ".message"), HasSubstr("within a node")) << ran;
}

TEST(MockGpu, IpcIsReallyTried) {
  for (const bool refused : {false, true}) {
    const Sandbox box;
    const Ran ran = box.run(two_gpus({.refuses_ipc = refused}) + hydra(2) + shim(fully_aware) + check);
    EXPECT_EQ(box.jq("r.json", ".snapshot.transfers.ipc_attempts"), "2") << ran;
    EXPECT_EQ(finding(box, "mpi-ipc-blocked", ".ranks"), refused ? "0-1" : "") << ran;
  }
}

TEST(MockGpu, ADamagingGpuIsCaught) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus({.corruption = MockCorruption::to_device}) + hydra(2) + shim(fully_aware) + check);
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_THAT(finding(box, "transfer-corrupt", ".notes[0]"), HasSubstr("a copy of 32 MiB")) << ran;
}

TEST(MockGpu, AStuckDriverIsAFindingAndTheHostPathStillRuns) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus({.start = MockStart::hangs}) + hydra(2) + check + "--timeout 3");
  EXPECT_EQ(finding(box, "driver-broken", ".severity"), "error") << ran;
  EXPECT_EQ(box.jq("r.json", paths), R"(["host"])");
}

TEST(MockGpu, ADriverThatCrashesIsAFindingAndMpiStillStarts) {
  for (const std::string& launcher : {open_mpi(2), hydra(2)}) {
    const Sandbox box;
    const Ran ran = box.run("export PSM2_CUDA=1; " + two_gpus({.start = MockStart::crashes}) + launcher + check);
    EXPECT_EQ(box.jq("r.json", "[.verdict, .findings[0].rule, .snapshot.faults]"), R"(["fail","driver-broken",[]])")
        << ran;
    EXPECT_EQ(box.jq("r.json", paths), R"(["host"])");
  }
}

TEST(MockGpu, AContextThatCrashesOrHangsIsBlamedOnItsGpuAndNotOnMpi) {
  for (const std::string how : {"crashes", "hangs"}) {
    const Sandbox box;
    const Ran ran = box.run(
        fmt::format(R"(export PSM2_CUDA=1; {0}{1}{2}: -n 1 env "MOCK_GPU_NVIDIA=$MOCK_GPU_NVIDIA,context={3}" {2})",
                    two_gpus(), hydra(1), check + "--timeout 5 ", how));
    EXPECT_EQ(box.jq("r.json", "[.snapshot.faults[] | [.rank, .stage, .activity.test]]"),
              R"([[1,"GPU copies","opening its GPU"]])")
        << ran;
    EXPECT_EQ(box.jq("r.json", paths), R"(["host"])");
  }
}

TEST(MockGpu, IsOpenBeforeMpiStartsOnlyWhereASettingDemandsIt) {
  const Sandbox box;
  const std::string line = two_gpus() + hydra(2) + shim("SHIM_NEEDS_GPU=1") + check;
  for (const std::string setting : {"PSM2_CUDA=1", "MPICH_OFI_NIC_POLICY=GPU"}) {
    const Ran ran = box.run("export " + setting + "; " + line);
    EXPECT_EQ(ran.status, 0) << ran;
  }
  box.run("export MPICH_OFI_NIC_POLICY=NUMA; " + line);
  EXPECT_EQ(box.jq("r.json", ".snapshot.faults[0].stage"), "start MPI");
}

TEST(MockGpu, AnExclusiveGpuThatIsSharedFailsByItsOwnRule) {
  const Sandbox box;
  const Ran ran = box.run("export " + mock_gpus({.exclusive = true}) + "; " + hydra(2) + check);
  EXPECT_EQ(box.jq("r.json", "[.verdict, .findings[0].rule]"), R"(["fail","gpu-exclusive-shared"])") << ran;
}

TEST(MockGpu, AFullGpuLeavesTheRunIncomplete) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus({.used_bytes = (16ULL << 30) - (1 << 20)}) + hydra(2) + check);
  EXPECT_EQ(ran.status, 3) << ran;
  EXPECT_THAT(finding(box, "transfer-crashed", ".notes[0]"), HasSubstr("opening and using its GPU")) << ran;
}

TEST(MockGpu, QuickFitsInAQuarterOfAGibibyte) {
  const Sandbox box;
  const Ran ran =
      box.run("export " + mock_gpus({.memory_bytes = 256 << 20}) + "; " + hydra(2) + shim(fully_aware) + check);
  EXPECT_EQ(box.jq("r.json", ".verdict"), "pass") << ran;
}

TEST(MockGpu, FullSweepsAndRunsEveryPattern) {
  const Sandbox box;
  const Ran ran = box.run(two_gpus() + hydra(2) + shim(fully_aware) + check + "--level full");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(
      box.jq("r.json",
             ".snapshot.transfers | [.bandwidths, .patterns, .peer_copies, .best_host_copies, .corruptions | length]"),
      "[33,7,2,2,0]");
  EXPECT_EQ(box.jq("r.json", "[.snapshot.transfers.patterns[].memory] | unique"), R"(["device","managed","pooled"])");
}

TEST(MockGpu, CopiesThatCannotBeStartedAreNoFault) {
  const Sandbox box;
  const std::string install = fmt::format(
      "mkdir -p tree/{{bin,libexec/rankscope}}; cp {} tree/bin; cp {}/{{gpu-probe,health-probe,mpi-worker}} "
      "tree/libexec/rankscope; ",
      shell_quote(build_path("bin/rankscope")), shell_quote(build_path("libexec/rankscope")));
  const Ran ran = box.run(install + two_gpus() + hydra(2) + shim(fully_aware) + "tree/bin/" + check + "--level full");
  EXPECT_EQ(box.jq("r.json", ".snapshot.faults"), "[]") << ran;
  EXPECT_THAT(box.jq("r.json", ".snapshot.transfers.omissions[].reason"), HasSubstr("copy-probe"));
}

TEST(MockGpu, FullCatchesAWriteBeyondTheMessage) {
  const Sandbox box;
  const Ran ran = box.run(hydra(2) + shim("SHIM_FAULT=overrun") + check + "--level full");
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_THAT(finding(box, "transfer-corrupt", ".notes[0]"),
              HasSubstr("(interior pointers): 1 byte wrong, the first at offset 516"));
}

}  // namespace
}  // namespace rankscope::test
