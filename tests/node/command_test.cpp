#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/check/launch.hpp"
#include "tests/support/mock_gpus.hpp"
#include "tests/support/mock_nvml.hpp"
#include "tests/support/shapes.hpp"
#include "tests/support/shell.hpp"
#include "tests/support/slurm_lab.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::vector<std::string> addresses{"0000:03:00.0", "0000:41:00.0", "0000:82:00.0", "0000:c1:00.0"};

/// A node of four mock NVIDIA GPUs.
struct NodeCommand : testing::Test {
  NodeCommand() { box.write("node.xml", shape_xml(four_gpu_shape())); }

  Ran run(const std::string& script, const MockNvml& nvml = {}) const {
    return box.run(
        fmt::format("export HWLOC_XMLFILE=node.xml SLURM_CONF=$PWD/slurm.conf SLURMD_NODENAME=n1 {}\n"
                    "export {}\n{}",
                    mock_gpus(gpus), mock_nvml(nvml), script));
  }

  /// The verdict, then the rules that fired.
  std::string outcome(const std::vector<std::string>& faults, const std::string& options = {}) {
    ran = run("rankscope node --json r.json " + options, {.faults = faults});
    return box.jq("r.json", R"([.verdict, .findings[].rule] | join(" "))");
  }

  std::string unchecked() const { return box.jq("r.json", "[.not_checked[].rule]"); }

  Sandbox box;
  MockGpus gpus{.pci = addresses};
  Ran ran;
};

TEST_F(NodeCommand, AHealthyNodePassesAndListsItsGpus) {
  EXPECT_EQ(outcome({"history=7"}), "pass") << ran;
  EXPECT_EQ(ran.status, 0);
  EXPECT_THAT(ran.out, HasSubstr("0000:c1:00.0  Mock A100  580.65.06  /dev/nvidia3  gen4 x16  12"));
  EXPECT_EQ(box.jq("r.json", ".snapshot.transfers.host_copies"), "[]");
}

TEST_F(NodeCommand, ThisMachinePassesEvenWithAFailingGpuLibraryButNoGpu) {
  if (have_real_gpu()) {
    GTEST_SKIP() << "this machine has a GPU";
  }
  ran = box.run(mock_gpus({.start = MockStart::fails}) + "rankscope node --fail-on warning");
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST_F(NodeCommand, VisibilityMasksHideNothingFromIt) {
  ran = run("CUDA_VISIBLE_DEVICES=0,0 rankscope node --json r.json");
  EXPECT_EQ(box.jq("r.json", "[.verdict, (.snapshot.nodes[0].gpus | length)]"), R"(["pass",4])") << ran;
}

TEST_F(NodeCommand, GpusThatOnlyTheRuntimeShowsAreInspectedToo) {
  box.write("node.xml", shape_xml(cpu_shape()));
  EXPECT_EQ(outcome({}), "pass") << ran;
  EXPECT_EQ(outcome({"0000:41:00.0:uncorrectable=1"}), "fail gpu-memory-errors") << ran;
}

TEST_F(NodeCommand, WithoutNvmlTheGpusStateIsNotChecked) {
  EXPECT_EQ(outcome({"init-status=9"}), "pass") << ran;
  EXPECT_THAT(unchecked(), HasSubstr("gpu-memory-errors"));
  EXPECT_EQ(outcome({"init-status=9"}, "--require gpu-memory-errors"), "fail gpu-memory-errors") << ran;
}

TEST_F(NodeCommand, GpusThatTheCgroupHidesAreNotChecked) {
  gpus.pci = {addresses[1]};
  EXPECT_EQ(outcome({}), "pass") << ran;
  EXPECT_THAT(unchecked(), testing::AllOf(HasSubstr("gpu-link-down"), HasSubstr("driver-broken")));
}

TEST_F(NodeCommand, EachFaultThatNvmlReportsGivesItsFinding) {
  const std::vector<std::array<std::string, 3>> cases{
      {"init-status=18", "fail driver-broken", "does not match its kernel module"},
      {"crashes=1", "fail driver-broken", "SIGSEGV"},
      {"0000:41:00.0:memory-status=15", "fail driver-broken", "GPU 0000:41:00.0 is on the bus but cannot be used"},
      {"0000:41:00.0:handle-status=15", "fail driver-broken",
       "GPU 0000:41:00.0: nvmlDeviceGetHandleByIndex_v2 returned GPU is lost"},
      {"0000:41:00.0:hidden=1", "fail driver-broken", "NVML does not list GPU 0000:41:00.0, although CUDA does"},
      {"0000:41:00.0:uncorrectable=3", "fail gpu-memory-errors", "3 uncorrectable errors"},
      {"0000:41:00.0:remap-pending=1", "fail gpu-memory-errors", "awaits a reset"},
      {"remap-failed=1", "fail gpu-memory-errors", "4 GPUs have bad memory that could not be remapped"},
      {"remap-pending=-1,0000:41:00.0:retiring=1", "fail gpu-memory-errors", "awaits a reset"},
      {"0000:41:00.0:links-down=2", "fail gpu-link-down", "10 NVLinks up, its peers have 12; down: 0-1"},
      {"0000:41:00.0:clock-reasons=0x48", "warn gpu-throttled", "the GPU is too hot"},
      {"0000:41:00.0:clock-reasons=0x88", "warn gpu-throttled", "power supply asks"},
      {"links=36,0000:41:00.0:links-down=1", "fail gpu-link-down", "35 NVLinks up"},
      {"0000:41:00.0:watts=250", "warn gpu-throttled", "nvidia-smi -i 0000:41:00.0 -pl 400"},
      {"0000:41:00.0:watts=500", "warn gpu-throttled", "GPU 0000:41:00.0 has a higher power cap"},
      {"0000:41:00.0:lanes=4", "warn pcie-degraded", "x4 where both ends support x16"},
      {"0000:41:00.0:generation=1,utilization=90", "warn pcie-degraded", "generation 1"}};
  for (const auto& [fault, expected, words] : cases) {
    EXPECT_EQ(outcome({fault}), expected) << fault << '\n' << ran;
    EXPECT_THAT(ran.out, HasSubstr(words)) << fault;
    EXPECT_EQ(ran.status, expected.starts_with("fail") ? 1 : 0) << fault;
  }
}

TEST_F(NodeCommand, NearMissesPass) {
  for (const char* state :
       {"generation=1", "virtual=1,lanes=8", "clock-reasons=0x04", "watts=250", "0000:41:00.0:watts=410",
        "links-down=12", "links=0", "uncorrectable=-1", "0000:41:00.0:handle-status=4"}) {
    EXPECT_EQ(outcome({state}), "pass") << state << '\n' << ran;
  }
  gpus.parts = 2;
  EXPECT_EQ(outcome({"0000:41:00.0:links-down=12"}), "pass") << "MIG\n" << ran;
  EXPECT_THAT(unchecked(), HasSubstr("gpu-memory-errors")) << "MIG hides pending remaps";
  EXPECT_EQ(outcome({"uncorrectable=1"}), "fail gpu-memory-errors") << ran;
}

TEST_F(NodeCommand, ARuntimeThatFailsOrCrashesIsBroken) {
  for (const MockStart start : {MockStart::fails, MockStart::crashes}) {
    gpus.start = start;
    EXPECT_EQ(outcome({}), "fail driver-broken") << ran;
  }
}

TEST_F(NodeCommand, AStuckDriverIsAFindingAndNotAStuckCommand) {
  gpus.start = MockStart::hangs;
  EXPECT_EQ(outcome({"hangs=1"}, "--timeout 1"), "fail driver-broken") << ran;
  EXPECT_THAT(ran.out, HasSubstr("has an NVIDIA driver that hangs"));
  EXPECT_THAT(box.jq("r.json", ".not_checked[].reason"), HasSubstr("whether a GPU is lost cannot be told"));
}

TEST_F(NodeCommand, TheFullLevelCopiesOnEveryGpuAndServesAsABaseline) {
  Shape shape = four_gpu_shape();
  shape.gpus.resize(2);
  gpus.pci.resize(2);
  box.write("node.xml", shape_xml(shape));
  EXPECT_EQ(outcome({}, "--level full --ignore transfer-slow"), "pass") << ran;  // mock speeds follow the load
  EXPECT_EQ(box.jq("r.json", ".snapshot.transfers | [.host_copies[].gpu | strings] + .peer_copies | length"), "4");
  ran = run("rankscope node --baseline r.json --require node-differs");
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST_F(NodeCommand, TheFullLevelFindsDamagedCopies) {
  gpus = {.corruption = MockCorruption::to_host};
  EXPECT_EQ(outcome({}, "--level full --ignore transfer-slow"), "fail transfer-corrupt") << ran;
}

TEST_F(NodeCommand, CopiesThatCannotBeStartedBlameNoDriver) {
  ran = run("mkdir -p tree/{bin,libexec/rankscope}; cp " + shell_quote(build_path("bin/rankscope")) + " tree/bin; cp " +
            shell_quote(build_path("libexec/rankscope")) +
            "/{gpu,health}-probe tree/libexec/rankscope; tree/bin/rankscope node --level full --json r.json");
  EXPECT_EQ(box.jq("r.json", "[.verdict, .findings[].rule]"), R"(["incomplete"])") << ran;
  EXPECT_THAT(box.jq("r.json", ".snapshot.transfers.omissions[].reason"), HasSubstr("copy-probe"));
}

TEST_F(NodeCommand, TheFullLevelReadsLinksUnderLoad) {
  if (box.run("unshare -rm mount --bind . /sys/bus/pci/devices").status != 0) {
    GTEST_SKIP() << "mount namespaces are not available";
  }
  gpus.pci.resize(1);
  ran = run(R"(
    gpu=tree/pci0000:00/0000:00:01.0/0000:03:00.0
    mkdir -p $gpu bus && ln -s "$PWD/$gpu" "$PWD/${gpu%/*}" bus/ && ln -s nvidia $gpu/driver
    echo 0x10de >$gpu/vendor; echo 0x030200 >$gpu/class; echo 'flags : fpu' >cpuinfo
    for end in $gpu $gpu/..; do
      echo 16 | tee $end/{max,current}_link_width; echo 16.0 GT/s >$end/max_link_speed; echo 8.0 GT/s >$end/current_link_speed
    done
    unshare -rm bash -ec 'mount --bind bus /sys/bus/pci/devices; mount --bind cpuinfo /proc/cpuinfo
      rankscope node --json idle.json; rankscope node --level full --json r.json')",
            {.faults = {"generation=3"}});
  EXPECT_EQ(box.jq("idle.json", ".verdict"), "pass") << ran;
  EXPECT_THAT(box.jq("r.json", ".findings[].notes"), HasSubstr("generation 3 where both ends support generation 4"));
}

TEST_F(NodeCommand, ABaselineShowsALostGpuAndAnotherDriver) {
  run("rankscope node --json good.json");
  EXPECT_EQ(outcome({}, "--baseline good.json"), "pass") << ran;
  EXPECT_THAT(unchecked(), Not(HasSubstr("node-differs")));
  EXPECT_EQ(outcome({"driver=550"}, "--baseline good.json"), "warn node-differs") << ran;

  Shape shape = four_gpu_shape();
  shape.gpus.pop_back();
  gpus.pci.pop_back();
  box.write("node.xml", shape_xml(shape));
  EXPECT_EQ(outcome({}, "--baseline good.json"), "fail node-differs") << ran;
  EXPECT_THAT(ran.out, HasSubstr("missing: 0000:c1:00.0"));
}

TEST_F(NodeCommand, AGpuThatNvmlOmitsIsNamedIfABaselineOrGresConfListsIt) {
  const auto blamed = [&] { return box.jq("r.json", "[.findings[].hardware[].device]"); };
  run("rankscope node --json good.json");
  gpus.pci.pop_back();
  EXPECT_EQ(outcome({}, "--baseline good.json"), "fail driver-broken") << ran;
  EXPECT_EQ(blamed(), R"(["0000:c1:00.0"])");
  box.write("gres.conf", "Name=gpu File=/dev/nvidia[0-2]");
  EXPECT_EQ(outcome({}), "pass") << ran;
  box.write("gres.conf", "Name=gpu File=/dev/nvidia[0-3]");
  EXPECT_EQ(outcome({}), "fail driver-broken") << ran;
  EXPECT_EQ(blamed(), R"(["0000:c1:00.0"])");

  Shape shape = four_gpu_shape();
  shape.gpus.pop_back();
  box.write("node.xml", shape_xml(shape));
  EXPECT_EQ(outcome({}), "fail driver-broken") << ran;
  EXPECT_EQ(blamed(), R"(["/dev/nvidia3"])");
  box.write("gres.conf", "Name=gpu File=/dev/nvidia[0-5]");
  EXPECT_EQ(outcome({}), "warn gres-conf-wrong") << "a line for larger nodes\n" << ran;
}

TEST_F(NodeCommand, WithoutABusABaselineStillShowsALostGpu) {
  box.write("node.xml", shape_xml(cpu_shape()));
  run("rankscope node --json good.json");
  EXPECT_EQ(outcome({}, "--baseline good.json"), "pass") << ran;
  gpus.pci.pop_back();
  EXPECT_EQ(outcome({}, "--baseline good.json"), "fail driver-broken") << ran;
  EXPECT_THAT(ran.out, HasSubstr("GPU 0000:c1:00.0 is missing"));
}

TEST_F(NodeCommand, PrintedGresLinesFollowDeviceFilesAndPassTheRule) {
  const std::vector<std::string> swapped{"0000:03:00.0:minor=3", "0000:c1:00.0:minor=0"};
  ran = run("rankscope node --gres | tee gres.conf", {.faults = swapped});
  EXPECT_THAT(ran.out, testing::StartsWith("NodeName=n1 Name=gpu File=/dev/nvidia0 Cores=0-15 Flags=nvidia_gpu_env\n"));
  EXPECT_THAT(ran.out, HasSubstr("File=/dev/nvidia3 Cores=48-63"));
  EXPECT_EQ(outcome(swapped, "--require gres-conf-wrong"), "pass") << ran;
  EXPECT_EQ(outcome({}), "warn gres-conf-wrong") << ran;
  EXPECT_THAT(ran.out, HasSubstr("File=/dev/nvidia0 has Cores=0-15, but it is GPU 0000:03:00.0, beside cores 48-63"));
  EXPECT_THAT(ran.out, HasSubstr("NodeName=n1 Name=gpu File=/dev/nvidia0 Cores=48-63"));
}

TEST_F(NodeCommand, GresConfMayBeFinerOrCoarserButNotWrong) {
  const std::string rest = "Name=gpu File=/dev/nvidia[1-3]\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"Name=gpu File=/dev/nvidia0 Cores=56-63\n" + rest, "pass"},
      {"Name=gpu File=/dev/nvidia[0-3] Cores=0-63", "pass"},
      {"AutoDetect=nvml\n" + rest, "pass"},
      {"NodeName=n2 Name=gpu File=/dev/nvidia0 Cores=0", "pass"},
      {"Name=gpu File=/dev/nvidia0 Cores=48-63,112-127\n" + rest, "warn gres-conf-wrong"},
      {"Name=gpu File=/dev/nvidia0 Cores=40-55\n" + rest, "warn gres-conf-wrong"},
      {"Name=gpu File=/dev/nvidia[0-3,99]", "warn gres-conf-wrong"},
      {rest, "warn gres-conf-wrong"}};
  for (const auto& [text, expected] : cases) {
    box.write("gres.conf", text);
    EXPECT_EQ(outcome({}), expected) << text << '\n' << ran;
  }
}

TEST_F(NodeCommand, AGresConfWithoutTheNodesGpusDoesNotPass) {
  box.write("gres.conf", "");
  EXPECT_EQ(outcome({}), "pass") << ran;
  EXPECT_THAT(unchecked(), HasSubstr("gres-conf-wrong"));
  box.write("gres.conf", "AutoDetect=nvml");
  EXPECT_EQ(outcome({}), "pass") << ran;
  EXPECT_THAT(box.jq("r.json", ".not_applicable"), HasSubstr("gres-conf-wrong"));
}

TEST_F(NodeCommand, GresLinesWithoutDeviceFilesAreIncomplete) {
  ran = run("rankscope node --gres", {.faults = {"init-status=9"}});
  EXPECT_EQ(ran.status, 3) << ran;
  EXPECT_THAT(ran.out, HasSubstr("# no driver names the device file of GPU 0000:03:00.0"));
}

TEST_F(NodeCommand, UnderMigExecAndPlanDealOutSlices) {
  if (box.run("unshare -rm mount --bind . /proc/driver").status != 0) {
    GTEST_SKIP() << "mount namespaces are not available";
  }
  gpus.parts = 2;
  box.write("driver/nvidia/capabilities/gpu0/mig/gi1/access", "");
  box.write("job.sh", R"sh(mount --bind driver /proc/driver
    pick() { MPI_LOCALRANKID=$1 rankscope exec -- printenv CUDA_VISIBLE_DEVICES; }
    export CUDA_VISIBLE_DEVICES=1
    first=$(pick 0) second=$(pick 1)
    echo "${first::4} ${second::4}"; [ "$first" != "$second" ] && echo distinct
    export CUDA_VISIBLE_DEVICES=$second
    [ "$(pick 0)" = "$second" ] && echo kept
    CUDA_VISIBLE_DEVICES=$first,$second rankscope plan --ranks-per-node 2)sh");
  ran = run("unshare -rm bash job.sh");
  EXPECT_THAT(ran.out, testing::StartsWith("MIG- MIG-\ndistinct\nkept\n")) << ran;
  EXPECT_THAT(ran.out,
              testing::AllOf(HasSubstr("0000:41:00.0/0"), HasSubstr("0000:41:00.0/1"), Not(HasSubstr("0000:03:00.0"))));
}

TEST_F(NodeCommand, BadUsageExitsWithTwo) {
  box.write("cut.json", "{");
  for (const char* options :
       {"--timeout 0", "--timeout nan", "--level deep", "--gres --json -", "--baseline cut.json"}) {
    ran = run(std::string("rankscope node ") + options);
    EXPECT_EQ(ran.status, 2) << options << '\n' << ran;
  }
  ran = run("HWLOC_XMLFILE=cut.json rankscope node");
  EXPECT_EQ(ran.status, 2) << ran;
  EXPECT_THAT(ran.err, HasSubstr("cut.json"));
}

TEST_F(NodeCommand, CheckAppliesTheNodeRulesAndNamesAStrangerOnTheGpu) {
  ran = run(R"(sleep 100 & MOCK_NVML=$MOCK_NVML,user=$! rankscope check --level map --json r.json; kill $!)",
            {.faults = {"0000:41:00.0:uncorrectable=1"}});
  const std::string rules = box.jq("r.json", "[.findings[].rule]");
  EXPECT_THAT(rules, HasSubstr("gpu-memory-errors")) << ran;
  // In a container a driver's pid may be the host's, and the stand-in has no GPU open to vouch for it.
  const bool contained = box.run("readlink /proc/self/ns/pid").out != "pid:[4026531836]\n";
  EXPECT_THAT(contained ? box.jq("r.json", "[.not_checked[].rule]") : rules, HasSubstr("gpu-busy")) << ran;
}

TEST_F(NodeCommand, CheckNamesTheHostWhoseRuntimeFailsThoughNoBusShowsAGpu) {
  if (!is_root() || have_real_gpu() || !have_program("mpirun.openmpi") || box.run(on_hosts(3, "true")).status != 0) {
    GTEST_SKIP() << "this needs Open MPI, private hosts and a machine without a GPU";
  }
  box.write("rank.sh",
            fmt::format("export {}\n[ $(hostname) != h3 ] || export {}\nexec rankscope check --level map --json r.json",
                        mock_gpus(), mock_gpus({.start = MockStart::fails})));
  ran = box.run(on_hosts(3, open_mpi_across(3) + "-x PATH bash rank.sh"));
  EXPECT_EQ(box.jq("r.json", R"([.findings[] | select(.rule == "driver-broken") | .cause, .hosts])"),
            R"(["NVIDIA mismatch",["h3"]])")
      << ran;
}

TEST_F(NodeCommand, CheckAcrossTwoHostsNamesTheOddOne) {
  if (const std::string reason = SlurmLab::skip_reason(); !reason.empty()) {
    GTEST_SKIP() << reason;
  }
  const SlurmLab lab(four_gpu_shape());
  ran = lab.run(box, fmt::format(R"(export {}; export {}
    srun -N2 -n2 --gpus-per-node=4 --mpi=pmix bash -c '[ $SLURMD_NODENAME = n1 ] || MOCK_NVML=driver=550,links-down=1
      exec rankscope check --level map --json r.json')",
                                 mock_gpus(gpus), mock_nvml()));
  EXPECT_EQ(box.jq("r.json", R"([.findings[] | select(.rule | test("node-differs|gpu-link-down")) | .rule, .hosts])"),
            R"(["gpu-link-down",["n2"],"node-differs",["n2"]])")
      << ran;
}

}  // namespace
}  // namespace rankscope::test
