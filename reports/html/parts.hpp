#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rankscope/report.hpp"
#include "reports/markup.hpp"
#include "reports/phrases.hpp"

/// The sections of the HTML report, and the pieces that they share. A section with nothing to show is empty.
namespace rankscope::reports::html {

Markup verdict_banner(const Report& report);
Markup findings_section(const Report& report);
Markup placement_section(const Report& report);
Markup time_section(const Report& report);
Markup live_section(const Snapshot& snapshot);
Markup awareness_section(const Snapshot& snapshot);
Markup speed_section(const Report& report);
Markup heat_section(const Report& report);
Markup libraries_section(const Report& report);
Markup coverage_section(const Report& report);
Markup ranks_section(const Report& report);
Markup details_section(const Report& report);

/// What differs between the report and the daemon's status page.
struct Page {
  std::string title;
  Markup navigation;  ///< the `nav` element
  Markup main;        ///< the `main` element
  Markup footer;
  bool updates_itself = false;
  std::string_view style;  ///< follows the report's own, as does the script
  std::string_view script;
};

/// One file that needs no other.
std::string whole_page(const Page& page);

/// Empty without a body.
Markup section(std::string_view id, std::string_view title, const Markup& body);

/// The top of a banner: the verdict's mark, a title, and a line under it.
Markup verdict_lead(Verdict verdict, std::string_view title, const Markup& detail);

/// "▲".
std::string_view mark_of(Severity severity);

/// A line for a shell, with a button that copies it.
Markup command_box(std::string_view command);

/// Text in which `code` stands in backquotes. They stay, since they may be part of a path.
Markup prose(std::string_view text);

/// One cell of `kind` "td" or "th" for each text.
Markup cells(const std::vector<std::string>& texts, std::string_view kind = "td");

/// A table that scrolls sideways on a narrow screen, by keyboard too.
Markup table(std::string_view name, const std::vector<std::string>& headings, const Markup& rows,
             std::string_view style = {});
/// The same of plain text, with the headings as the first row. Empty unless another follows.
Markup text_table(std::string_view name, const std::vector<Row>& rows);

/// Each is empty without a body.
Markup card(const Markup& body);
Markup card(std::string_view title, const Markup& body);

Markup folded(std::string_view summary, const Markup& body);

/// Says that a list was cut short; empty if it was not.
Markup left_out(std::size_t total, std::size_t shown, std::string_view noun);

}  // namespace rankscope::reports::html
