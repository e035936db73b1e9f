#include <fmt/format.h>

#include <map>

#include "tests/placement/fixtures.hpp"
#include "tests/support/mock_gpus.hpp"

namespace rankscope::test {
namespace {

class WhatIf : public testing::Test {
 protected:
  Ran judge_file(const std::string& placement, const Shape& shape = four_gpu_shape()) const {
    sandbox.write("node.xml", shape_xml(shape));
    sandbox.write("ranks.json", placement);
    return sandbox.run(
        "rankscope what-if --topology node.xml --placement ranks.json --json out.json --fail-on warning");
  }

  Sandbox sandbox;
};

TEST_F(WhatIf, JudgesEveryNodeAndKeepsSecretsOut) {
  const PciAddress near = four_gpu_shape().gpus[3].pci;
  const Ran ran =
      judge_file(fmt::format("\xef\xbb\xbf"
                             R"({{"nodes": 3, "env": {{"MY_TOKEN": "hunter2"}}, "comment": 1,)"
                             "\r\n"
                             R"("ranks": [{{"cpus": "0-15", "gpus": ["00000000:{:02X}:00.0"]}},
                                            {{"cpus": "16-31", "env": {{"CUDA_VISIBLE_DEVICES": "0"}}}}]}})",
                             near.bus));
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_EQ(sandbox.jq("out.json", "[.findings[] | .rule, .ranks]"), R"(["gpu-remote","1,3,5"])");
  EXPECT_EQ(sandbox.jq("out.json", ".classes[0].ranks[0].selected"), near.str());
  EXPECT_THAT(sandbox.read("out.json"), Not(HasSubstr("hunter2")));
}

TEST_F(WhatIf, EachPartitionIsADevice) {
  const std::string address = partitioned_shape().gpus[0].pci.str();
  const Ran ran = judge_file(
      fmt::format(R"({{"ranks": [{{"cpus": "0", "gpus": ["{0}/4"]}}, {{"cpus": "1", "gpus": ["{0}"]}}]}})", address),
      partitioned_shape());
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(sandbox.jq("out.json", "[.classes[0].ranks[].selected]"), fmt::format(R"(["{0}/4","{0}/1"])", address));
}

TEST_F(WhatIf, BadPlacementsAreRefusedWithThePlaceAndTheCause) {
  const std::map<std::string, std::string> causes{
      {"", "ranks.json: "},
      {"[]", "an object"},
      {R"({"ranks": []})", "from 1 to 4096"},
      {R"({"ranks": [{}]})", ".ranks[0].cpus"},
      {R"({"ranks": [{"cpus": "3-1"}]})", ".ranks[0].cpus"},
      {R"({"ranks": [{"cpus": "0"}, {"cpus": "120-130"}]})", ".ranks[1].cpus: the topology has no CPU 128-130"},
      {R"({"ranks": [{"cpus": "0", "gpus": ["ff:00.0"]}]})", "no GPU 0000:ff:00.0"},
      {R"({"ranks": [{"cpus": "0", "gpu": []}]})", "did you mean \"gpus\""},
      {R"({"nodes": 2000000000, "ranks": [{"cpus": "0"}]})", "from 1 to 200000"},
      {R"({"a":)" + std::string(100, '['), "ranks.json: "}};
  for (const auto& [placement, cause] : causes) {
    const Ran ran = judge_file(placement);
    EXPECT_EQ(ran.status, 2) << placement;
    EXPECT_THAT(ran.err, HasSubstr(cause));
  }
}

TEST(Exec, PassesOnArgumentsInputSignalsAndStatus) {
  const Sandbox sandbox;
  EXPECT_EQ(sandbox.run("rankscope exec -- printf '%s|' '[a,b]' '' -- --help 'x y'").out, "[a,b]||--|--help|x y|");
  EXPECT_EQ(sandbox.run("echo in | rankscope exec cat -").out, "in\n");
  EXPECT_EQ(sandbox.run("rankscope exec -- sh -c 'exit 42'").status, 42);
  EXPECT_EQ(sandbox.run("rankscope exec -- sh -c 'kill -TERM $$'; echo $?").out, "143\n");
  const char* const state =
      "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; env | grep -vE '^_=|DEVICE|^ZE_' | sort";
  const Ran ran = sandbox.run(fmt::format(R"(sh -c "{0}" >a; rankscope exec -- sh -c "{0}" >b; diff a b)", state));
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST(Exec, RefusesWhatItCannotRun) {
  const Sandbox sandbox;
  for (const char* words :
       {"", "--", "-- ./missing", "--cpus 0 -- true", "--gpus x -- true", "--ranks-per-node 0 -- true"}) {
    EXPECT_EQ(sandbox.run(std::string("rankscope exec ") + words).status, 2) << words;
  }
}

/// The masks that a command gets on CPU 0 of a shape.
std::string masks_under(const Shape& shape, const std::string& variables) {
  const Sandbox sandbox;
  sandbox.write("node.xml", shape_xml(shape));
  return sandbox
      .run(fmt::format(
          "HWLOC_XMLFILE=node.xml {} taskset -c 0 rankscope exec -- env | grep -E 'VISIBLE|ORD|^ZE_' | sort | xargs",
          variables))
      .out;
}

TEST(Exec, ExposesOneDeviceWithinWhatItInherits) {
  if (Sandbox().run("taskset -c 0 true").status != 0) {
    GTEST_SKIP() << "needs CPU 0";
  }
  EXPECT_EQ(masks_under(four_gpu_shape(), "GPU_DEVICE_ORDINAL=1"),
            "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=3\n");
  EXPECT_EQ(masks_under(four_gpu_shape(), "CUDA_VISIBLE_DEVICES=1"),
            "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1\n");
  EXPECT_EQ(masks_under(four_gpu_shape(), "CUDA_VISIBLE_DEVICES=-1"), "CUDA_VISIBLE_DEVICES=-1\n");
  EXPECT_EQ(masks_under(four_gpu_shape(), "CUDA_VISIBLE_DEVICES=MIG-a,MIG-b MPI_LOCALRANKID=1"),
            "CUDA_VISIBLE_DEVICES=MIG-b\n");
  EXPECT_EQ(masks_under(four_gpu_shape(),
                        "CUDA_VISIBLE_DEVICES=0,1 SLURM_STEP_ID=0 SLURM_STEP_GPUS=2,3 SLURM_GPUS_ON_NODE=2"),
            "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1\n");
  EXPECT_EQ(masks_under(eight_die_shape(), "ROCR_VISIBLE_DEVICES=3,4 CUDA_VISIBLE_DEVICES=3,4"),
            "ROCR_VISIBLE_DEVICES=4\n");
  EXPECT_EQ(masks_under(tiled_shape(), "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"),
            "ZE_AFFINITY_MASK=0.0 ZE_ENABLE_PCI_ID_DEVICE_ORDER=1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE\n");
}

/// Two ranks on one real CPU of a two-CPU node, whose GPUs lie the other way round.
void expect_mended(const std::string& launcher, const std::string& line_start) {
  const Sandbox sandbox;
  if (!have_program(launcher.substr(0, launcher.find(' '))) ||
      sandbox.run("taskset -c 0 true && taskset -c 1 true").status != 0) {
    GTEST_SKIP() << "needs " << launcher << ", and CPUs 0 and 1";
  }
  const Shape shape{.name = "tiny",
                    .packages = 2,
                    .domains = 2,
                    .l3_groups = 2,
                    .cores = 2,
                    .threads_per_core = 1,
                    .gpus = {{{0, 0x10}, {1}}, {{0, 0x20}, {0}}}};
  sandbox.write("node.xml", shape_xml(shape));
  const Ran ran = sandbox.run(fmt::format(R"sh(
    export HWLOC_XMLFILE=$PWD/node.xml HWLOC_THISSYSTEM=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 {}
    {} -n 2 taskset -c 0 rankscope --level map --json bad.json
    eval "$(jq -r '.findings[0].help' bad.json) --level map --json good.json")sh",
                                          mock_gpus({.pci = {"0000:10:00.0", "0000:20:00.0"}}), launcher));
  const std::string warnings = R"([.findings[] | select(.severity != "note").rule])";
  EXPECT_EQ(sandbox.jq("bad.json", warnings), R"(["cpu-overlap","gpu-remote"])") << ran;
  EXPECT_THAT(sandbox.jq("bad.json", R"(.findings[0].help | ltrimstr("/usr/bin/"))"), testing::StartsWith(line_start));
  EXPECT_EQ(sandbox.jq("good.json", warnings), "[]") << ran;
  EXPECT_EQ(sandbox.jq("good.json", "[.classes[0].ranks[] | .cpus, .visible[]]"),
            R"(["0","0000:20:00.0","1","0000:10:00.0"])");
}

TEST(SuggestedLines, OpenMpisRunsAndMends) { expect_mended("mpirun.openmpi --bind-to none", "mpirun.openmpi -n 2"); }

TEST(SuggestedLines, HydrasRunsAndMends) { expect_mended("mpiexec.hydra", "mpiexec.hydra -n 2"); }

}  // namespace
}  // namespace rankscope::test
