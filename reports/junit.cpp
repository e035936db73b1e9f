#include <fmt/format.h>

#include <map>

#include "rankscope/text.hpp"
#include "reports/markup.hpp"
#include "reports/phrases.hpp"
#include "reports/render.hpp"

namespace rankscope::reports {
namespace {

/// A test case. `outcome` is the name of its JUnit element: "failure", "error", "skipped", or none if it passed.
struct Case {
  std::string_view outcome;
  std::string message;
  std::string details;
};

std::string details_of(const Finding& finding) {
  std::string text = fmt::format("{}: {}{}\n", label(finding.severity, finding.rule), finding.message,
                                 finding.accepted ? " (accepted)" : "");
  if (const std::string place = describe_place(finding, 1000); !place.empty()) {
    text += fmt::format("  --> {}\n", place);
  }
  for (const std::string& note : finding.notes) {
    text += fmt::format("  note: {}\n", note);
  }
  return text + fmt::format("  help: {}\n", finding.help);
}

/// By rule, so that a CI system can follow each case from one build to the next.
std::map<std::string, Case> cases_of(const Report& report) {
  std::map<std::string, Case> cases;
  for (const std::string& rule : report.passed) {
    cases[rule] = {};
  }
  for (const std::string& rule : report.ignored) {
    cases[rule] = {"skipped", "ignored"};
  }
  for (const std::string& rule : report.not_applicable) {
    cases[rule] = {"skipped", "not applicable"};
  }
  for (const NotChecked& gap : report.not_checked) {
    cases[gap.rule] = {"skipped", "not checked: " + gap.reason};
  }
  for (const Finding& finding : report.findings) {
    Case& own = cases[finding.rule];
    own.details += details_of(finding);
    if (fails(finding, report.policy.fail_on) && own.outcome != "failure") {
      own.outcome = "failure";
      own.message = finding.message;
    }
  }
  Case& run = cases["run-completes"];
  if (report.verdict == Verdict::incomplete) {
    run = {"error", describe_stop(report.snapshot)};
    for (const Fault& fault : report.snapshot.faults) {
      run.details += describe_fault(report.snapshot, fault) + '\n';
    }
  }
  return cases;
}

Markup body_of(const Case& own) {
  if (!own.outcome.empty()) {
    return markup(R"(<{0} message="{1}">{2}</{0}>)", own.outcome, own.message, own.details);
  }
  return own.details.empty() ? Markup() : markup("<system-out>{}</system-out>", own.details);
}

}  // namespace

std::string render_junit(const Report& report) {
  const std::string suite = fmt::format("rankscope.{}", name_of(report.snapshot.run.origin));
  const std::map<std::string, Case> cases = cases_of(report);
  std::map<std::string_view, int> counts;
  Markup body;
  for (const auto& [name, own] : cases) {
    ++counts[own.outcome];
    body += markup("<testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", suite, name, body_of(own));
  }
  const Markup totals = markup(R"(name="{}" tests="{}" failures="{}" errors="{}")", suite, cases.size(),
                               counts["failure"], counts["error"]);
  return markup(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
<testsuite {0} skipped="{1}">
{2}</testsuite>
</testsuites>
)",
                totals, counts["skipped"], body)
      .source;
}

}  // namespace rankscope::reports
