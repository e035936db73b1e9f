#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ranges>

#include "analysis/avoidance.hpp"
#include "rankscope/text.hpp"
#include "reports/html/parts.hpp"
#include "reports/phrases.hpp"

namespace rankscope::reports::html {
namespace {

constexpr std::size_t most_findings = 200;
constexpr std::size_t most_notes = 40;
constexpr std::size_t most_faults = 8;
constexpr std::size_t longest_text = 4000;

std::string capitalised(std::string text) {
  if (!text.empty()) {
    text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  }
  return text;
}

/// What the verdict rests on, since a page is often read by someone who did not make it.
Markup basis_of(const Run& run) {
  static const std::map<Origin, std::pair<std::string_view, std::string_view>> bases{
      {Origin::check, {"Check before the run", "rankscope ran its own tests, and not the program."}},
      {Origin::what_if, {"What-if", "Nothing was launched or measured. The placement and the nodes come from files."}},
      {Origin::libs,
       {"Libraries only", "Files were read. Nothing was launched, and no placement or transfer was checked."}},
      {Origin::node, {"One node", "Its hardware and drivers were checked. No job was launched."}},
      {Origin::watch, {"Running job", "It was looked at from outside. No transfer was tested."}},
      {Origin::run, {"The job's own run", "It was sampled from outside. No transfer was tested."}}};
  Markup basis;
  if (const auto found = bases.find(run.origin); found != bases.end()) {
    basis = markup("<p class='basis'><b>{}</b> {}</p>", found->second.first, found->second.second);
  }
  if (run.redacted) {
    basis += markup(
        "<p class='basis'><b>Redacted</b> Hosts, users, paths and addresses have other names, also in the "
        "suggested commands.</p>");
  }
  return basis;
}

Markup run_facts(const Snapshot& snapshot) {
  std::size_t ranks = 0;
  for (const Node& node : snapshot.nodes) {
    ranks += node.ranks.size();
  }
  const Run& run = snapshot.run;
  const bool has_hosts = run.origin != Origin::what_if;
  const bool names_host = has_hosts && snapshot.nodes.size() == 1;
  const std::array<std::pair<std::string_view, std::string>, 7> facts{{
      {"Job", run.job.id},
      {names_host ? "Host" : "Nodes", names_host ? snapshot.nodes.front().host : std::to_string(snapshot.nodes.size())},
      {"Ranks", ranks > 0 ? std::to_string(ranks) : ""},
      {has_hosts ? "Launcher" : "Lines written for",
       std::string(run.job.launcher == Launcher::none ? "" : name_of(run.job.launcher))},
      {"MPI", snapshot.mpi ? describe_mpi(*snapshot.mpi) : ""},
      {"Program", shorten(run.app, 200)},
      {"Checked", run.started},
  }};
  Markup list;
  for (const auto& [name, value] : facts) {
    list += value.empty() ? Markup() : markup("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  }
  return markup("<dl class='facts'>{}</dl>", list);
}

Markup how_it_stopped(const Snapshot& snapshot) {
  constexpr std::array marks{"○", "✕", "✓", "✕"};
  constexpr std::array states{"not started", "not finished", "done", "failed"};
  Markup stages;
  for (const Stage& stage : snapshot.stages) {
    const auto state = static_cast<std::size_t>(stage.state);
    stages += markup("<li class='{}'>{} {} <small>{}</small></li>", name_of(stage.state), marks.at(state), stage.name,
                     states.at(state));
  }
  Markup faults;
  for (const Fault& fault : snapshot.faults | std::views::take(most_faults)) {
    faults += markup("<li>{}</li>", shorten(describe_fault(snapshot, fault), longest_text));
  }
  if (faults.empty()) {
    faults = markup("<li>No rank lived to say why: this report was written ahead of the stage.</li>");
  }
  return markup("<ol class='stages'>{}</ol><ul class='faults'>{}</ul>{}", stages, faults,
                left_out(snapshot.faults.size(), most_faults, "faults"));
}

Markup fix_of(const Finding& finding) {
  if (finding.help.empty()) {
    return {};
  }
  const Markup fix =
      finding.help_is_command
          ? command_box(finding.help)
          : markup("<div class='copyable'><span>{}</span><button class='copy' hidden>Copy</button></div>",
                   prose(finding.help));
  return markup("<div class='fix'><b>Fix</b>{}</div>", fix);
}

Markup finding_card(const Finding& finding) {
  Markup notes;
  for (const std::string& note : finding.notes | std::views::take(most_notes)) {
    notes += markup("<li>{}</li>", prose(shorten(note, longest_text)));
  }
  const std::string place = describe_place(finding, 300);
  return markup(
      "<article class='card finding {0}'><h3><span class='tag'>{1} {0}{2}</span> {3}</h3>"
      "<p class='aside'>{4}{5}<code>rankscope explain {6}</code></p><ul>{7}</ul>{8}{9}</article>\n",
      name_of(finding.severity), mark_of(finding.severity), finding.accepted ? ", accepted" : "",
      prose(shorten(finding.message, longest_text)), place, place.empty() ? "" : " · ", finding.rule, notes,
      left_out(finding.notes.size(), most_notes, "notes"), fix_of(finding));
}

}  // namespace

Markup verdict_banner(const Report& report) {
  const bool stopped = report.verdict == Verdict::incomplete;
  const std::string findings = describe_findings(report);
  const Markup lead =
      verdict_lead(report.verdict, capitalised(stopped ? describe_stop(report.snapshot) : findings),
                   markup("{}<a href='#checks'>{}</a>", stopped ? findings + " · " : "", describe_checks(report)));
  return markup("<div class='card verdict {}'>{}{}{}{}</div>", name_of(report.verdict), lead,
                stopped ? how_it_stopped(report.snapshot) : Markup(), basis_of(report.snapshot.run),
                run_facts(report.snapshot));
}

Markup findings_section(const Report& report) {
  Markup cards;
  for (const Finding& finding : report.findings | std::views::take(most_findings)) {
    cards += finding_card(finding);
  }
  cards += left_out(report.findings.size(), most_findings, "findings");
  if (!report.exclude.empty()) {
    const analysis::Avoidance avoid = analysis::how_to_avoid(report.snapshot, report.exclude);
    cards += card(fmt::format("Keep the next job off {}", counted(report.exclude.size(), "host")),
                  avoid.is_option ? command_box(avoid.words) : markup("<p>{}</p>", avoid.words));
  }
  return cards;
}

}  // namespace rankscope::reports::html
