#include "tests/check/launch.hpp"

#include <gmock/gmock.h>

#include "tests/support/slurm_lab.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string build_mpich_app = "echo 'int main() {}' | mpicc.mpich -Wl,--no-as-needed -x c - -o app\n";

class Launched : public testing::TestWithParam<std::string> {};

TEST_P(Launched, AJobWithoutGpusPassesAndMeasuresTheHostPath) {
  const Sandbox box;
  const Ran ran = box.run(GetParam() + "rankscope --app true --json r.json --html r.html");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", ".verdict"), "pass") << ran;
  EXPECT_EQ(box.jq("r.json", "[.transfers[] | [.path, .scope, .bytes, .gb_per_s > 0]]"),
            R"([["host","intra-node",4194304,true]])");
  EXPECT_EQ(box.jq("r.json", "[.classes[].ranks | length]"), "[2]");
  EXPECT_EQ(box.run("ls -A").out, "r.html\nr.json\n");
  EXPECT_THAT(ran.out, Not(HasSubstr("\x1b")));
}

TEST_P(Launched, TwoRanksOnOneCoreOverlap) {
  const Sandbox box;
  const Ran ran = box.run(GetParam() + "taskset -c 0 rankscope --json r.json --fail-on warning");
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_EQ(box.jq("r.json", R"([.findings[] | select(.severity != "note") | [.rule, .ranks]])"),
            R"([["cpu-overlap","0-1"]])");
}

TEST_P(Launched, AnUnwritableOutputIsRefusedBeforeAnyTest) {
  const Sandbox box;
  const Ran ran = box.run(GetParam() + shim("SHIM_FAULT=hang") + "rankscope --json missing/r.json", 30);
  EXPECT_EQ(ran.status, 2) << ran;
  EXPECT_THAT(ran.err, HasSubstr("cannot write missing/r.json: No such file or directory"));
  EXPECT_EQ(box.run("ls -A").out, "");
}

TEST_P(Launched, AnMpiThatTakesLeaveInAnExitHandlerEndsCleanly) {
  const Ran ran = Sandbox().run(GetParam() + shim("SHIM_AT=exit") + "rankscope --level map");
  EXPECT_EQ(ran.status, 0) << ran;
}

INSTANTIATE_TEST_SUITE_P(Both, Launched, testing::Values(open_mpi(2), hydra(2)));

TEST(Check, PassesWithoutALauncherAndNeverOverwritesAnEarlierRun) {
  const Sandbox box;
  const Ran ran = box.run("export SLURM_JOB_ID=4711; rankscope --mpi mpich && rankscope --mpi mpich && ls -A >&2");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(ran.err, "rankscope-4711-2.html\nrankscope-4711-2.json\nrankscope-4711.html\nrankscope-4711.json\n");
  EXPECT_EQ(box.jq("rankscope-4711.json", ".verdict"), "pass");
  EXPECT_EQ(box.run("rankscope --json - | jq -r .verdict").out, "pass\n");
}

TEST(Check, AWorkerUnderTheWrongLauncherIsASingletonOnce) {
  for (const std::string& line : {open_mpi(3) + "rankscope --mpi mpich", hydra(2) + "rankscope --mpi openmpi"}) {
    const Sandbox box;
    const Ran ran = box.run(line);
    EXPECT_EQ(ran.status, 1) << ran;
    EXPECT_EQ(ran.out.find("error[launch-singleton]"), ran.out.rfind("error[")) << ran;
    EXPECT_EQ(box.run(R"(jq -c '[.verdict, (.findings[] | select(.severity != "note").rule)]' *.json)").out,
              "[\"fail\",\"launch-singleton\"]\n");
  }
}

TEST(Check, AnMpiThatCannotLoadKeepsTheLoadersWords) {
  const Sandbox box;
  box.write("lib/libucp.so.0", "not a library");
  const Ran ran = box.run(build_mpich_app + "LD_LIBRARY_PATH=$PWD/lib rankscope --mpi mpich --json r.json --app ./app");
  EXPECT_EQ(ran.status, 3) << ran;
  EXPECT_EQ(box.jq("r.json", R"([.findings[] | select(.severity != "note").rule])"),
            R"(["launch-init-failed","lib-not-found"])")
      << ran;
  EXPECT_THAT(box.jq("r.json", R"(.findings[] | select(.rule == "launch-init-failed") | .notes[0])"),
              HasSubstr("libucp.so.0: file too short"));
}

TEST(Check, OnlyAllowListedVariablesReachTheReports) {
  const Sandbox box;
  const Ran ran = box.run("MY_TOKEN=hunter2 OMPI_MCA_my_secret_key=hunter2 OMP_NUM_THREADS=1 " + open_mpi(2) +
                          "rankscope --level map --app true --json r.json --html r.html --junit r.xml");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.run("grep -l -e hunter2 -e MY_TOKEN r.*").out, "");
  EXPECT_EQ(box.jq("r.json", ".snapshot.layouts[0].env.OMP_NUM_THREADS"), "1");
  EXPECT_EQ(box.jq("r.json", ".transfers"), "[]");
}

TEST(Check, BadInputIsNamedAndLeavesNoFile) {
  const Sandbox box;
  for (const auto& [options, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {"--app ./absent", "absent"},
           {"--mpi lam", "'lam' is neither a library's path nor one of"},
           {"--mpi spectrum", "no spectrum library was found"},
           {"--mpi /bin/sh", "is not an MPI library"},
           {"--timeout 0", "--timeout must be above 0"},
           {"--timeout nan", "--timeout must be above 0"},
           {"--gpu-select best", "'best' is not local-rank"},
           {"--gpu-memory 40", "not a size with a unit"},
           {"--ignore no-such-rule", "unknown rule"}}) {
    const Ran ran = box.run(hydra(2) + "rankscope " + options, 30);
    EXPECT_EQ(ran.status, 2) << options << ran;
    EXPECT_THAT(ran.err, HasSubstr(cause));
    EXPECT_EQ(ran.err.find("error"), ran.err.rfind("error")) << "said more than once: " << ran;
    EXPECT_EQ(box.run("ls -A").out, "");
  }
}

TEST(Check, GathersOneHundredAndTwentyEightRanksIntoOneClass) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "256 sanitized processes need more than 24 GiB";
#endif
  const Sandbox box;
  const Ran ran = box.run(open_mpi(128) + "--bind-to none rankscope --level map --timeout 200 --json r.json", 400);
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", "[(.classes | length), .snapshot.nodes[0].ranks == [range(128)]]"), "[1,true]");
}

TEST(Check, LikeHostsAreStoredOnce) {
  if (!can_make_hosts()) {
    GTEST_SKIP() << no_hosts;
  }
  const Sandbox box;
  const std::string odd_one =
      R"(bash -c '[ $HOSTNAME != h3 ] || export OMP_NUM_THREADS=1; exec rankscope --level map --json r.json')";
  const Ran ran = box.run(on_hosts(4, open_mpi_across(4, 2) + "--map-by node " + same_on_all_hosts + odd_one));
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", "[.classes[].hosts]"), R"([["h1","h2","h4"],["h3"]])");
  EXPECT_EQ(box.jq("r.json", ".snapshot | [(.topologies, .layouts, .systems | length), .nodes[1].ranks]"),
            "[1,2,1,[1,5]]");
}

TEST(Check, MpichCrossesHosts) {
  if (!can_make_hosts()) {
    GTEST_SKIP() << no_hosts;
  }
  const Sandbox box;
  const Ran ran = box.run(on_hosts(2,
                                   "mpirun.mpich -launcher ssh -launcher-exec $AGENT -hosts h1,h2 -ppn 2 -n 4 "
                                   "rankscope --timeout 20 --json r.json"));
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", "[.transfers[].scope]"), R"(["intra-node","inter-node"])");
}

TEST(Check, UnderSrunTheWorkerFollowsTheProtocolUnlessTheApplicationSaysOtherwise) {
  if (const std::string reason = SlurmLab::skip_reason(); !reason.empty()) {
    GTEST_SKIP() << reason;
  }
  const SlurmLab lab(cpu_shape());
  const Sandbox box;
  const Ran ran = lab.run(box, build_mpich_app + R"(
      srun -N2 -n2 --mpi=pmix rankscope --level map --json pmix.json
      srun -N2 -n2 --mpi=pmi2 rankscope --level map --json pmi2.json
      srun -N2 -n2 --mpi=pmix rankscope --level map --json app.json --app ./app)");
  EXPECT_EQ(box.jq("pmix.json", ".snapshot.mpi | [.worker, .world_size]"), R"(["openmpi",2])") << ran;
  EXPECT_EQ(box.jq("pmi2.json", ".snapshot.mpi | [.worker, .world_size]"), R"(["mpich",2])") << ran;
  EXPECT_EQ(box.jq("app.json", ".findings[0] | [.rule, .help]"), R"(["launch-singleton","add --mpi=pmi2 to srun"])")
      << ran;
}

}  // namespace
}  // namespace rankscope::test
