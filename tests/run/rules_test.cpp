#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "analysis/times.hpp"
#include "app/run/node_merge.hpp"
#include "knowledge/frames.hpp"
#include "probes/live/frame_names.hpp"
#include "probes/live/rank_record.hpp"
#include "probes/topology/topology.hpp"
#include "reports/render.hpp"
#include "reports/saved.hpp"
#include "rules/judge.hpp"
#include "tests/support/findings.hpp"
#include "tests/support/shapes.hpp"
#include "tests/support/shell.hpp"

namespace rankscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// One node of a healthy job of 100 s, with two ranks beside their GPUs.
Snapshot node_of_job(int index, int nodes) {
  static const Fact<Topology> topology = [] {
    const Sandbox sandbox;
    return to_fact(probes::load_topology(sandbox.write("node.xml", shape_xml(four_gpu_shape()))));
  }();
  std::vector<RankFacts> ranks;
  for (const Gpu& gpu : std::span(*topology->gpus).first(2)) {
    const std::uint64_t bytes = (1 << 30) + index;
    ranks.push_back({.cpus = gpu.cpus,
                     .visible = std::vector<GpuId>{{gpu.pci}},
                     .in_use = {{gpu.pci}},
                     .busy_threads = 1,
                     .resident = {{gpu.numa.first(), bytes}}});
  }
  Snapshot node = make_snapshot({.origin = Origin::run, .job = {.tasks = 2 * nodes}, .command = {"app"}},
                                {.node = {.host = "n" + std::to_string(index), .ranks = {2 * index, 2 * index + 1}},
                                 .topology = topology,
                                 .layout = make_layout(ranks, {})});
  const RankProfile profile{
      .times = {.compute = 50, .mpi = 50}, .has_mpi = true, .busy_seconds = 100, .queued_seconds = 0.0};
  const LiveRank rank{.threads = {{ranks[0].cpus, 1, 1}}, .profile = profile, .end = RankEnd{.at = 1000}};
  node.live = {.gpus_in_use = 2, .ranks = {rank, rank}, .stall_seconds = 300};
  node.live->timeline.add(900.0 + index % 50, profile.times);
  return node;
}

Snapshot job_of(int nodes) {
  app::NodeMerge merge(node_of_job(0, nodes).run);
  for (int index = 0; index < nodes; ++index) {
    merge.add(app::encode_node(node_of_job(index, nodes)));
  }
  return merge.take().value();
}

class RunningJob : public testing::Test {
 protected:
  LiveRank& rank(int number) { return job.live->ranks.at(number); }
  RankProfile& profile(int number) { return *rank(number).profile; }
  /// "severity ranks" of each of the rule's findings.
  std::string found(std::string_view rule) {
    std::string text;
    for (const Finding& finding : findings_of(rules::judge(job), rule)) {
      text += std::string(name_of(finding.severity)) + ' ' + finding.ranks.str();
      last = finding;
    }
    return text;
  }
  void let_all_wait(RankState state, double seconds) {
    for (LiveRank& one : job.live->ranks) {
      one.end.reset();
      one.profile->wait = {{state, "MPI_Recv", "main", seconds}, 500};
    }
  }

  Snapshot job = job_of(3);
  Finding last;
};

TEST_F(RunningJob, PassesWhenHealthyAndIsStoredOnceForLikeNodes) {
  const Report report = rules::judge(job);
  for (const char* rule : {"rank-crashed", "rank-killed", "job-stalled", "rank-straggler", "cpu-oversubscribed"}) {
    EXPECT_TRUE(passed(report, rule)) << rule;
  }
  EXPECT_EQ(job.layouts.size(), 1);
  ASSERT_EQ(report.analysis.times.size(), 1);
  EXPECT_EQ(report.analysis.times[0].ranks.str(), "0-5");
  EXPECT_EQ(reports::render_json(rules::judge(reports::parse_report(reports::render_json(report)).value().snapshot)),
            reports::render_json(report));
}

TEST_F(RunningJob, ThePageSaysThatItListsTheProcessesOfOneNode) {
  EXPECT_THAT(reports::render_html(rules::judge(job)), HasSubstr("Showing 2 of 6 ranks, those of n0;"));
  EXPECT_THAT(reports::render_html(rules::judge(job_of(1))), testing::Not(HasSubstr("ranks, those of")));
}

TEST_F(RunningJob, PassesNothingThatNeedsStacksWithoutThem) {
  std::ranges::for_each(job.live->ranks, [](LiveRank& one) {
    one.profile = RankProfile{{.compute = 100}, "tracing is forbidden", true};
  });
  const Report report = rules::judge(job);
  EXPECT_TRUE(not_checked(report, "rank-straggler"));
  rank(2).end.reset();
  EXPECT_TRUE(not_checked(rules::judge(job), "job-stalled"));
  profile(3).times = {.compute = 1, .asleep = 99};
  EXPECT_EQ(found("rank-straggler"), "warning 3");
}

TEST_F(RunningJob, AStragglerIsTiedToWhatSlowsIt) {
  profile(3).times = {.compute = 70, .mpi = 30};
  EXPECT_EQ(found("rank-straggler"), "");
  profile(3).times = {.gpu = 98, .mpi = 2};
  EXPECT_EQ(found("rank-straggler"), "warning 3");
  EXPECT_EQ(last.message, "5 ranks spend 50% of their time waiting for rank 3");
  EXPECT_THAT(last.hardware, IsEmpty());

  const PciAddress gpu = job.layouts[0]->ranks[1].in_use[0].pci;
  job.live->gpus = {{.host = "n1", .pci = gpu, .throttled_share = 0.9, .slowdowns = {"thermal"}, .throttled_mhz = 210}};
  found("rank-straggler");
  EXPECT_THAT(last.notes.at(1), HasSubstr("slowed to 210 MHz (thermal)"));
  EXPECT_THAT(last.hardware, ElementsAre(Hardware{"n1", gpu.str()}));

  job.live->gpus.clear();
  profile(2).times = profile(3).times;
  EXPECT_EQ(found("rank-straggler"), "warning 2-3");
  EXPECT_THAT(last.notes.back(), HasSubstr("all the ranks of n1"));
  profile(0).times = profile(1).times = profile(3).times;
  EXPECT_EQ(found("rank-straggler"), "");  // more than half
}

// HPCC runs some of its tests on one rank alone.
TEST(Stragglers, NeedAWiderGapInAShortRun) {
  Snapshot job = job_of(1);
  job.live->ranks[0].profile->times = {.compute = 1.32, .mpi = 1.12};
  job.live->ranks[1].profile->times = {.compute = 2.01, .mpi = 0.44};
  EXPECT_TRUE(passed(rules::judge(job), "rank-straggler"));
  job.live->ranks[0].profile->times = {.compute = 132, .mpi = 112};
  job.live->ranks[1].profile->times = {.compute = 201, .mpi = 44};
  EXPECT_EQ(findings_of(rules::judge(job), "rank-straggler").size(), 1U);
}

TEST(SamplingError, FollowsTheRateOfEachPhase) {
  EXPECT_NEAR(analysis::sampling_error(2), 0.5 / std::sqrt(40), 1e-9);
  EXPECT_NEAR(analysis::sampling_error(100), 0.5 / std::sqrt(1000), 1e-4);
  EXPECT_NEAR(analysis::sampling_error(1e5), 0.5 / std::sqrt(2.5e5), 1e-5);
}

TEST(Stragglers, AreNotMadeUpByTheNoiseOfSampling) {
  std::mt19937 random(13);
  Snapshot job = job_of(500);
  for (const int later_samples : {0, 30, 480}) {
    for (const double share : {0.1, 0.5, 0.9}) {
      for (LiveRank& rank : job.live->ranks) {
        const double in_mpi = std::binomial_distribution(40, share)(random) / 20.0 +
                              std::binomial_distribution(later_samples, share)(random) / 10.0;
        rank.profile->times = {.compute = 2 + later_samples / 10.0 - in_mpi, .mpi = in_mpi};
      }
      EXPECT_TRUE(passed(rules::judge(job), "rank-straggler")) << later_samples << " later samples of " << share;
    }
  }
}

TEST_F(RunningJob, ACallThatReturnsBecauseTheJobWasEndedIsNoProgress) {
  let_all_wait(RankState::mpi, 400);
  profile(1).earlier_wait = std::exchange(profile(1).wait, {});
  EXPECT_EQ(found("job-stalled"), "note 0-5");
  rank(0).end = RankEnd{.kind = EndKind::killed, .at = 900, .cause = KillCause::stall};
  EXPECT_EQ(found("job-stalled"), "error 0-5");
  rank(0).end = RankEnd{.kind = EndKind::killed, .at = 2000, .cause = KillCause::time_limit};
  EXPECT_EQ(found("job-stalled"), "note 0-5");
}

TEST(RankRecord, KeepsTheWaitThatADeadlySignalEnded) {
  const auto wait_if_killed_at = [](double time) {
    probes::RankRecord record;
    const probes::FrameNames names;
    record.add({.samples = {{.seconds = 80}}, .wait = Wait{{.seconds = 80}, 100}}, names, 300);
    record.add({}, names, 300);
    record.finish({.kind = EndKind::killed, .at = time});
    return record.summary().profile->wait.value_or(Wait()).call.seconds;
  };
  EXPECT_EQ(wait_if_killed_at(180.5), 80);
  EXPECT_EQ(wait_if_killed_at(190), 0);
}

TEST_F(RunningJob, AStallNamesThoseOutsideMpiAndNeedsEveryRank) {
  let_all_wait(RankState::mpi, 299);
  EXPECT_EQ(found("job-stalled"), "");
  let_all_wait(RankState::mpi, 301);
  EXPECT_EQ(found("job-stalled"), "error 0-5");
  profile(4).wait->call.state = RankState::asleep;
  EXPECT_EQ(found("job-stalled"), "error 4");
  job.live->gpus = {{.is_busy = true}};
  EXPECT_EQ(found("job-stalled"), "warning 4");
  profile(1).wait.reset();
  EXPECT_EQ(found("job-stalled"), "");
  rank(1).end = RankEnd();
  EXPECT_EQ(found("job-stalled"), "warning 4");
  job.run.job.tasks = 8;
  EXPECT_EQ(found("job-stalled"), "");
}

TEST_F(RunningJob, AStallThatEndedOrASuspendedJobIsANote) {
  let_all_wait(RankState::asleep, 400);
  std::ranges::for_each(job.live->ranks, [](LiveRank& one) { one.profile->wait->stopped = true; });
  EXPECT_EQ(found("job-stalled"), "note 0-5");
  let_all_wait(RankState::mpi, 400);
  std::ranges::for_each(job.live->ranks,
                        [](LiveRank& one) { std::swap(one.profile->wait, one.profile->earlier_wait); });
  EXPECT_EQ(found("job-stalled"), "note 0-5");
  profile(0).earlier_wait->since = 0;
  EXPECT_EQ(found("job-stalled"), "");
}

TEST_F(RunningJob, OnlyTheFirstFailureIsBlamed) {
  std::ranges::for_each(job.live->ranks,
                        [](LiveRank& one) { one.end = {.kind = EndKind::killed, .at = 1000, .signal = "SIGTERM"}; });
  EXPECT_EQ(found("rank-killed"), "error 0-5");
  rank(4).end = {.kind = EndKind::crashed, .at = 1000.1, .signal = "SIGSEGV"};  // by its own host's clock
  EXPECT_EQ(found("rank-crashed") + found("rank-killed"), "error 4");
  rank(1).end = {.kind = EndKind::killed, .at = 999, .signal = "SIGKILL", .cause = KillCause::memory_limit};
  EXPECT_EQ(found("rank-crashed") + found("rank-killed"), "error 1");
  EXPECT_EQ(last.message, "rank 1 was killed by the kernel, as memory ran out");
}

TEST_F(RunningJob, ACrashOnGpuMemoryBlamesMpiOnlyWithinMpi) {
  job.mpi = Mpi{.family = MpiFamily::open_mpi, .version = "4.1.6", .settings = {{"opal_built_with_cuda_support", "0"}}};
  rank(1).end = {.kind = EndKind::crashed, .signal = "SIGSEGV", .address = 1UL << 40, .in_gpu_memory = true};
  EXPECT_TRUE(not_checked(rules::judge(job), "mpi-not-gpu-aware"));
  rank(1).end->call = {RankState::mpi, "MPI_Isend", "main"};
  EXPECT_EQ(found("mpi-not-gpu-aware"), "error 1");
  EXPECT_EQ(last.help, "load an MPI that was built with --with-cuda");
}

TEST_F(RunningJob, ThreadsThatWaitForACoreAreAWarning) {
  profile(5).queued_seconds = 10.0;
  EXPECT_EQ(found("cpu-oversubscribed"), "");
  profile(5).queued_seconds = 50.0;
  EXPECT_EQ(found("cpu-oversubscribed"), "warning 5");
}

TEST_F(RunningJob, UnboundRanksWithTooManyThreadsAreFoundBeforeTheRunToo) {
  job.live.reset();
  job.run.origin = Origin::check;
  Layout& layout = *job.layouts[0];
  layout.ranks[0].cpus = layout.ranks[1].cpus = {0, 1};
  layout.env["OMP_NUM_THREADS"] = "1";
  EXPECT_TRUE(passed(rules::judge(job), "cpu-oversubscribed"));
  layout.env["OMP_NUM_THREADS"] = "2";
  EXPECT_EQ(found("cpu-oversubscribed"), "warning 0-5");
}

TEST(Timeline, KeepsAllTheTimeInABoundedNumberOfSteps) {
  std::mt19937 random(5);
  std::array<Timeline, 2> nodes;
  for (int sample = 0; sample < 4000; ++sample) {
    nodes.at(sample % 2)
        .add(1.8e9 + std::uniform_real_distribution(-1.0, 1.0)(random) * sample * (sample % 2 == 0 ? 1 : 30),
             {.mpi = 1});
  }
  nodes[0].add(nodes[1]);
  Times all;
  std::ranges::for_each(nodes[0].steps, [&](const Times& step) { all += step; });
  EXPECT_EQ(all.mpi, 4000);
  EXPECT_LE(nodes[0].steps.size(), 96);
}

TEST(FrameNames, AreThoseThatAProgrammerWrote) {
  for (const char* symbol :
       {"PMPI_Allreduce", "pmpi_allreduce__", "MPI_ALLREDUCE", "mpi_allreduce_f08ts_", "ompi_allreduce_f"}) {
    EXPECT_EQ(knowledge::mpi_call_of(symbol), "MPI_Allreduce") << symbol;
  }
  EXPECT_EQ(knowledge::mpi_call_of("ompi_request_default_wait"), "");
  EXPECT_EQ(knowledge::code_of("libmpir.so.23"), knowledge::Code::application);
  EXPECT_EQ(probes::readable_name("_ZN2ns6SolverIdE4stepIiEEvT_.cold"), "ns::Solver::step");
  EXPECT_EQ(probes::readable_name("_ZN12_GLOBAL__N_15sweepEv"), "sweep");
}

}  // namespace
}  // namespace rankscope::test
