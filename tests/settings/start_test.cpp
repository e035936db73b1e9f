#include <gmock/gmock.h>

#include "knowledge/messages.hpp"
#include "probes/system/reach.hpp"
#include "rules/judge.hpp"
#include "tests/support/findings.hpp"
#include "tests/transfers/cluster.hpp"

namespace rankscope::test {
namespace {

TEST(Singleton, DoesNotApplyToOneTask) {
  EXPECT_TRUE(not_applicable(rules::judge(cluster(1, 1)), "launch-singleton"));
  EXPECT_TRUE(passed(rules::judge(cluster(1, 2)), "launch-singleton"));
}

TEST(Singleton, IsNotCheckedWithoutMpi) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.mpi = Unknown{"MPI did not start"};
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "launch-singleton"));
}

TEST(Singleton, NamesTheProtocolThatSrunNeeds) {
  Snapshot snapshot = cluster(1, 1);
  snapshot.run.job = {.launcher = Launcher::slurm, .tasks = 2};
  snapshot.mpi->family = MpiFamily::cray;
  EXPECT_EQ(findings_of(rules::judge(snapshot), "launch-singleton").at(0).help, "add --mpi=cray_shasta to srun");
  snapshot.run.job.line = {"srun", "--mpi=cray_shasta"};
  EXPECT_TRUE(findings_of(rules::judge(snapshot), "launch-singleton").at(0).help.starts_with("launch with the mpirun"));
}

TEST(InitFailed, PassesOnlyOnceMpiHasStarted) {
  Snapshot snapshot = cluster(1, 2);
  EXPECT_TRUE(passed(rules::judge(snapshot), "launch-init-failed"));
  snapshot.stages.front().state = StageState::failed;
  snapshot.faults = {{.kind = FaultKind::interrupted, .stage = std::string(stage::start)}};
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "launch-init-failed"));
  snapshot.faults.front().kind = FaultKind::hung;
  EXPECT_EQ(findings_of(rules::judge(snapshot), "launch-init-failed").at(0).message, "MPI_Init did not return");
}

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// The notes and the help for a start that failed on rank 0.
std::string explain_start(Snapshot snapshot, const Environment& env, std::optional<FaultCause> cause = {}) {
  snapshot.layouts[0]->env = env;
  snapshot.mpi = Unknown{"MPI did not start"};
  snapshot.faults = {{.stage = std::string(stage::start), .host = "n0", .cause = cause}};
  const Finding finding = findings_of(rules::judge(snapshot), "launch-init-failed").at(0);
  return join(finding.notes, "; ") + "; " + finding.help;
}

TEST(InitFailed, NamesTheNamespacesThatPartTheRanks) {
  Snapshot snapshot = cluster(1, 2);
  const auto denied =
      knowledge::cause_named_in("UCX  ERROR open(file_name=/proc/33/fd/26 flags=0x0) failed: Permission denied");
  EXPECT_THAT(explain_start(snapshot, {}), Not(HasSubstr("namespace")));
  EXPECT_THAT(explain_start(snapshot, {}, denied), HasSubstr("set UCX_POSIX_USE_PROC_LINK=n and UCX_TLS=^cma"));

  std::vector<std::string> other = probes::own_namespaces();
  EXPECT_THAT(probes::split_namespaces({other, other}), testing::IsEmpty());
  other.at(0) = "user:[1]";
  snapshot.systems[0]->split_namespaces = probes::split_namespaces({probes::own_namespaces(), other});
  EXPECT_THAT(explain_start(snapshot, {}), AllOf(HasSubstr("different user namespaces"), HasSubstr("UCX_TLS=^cma")));
  EXPECT_THAT(explain_start(snapshot, {{"UCX_TLS", "^cma"}}), Not(HasSubstr("UCX_TLS")));
  EXPECT_THAT(explain_start(snapshot, {}, FaultCause::gtl_missing), Not(HasSubstr("namespace")));
}

TEST(InitFailed, NamesAnAddressThatTwoHostsHave) {
  Snapshot snapshot = cluster(2, 1);
  snapshot.run.job.launcher = Launcher::open_mpi;
  snapshot.nodes[0].addresses = {{"eth0", "10.9.0.1"}, {"docker0", "172.17.0.1"}};
  snapshot.nodes[1].addresses = {{"eth0", "10.9.0.2"}, {"docker0", "172.17.0.1"}};
  const std::string include = "OMPI_MCA_btl_tcp_if_include";
  const std::string exclude = "OMPI_MCA_btl_tcp_if_exclude";
  EXPECT_THAT(explain_start(snapshot, {}),
              AllOf(HasSubstr("docker0 has the address 172.17.0.1 on both n0 and n1"), HasSubstr(include + "=eth0")));
  EXPECT_THAT(explain_start(snapshot, {{exclude, "lo"}}), HasSubstr("add docker0 to " + exclude));
  for (const Environment& safe :
       {Environment{{include, "eth0"}}, {{include, "10.9.0.0/24"}}, {{exclude, "lo,172.17.0.0/16"}}}) {
    EXPECT_THAT(explain_start(snapshot, safe), Not(HasSubstr("docker0")));
  }
  snapshot.run.job.launcher = Launcher::hydra;
  EXPECT_THAT(explain_start(snapshot, {}), HasSubstr("UCX_NET_DEVICES=eth0"));
  snapshot.nodes[1].addresses[1].address = "172.18.0.1";
  EXPECT_THAT(explain_start(snapshot, {}), Not(HasSubstr("docker0")));
}

}  // namespace
}  // namespace rankscope::test
