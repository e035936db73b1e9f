#include <gmock/gmock.h>

#include "rules/judge.hpp"
#include "rules/transfers/switches.hpp"
#include "tests/support/findings.hpp"
#include "tests/transfers/cluster.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Finding only(const Snapshot& snapshot, std::string_view rule, const Policy& policy = {}) {
  return only_finding(rules::judge(snapshot, policy), rule);
}

Measurement speed(Path path, double median, double spread = 0) {
  return {.path = path, .receiver = 1, .bytes = large_message_bytes, .figure = {median, spread, 5}};
}

std::string remedy(const Mpi& mpi, const Environment& env = {}, Vendor vendor = Vendor::nvidia) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.mpi = mpi;
  snapshot.layouts[0]->env = env;
  snapshot.systems[0]->devices[0].vendor = vendor;
  snapshot.transfers.awareness = {{.access = Access::cpu}};
  return only(snapshot, "mpi-not-gpu-aware").help;
}

TEST(Awareness, GivesEachMpisOwnSwitch) {
  using enum MpiFamily;
  const Environment built{{"opal_built_with_cuda_support", "1"}, {"opal_cuda_support", "0"}};
  EXPECT_THAT(remedy({.family = open_mpi, .settings = {{"opal_built_with_cuda_support", "0"}}}),
              HasSubstr("--with-cuda"));
  EXPECT_EQ(remedy({.family = open_mpi, .settings = built}), "run with --mca opal_cuda_support 1");
  EXPECT_THAT(remedy({.family = open_mpi}, {}, Vendor::amd), HasSubstr("--with-rocm"));
  EXPECT_EQ(remedy({.family = mpich}, {{"MPIR_CVAR_ENABLE_GPU", "0"}}), "set MPIR_CVAR_ENABLE_GPU=1");
  EXPECT_THAT(remedy({.family = mpich}, {}, Vendor::intel), HasSubstr("--with-ze"));
  EXPECT_EQ(remedy({.family = cray, .modules = {"libmpi_gtl_hsa"}}), "set MPICH_GPU_SUPPORT_ENABLED=1");
  EXPECT_THAT(remedy({.family = cray}), HasSubstr("craype-accel"));
  EXPECT_THAT(remedy({.family = mvapich, .version = "2.3.7"}), HasSubstr("MV2_USE_CUDA=1"));
  EXPECT_THAT(remedy({.family = mvapich, .version = "4.1"}), HasSubstr("MVP_ENABLE_GPU=1"));
  EXPECT_EQ(remedy({.family = intel}), "set I_MPI_OFFLOAD=1");
  EXPECT_THAT(remedy({.family = spectrum}), HasSubstr("--smpiargs=-gpu"));
}

TEST(Awareness, BlamesUcxOnlyWhereItCarriesTheMessages) {
  Mpi mpi{.family = MpiFamily::open_mpi, .claims_gpu_support = true, .modules = {"libucp", "libuct_cuda"}};
  EXPECT_EQ(remedy(mpi, {{"UCX_TLS", "sm,self"}}), "set UCX_TLS=sm,self,cuda");
  EXPECT_EQ(remedy(mpi, {{"UCX_TLS", "^cuda"}}), "unset UCX_TLS");
  EXPECT_THAT(remedy(mpi, {{"UCX_TLS", "^ib"}}), HasSubstr("ask the site"));
  mpi.modules = {"libucp"};
  EXPECT_THAT(remedy(mpi), HasSubstr("a UCX that was built with --with-cuda"));
  mpi.settings = {{"pml", "ob1"}};
  EXPECT_THAT(remedy(mpi, {{"UCX_TLS", "sm,self"}}), HasSubstr("ask the site"));
}

TEST(Awareness, DoesNotBlameTheBuildOfAnOpenMpiThatLeavesRocmToUcx) {
  const Mpi mpi{.family = MpiFamily::open_mpi, .modules = {"libucp", "libuct_rocm"}};
  EXPECT_EQ(remedy(mpi, {{"UCX_TLS", "sm,self"}}, Vendor::amd), "set UCX_TLS=sm,self,rocm");
}

TEST(Awareness, ACrashWithoutADecoyIsOneFinding) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.stages[4].state = StageState::failed;
  const Activity activity{.test = std::string(unguarded_test), .memory = MemoryKind::device, .bytes = 8, .receiver = 1};
  snapshot.faults = {
      {.stage = std::string(stage::awareness), .activity = activity},
      {.kind = FaultKind::hung, .stage = std::string(stage::awareness), .rank = 1, .activity = activity}};
  const Report report = rules::judge(snapshot);
  EXPECT_EQ(findings_of(report, "mpi-not-gpu-aware").size(), 1);
  EXPECT_TRUE(not_checked(report, "transfer-crashed"));
  EXPECT_TRUE(not_checked(report, "transfer-hung"));
}

TEST(Awareness, CpuAccessibleMemoryPassesOnlyByClaimAndSpeed) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.mpi->claims_gpu_support = true;
  snapshot.transfers.awareness = {{.access = Access::cpu_accessible}};
  snapshot.transfers.bandwidths = {speed(Path::gpu_aware, 140), speed(Path::staged, 12)};
  EXPECT_TRUE(passed(rules::judge(snapshot), "mpi-not-gpu-aware"));
  snapshot.transfers.bandwidths[0].figure.median = 2;
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "mpi-not-gpu-aware"));
  EXPECT_THAT(only(snapshot, "transfer-aware-slower").notes.at(0), HasSubstr("2 GB/s against 12"));
}

TEST(Speed, ADifferenceWithinTheSpreadIsNoFinding) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.transfers.bandwidths = {speed(Path::gpu_aware, 8, 1.5), speed(Path::staged, 12, 1)};
  EXPECT_TRUE(passed(rules::judge(snapshot), "transfer-aware-slower"));
}

TEST(Tcp, IsAFindingOnlyBesideALiveFabricAndForThePayload) {
  Snapshot snapshot = cluster(2, 1);
  snapshot.systems[0]->rdma_devices = {"mlx5_0"};
  snapshot.healths[0] = Health{.ports = std::vector<FabricPort>{{.device = "mlx5_0", .state = PortState::up}}};
  snapshot.transfers.traffic = {.payload_bytes = 1 << 30, .tcp_bytes = 1 << 30};
  snapshot.layouts[0]->env["UCX_TLS"] = "tcp";
  EXPECT_THAT(only(snapshot, "net-tcp-fallback").help, HasSubstr("UCX_TLS"));
  snapshot.transfers.traffic->tcp_bytes = 4096;
  EXPECT_TRUE(passed(rules::judge(snapshot), "net-tcp-fallback"));
  snapshot.transfers.traffic->tcp_bytes = 1 << 30;
  snapshot.healths[0]->ports->front().state = PortState::down;
  EXPECT_TRUE(not_applicable(rules::judge(snapshot), "net-tcp-fallback"));
}

TEST(Ipc, AMissingPeerPathIsNoFaultUnlessTheGpuIsHidden) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.transfers.ipc_attempts = 2;
  snapshot.transfers.ipc_failures = {{0, 1, {FailureKind::vendor, 217, "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED"}}};
  snapshot.run.job.launcher = Launcher::slurm;
  EXPECT_THAT(only(snapshot, "mpi-ipc-blocked").help, HasSubstr("rankscope exec --"));
  std::vector<RankFacts>& ranks = snapshot.layouts[0]->ranks;
  ranks[0].visible->push_back(ranks[1].visible->front());
  EXPECT_TRUE(passed(rules::judge(snapshot), "mpi-ipc-blocked"));
}

TEST(Transfers, NothingPassesAtLevelMap) {
  Snapshot snapshot = cluster(2, 2);
  snapshot.systems[0]->rdma_devices = {"mlx5_0"};
  snapshot.run.level = Level::map;
  snapshot.stages.resize(2);
  const Report report = rules::judge(snapshot);
  for (const char* rule : {"mpi-not-gpu-aware", "mpi-ipc-blocked", "transfer-aware-slower", "transfer-crashed",
                           "transfer-hung", "transfer-corrupt", "transfer-slow", "net-tcp-fallback"}) {
    EXPECT_TRUE(not_checked(report, rule)) << rule;
  }
}

TEST(Start, TorchrunIsNoSingletonError) {
  Snapshot snapshot = cluster(1, 1);
  snapshot.run.job = {.launcher = Launcher::torchrun, .tasks = 8};
  EXPECT_EQ(only(snapshot, "launch-singleton").severity, Severity::note);
}

TEST(DirectPaths, AreNotAskedForAgain) {
  Snapshot snapshot = cluster(2, 2);
  snapshot.mpi = Mpi{.family = MpiFamily::cray, .claims_gpu_support = true};
  EXPECT_THAT(rules::direct_path_switch(snapshot, Scope::inter_node), HasSubstr("set MPICH_OFI_NIC_POLICY=GPU"));
  snapshot.layouts[0]->env = {{"MPICH_OFI_NIC_POLICY", "GPU"}, {"FI_PROVIDER", "cxi"}};
  EXPECT_THAT(rules::direct_path_switch(snapshot, Scope::inter_node), Not(HasSubstr("MPICH_OFI_NIC_POLICY")));
  EXPECT_THAT(rules::fabric_switch(snapshot), Not(HasSubstr("FI_PROVIDER")));
}

TEST(WhyNotGpuAware, ASwitchThatSaysFalseIsOff) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.mpi->family = MpiFamily::intel;
  snapshot.layouts[0]->env = {{"I_MPI_OFFLOAD", "false"}};
  EXPECT_EQ(rules::why_not_gpu_aware(snapshot).front().remedy, "set I_MPI_OFFLOAD=1");
  snapshot.layouts[0]->env = {{"I_MPI_OFFLOAD", "2"}};
  EXPECT_THAT(rules::why_not_gpu_aware(snapshot).front().remedy, testing::StartsWith("ask the site"));
}

}  // namespace
}  // namespace rankscope::test
