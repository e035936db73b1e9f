#include "rankscope/text.hpp"

#include <gmock/gmock.h>

#include "analysis/speeds.hpp"
#include "reports/diff.hpp"
#include "reports/phrases.hpp"
#include "rules/catalog.hpp"
#include "tests/reports/fixtures.hpp"

namespace rankscope::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(Summary, SaysPlainlyWhenNothingIsWrong) {
  for (const Shape& shape : named_shapes()) {
    EXPECT_THAT(reports::render_text(rules::judge(sample_run({.shape = shape}))),
                HasSubstr("\npass: no problems found"))
        << shape.name;
  }
}

TEST(Summary, ShowsTheMapTheSpeedsAndTheFix) {
  const Report report = rules::judge(sample_run({.level = Level::full, .misplaced = true}));
  EXPECT_THAT(reports::render_text(report),
              AllOf(testing::StartsWith("nid[000001-000002]: 64 cores, 4 NUMA domains, 4 x "), HasSubstr("  far\n"),
                    testing::ContainsRegex("between nodes +2.\\.. GB/s"), HasSubstr("GPU-aware leads from 64 KiB"),
                    HasSubstr("  --> nid[000001-000002], ranks 0-7\n"),
                    HasSubstr("  help: " + report.findings.at(0).help + "\n")));
}

TEST(Summary, FitsOneScreenWhateverTheJobAndLongHasItAll) {
  Report report =
      rules::judge(sample_run({.shape = tiled_shape(), .nodes = 60, .odd_every = 2, .all_different = true}));
  for (int index = 0; index < 300; ++index) {
    report.findings.push_back({.rule = "rule-" + std::to_string(index),
                               .message = std::string(500, 'm'),
                               .notes = {10, std::string(500, 'n')},
                               .help = "fix it"});
  }
  const std::string text = reports::render_text(report);
  EXPECT_LE(split(text, '\n').size(), 40U);
  EXPECT_LE(text.size(), 40U * 120);
  EXPECT_THAT(text, AllOf(HasSubstr("help:"), HasSubstr("more findings"), HasSubstr("--long")));
  EXPECT_THAT(reports::render_text(report, {.whole = true}), AllOf(HasSubstr("[rule-299]"), HasSubstr("not checked[")));
}

TEST(Summary, RanksThatShareAGpuAddUpToItsLink) {
  Snapshot snapshot = sample_run();
  for (HostCopy& copy : snapshot.transfers.host_copies) {
    copy.to_device.median = 10;
    copy.to_host.median = 11;
  }
  EXPECT_THAT(reports::render_text(rules::judge(snapshot)),
              HasSubstr("host copies: 10.0 GB/s to the GPU, 11.0 back\n"));
  std::vector<RankFacts>& ranks = snapshot.layouts.at(0)->ranks;
  ranks.at(1).visible = ranks[0].visible;
  ranks.at(3).visible = ranks[2].visible;
  const Report report = rules::judge(snapshot);
  EXPECT_THAT(reports::render_text(report),
              HasSubstr("host copies: 20.0 GB/s to the GPU, 22.0 back, summed over its ranks"));
  EXPECT_THAT(reports::render_html(report), HasSubstr("<b>22.0</b>"));
}

TEST(Summary, RulesThatLackOneFactAreCountedWithTheReason) {
  Report report = rules::judge(sample_run());
  report.not_checked = {{"a", "no app"}, {"b", "no app"}, {"c", "no app"}, {"d", "no GPU"}};
  EXPECT_THAT(reports::render_text(report), HasSubstr("not checked: d (no GPU), 3 rules (no app)\n"));
  report.not_checked.push_back({"e", "no peer"});
  EXPECT_THAT(reports::render_text(report), HasSubstr("not checked: 3 rules (no app), d, e; --long says why\n"));
}

TEST(Summary, ANoteWithoutEvidenceTakesOneLine) {
  const Report report = rules::judge(sample_run({.shape = cpu_shape(), .nodes = 1}));
  EXPECT_THAT(reports::render_text(report),
              AllOf(HasSubstr("note[gpu-none-visible]"), Not(HasSubstr("for a CPU job"))));
  EXPECT_THAT(reports::render_text(report, {.whole = true}), HasSubstr("for a CPU job"));
}

TEST(Summary, AnOvertakingThatDoesNotLastIsNone) {
  Transfers transfers = sample_run({.level = Level::full}).transfers;
  ASSERT_TRUE(analysis::crossover_bytes(transfers, Scope::intra_node));
  for (Measurement& measured : transfers.bandwidths) {
    measured.figure.median /= measured.path == Path::gpu_aware && measured.bytes == 4 << 20 ? 100 : 1;
  }
  EXPECT_FALSE(analysis::crossover_bytes(transfers, Scope::intra_node));
}

TEST(EveryOutput, KeepsMarkupAndControlCharactersAsText) {
  const Report report = rules::judge(hostile_run(), {.fail_on = FailOn::warning});
  const std::string html = reports::render_html(report);
  const std::string junit = reports::render_junit(report);
  for (const std::string& output :
       {reports::render_text(report), reports::render_text(report, {.whole = true}), reports::render_json(report), html,
        junit, reports::difference_text(reports::compare_runs(rules::judge(sample_run()), report), true, false)}) {
    EXPECT_THAT(output, HasSubstr("onerror"));
    EXPECT_TRUE(printable(output, true) == output);
  }
  EXPECT_THAT(html + junit, Not(HasSubstr("<img")));
  EXPECT_THAT(reports::render_text(report, {.whole = true}), Not(HasSubstr("\nfake")));
}

TEST(Html, StaysSmallWhenEveryNodeDiffers) {
  const auto size = [](int nodes) {
    return reports::render_html(rules::judge(sample_run({.nodes = nodes, .all_different = true}))).size();
  };
  EXPECT_LT(size(400) - size(100), 300U * 400);
}

TEST(Html, CountsTheGpusThatItLeavesOut) {
  Snapshot snapshot = sample_run();
  snapshot.live.emplace();
  snapshot.live->ranks.assign(8, LiveRank{.profile = RankProfile{.times = {.compute = 1}}});
  snapshot.live->gpus.resize(40);
  EXPECT_THAT(reports::render_html(rules::judge(snapshot)), HasSubstr("Showing 32 of 40 GPUs;"));
}

TEST(Explain, NamesRunForTheRulesOfWatch) {
  const Sandbox sandbox;
  EXPECT_THAT(sandbox.run("rankscope explain job-stalled").out, HasSubstr("Applies to: watch, run."));
  EXPECT_THAT(sandbox.run("rankscope explain rank-crashed").out, HasSubstr("Applies to: run."));
}

TEST(Explain, ListsAndDescribesEveryRule) {
  const Sandbox sandbox;
  const std::string index = sandbox.run("rankscope explain").out;
  const std::string reference = sandbox.run("rankscope explain --markdown").out;
  for (const rules::RuleGroup& group : rules::catalog()) {
    for (const rules::Rule& rule : group.rules) {
      EXPECT_THAT(index, HasSubstr("  " + std::string(rule.id) + " "));
      EXPECT_THAT(reference, AllOf(HasSubstr("### " + std::string(rule.id) + "\n"), HasSubstr(std::string(rule.fix))));
    }
  }
  EXPECT_THAT(sandbox.run("rankscope explain gpu-remote").out,
              AllOf(testing::StartsWith("warning[gpu-remote]: "), HasSubstr("When it stays silent")));
  EXPECT_EQ(sandbox.run("rankscope explain no-such-rule").status, 2);
}

TEST(Explain, TheManualsPageOfRulesIsCurrent) {
  const Ran ran = Sandbox().run("rankscope explain --markdown | diff - " + shell_quote(source_path("docs/rules.md")));
  EXPECT_EQ(ran.status, 0) << ran;
}

}  // namespace
}  // namespace rankscope::test
