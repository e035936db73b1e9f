#include <gmock/gmock.h>

#include <set>

#include "app/check/map_without_mpi.hpp"
#include "knowledge/messages.hpp"
#include "probes/process/files.hpp"
#include "rules/judge.hpp"
#include "tests/check/launch.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/mock_gpus.hpp"
#include "tests/transfers/cluster.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string copy_alone = "mkdir -p files/0 && cp " + shell_quote(build_path("bin/rankscope")) + " files/0; ";
/// The same, of a build that is installed nowhere.
const std::string copy_of_another = copy_alone + "echo >>files/0/rankscope; ";
const std::string a_gpu = "export " + mock_gpus({}) + "; ";

/// An installation of `files/0/rankscope`, put on the PATH.
const std::string install_original =
    "umask 022; mkdir -p tree/{bin,libexec/rankscope}; cp files/0/rankscope tree/bin; cp " +
    shell_quote(build_path("libexec/rankscope")) +
    "/{gpu,health}-probe tree/libexec/rankscope; PATH=$PWD/tree/bin:$PATH; ";

TEST(CopiedAlone, FindsTheHelpersWhereItWasBuilt) {
  const Sandbox box;
  const Ran ran =
      box.run(a_gpu + copy_alone + hydra(2) + "env PATH=/usr/bin files/0/rankscope --level map --json r.json");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", ".snapshot | [.mpi.world_size, (.systems[0].devices | length)]"), "[2,1]");
}

TEST(CopiedAlone, SaysSoInEveryCommandThatNeedsHelpers) {
  const Sandbox box;
  box.run(copy_of_another);
  for (const char* command : {"check", "node", "node --gres", "libs /bin/true", "watch --pid 1", "daemon"}) {
    const Ran ran = box.run(a_gpu + "files/0/rankscope " + command, 20);
    EXPECT_EQ(ran.status, 2) << command << ran;
    EXPECT_THAT(ran.err, testing::AllOf(HasSubstr("apart from its helper programs"), HasSubstr("another build")));
  }
  EXPECT_EQ(box.run("files/0/rankscope explain driver-broken").status, 0);
}

TEST(CopiedAlone, TakesHelpersFromThePathOnlyIfNobodyElseCouldChangeThem) {
  const auto run = [](const std::string& change) {
    return Sandbox().run(a_gpu + copy_of_another + install_original + change + "; files/0/rankscope node");
  };
  EXPECT_EQ(run("true").status, 0);
  for (const char* change : {"chmod o+w tree", "chmod g+w tree/libexec/rankscope/gpu-probe"}) {
    const Ran ran = run(change);
    EXPECT_EQ(ran.status, 2) << ran;
    EXPECT_THAT(ran.err, HasSubstr("could be changed by another user"));
  }
}

TEST(CopiedAlone, TakesNoHelpersThatAnotherUserPutInASharedDirectory) {
  if (!is_root()) {
    GTEST_SKIP() << "only root can give files away";
  }
  for (const char* planting : {"chown -R nobody tree; files/0/rankscope node",
                               "mv files/0 bin; mv tree/libexec .; chown -R nobody libexec; bin/rankscope node"}) {
    const Ran ran = Sandbox().run(copy_of_another + install_original + "chmod 1777 .; " + planting);
    EXPECT_EQ(ran.status, 2) << ran;
  }
}

constexpr const char* mapped = "[.classes[] | [.hosts, (.ranks | length)]]";

TEST(WithoutMpi, PlacementIsStillJudged) {
  // Open MPI cannot start with this PML, and takes Hydra's ranks for singletons.
  for (const auto& [line, rule] : {std::pair(open_mpi(3) + "--mca pml ucx -x UCX_TLS=none", "launch-init-failed"),
                                   std::pair(hydra(3), "launch-singleton")}) {
    const Sandbox box;
    const Ran ran = box.run(line + " taskset -c 0 rankscope --mpi openmpi --json r.json");
    EXPECT_EQ(box.jq("r.json", ".snapshot.nodes | map(.ranks)"), "[[0,1,2]]") << ran;
    EXPECT_EQ(box.jq("r.json", ".findings[0].rule"), rule) << ran;
    EXPECT_EQ(box.jq("r.json", R"(.findings[] | select(.rule == "cpu-overlap") | .ranks)"), "0-2") << ran;
    EXPECT_EQ(box.run("ls -A").out, "r.json\n");
  }
}

/// Runs rankscope so that h3 does not share the report's directory.
std::string with_h3_apart(const std::string& options, const std::string& on_h3 = "true") {
  const std::string script =
      fmt::format("if [ $HOSTNAME = h3 ]; then mount -t tmpfs own out; {}; fi; exec rankscope --json out/r.json {}",
                  on_h3, options);
  return "bash -c " + shell_quote(script);
}

TEST(WithoutMpi, AHostThatCannotAnswerIsNotChecked) {
  if (!can_make_hosts()) {
    GTEST_SKIP() << no_hosts;
  }
  const Sandbox box;
  const Ran ran =
      box.run("mkdir out; " + on_hosts(3, open_mpi_across(3, 2) + "--map-by node " + same_on_all_hosts +
                                              shim("SHIM_AT=init SHIM_FAULT=abort SHIM_RANK=all") + with_h3_apart("")));
  EXPECT_EQ(box.jq("out/r.json", mapped), R"([[["h1","h2"],2]])") << ran;
  EXPECT_EQ(box.jq("out/r.json", ".snapshot.nodes | map(.ranks)"), "[[0,3],[1,4]]");
  EXPECT_EQ(box.jq("out/r.json", ".passed"), "[]");
  EXPECT_EQ(box.run("ls -A out").out, "r.json\n");
}

TEST(WithoutMpi, OnlyTheFirstNodesOfALargeJobLeaveTheirFacts) {
  const Sandbox box;
  box.write(".nodes/.asked", "");
  for (int rank = 8; rank < 100'000; rank += 8) {
    app::MapWithoutMpi map({.rank = rank, .local_size = 1}, box.path(), [](const auto&) { return NodeFacts(); });
    map.set_record({});
    ASSERT_TRUE(map.contribute());
  }
  EXPECT_EQ(probes::list_directory(box.path(".nodes")).size(), app::MapWithoutMpi::most_ranks / 8);
}

TEST(WithoutMpi, NothingPassesUnderPalsUnlessTheJobsSizeIsKnown) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.run.job.launcher = Launcher::pals;
  EXPECT_TRUE(passed(rules::judge(snapshot), "cpu-overlap"));
  snapshot.mpi = Unknown{"MPI did not start"};
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "cpu-overlap"));
}

TEST(LostRank, IsNoHungTransfer) {
  if (!can_make_hosts()) {
    GTEST_SKIP() << no_hosts;
  }
  const Sandbox box;
  const Ran ran = box.run("mkdir out; " + on_hosts(3, open_mpi_across(3) + shim("SHIM_RANK=2") +
                                                          with_h3_apart("--timeout 3", "export SHIM_FAULT=segv")));
  EXPECT_EQ(box.jq("out/r.json", R"([.findings[] | select(.severity == "error") | [.rule, .hosts, .ranks]])"),
            R"([["rank-lost",["h3"],"2"]])")
      << ran;
  EXPECT_THAT(ran.err, HasSubstr("rank 2 on h3"));
}

TEST(LostRank, IsNotClaimedOfAPairThatCouldHaveSpoken) {
  Snapshot snapshot = cluster(3, 1);
  snapshot.nodes[2].shares_directory = false;
  snapshot.stages.back().state = StageState::failed;
  snapshot.faults = {{FaultKind::hung, std::string(stage::rounds), 0, "n0", Activity{.receiver = 1}}};
  const Report report = rules::judge(snapshot);
  EXPECT_EQ(findings_of(report, "transfer-hung").size(), 1);
  EXPECT_TRUE(not_checked(report, "rank-lost"));
}

TEST(Messages, OfRealLibrariesGetTheirFixes) {
  for (const auto& [line, fix] :
       {std::pair("UCX_TLS=rc " + hydra(2), "unset UCX_TLS"),
        std::pair("UCX_TLS=tcp UCX_NET_DEVICES=mlx5_9:1 " + hydra(2), "unset UCX_NET_DEVICES"),
        std::pair("FI_PROVIDER=cxi " + open_mpi(2) + "--mca pml cm ", "drop pml")}) {
    const Sandbox box;
    const Ran ran = box.run(line + "rankscope --json r.json");
    EXPECT_THAT(box.jq("r.json", R"([.findings[] | select(.rule == "launch-init-failed") | .help])"),
                testing::StartsWith(fmt::format("[\"{}", fix)))
        << ran;
  }
}

TEST(Messages, ThatMpiSurvivedAtItsStartExplainNoLaterCrash) {
  const Sandbox box;
  const Ran ran = box.run(hydra(2) + shim("SHIM_FAULT=abort SHIM_WARNS='no usable transports/devices'") +
                          "rankscope --json r.json");
  EXPECT_THAT(box.jq("r.json", ".snapshot.faults[0].detail"), HasSubstr("no usable transports")) << ran;
  EXPECT_EQ(box.jq("r.json", ".snapshot.faults[0] | [.stage, .cause]"), R"(["host transfers",null])");
}

TEST(Messages, AreToldApartAndWarningsNameNoCause) {
  for (const auto& [message, cause] : std::initializer_list<std::pair<const char*, std::optional<FaultCause>>>{
           {"MPIDI_CRAY_init: GPU_SUPPORT_ENABLED is requested, but GTL library is not linked",
            FaultCause::gtl_missing},
           {"MPICH ERROR: Unable to use a NIC_POLICY of 'NUMA'. Rank 4 is not confined", FaultCause::nic_policy},
           {"process_vm_readv: Bad address", FaultCause::unreadable_buffer},
           {"mca_btl_tcp_frag_send: writev error (0x7f00, 8)", FaultCause::unreadable_buffer},
           {"process_vm_readv: Operation not permitted", FaultCause::single_copy_denied},
           {"but OMPI was not built with SLURM's PMI support and therefore cannot", FaultCause::slurm_pmi},
           {"[cli_0]: Unable to write to PMI_fd", FaultCause::launcher_unreachable},
           {"UCX  ERROR mm_iface failed to allocate receive FIFO", FaultCause::shared_memory_full},
           {"OFI addrinfo() failed (ofi_init.c:1569:MPIDI_OFI_mpi_init_hook:No data available)",
            FaultCause::ofi_provider},
           {"At least one pair of MPI processes are unable to reach each other for", FaultCause::peer_unreachable},
           {"PML ucx cannot be selected\nPlease set max locked memory (ulimit -l)", FaultCause::locked_memory},
           {"UCX  WARN  network device 'mlx5_9:1' is not available, please use one or more of", std::nullopt},
           {"The user requested CUDA support with the --mca mpi_cuda_support 1 flag", FaultCause::cuda_not_built},
           {"process_vm_readv is used\nopen: Bad address", std::nullopt}}) {
    EXPECT_EQ(knowledge::cause_named_in(message), cause) << message;
  }
}

TEST(Messages, EachCauseHasItsOwnFix) {
  Snapshot snapshot = cluster(1, 2);
  const auto help = [&](std::optional<FaultCause> cause) {
    snapshot.faults = {{.stage = std::string(stage::start), .cause = cause}};
    return findings_of(rules::judge(snapshot), "launch-init-failed").at(0).help;
  };
  std::set<std::string> helps{help(std::nullopt)};
  for (const std::string_view name : split(spellings(FaultCause()), ',')) {
    EXPECT_TRUE(helps.insert(help(from_name<FaultCause>(trim(name)))).second) << name;
  }
}

/// Mock GPUs whose memory the CPU can read, and an MPI that dies of it with these words. It is then judged as Cray's.
Ran judge_as_cray(const std::string& last_words) {
  return Sandbox().run("export " + mock_gpus({.pci = {"0000:03:00.0", "0000:41:00.0"}, .cpu_accessible = true}) + "; " +
                       hydra(2) +
                       shim("SHIM_AT=device SHIM_FAULT=abort SHIM_RANK=1 SHIM_SAYS=" + shell_quote(last_words)) +
                       R"(rankscope --json r.json >&2
      jq '.snapshot.mpi |= (.family = "cray-mpich" | .modules = ["libmpi_gtl_hsa.so.0"])' r.json >cray.json
      rankscope report cray.json)");
}

TEST(Messages, ABadAddressOnReadableGpuMemoryIsAnUnawareMpi) {
  const Ran unaware = judge_as_cray("process_vm_readv: Bad address");
  EXPECT_THAT(unaware.out, HasSubstr("[mpi-not-gpu-aware]")) << unaware;
  EXPECT_THAT(unaware.out, HasSubstr("help: set MPICH_GPU_SUPPORT_ENABLED=1"));
  EXPECT_THAT(unaware.out, Not(HasSubstr("[transfer-crashed]")));
  const Ran crashed = judge_as_cray("assertion failed");
  EXPECT_THAT(crashed.out, HasSubstr("[transfer-crashed]")) << crashed;
  EXPECT_THAT(crashed.out, Not(HasSubstr("[mpi-not-gpu-aware]")));
}

}  // namespace
}  // namespace rankscope::test
