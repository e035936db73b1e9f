#include "rules/judge.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "analysis/analyse.hpp"
#include "analysis/nodes.hpp"
#include "plan/advice.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/fix.hpp"

namespace rankscope::rules {
namespace {

template <class T, class Value>
bool has(const std::vector<T>& values, const Value& value) {
  return std::ranges::find(values, value) != values.end();
}

/// Where hardware is the cause, only the hardware that the earlier report named is excused.
bool is_accepted(const Finding& finding, const Policy& policy) {
  return std::ranges::any_of(policy.accepted, [&](const Finding& earlier) {
    if (earlier.rule != finding.rule || earlier.cause != finding.cause || earlier.severity < finding.severity) {
      return false;
    }
    const std::set<Hardware> known(earlier.hardware.begin(), earlier.hardware.end());
    return std::ranges::all_of(finding.hardware, [&](const Hardware& part) {
      return known.contains(part) || known.contains({.host = part.host});
    });
  });
}

/// `--require` holds only for a rule that found something, or passed.
void fail_requirement(const std::string& missing, Outcome& outcome) {
  outcome.finding(missing.empty() ? "not applicable" : "not checked")
      .severity(Severity::error)
      .say("a required check could not be made")
      .note(missing.empty() ? "the rule does not apply: this job has nothing of its kind" : missing)
      .help("run where the check can be made, or drop it from --require");
}

/// Why the MPI that was tested is not the program's; empty if it is, or may be. Behind a wrapper that was stopped, the
/// launcher's MPI is judged, but it cannot meet a requirement.
std::string why_other_mpi(const Snapshot& snapshot, bool required) {
  const auto was_stopped = [](const Fact<Layout>& layout) {
    return layout && std::ranges::any_of(layout->ranks, [](const RankFacts& rank) { return rank.stopped.has_value(); });
  };
  if (!snapshot.mpi || snapshot.mpi->chosen_by == MpiSource::option) {
    return {};
  }
  return required && std::ranges::any_of(snapshot.layouts, was_stopped) ? "the program was not reached"
                                                                        : snapshot.mpi->not_borrowed;
}

void apply(const RuleGroup& group, const Rule& rule, const Subject& subject, Report& report, IdSet& excluded) {
  const bool required = subject.demands(rule.id);
  Outcome outcome(subject.snapshot, subject.analysis, rule.severity);
  const bool is_gathered = rule.commands().contains(subject.snapshot.run.origin);
  if (const std::string why = is_gathered && group.judges_mpi ? why_other_mpi(subject.snapshot, required) : "";
      !why.empty()) {
    outcome.not_checked("the program's own MPI could not be tested: " + why);
  } else if (is_gathered) {
    rule.check(subject, outcome);
  } else if (required) {
    outcome.not_checked("this command does not gather the rule's facts");
  } else {
    return;
  }
  const std::string missing = outcome.missing();
  if (!missing.empty()) {
    report.not_checked.push_back({std::string(rule.id), missing});
  } else if (outcome.drafts().empty()) {
    (outcome.has_examined() ? report.passed : report.not_applicable).emplace_back(rule.id);
  }
  if (required && (!missing.empty() || (outcome.drafts().empty() && !outcome.has_examined()))) {
    fail_requirement(missing, outcome);
  }
  for (const auto& [cause, draft] : outcome.drafts()) {
    excluded |= draft.excluded_nodes();
    Finding& finding = report.findings.emplace_back(draft.finish(rule.id, cause));
    finding.accepted = is_accepted(finding, subject.policy);
  }
}

Verdict verdict_of(const Report& report) {
  const auto unfinished = [](const Stage& stage) { return stage.state != StageState::done; };
  if (std::ranges::any_of(report.snapshot.stages, unfinished)) {
    return Verdict::incomplete;
  }
  Severity worst = Severity::note;
  for (const Finding& finding : report.findings) {
    worst = finding.accepted ? worst : std::max(worst, finding.severity);
  }
  if (worst == Severity::error) {
    return Verdict::fail;
  }
  return worst == Severity::warning ? Verdict::warn : Verdict::pass;
}

}  // namespace

Report judge(Snapshot snapshot, const Policy& policy) {
  Report report{.snapshot = std::move(snapshot), .policy = policy};
  report.analysis = analysis::analyse(report.snapshot, policy);
  plan::suggest_placements(report.snapshot, report.analysis.classes);
  const Subject subject{report.snapshot, report.analysis, policy};
  IdSet excluded;
  for (const RuleGroup& group : catalog()) {
    for (const Rule& rule : group.rules) {
      if (has(policy.ignored, rule.id)) {
        report.ignored.emplace_back(rule.id);
      } else {
        apply(group, rule, subject, report, excluded);
      }
    }
  }
  placement::fit_lines_to_user(report);
  std::ranges::stable_sort(report.findings, std::greater(), &Finding::severity);
  report.exclude = analysis::hosts_of(report.snapshot, excluded.ids());
  report.verdict = verdict_of(report);
  return report;
}

}  // namespace rankscope::rules
