#include "tests/placement/rules.hpp"

#include "rankscope/stages.hpp"

namespace rankscope::test {
namespace {

TEST_F(Rules, LaunchUneven) {
  Snapshot snapshot = ran({on("0", {3}), on("16", {2}), on("32", {1}), on("48", {0})});
  snapshot.run.job.allocated_hosts = {"node1", "node2"};
  EXPECT_THAT(fires(snapshot, "launch-uneven"), HasSubstr("nothing runs on node2; srun -N2 -n4 --ntasks-per-node=2"));
  Snapshot even = snapshot;
  add_node(even, snapshot);
  EXPECT_TRUE(silent(even, "launch-uneven"));
  add_node(snapshot, ran({on("0", {3})}));
  EXPECT_THAT(fires(snapshot, "launch-uneven"), HasSubstr("[4] the ranks are shared unequally"));
  Snapshot direct = ran({on("0", {3})});
  direct.run.job = {.allocated_hosts = {"node1", "node2"}};
  EXPECT_TRUE(does_not_apply(direct, "launch-uneven"));
}

TEST_F(Rules, LaunchEnvDiffers) {
  Snapshot snapshot = ran({on("0")}, {{"UCX_TLS", "rc"}, {"LD_LIBRARY_PATH", "/a:/a"}});
  add_node(snapshot, ran({on("0")}, {{"UCX_TLS", "rc"}, {"LD_LIBRARY_PATH", "/a"}, {"CUDA_VISIBLE_DEVICES", "3"}}));
  EXPECT_THAT(findings_of(rules::judge(snapshot), "launch-env-differs"), IsEmpty());
  add_node(snapshot, ran({on("0")}, {{"LD_LIBRARY_PATH", "/a"}}));
  EXPECT_THAT(fires(snapshot, "launch-env-differs"), HasSubstr("UCX_TLS is rc on node1, but unset on node3"));
}

TEST_F(Rules, AnMpirunThatDoesNotKnowTheSchedulerIsGivenItsHostFile) {
  Snapshot snapshot = ran({on("0-15", {3}), on("16-31", {2})});
  snapshot.stages = {{std::string(stage::start), StageState::done}};
  snapshot.run.job = {Launcher::open_mpi, 2, "7", {"node1.example.org", "node2.example.org"}, {}, Scheduler::pbs};
  EXPECT_THAT(fires(snapshot, "launch-uneven"),
              testing::AllOf(HasSubstr("nothing runs on node2"), HasSubstr(R"( --hostfile "$PBS_NODEFILE" )")));
  snapshot.run.job.scheduler = Scheduler::slurm;
  EXPECT_THAT(fires(snapshot, "launch-uneven"), Not(HasSubstr("--hostfile")));
}

TEST_F(Rules, WhatOpenMpisDaemonsSetIsNoDifference) {
  const auto with_remote = [&](Environment env, Launcher launcher = Launcher::open_mpi) {
    Snapshot snapshot = ran({on("0")});
    add_node(snapshot, ran({on("0")}, std::move(env)));
    snapshot.run.job.launcher = launcher;
    snapshot.run.job.line = {"/opt/ompi/bin/mpirun"};
    return findings_of(rules::judge(snapshot), "launch-env-differs");
  };
  EXPECT_THAT(with_remote({{"OMPI_MCA_routed", "radix"}, {"LD_LIBRARY_PATH", "/opt/ompi/lib:"}}), IsEmpty());
  EXPECT_THAT(with_remote({{"LD_LIBRARY_PATH", "/sw/PRRTE/3.0/lib:/usr/lib/pmix2/lib:"}}), IsEmpty());
  EXPECT_THAT(with_remote({{"OMPI_MCA_pml", "ob1"}}), Not(IsEmpty()));
  EXPECT_THAT(with_remote({{"LD_LIBRARY_PATH", "/opt/ompi/lib:/opt/cuda/lib"}}), Not(IsEmpty()));
  EXPECT_THAT(with_remote({{"LD_LIBRARY_PATH", "/opt/ompi/lib:"}}, Launcher::hydra), Not(IsEmpty()));
}

TEST_F(Rules, CpuOverlap) {
  EXPECT_THAT(fires(placed({on("0-1"), on("1-2"), on("3")}), "cpu-overlap"),
              HasSubstr("[0-1] 2 ranks are bound to the same CPUs"));
  EXPECT_THAT(fires(placed({on("0"), on("64")}), "cpu-overlap"), HasSubstr("share cores while other cores idle"));
  EXPECT_TRUE(silent(what_if(node, {.ranks = {on("0"), on("64")}, .granted = {cpus("0,64")}}), "cpu-overlap"));
  EXPECT_TRUE(silent(placed({on("0-127"), on("0-127")}), "cpu-overlap"));
  EXPECT_TRUE(silent(placed({on("1-15"), on("1-15")}, {{"OMP_NUM_THREADS", "7"}}), "cpu-overlap"));
  EXPECT_THAT(fires(placed({on("1-15"), on("1-15")}, {{"OMP_NUM_THREADS", "8"}}), "cpu-overlap"), HasSubstr("[0-1]"));
}

TEST_F(Rules, CpuOverlapExcusesOnlyRanksWithTheSameWholeDomain) {
  EXPECT_THAT(fires(placed({on("0-16"), on("16-31"), on("32-47")}), "cpu-overlap"), HasSubstr("[0-1]"));
  EXPECT_THAT(fires(placed({on("0-15"), on("15")}), "cpu-overlap"), HasSubstr("[0-1]"));
  EXPECT_THAT(fires(placed({on("0-15"), on("64-79")}), "cpu-overlap"), HasSubstr("[0-1] 2 ranks share cores"));
  EXPECT_TRUE(silent(placed({on("0-15"), on("0-15"), on("16-31"), on("16-31"), on("0-127")}), "cpu-overlap"));
}

TEST_F(Rules, CpuUnbound) {
  EXPECT_THAT(fires(placed({on("0-127"), on("0")}), "cpu-unbound"), HasSubstr("[0] 1 rank is not bound"));
  EXPECT_TRUE(silent(what_if(node, {.ranks = {on("0-15")}, .granted = {cpus("0-15")}}), "cpu-unbound"));
}

TEST_F(Rules, CpuSpansNuma) {
  EXPECT_THAT(fires(placed({on("12-19"), on("0-7")}), "cpu-spans-numa"), HasSubstr("rank 0 has CPUs 12-19 (NUMA 0-1)"));
  EXPECT_TRUE(silent(placed({on("12-19", {3, 2}), on("32-39", {1})}), "cpu-spans-numa"));
  EXPECT_TRUE(silent(placed({on("0-20", {3})}), "cpu-spans-numa"));
}

TEST_F(Rules, CpuTooFew) {
  EXPECT_THAT(fires(placed({on("0-3", {3})}, {{"OMP_NUM_THREADS", "64,2"}}), "cpu-too-few"),
              HasSubstr(" env OMP_NUM_THREADS=32 rankscope"));
  EXPECT_TRUE(silent(placed({on("0-3")}, {{"OMP_NUM_THREADS", "4"}}), "cpu-too-few"));
  EXPECT_THAT(fires(ran({on("0,64")}, {{"SLURM_CPUS_PER_TASK", "32"}}), "cpu-too-few"),
              HasSubstr("does not inherit -c"));
  Snapshot limited = ran({on("0-3")}, {{"OMP_NUM_THREADS", "4"}});
  first_rank(limited).cpu_quota = 1.5;
  EXPECT_THAT(fires(limited, "cpu-too-few"), HasSubstr("may use 1.5 CPUs"));
  Snapshot watched = ran({on("0-3")}, {{"OMP_NUM_THREADS", "8"}}, Origin::watch);
  first_rank(watched).busy_threads = 4;
  EXPECT_TRUE(silent(watched, "cpu-too-few"));
  first_rank(watched).busy_threads = 5;
  EXPECT_THAT(fires(watched, "cpu-too-few"), HasSubstr("5 threads are busy"));
}

TEST_F(Rules, ALostCpusPerTaskShowsInSlurmsCountAlone) {
  const auto on_part = [&](int count, Environment env) {
    env.emplace("SLURM_CPUS_PER_TASK", "8");
    Snapshot snapshot = ran({on("0,64", {3})}, std::move(env));
    snapshot.layouts[0]->allocation = {.cpu_count = count, .gpu_count = 1};
    return snapshot;
  };
  EXPECT_THAT(fires(on_part(8, {}), "cpu-too-few"), HasSubstr(" -c8 "));
  EXPECT_TRUE(silent(on_part(8, {}), "cpu-one-core"));
  EXPECT_THAT(fires(on_part(8, {{"OMP_NUM_THREADS", "8"}}), "cpu-too-few"),
              testing::AllOf(HasSubstr(" -c8 "), Not(HasSubstr("OMP_NUM_THREADS="))));
  EXPECT_TRUE(silent(on_part(2, {}), "cpu-too-few"));
}

TEST_F(Rules, CpuOneCore) {
  const std::vector<PlacedRank> ranks{on("0,64", {3}), on("16", {2}), on("32", {1}), on("48", {0})};
  EXPECT_THAT(fires(ran(ranks), "cpu-one-core"), testing::ContainsRegex("4 of the node's 64 cores.* -c32 "));
  EXPECT_THAT(fires(what_if(node, {.ranks = ranks, .granted = {cpus("0,16,32,48,64")}}), "cpu-one-core"),
              HasSubstr(" -c32 --exclusive"));
  EXPECT_TRUE(silent(ran({on("0-1", {3})}), "cpu-one-core"));
  EXPECT_TRUE(silent(ran(ranks, {{"SLURM_CPU_BIND_TYPE", "map_cpu:"}}), "cpu-one-core"));
  Snapshot one_thread = ran(ranks, {{"OMP_NUM_THREADS", "1"}});
  EXPECT_TRUE(silent(one_thread, "cpu-one-core"));
  one_thread.run.app = "/usr/bin/python3";
  EXPECT_THAT(fires(one_thread, "cpu-one-core"), HasSubstr("[0-3]"));
  std::vector<PlacedRank> many(32);
  std::ranges::generate(many, [&, core = 0]() mutable { return on(std::to_string(2 * core++)); });
  EXPECT_TRUE(silent(ran(many), "cpu-one-core"));
}

TEST_F(Rules, CpuRebound) {
  Snapshot snapshot = ran({on("0-3")});
  EXPECT_TRUE(silent(snapshot, "cpu-rebound"));
  snapshot.mpi = Mpi{.family = MpiFamily::mvapich};
  first_rank(snapshot).cpus_after_init = IdSet{0};
  EXPECT_THAT(fires(snapshot, "cpu-rebound"), HasSubstr("MV2_ENABLE_AFFINITY=0"));
  first_rank(snapshot).cpus_after_init = Unknown{"MPI did not start"};
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "cpu-rebound"));
}

TEST_F(Rules, MemoryRemote) {
  EXPECT_THAT(fires(placed({{.cpus = {0}, .memory = {MemoryMode::bind, {1}}}}), "memory-remote"),
              HasSubstr("policy is bind 1"));
  for (const MemoryPolicy& fine :
       {MemoryPolicy{MemoryMode::interleave, {1, 2}}, {MemoryMode::bind, {0, 1}}, {MemoryMode::preferred, {9}}}) {
    EXPECT_TRUE(silent(placed({{.cpus = {0}, .memory = fine}}), "memory-remote"));
  }
  Snapshot watched = ran({on("0")}, {}, Origin::watch);
  first_rank(watched).resident = {{0, 1 << 20}, {2, 9 << 20}};
  EXPECT_TRUE(silent(watched, "memory-remote"));
  first_rank(watched).resident = {{0, 100 << 20}, {2, 900 << 20}};
  EXPECT_THAT(fires(watched, "memory-remote"), HasSubstr("90% of its memory"));
}

TEST_F(Rules, GpuRemote) {
  const Snapshot swapped = ran({on("0", {2}), on("16", {3}), on("32", {1})}, {{"SLURMD_TRES_BIND", "gpu:per_task:1"}});
  EXPECT_THAT(fires(swapped, "gpu-remote"),
              HasSubstr("[0-1] 2 ranks run on cores far from their GPU; rank 0 has CPU 0 (NUMA 0)"));
  EXPECT_THAT(fires(swapped, "gpu-remote"), HasSubstr("before Slurm 23.11"));
  EXPECT_TRUE(silent(swapped, "allocation-remote"));
  Snapshot selecting = placed({on("0"), on("16")});
  selecting.run.gpu_select = "3,2";
  EXPECT_TRUE(silent(selecting, "gpu-remote"));
  std::ranges::for_each(*node.gpus, [&](Gpu& gpu) { gpu.cpus = node.cpus; });
  EXPECT_TRUE(not_checked(rules::judge(placed({on("0", {0})})), "gpu-remote"));
}

TEST_F(Rules, WatchJudgesTheGpuInUseAndAssumesNone) {
  Snapshot watched = ran({on("0")}, {}, Origin::watch);
  EXPECT_TRUE(not_checked(rules::judge(watched), "gpu-remote"));
  first_rank(watched).in_use = {devices_of(node)[1]};
  EXPECT_THAT(fires(watched, "gpu-remote"), HasSubstr("is on NUMA 2"));
}

TEST_F(Rules, ALineForAScriptThatWasSeenOnDeviceLocalRankSetsNoMask) {
  Snapshot snapshot = ran({on("0-15", {0, 1, 2, 3}), on("16-31", {0, 1, 2, 3})}, {}, Origin::watch);
  std::vector<RankFacts>& ranks = snapshot.layouts[0]->ranks;
  ranks[0].in_use = {ranks[0].visible->at(0)};
  ranks[1].in_use = {ranks[1].visible->at(1)};
  snapshot.run.app = "/usr/bin/python3";
  EXPECT_THAT(fires(snapshot, "gpu-remote"), testing::HasSubstr("--gpu-select local-rank-exact"));
  ranks[1].in_use = ranks[0].in_use;
  EXPECT_THAT(fires(snapshot, "gpu-remote"), testing::Not(testing::HasSubstr("--gpu-select")));
}

TEST_F(Rules, WatchDoesNotTakeWhatARankUsesForAllThatItHas) {
  const Environment env{{"SLURM_CPUS_PER_TASK", "32"}, {"OMP_PLACES", "cores"}};
  Snapshot watched = ran({on("0,64", {3})}, env, Origin::watch);
  watched.layouts[0]->env["CUDA_VISIBLE_DEVICES"] = "0,1,2,3";
  first_rank(watched).in_use = *first_rank(watched).visible;
  first_rank(watched).busy_threads = 1;
  EXPECT_THAT(complaints(rules::judge(watched)), IsEmpty());
}

TEST_F(Rules, AllocationRemoteTakesTheFarRanksThatNothingCouldSpare) {
  const Snapshot snapshot =
      what_if(node, {.ranks = {on("0", {2}), on("16", {3}), on("1", {0})}, .granted = {cpus("0-31")}});
  EXPECT_THAT(fires(snapshot, "gpu-remote"), HasSubstr("[0-1]"));
  EXPECT_THAT(fires(snapshot, "allocation-remote"), testing::ContainsRegex(R"(^\[2\].*srun -N1 -n3 .*--exclusive)"));
}

TEST_F(Rules, GpuNotNearest) {
  node = topology_of(eight_die_shape());
  EXPECT_THAT(fires(placed({on("0-7", {5}), on("8-15", {4})}), "gpu-not-nearest"), HasSubstr("[0-1]"));
  EXPECT_TRUE(silent(placed({on("0-3", {4}), on("4-7", {5})}), "gpu-not-nearest"));
  EXPECT_TRUE(silent(placed({on("0-7", {5})}), "gpu-not-nearest"));
}

TEST_F(Rules, ClosestCountsCardsWhereTheRankSeesCards) {
  node = topology_of(tiled_shape());
  const RankPlace place =
      rules::judge(placed({on("0")}, {{"ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"}})).analysis.classes[0].ranks[0];
  EXPECT_THAT(place.closest, ElementsAre(place.visible->at(0), place.visible->at(1), place.visible->at(2)));
  EXPECT_EQ(rules::judge(placed({on("0")})).analysis.classes[0].ranks[0].closest.size(), 6U);
}

TEST_F(Rules, ClosestMismatch) {
  const Environment closest{{"SLURMD_TRES_BIND", "gres/shard:none+gres/gpu:verbose,closest"}};
  EXPECT_THAT(fires(placed({on("0", {0}), on("48", {3})}, closest), "closest-mismatch"), HasSubstr("gres.conf"));
  EXPECT_TRUE(silent(placed({on("0", {2, 3}), on("16", {2, 3})}, closest), "closest-mismatch"));
  EXPECT_TRUE(silent(placed({on("0", {0}), on("1", {0})}, closest), "closest-mismatch"));
  EXPECT_TRUE(does_not_apply(placed({on("0", {0}), on("48", {3})}), "closest-mismatch"));
}

TEST_F(Rules, NicRemote) {
  const std::string line = fires(placed({on("0", {3}), on("16", {2})}, {{"UCX_NET_DEVICES", "hsn0:1"}}), "nic-remote");
  EXPECT_THAT(line, testing::ContainsRegex(R"(^\[1\].*env -u UCX_NET_DEVICES)"));
  EXPECT_TRUE(silent(placed({on("0"), on("16")}, {{"UCX_NET_DEVICES", "hsn0:1,hsn1:1"}}), "nic-remote"));
  EXPECT_TRUE(not_checked(rules::judge(placed({on("16")})), "nic-remote"));
  std::ranges::for_each(*node.nics, [](Nic& nic) { nic.down = nic.cpus.contains(16); });
  EXPECT_TRUE(silent(placed({on("16")}, {{"UCX_NET_DEVICES", "hsn0"}}), "nic-remote"));
}

TEST_F(Rules, CraysNicPolicyIsFollowed) {
  const auto under = [&](Environment env) {
    Snapshot snapshot = ran({on("48-63"), on("32-47"), on("16-31"), on("0-15")}, std::move(env));
    add_node(snapshot, Snapshot(snapshot));
    snapshot.nodes[1].layout = 0;
    snapshot.mpi = Mpi{.family = MpiFamily::cray};
    return snapshot;
  };
  const std::string policy = "MPICH_OFI_NIC_POLICY";
  EXPECT_THAT(fires(under({{policy, "ROUND-ROBIN"}}), "nic-remote"),
              testing::ContainsRegex(R"(^\[0-7\].*held to hsn0.*export MPICH_OFI_NIC_POLICY=NUMA$)"));
  EXPECT_EQ(findings_of(rules::judge(under({})), "nic-remote").at(0).severity, Severity::note);
  EXPECT_TRUE(silent(under({{policy, "NUMA"}}), "nic-remote"));
  EXPECT_TRUE(silent(under({{policy, "USER"}, {"MPICH_OFI_NIC_MAPPING", "0:3; 1:2; 2:1; 3:0"}}), "nic-remote"));
  EXPECT_THAT(fires(under({{policy, "USER"}, {"MPICH_OFI_NIC_MAPPING", "0:2-3;2:1;3:0"}}), "nic-remote"),
              HasSubstr("[2,6]"));
  EXPECT_THAT(fires(under({{policy, "BLOCK"}, {"MPICH_OFI_NUM_NICS", "1:3"}}), "nic-remote"), HasSubstr("[1-3,5-7]"));
  EXPECT_TRUE(not_checked(rules::judge(under({{policy, "USER"}})), "nic-remote"));
  Snapshot other = under({{policy, "BLOCK"}});
  other.mpi->family = MpiFamily::open_mpi;
  EXPECT_TRUE(not_checked(rules::judge(other), "nic-remote"));
}

TEST_F(Rules, OddSavedFactsAreJudgedWithoutHarm) {
  Snapshot snapshot = ran({on("0"), on("0")});
  first_rank(snapshot).cpus = {};
  first_rank(snapshot).in_use = {{{9, 9}, 70}};
  for (const Topology& odd :
       {Topology(), Topology{.cpus = {0, 1}, .cores = {{}}, .gpus = std::vector<Gpu>{{.parts = -1}}}}) {
    snapshot.topologies[0] = odd;
    EXPECT_EQ(rules::judge(snapshot).analysis.classes.size(), 1U);
  }
}

}  // namespace
}  // namespace rankscope::test
