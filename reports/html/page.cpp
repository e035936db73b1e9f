#include "reports/html/parts.hpp"
#include "reports/render.hpp"

namespace rankscope::reports {
namespace {

struct Section {
  std::string_view id;
  std::string_view title;
  Markup body;
};

std::vector<Section> sections_of(const Report& report) {
  std::vector<Section> sections{
      {"findings", "Findings", html::findings_section(report)},
      {"time", "Time", html::time_section(report)},
      {"placement", report.snapshot.run.origin == Origin::node ? "Hardware" : "Placement",
       html::placement_section(report)},
      {"processes", "Processes", html::live_section(report.snapshot)},
      {"awareness", "GPU-aware MPI", html::awareness_section(report.snapshot)},
      {"speed", "Speed", html::speed_section(report)},
      {"heat", "Heat maps", html::heat_section(report)},
      {"libraries", "Libraries", html::libraries_section(report)},
      {"checks", "Checks", html::coverage_section(report)},
      {"ranks", "Ranks", html::ranks_section(report)},
      {"details", "Details", html::details_section(report)},
  };
  std::erase_if(sections, [](const Section& section) { return section.body.empty(); });
  return sections;
}

}  // namespace

std::string render_html(const Report& report) {
  Markup links;
  Markup body;
  for (const auto& [id, title, content] : sections_of(report)) {
    links += markup("<a href='#{}'>{}</a>", id, title);
    body += html::section(id, title, content);
  }
  const Run& run = report.snapshot.run;
  return html::whole_page(
      {.title = fmt::format("rankscope {}: {}{}", run.job.id.empty() ? name_of(run.origin) : run.job.id,
                            name_of(report.verdict), run.redacted ? " (redacted)" : ""),
       .navigation = markup(R"(<nav aria-label="Sections">{}</nav>)", links),
       .main = markup("<main>\n{}\n{}</main>", html::verdict_banner(report), body),
       .footer =
           markup("rankscope {} {}, {}. <code>rankscope report FILE.json</code> judges and draws a saved run again.",
                  run.version, name_of(run.origin), run.started)});
}

}  // namespace rankscope::reports
