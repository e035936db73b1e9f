#include <gmock/gmock.h>

#include "reports/migration.hpp"
#include "reports/render.hpp"
#include "rules/judge.hpp"
#include "tests/support/findings.hpp"
#include "tests/transfers/cluster.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Finding only(const Snapshot& snapshot, const Policy& policy = {}) {
  return only_finding(rules::judge(snapshot, policy), "transfer-slow");
}

bool passes(const Snapshot& snapshot, const Policy& policy = {}) {
  return passed(rules::judge(snapshot, policy), "transfer-slow");
}

Policy against(const Snapshot& baseline) { return {.baseline = std::make_shared<Snapshot>(baseline)}; }

Measurement reference(Scope scope, double median, double spread = 0) {
  return {Path::gpu_aware, scope, 0, 1, large_message_bytes, false, {median, spread, 5}};
}

/// Four nodes of one rank, each of which has sent to the next.
Snapshot ring_at(double gb_per_s, bool rated = false) {
  Snapshot snapshot = healthy_cluster(4, 1, rated);
  for (const int first : {0, 1}) {
    snapshot.transfers.rounds.push_back({Path::gpu_aware,
                                         Scope::inter_node,
                                         large_message_bytes,
                                         false,
                                         {{first, first + 1, gb_per_s}, {first + 2, (first + 3) % 4, gb_per_s}}});
  }
  return snapshot;
}

/// As `node --level full` finds four GPUs, with the given speed between the first two.
Snapshot matrix(double first_link, double others = 90) {
  Snapshot snapshot = healthy_cluster(1, 4);
  snapshot.run.origin = Origin::node;
  for (const Device& from : snapshot.systems[0]->devices) {
    for (const Device& to : snapshot.systems[0]->devices) {
      if (from.id != to.id) {
        snapshot.transfers.peer_copies.push_back(
            {0, from.id, to.id, true, {from.id.pci.bus + to.id.pci.bus == 2 ? first_link : others}});
      }
    }
  }
  return snapshot;
}

TEST(Speed, TheLimitFollowsTheSpreadUnlessTheSiteSetsIt) {
  Snapshot snapshot = healthy_cluster(1, 2);
  Policy policy{.expected_gb_per_s = {{"gpu-aware/intra-node", 50}}};
  snapshot.transfers.bandwidths = {reference(Scope::intra_node, 30, 3)};
  EXPECT_TRUE(passes(snapshot, policy));
  snapshot.transfers.bandwidths = {reference(Scope::intra_node, 30, 0.3)};
  EXPECT_THAT(only(snapshot, policy).notes.at(0), HasSubstr("30 GB/s; the site expects 50"));
  policy.thresholds.slow_fraction = 0.5;
  EXPECT_TRUE(passes(snapshot, policy));
}

TEST(Speed, OnePairAloneIsNotChecked) {
  Snapshot snapshot = healthy_cluster(2, 1);
  snapshot.transfers.bandwidths = {reference(Scope::inter_node, 3)};
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "transfer-slow"));
}

TEST(Speed, AHostOfUnknownHealthIsNotChecked) {
  Snapshot snapshot = ring_at(24);
  EXPECT_TRUE(passes(snapshot));
  snapshot.healths.emplace_back();
  snapshot.nodes[2].health = 1;
  EXPECT_TRUE(not_checked(rules::judge(snapshot), "transfer-slow"));
}

TEST(Speed, RoundsMeetTheSiteTheBaselineAndTheReferencePair) {
  Snapshot slow = ring_at(4);
  EXPECT_TRUE(passes(slow, {.expected_gb_per_s = {{"gpu-aware/inter-node", 5}}}));
  EXPECT_THAT(only(slow, {.expected_gb_per_s = {{"gpu-aware/inter-node", 24}}}).hardware, testing::IsEmpty());
  EXPECT_TRUE(passes(slow, against(ring_at(4.4))));
  EXPECT_THAT(only(slow, against(ring_at(24))).notes.at(0), HasSubstr("the baseline has 24"));
  slow.transfers.bandwidths = {reference(Scope::inter_node, 8)};
  EXPECT_TRUE(passes(slow));
  slow.transfers.bandwidths = {reference(Scope::inter_node, 24)};
  EXPECT_THAT(only(slow).notes.at(0), HasSubstr("the reference pair"));
}

TEST(Speed, NcclsPairsOverSocketsNeedNotMatchOnePairAlone) {
  Snapshot snapshot = ring_at(4);
  Transfers& transfers = snapshot.transfers;
  transfers.bandwidths = {reference(Scope::inter_node, 24)};
  transfers.bandwidths[0].path = transfers.rounds[0].path = transfers.rounds[1].path = Path::ccl;
  transfers.traffic = {.payload_bytes = 1 << 30, .tcp_bytes = 1 << 30};
  EXPECT_THAT(only(snapshot).notes.at(0), HasSubstr("the reference pair")) << "only MPI used TCP";
  transfers.traffic.reset();
  transfers.ccl_routes = {{Scope::inter_node, {CclTransportKind::socket}, {0, 1, 2, 3}}};
  EXPECT_TRUE(passes(snapshot));
}

TEST(Speed, ALatencyMayGrowByAFewHops) {
  const auto with_latency = [](double microseconds) {
    Snapshot snapshot = healthy_cluster(2, 1);
    snapshot.transfers.latencies = {{Path::host, Scope::inter_node, 0, 1, 8, false, {microseconds}}};
    return snapshot;
  };
  EXPECT_TRUE(passes(with_latency(3.5), against(with_latency(1.2))));
  EXPECT_THAT(only(with_latency(12), against(with_latency(1.2))).notes.at(0), HasSubstr("12 us; the baseline has 1.2"));
  EXPECT_THAT(only(with_latency(12), {.expected_microseconds = {{"host/inter-node", 2}}}).notes.at(0),
              HasSubstr("expects 2"));
}

TEST(Speed, SharedMemoryHasNoPeers) {
  Snapshot snapshot = healthy_cluster(4, 2);
  snapshot.transfers.rounds = {
      {Path::host, Scope::intra_node, large_message_bytes, false, {{0, 1, 9}, {2, 3, 9}, {4, 5, 9}, {6, 7, 1}}}};
  EXPECT_THAT(findings_of(rules::judge(snapshot), "transfer-slow"), testing::IsEmpty());
  snapshot.transfers.rounds[0].path = Path::gpu_aware;
  EXPECT_EQ(only(snapshot).ranks, (IdSet{6, 7}));
}

TEST(Copies, ASlowGpuIsBlamedUnlessItSharesASwitch) {
  Snapshot snapshot = healthy_cluster(1, 4);
  snapshot.transfers.host_copies = {{0, {25}, {25}}, {1, {25}, {25}}, {2, {11}, {25}}, {3, {11}, {25}}};
  EXPECT_EQ(only(snapshot).hardware, (std::vector<Hardware>{{"n0", "0000:04:00.0"}, {"n0", "0000:06:00.0"}}));
  std::vector<Gpu>& gpus = *snapshot.topologies[0]->gpus;
  gpus[2].bridges = gpus[3].bridges = {{.bus = 99}};
  EXPECT_TRUE(passes(snapshot));
}

TEST(Copies, AHostIsNotBlamedForItsRanksPlacement) {
  Snapshot snapshot = healthy_cluster(4, 3);
  for (int rank = 0; rank < 12; ++rank) {
    snapshot.transfers.host_copies.push_back({rank, {rank < 3 ? 12.0 : 25.0}, {25}});
  }
  EXPECT_EQ(only(snapshot).hosts, std::vector<std::string>{"n0"});
  snapshot.layouts.push_back(snapshot.layouts[0]);
  std::vector<RankFacts>& ranks = snapshot.layouts.back()->ranks;
  std::swap(ranks[0].visible, ranks[1].visible);
  snapshot.nodes[0].layout = 1;
  EXPECT_TRUE(passes(snapshot));
}

TEST(Copies, RanksThatShareAGpuAreJudgedByTheirSum) {
  Snapshot snapshot = healthy_cluster(1, 2);
  snapshot.layouts[0]->ranks[1].visible = snapshot.layouts[0]->ranks[0].visible;
  snapshot.transfers.host_copies = {{0, {27}, {27}}, {1, {27}, {27}}};
  const Policy policy = against(snapshot);
  EXPECT_TRUE(passes(snapshot, policy));
  snapshot.transfers.host_copies = {{0, {8}, {8}}, {1, {8}, {8}}};
  EXPECT_EQ(only(snapshot, policy).ranks, (IdSet{0, 1}));
}

TEST(Copies, ThoseFromBesideTheGpuAreNamedAsCopies) {
  Snapshot snapshot = healthy_cluster(1, 1);
  snapshot.transfers.best_host_copies = {{0, {27}, {27}}};
  const Policy policy = against(snapshot);
  snapshot.transfers.best_host_copies = {{0, {8}, {27}}};
  const Finding finding = only(snapshot, policy);
  EXPECT_EQ(finding.cause, "host copies");
  EXPECT_THAT(finding.notes.at(0), HasSubstr("best-to-device: 8 GB/s; the baseline has 27"));
}

TEST(Copies, TheMedianOfTwoGpusLiesBetweenThem) {
  Snapshot snapshot = healthy_cluster(1, 2, true);
  snapshot.transfers.host_copies = {{0, {20}, {20}}, {1, {26}, {26}}};
  EXPECT_THAT(reports::render_text(rules::judge(snapshot)), HasSubstr("23.0 GB/s to the GPU (73% of PCIe)"));
}

TEST(Matrix, MeetsItsPeersTheBaselineAndTheSite) {
  EXPECT_EQ(only(matrix(18)).hardware, (std::vector<Hardware>{{"n0", "0000:00:00.0"}, {"n0", "0000:02:00.0"}}));
  EXPECT_TRUE(passes(matrix(45))) << "a single link among double ones";
  EXPECT_TRUE(passes(matrix(250, 20))) << "a bridge between two";
  Snapshot switched = matrix(45);
  switched.healths[0]->drivers = {{.nvswitch = true}};
  EXPECT_EQ(only(switched).hardware.size(), 2);
  EXPECT_THAT(only(matrix(20, 20), against(matrix(250, 20))).notes.at(0), HasSubstr("the baseline has 250"));
  EXPECT_THAT(only(matrix(20, 20), {.expected_gb_per_s = {{"gpu-to-gpu", 90}}}).notes.at(0), HasSubstr("expects 90"));
}

TEST(Rating, EquallySlowNodesGetAWarningThatBlamesNone) {
  EXPECT_TRUE(passes(ring_at(7, true)));
  Snapshot snapshot = ring_at(5, true);
  EXPECT_THAT(only(snapshot).notes.at(0), HasSubstr("20% of its rating"));
  const Report report = rules::judge(snapshot);
  EXPECT_THAT(report.exclude, testing::IsEmpty());
  EXPECT_THAT(reports::render_text(report), HasSubstr("5.00 GB/s for each pair (20% of the port)"));
  EXPECT_THAT(reports::render_json(report), HasSubstr("\"share_of_rating\":0.2"));
  EXPECT_THAT(reports::render_html(report), HasSubstr("5.00 <small>20%</small>"));
  snapshot.transfers.traffic = {.payload_bytes = 1 << 30, .tcp_bytes = 1 << 30};
  EXPECT_TRUE(passes(snapshot)) << "that is net-tcp-fallback's";
}

TEST(Rating, APortIsSummedOverItsRanks) {
  Snapshot snapshot = healthy_cluster(2, 2, true);
  snapshot.transfers.rounds = {{Path::host, Scope::inter_node, large_message_bytes, false, {{0, 2, 5}, {1, 3, 5}}}};
  EXPECT_EQ(only(snapshot).cause, "inter-node below rating");
  snapshot.topologies[0]->nics->pop_back();
  EXPECT_TRUE(passes(snapshot));
}

TEST(Rating, HoldsOnlyForAGpuThatPcieFeeds) {
  Snapshot snapshot = healthy_cluster(1, 1, true);
  snapshot.transfers.host_copies = {{0, {6}, {25}}};
  EXPECT_EQ(only(snapshot).cause, "host copies below rating");
  snapshot.systems[0]->devices[0].model = "AMD Instinct MI250X";
  EXPECT_THAT(reports::render_text(rules::judge(snapshot)), Not(HasSubstr("PCIe")));
}

TEST(Page, ASendThatCrashedDoesNotWork) {
  Snapshot snapshot = cluster(1, 2);
  snapshot.transfers.awareness = {{.bytes = large_message_bytes}};
  snapshot.faults = {{.activity = Activity{.memory = MemoryKind::pinned, .bytes = large_message_bytes, .receiver = 1}}};
  EXPECT_THAT(reports::render_html(rules::judge(snapshot)), HasSubstr("✓ works"));
  snapshot.faults[0].activity->memory = MemoryKind::device;
  EXPECT_THAT(reports::render_html(rules::judge(snapshot)), AllOf(Not(HasSubstr("✓ works")), HasSubstr("✕ crashed")));
}

TEST(Version1, ASlowHostIsStillNamedFromTheSlowerDirections) {
  Report report{.snapshot = healthy_cluster(4, 1), .policy = {.thresholds = {.slow_fraction = 0.5}}};
  report.snapshot.transfers.rounds = {
      {Path::host, Scope::inter_node, large_message_bytes, false, {{0, 1, 24}, {3, 2, 2}}},
      {Path::host, Scope::inter_node, large_message_bytes, true, {{2, 0, 24}, {1, 3, 2}}}};
  reports::migrate_from_version_1(report);
  EXPECT_FALSE(report.policy.thresholds.slow_fraction);
  EXPECT_EQ(only(report.snapshot).hosts, std::vector<std::string>{"n3"});
}

TEST(Version1, TheCopiesOfANodeNameTheirGpu) {
  Report report{.snapshot = cluster(1, 2)};
  Snapshot& snapshot = report.snapshot;
  snapshot.run.origin = Origin::node;
  snapshot.nodes[0].gpus = {{.id = {.pci = {.bus = 5}}}, {.id = {.pci = {.bus = 7}}}};
  snapshot.transfers.host_copies = {{1, {25}, {25}}};
  reports::migrate_from_version_1(report);
  EXPECT_EQ(snapshot.transfers.host_copies[0].gpu, snapshot.nodes[0].gpus[1].id);
  EXPECT_FALSE(snapshot.transfers.host_copies[0].rank);
}

}  // namespace
}  // namespace rankscope::test
