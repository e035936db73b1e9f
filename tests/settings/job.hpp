#pragma once

#include <gmock/gmock.h>

#include "rules/judge.hpp"
#include "tests/support/findings.hpp"

namespace rankscope::test {

/// A healthy job of two nodes with two ranks and two GPUs each, for a test to spoil.
class SettingsJob : public testing::Test {
 protected:
  Report judged() const {
    const Layout layout{.ranks = ranks, .env = env};
    Snapshot snapshot = make_snapshot({.origin = origin, .job = {.launcher = launcher}, .app = app},
                                      {.layout = layout, .system = system, .health = health, .libraries = libraries});
    snapshot.nodes.resize(nodes, snapshot.nodes.front());
    int rank = 0;
    for (Node& node : snapshot.nodes) {
      node.host = "n" + std::to_string(rank);
      node.ranks.resize(ranks.size());
      std::ranges::generate(node.ranks, [&] { return rank++; });
    }
    snapshot.mpi = mpi;
    return rules::judge(std::move(snapshot), policy);
  }

  Finding finding(std::string_view rule) const { return only_finding(judged(), rule); }
  bool passes(std::string_view rule) const { return passed(judged(), rule); }
  bool does_not_apply(std::string_view rule) const { return not_applicable(judged(), rule); }

  static RankFacts rank_with_gpu(int cpu, const char* address) {
    return {.cpus = {cpu}, .visible = std::vector{*GpuId::parse(address)}};
  }

  Origin origin = Origin::check;
  Launcher launcher = Launcher::slurm;
  std::string app;
  int nodes = 2;
  std::vector<RankFacts> ranks{rank_with_gpu(0, "0000:03:00.0"), rank_with_gpu(1, "0000:41:00.0")};
  Environment env;
  Fact<Mpi> mpi = Mpi{.family = MpiFamily::open_mpi, .claims_gpu_support = true, .modules = {"libfabric", "libucp"}};
  System system{.kernel = "5.4.0",
                .devices = {{.id = *GpuId::parse("0000:03:00.0"), .model = "NVIDIA A100"}},
                .memlock_bytes = std::optional<std::uint64_t>(),
                .shm_bytes = std::uint64_t{1} << 30,
                .shm_shared = true,
                .rdma_devices = {"mlx5_0"},
                .peer_memory = std::vector<std::string>{"nvidia_peermem"},
                .dma_buf = false};
  Fact<Health> health = Health{.ports = std::vector<FabricPort>()};
  Fact<Libraries> libraries;
  Policy policy;
};

}  // namespace rankscope::test
