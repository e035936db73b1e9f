#include "reports/html/parts.hpp"

#include <array>
#include <ranges>

#include "rankscope/text.hpp"
#include "reports/assets.hpp"

namespace rankscope::reports::html {

std::string whole_page(const Page& page) {
  const Markup connections = page.updates_itself ? markup("; connect-src 'self'") : Markup();
  const Markup refresh =
      page.updates_itself ? markup("<noscript><meta http-equiv=\"refresh\" content=\"10\"></noscript>\n") : Markup();
  return markup(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:{}">
{}<link rel="icon" href="data:,">
<title>{}</title>
<style>{}</style>
</head>
<body>
<header><b>rankscope</b>{}<button id="theme" hidden>Light/dark</button></header>
{}
<footer>{}</footer>
<script>{}</script>
</body>
</html>
)",
                connections, refresh, page.title, Markup{std::string(report_style).append(page.style)}, page.navigation,
                page.main, page.footer, Markup{std::string(report_script).append(page.script)})
      .source;
}

Markup section(std::string_view id, std::string_view title, const Markup& body) {
  return body.empty() ? body : markup("<section id='{}'><h2>{}</h2>\n{}</section>\n", id, title, body);
}

Markup verdict_lead(Verdict verdict, std::string_view title, const Markup& detail) {
  constexpr std::array marks{"✓", "!", "✕", "?"};
  return markup(
      "<div class='lead'><span class='mark' aria-hidden='true'>{}</span>"
      "<div><h1>{}</h1><p><b>{}</b> · {}</p></div></div>",
      marks.at(static_cast<std::size_t>(verdict)), title, name_of(verdict), detail);
}

std::string_view mark_of(Severity severity) {
  constexpr std::array marks{"●", "▲", "✕"};
  return marks.at(static_cast<std::size_t>(severity));
}

Markup command_box(std::string_view command) {
  return markup("<div class='copyable command'><code>{}</code><button class='copy' hidden>Copy</button></div>",
                command);
}

Markup prose(std::string_view text) {
  const std::vector<std::string_view> pieces = split(text, '`');
  if (pieces.size() % 2 == 0) {
    return markup("{}", text);
  }
  Markup marked;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    marked += index % 2 == 0 ? markup("{}", pieces[index]) : markup("<code>`{}`</code>", pieces[index]);
  }
  return marked;
}

Markup cells(const std::vector<std::string>& texts, std::string_view kind) {
  Markup row;
  for (const std::string& text : texts) {
    row += markup("<{0}>{1}</{0}>", kind, text);
  }
  return row;
}

Markup table(std::string_view name, const std::vector<std::string>& headings, const Markup& rows,
             std::string_view style) {
  return markup(
      "<div class='scroll' tabindex='0' role='group' aria-label='{}'><table class='{}'>"
      "<thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>",
      name, style, cells(headings, "th"), rows);
}

Markup text_table(std::string_view name, const std::vector<Row>& rows) {
  Markup body;
  for (const Row& row : rows | std::views::drop(1)) {
    body += markup("<tr>{}</tr>", cells(row));
  }
  return body.empty() ? body : table(name, rows.front(), body);
}

Markup card(const Markup& body) { return body.empty() ? body : markup("<div class='card'>{}</div>", body); }

Markup card(std::string_view title, const Markup& body) {
  return body.empty() ? body : markup("<div class='card'><h3>{}</h3>{}</div>\n", title, body);
}

Markup folded(std::string_view summary, const Markup& body) {
  return markup("<details><summary>{}</summary>{}</details>\n", summary, body);
}

Markup left_out(std::size_t total, std::size_t shown, std::string_view noun) {
  return total <= shown
             ? Markup()
             : markup("<p class='aside'>Showing {} of {} {}; the JSON report has them all.</p>", shown, total, noun);
}

}  // namespace rankscope::reports::html
