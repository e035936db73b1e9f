#include "tests/placement/rules.hpp"

namespace rankscope::test {
namespace {

TEST_F(Rules, GpuNoneVisibleNamesTheLayer) {
  EXPECT_THAT(fires(placed({on("0")}, {{"CUDA_VISIBLE_DEVICES", ""}}), "gpu-none-visible"),
              HasSubstr("CUDA_VISIBLE_DEVICES hides them"));
  Snapshot snapshot = ran({{.cpus = {0}, .gpus = std::vector<GpuId>()}});
  EXPECT_THAT(fires(snapshot, "gpu-none-visible"), HasSubstr("the device cgroup"));
  snapshot.layouts[0]->allocation = {};
  EXPECT_THAT(fires(snapshot, "gpu-none-visible"), testing::ContainsRegex("did not ask for any.*--gpus-per-node=4"));
  snapshot.systems[0]->runtimes = {{.state = RuntimeState::absent, .detail = {.text = "no libcuda.so.1"}}};
  EXPECT_THAT(fires(snapshot, "gpu-none-visible"), HasSubstr("no libcuda.so.1"));
  node = topology_of(cpu_shape());
  EXPECT_EQ(findings_of(rules::judge(placed({on("0")})), "gpu-none-visible").at(0).severity, Severity::note);
  node.gpus = Unknown{"no PCI data"};
  EXPECT_TRUE(not_checked(rules::judge(placed({on("0")})), "gpu-none-visible"));
}

TEST_F(Rules, FluxsMaskForAJobWithoutGpusIsNoMistake) {
  Snapshot snapshot = ran({on("0-15")}, {{"CUDA_VISIBLE_DEVICES", "-1"}});
  snapshot.run.job = {.launcher = Launcher::flux, .id = "f1", .scheduler = Scheduler::flux};
  EXPECT_THAT(
      fires(snapshot, "gpu-none-visible"),
      testing::AllOf(HasSubstr("did not ask for any"), HasSubstr(" -o mpibind=off "), Not(HasSubstr("env -u"))));
  EXPECT_TRUE(silent(snapshot, "gpu-mask-invalid"));
  snapshot.run.job = {Launcher::open_mpi};
  EXPECT_THAT(fires(snapshot, "gpu-mask-invalid"), HasSubstr("env -u CUDA_VISIBLE_DEVICES"));
}

TEST_F(Rules, GpuMaskInvalid) {
  EXPECT_THAT(fires(placed({on("0")}, {{"CUDA_VISIBLE_DEVICES", "3,4"}}), "gpu-mask-invalid"),
              HasSubstr("entry `4` is not among the 4 devices"));
  EXPECT_TRUE(does_not_apply(placed({on("0")}, {{"ROCR_VISIBLE_DEVICES", "9"}}), "gpu-mask-invalid"));
  EXPECT_THAT(fires(ran({on("0", {2, 3})}, {{"CUDA_VISIBLE_DEVICES", "1,2"}}), "gpu-mask-invalid"),
              HasSubstr("the runtime finds 1"));
  node = topology_of(eight_die_shape());
  EXPECT_THAT(
      fires(placed({on("0")}, {{"ROCR_VISIBLE_DEVICES", "4,5"}, {"CUDA_VISIBLE_DEVICES", "4,5"}}), "gpu-mask-invalid"),
      HasSubstr("is stacked on"));
  EXPECT_TRUE(
      silent(placed({on("0")}, {{"ROCR_VISIBLE_DEVICES", "4,5"}, {"HIP_VISIBLE_DEVICES", "0"}}), "gpu-mask-invalid"));
}

TEST_F(Rules, AStackedMaskThatKeepsAllOfTheFirstIsHarmless) {
  node = topology_of(eight_die_shape());
  const auto stacked = [&](const char* first, const char* second) {
    return placed({on("0")}, {{"ROCR_VISIBLE_DEVICES", first}, {"CUDA_VISIBLE_DEVICES", second}});
  };
  EXPECT_TRUE(silent(stacked("4", "0,1,2,3,4,5,6,7"), "gpu-mask-invalid"));
  EXPECT_THAT(fires(stacked("4,5", "0,2,3"), "gpu-mask-invalid"), HasSubstr("is stacked on"));
}

TEST_F(Rules, AMaskIsNotHeldAgainstAnotherVendorsCard) {
  node.gpus->back().vendor = Vendor::amd;
  EXPECT_TRUE(silent(placed({on("0")}, {{"CUDA_VISIBLE_DEVICES", "1,2"}}), "gpu-mask-invalid"));
  EXPECT_THAT(fires(placed({on("0")}, {{"CUDA_VISIBLE_DEVICES", "1,3"}}), "gpu-mask-invalid"),
              HasSubstr("entry `3` is not among the 3 devices"));
}

TEST_F(Rules, OneNumberShowsCudasOrderWhereEveryGpuMayBeOpened) {
  Snapshot snapshot = ran({on("0", {3})}, {{"CUDA_VISIBLE_DEVICES", "0"}});
  snapshot.healths[0] = Health{.gpus = std::vector(4, GpuHealth{.permitted = true})};
  EXPECT_THAT(fires(snapshot, "gpu-order-differs"), HasSubstr("number 0 is " + devices_of(node)[3].str()));
  snapshot.healths[0]->gpus[0].permitted = false;
  EXPECT_TRUE(silent(snapshot, "gpu-order-differs"));
}

TEST_F(Rules, GpuOrderDiffers) {
  const Environment first{{"CUDA_VISIBLE_DEVICES", "0"}};
  const Environment second{{"CUDA_VISIBLE_DEVICES", "1"}};
  EXPECT_THAT(fires(placed({on("0", {3, 0})}, first), "gpu-order-differs"), HasSubstr("PCI_BUS_ID"));
  EXPECT_THAT(fires(ran({on("0", {3, 0}, first), on("48", {3, 0}, second)}), "gpu-order-differs"), HasSubstr("[0-1]"));
  EXPECT_TRUE(silent(ran({on("0", {3}), on("48", {0})}, first), "gpu-order-differs"));
  EXPECT_TRUE(silent(placed({on("0", {3, 0}, first)}, {{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}), "gpu-order-differs"));
  EXPECT_TRUE(does_not_apply(placed({on("0", {3, 0})}), "gpu-order-differs"));
}

TEST_F(Rules, GpuSharedWhileIdle) {
  const Environment first{{"CUDA_VISIBLE_DEVICES", "0"}};
  const std::string text = fires(placed({on("48"), on("49")}, first), "gpu-shared-while-idle");
  EXPECT_THAT(text, testing::AllOf(HasSubstr("no rank uses"), Not(HasSubstr("closest"))));
  EXPECT_TRUE(silent(placed({on("0", {3}), on("48", {0})}, first), "gpu-shared-while-idle"));
  EXPECT_TRUE(silent(placed({on("0", {3}), on("1", {3}), on("48", {0})}), "gpu-shared-while-idle"));
  Snapshot counted_only = ran({on("0", {3}), on("1", {3})});
  counted_only.layouts[0]->allocation = {.gpu_count = 2};
  EXPECT_THAT(fires(counted_only, "gpu-shared-while-idle"), HasSubstr("the step holds 2 GPUs"));
}

TEST_F(Rules, GpuExclusiveShared) {
  const GpuId gpu = devices_of(node)[3];
  Snapshot snapshot = ran({on("0", {3}), on("1", {3})});
  snapshot.systems[0]->devices = {{.id = gpu, .exclusive = true}};
  EXPECT_THAT(fires(snapshot, "gpu-exclusive-shared"), HasSubstr("exclusive mode; srun"));
  snapshot.nodes[0].gpu_users = std::vector<GpuUser>{{gpu, 5, GpuUserKind::mps_server}};
  EXPECT_TRUE(silent(snapshot, "gpu-exclusive-shared"));
}

TEST_F(Rules, GpuBusy) {
  const std::vector<GpuId> gpus = devices_of(node);
  Snapshot snapshot = ran({on("0", {3})});
  snapshot.nodes[0].gpu_users =
      std::vector<GpuUser>{{gpus[3], 5, GpuUserKind::display}, {gpus[3], 6, GpuUserKind::job}, {gpus[0], 7}};
  EXPECT_TRUE(silent(snapshot, "gpu-busy"));
  snapshot.nodes[0].gpu_users->push_back({gpus[3], 8, GpuUserKind::foreign, 1 << 30});
  EXPECT_THAT(fires(snapshot, "gpu-busy"), HasSubstr("process 8 on node1 holds 1 GiB"));
}

TEST_F(Rules, GpuMemoryShort) {
  Snapshot snapshot = ran({on("0", {3}), on("1", {3})});
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "gpu-memory-short"));
  snapshot.run.gpu_memory_bytes = 4ULL << 30;
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "gpu-memory-short"));
  snapshot.nodes[0].gpus = {{devices_of(node)[3], "", 8ULL << 30}};
  EXPECT_TRUE(silent(snapshot, "gpu-memory-short"));
  snapshot.nodes[0].gpus[0].free_bytes = 7ULL << 30;
  EXPECT_THAT(fires(snapshot, "gpu-memory-short"), HasSubstr("7 GiB free, for 2 ranks of 4 GiB each"));
}

}  // namespace
}  // namespace rankscope::test
