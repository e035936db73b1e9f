#include "rankscope/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/avoidance.hpp"
#include "reports/phrases.hpp"
#include "reports/render.hpp"
#include "reports/terminal.hpp"
#include "reports/text_tables.hpp"
#include "reports/times.hpp"

namespace rankscope::reports {
namespace {

constexpr std::size_t screen_rows = 40;
constexpr std::size_t screen_columns = 120;
constexpr std::size_t all = std::string::npos;

/// How much of each part is shown.
struct Detail {
  std::size_t classes = all;
  std::size_t ranks = all;     ///< of each class
  std::size_t findings = all;  ///< with their evidence and help
  std::size_t notes = all;     ///< of each finding; also the faults
  std::size_t headlines = 0;   ///< further findings, one line each
  std::size_t width = all;     ///< of a line of evidence
};

/// The first that fits the screen is printed. Fixes are the last thing to go.
constexpr std::array details{
    Detail{3, 16, 8, 12, 0, 400}, Detail{2, 8, 8, 4, 0, 300}, Detail{1, 8, 6, 3, 4, 230}, Detail{1, 4, 6, 2, 4, 230},
    Detail{1, 4, 4, 2, 6, 230},   Detail{1, 0, 4, 1, 6, 230}, Detail{1, 0, 2, 1, 8, 110}, Detail{1, 0, 1, 1, 4, 110},
};

std::size_t rows_on_screen(std::string_view text) {
  std::size_t rows = 0;
  for (const std::string_view line : split(text, '\n')) {
    rows += 1 + line.size() / screen_columns;
  }
  return rows;
}

/// "  note: ...", with further lines under the first.
std::string labelled(std::string_view name, std::string_view text, bool colour) {
  std::string lines;
  for (const std::string_view line : split(text, '\n')) {
    const std::string lead = lines.empty() ? paint(name, Tint::blue, colour) : std::string(name.size(), ' ');
    lines += fmt::format("  {} {}\n", lead, printable(line));
  }
  return lines;
}

std::string headline(const Finding& finding, const Detail& detail, bool colour) {
  return fmt::format("{}: {}{}\n", paint(label(finding.severity, finding.rule), tint_of(finding.severity), colour),
                     paint(shorten(finding.message, detail.width), Tint::bold, colour),
                     finding.accepted ? " (accepted)" : "");
}

/// Evidence is abridged line by line, as one note may hold a program's whole last words.
std::string abridged(std::string_view evidence, const Detail& detail) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(trim(evidence), '\n')) {
    if (lines.size() == detail.notes) {
      lines.back() += " ...";
      break;
    }
    lines.push_back(shorten(line, detail.width));
  }
  return join(lines, "\n");
}

/// A note that has no evidence, concerns no rank and offers no command is all in its headline.
bool is_remark(const Finding& finding) {
  return finding.severity == Severity::note && finding.notes.empty() && finding.ranks.empty() &&
         !finding.help_is_command;
}

/// One launch line often mends several findings, and may be long; `helps` has those already shown.
std::string in_full(const Finding& finding, const Detail& detail, bool colour,
                    std::map<std::string, std::string>& helps) {
  std::string text = headline(finding, detail, colour);
  if (is_remark(finding) && detail.width != all) {
    return text;
  }
  text += labelled("-->", describe_place(finding, detail.width / 5), colour);
  const std::size_t shown = std::min(finding.notes.size(), detail.notes);
  for (std::size_t index = 0; index < shown; ++index) {
    const std::size_t left = index + 1 == shown ? finding.notes.size() - shown : 0;
    const std::string more = left > 0 ? fmt::format(" (and {})", counted(left, "more note")) : "";
    text += labelled("note:", abridged(finding.notes[index], detail) + more, colour);
  }
  const auto [first, fresh] = helps.emplace(finding.help, finding.rule);
  const bool repeated = !fresh && finding.help_is_command && finding.help.size() > detail.width / 2;
  return text + labelled("help:", repeated ? "the same line as for " + first->second : finding.help, colour);
}

std::string findings_text(const Report& report, const Detail& detail, bool colour) {
  std::vector<const Finding*> order;
  for (const bool accepted : {false, true}) {
    for (const Finding& finding : report.findings) {
      if (finding.accepted == accepted) {
        order.push_back(&finding);
      }
    }
  }
  std::string text;
  std::map<std::string, std::string> helps;
  std::set<std::string> other_rules;
  std::size_t others = 0;
  for (std::size_t index = 0; index < order.size(); ++index) {
    if (index < detail.findings) {
      text += in_full(*order[index], detail, colour, helps);
    } else if (index - detail.findings < detail.headlines) {
      text += headline(*order[index], detail, colour);
    } else {
      other_rules.insert(order[index]->rule);
      ++others;
    }
  }
  if (others > 0) {
    const std::string rules = shorten(join({other_rules.begin(), other_rules.end()}, ", "), detail.width);
    text += fmt::format("... and {}: {}\n", counted(others, "more finding"), printable(rules));
  }
  return order.size() > detail.findings ? text + "--long prints every finding in full\n" : text;
}

std::string stop_text(const Snapshot& snapshot, const Detail& detail, bool colour) {
  const std::string stop = describe_stop(snapshot);
  if (stop.empty()) {
    return {};
  }
  std::string text = fmt::format("{}: {}\n", paint("incomplete", Tint::red, colour), paint(stop, Tint::bold, colour));
  const std::size_t shown = std::min(snapshot.faults.size(), detail.notes);
  for (std::size_t index = 0; index < shown; ++index) {
    text += labelled("-->", abridged(describe_fault(snapshot, snapshot.faults[index]), detail), colour);
  }
  const std::size_t left = snapshot.faults.size() - shown;
  return left > 0 ? text + fmt::format("  ... and {}\n", counted(left, "more fault")) : text;
}

/// Rules that lack the same fact are counted. A lone rule's reason is given only where there are few.
std::string unchecked_line(const Report& report, const Detail& detail) {
  constexpr std::size_t most_reasons = 2;
  const auto by_reason = unchecked_by_reason(report);
  std::vector<std::string> parts;
  std::vector<std::string> lone;
  for (const auto& [reason, rules] : by_reason) {
    if (rules.size() == 1 && by_reason.size() > most_reasons) {
      lone.push_back(rules.front());
    } else {
      const std::string which = rules.size() > 2 ? counted(rules.size(), "rule") : join(rules, " and ");
      parts.push_back(fmt::format("{} ({})", which, reason));
    }
  }
  parts.insert(parts.end(), lone.begin(), lone.end());
  const std::string list = join(parts, ", ");
  const std::string shown = shorten(list, detail.width / 2);
  return fmt::format("not checked: {}{}\n", printable(shown), lone.empty() && shown == list ? "" : "; --long says why");
}

std::string unchecked_text(const Report& report, const Detail& detail, bool whole) {
  std::string lines;
  for (const NotChecked& gap : report.not_checked) {
    lines += printable(fmt::format("not checked[{}]: {}", gap.rule, gap.reason)) + '\n';
  }
  if (whole && !report.not_applicable.empty()) {
    lines += fmt::format("not applicable: {}\n", join(report.not_applicable, ", "));
  }
  return whole || lines.empty() ? lines : unchecked_line(report, detail);
}

std::string closing_text(const Report& report, const Detail& detail, const TextStyle& style) {
  constexpr std::array tints{Tint::green, Tint::yellow, Tint::red, Tint::red};
  std::string text = unchecked_text(report, detail, style.whole);
  if (!report.exclude.empty()) {
    const std::string option = analysis::how_to_avoid(report.snapshot, report.exclude).words;
    text += option.size() <= detail.width
                ? fmt::format("avoid: {}\n", printable(option))
                : fmt::format("avoid: {}, listed in the report\n", counted(report.exclude.size(), "host"));
  }
  const Tint tint = tints.at(static_cast<std::size_t>(report.verdict));
  text += fmt::format("{}: {}; {}\n", paint(name_of(report.verdict), tint, style.colour), describe_findings(report),
                      describe_checks(report));
  return style.files.empty() ? text : text + fmt::format("report: {}\n", printable(join(style.files, ", ")));
}

/// `measured` is the part that no `Detail` shortens.
std::string summary(const Report& report, const std::string& measured, const Detail& detail, const TextStyle& style) {
  std::vector<std::string> parts{
      stop_text(report.snapshot, detail, style.colour),
      placement_table(report, detail.classes, detail.ranks) + live_table(report.snapshot, detail.ranks) + measured,
      time_table(report, std::max<std::size_t>(detail.ranks, 3)) +
          gpu_use_table(report.snapshot, std::max<std::size_t>(detail.ranks / 2, 1)),
      findings_text(report, detail, style.colour) + closing_text(report, detail, style)};
  std::erase(parts, "");
  return join(parts, "\n");
}

}  // namespace

std::string render_text(const Report& report, const TextStyle& style) {
  const std::string measured = software_line(report.snapshot) + transfer_table(report);
  if (style.whole) {
    return summary(report, measured, {}, style);
  }
  const auto fits = [&](const Detail& detail) {
    return rows_on_screen(summary(report, measured, detail, {.files = style.files})) <= screen_rows;
  };
  return summary(report, measured, *std::find_if(details.begin(), details.end() - 1, fits), style);
}

}  // namespace rankscope::reports
