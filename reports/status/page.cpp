#include <algorithm>
#include <array>

#include "rankscope/text.hpp"
#include "reports/assets.hpp"
#include "reports/html/parts.hpp"
#include "reports/phrases.hpp"
#include "reports/status/sections.hpp"
#include "reports/status/status.hpp"

namespace rankscope::reports {
namespace {

std::string_view headline(const Checkup& checkup) {
  constexpr std::array states{"is fit for jobs", "is degraded", "is not fit for jobs", "could not be checked"};
  return checkup.overdue ? "is no longer being checked" : states.at(static_cast<std::size_t>(checkup.verdict()));
}

Markup node_banner(const Checkup& checkup, const std::string& host) {
  const Markup detail = checkup.overdue ? markup("The next check is overdue. All below is out of date.")
                                        : markup("{} · <a href='#checks'>{}</a>", describe_findings(checkup.node),
                                                 describe_checks(checkup.node));
  // The script puts the template in the banner's place once the server stops answering.
  return markup(
      "<div id='node' class='card verdict {}' role='status'>{}<dl class='facts'>"
      "<div><dt>Last check</dt><dd>{} <span id='age' data-finished='{:.0f}' aria-live='off'></span></dd></div>"
      "<div><dt>Pause between checks</dt><dd>{:g} s</dd></div></dl></div><template id='no-answer'>{}</template>",
      name_of(checkup.verdict()),
      html::verdict_lead(checkup.verdict(), fmt::format("{} {}", host, headline(checkup)), detail),
      status::time_of(checkup.finished), checkup.finished_seconds, checkup.interval_seconds,
      html::verdict_lead(Verdict::incomplete, fmt::format("The daemon on {} does not answer", host),
                         markup("This page keeps asking. All below is out of date.")));
}

bool has_trouble(const StepStatus& step) {
  return std::ranges::any_of(step.findings,
                             [](const JobFinding& finding) { return finding.severity > Severity::note; });
}

Markup jobs_banner(const std::vector<JobStatus>& jobs) {
  const auto count_jobs = [&](const auto& test) {
    return std::ranges::count_if(jobs, [&](const JobStatus& job) { return std::ranges::any_of(job.steps, test); });
  };
  const auto troubled = count_jobs(has_trouble);
  const auto unread = count_jobs(&StepStatus::was_missed);
  std::vector<std::string> parts;
  parts.insert(parts.end(), troubled > 0 ? 1 : 0, fmt::format("{} with problems", troubled));
  parts.insert(parts.end(), unread > 0 ? 1 : 0, fmt::format("{} not read", unread));
  if (parts.empty()) {
    parts.emplace_back(jobs.empty() ? "none found on this node" : "no problems found");
  }
  const char* const tone = unread > 0 || jobs.empty() ? "unknown" : "pass";
  return markup("<div id='job-summary' class='card verdict {}'><h2>{}</h2><p class='state'>{}</p></div>",
                troubled > 0 ? "warn" : tone, jobs.empty() ? "Slurm jobs" : counted(jobs.size(), "job"),
                join(parts, ", "));
}

}  // namespace

std::string render_status_page(const Checkup& checkup) {
  const Report& report = checkup.node;
  const std::string& host = report.snapshot.nodes.at(0).host;
  const Markup sections = html::section("findings", "Findings about the node", html::findings_section(report)) +
                          html::section("hardware", "Hardware", status::hardware_section(checkup)) +
                          html::section("jobs", "Jobs", status::jobs_section(checkup)) +
                          html::section("history", "Recent changes", status::history_section(checkup)) +
                          html::section("checks", "Checks of the node", html::coverage_section(report));
  return html::whole_page(
      {.title = fmt::format("{}: {}", name_of(checkup.verdict()), host),
       .navigation =
           markup(R"(<nav aria-label="Other forms"><a href="report.json">JSON</a><a href="metrics">Metrics</a></nav>)"),
       .main = markup("<main class='{}' data-host='{}'>\n<div class='banners'>{}{}</div>\n{}</main>",
                      checkup.overdue ? "stale" : "", host, node_banner(checkup, host), jobs_banner(checkup.jobs),
                      sections),
       .footer = markup("rankscope {} daemon. This page updates itself.", report.snapshot.run.version),
       .updates_itself = true,
       .style = status_style,
       .script = status_script});
}

}  // namespace rankscope::reports
