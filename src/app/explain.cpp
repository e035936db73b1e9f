#include "app/explain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "rankscope/text.hpp"
#include "reports/phrases.hpp"
#include "reports/terminal.hpp"
#include "rules/catalog.hpp"

namespace rankscope::app {
namespace {

std::string commands_of(const rules::Rule& rule) {
  std::vector<std::string> names;
  std::ranges::transform(rule.commands(), std::back_inserter(names),
                         [](Origin origin) { return std::string(name_of(origin)); });
  return join(names, ", ");
}

std::array<std::pair<std::string_view, std::string_view>, 3> manual_of(const rules::Rule& rule) {
  return {{{"When it fires", rule.fires}, {"When it stays silent", rule.silent}, {"What to do", rule.fix}}};
}

std::string rule_text(const rules::Rule& rule) {
  const bool colour = wants_colour();
  const std::string name = reports::label(rule.severity, rule.id);
  std::string text =
      fmt::format("{}: {}\n", reports::paint(name, reports::tint_of(rule.severity), colour), rule.summary);
  for (const auto& [title, body] : manual_of(rule)) {
    text += fmt::format("\n{}\n{}", reports::paint(title, reports::Tint::bold, colour), reports::wrap(body, "  ", 80));
  }
  return text + fmt::format("\nApplies to: {}. `--ignore {}` turns it off.\n", commands_of(rule), rule.id);
}

std::string index_text() {
  std::string text;
  for (const rules::RuleGroup& group : rules::catalog()) {
    text += reports::paint(group.title, reports::Tint::bold, wants_colour()) + '\n';
    for (const rules::Rule& rule : group.rules) {
      text += fmt::format("  {:<26} {:<8} {}\n", rule.id, name_of(rule.severity), rule.summary);
    }
    text += '\n';
  }
  return text + "`rankscope explain RULE` prints the manual of one rule.\n";
}

std::string rule_markdown(const rules::Rule& rule) {
  std::string text = fmt::format("### {}\n\n*{}: {}.* Applies to: {}.\n", rule.id, name_of(rule.severity), rule.summary,
                                 commands_of(rule));
  for (const auto& [title, body] : manual_of(rule)) {
    text += fmt::format("\n**{}.** {}\n", title, body);
  }
  return text;
}

std::string reference_markdown() {
  std::string text =
      "# Rules\n\nThis page is the output of `rankscope explain --markdown`. `rankscope explain RULE` prints one "
      "entry.\n"
      "A rule that lacks its facts is not checked, and one with nothing to examine is not applicable; neither has "
      "passed.\n";
  for (const rules::RuleGroup& group : rules::catalog()) {
    text += fmt::format("\n## {}\n\n| Rule | Severity | Finds |\n|---|---|---|\n", group.title);
    for (const rules::Rule& rule : group.rules) {
      text += fmt::format("| [{0}](#{0}) | {1} | {2} |\n", rule.id, name_of(rule.severity), rule.summary);
    }
    for (const rules::Rule& rule : group.rules) {
      text += '\n' + rule_markdown(rule);
    }
  }
  return text;
}

Result<std::string> explanation(const ExplainOptions& options) {
  if (!options.rule) {
    return options.markdown ? reference_markdown() : index_text();
  }
  const rules::Rule* const rule = rules::find_rule(*options.rule);
  if (rule == nullptr) {
    return failure(unknown_rule(*options.rule));
  }
  return options.markdown ? rule_markdown(*rule) : rule_text(*rule);
}

/// How many pairs of neighbouring letters of `typed` occur in `id`.
std::size_t likeness(std::string_view typed, std::string_view id) {
  std::size_t shared = 0;
  for (std::size_t start = 0; start + 1 < typed.size(); ++start) {
    shared += id.find(typed.substr(start, 2)) == std::string_view::npos ? 0 : 1;
  }
  return shared;
}

}  // namespace

std::string unknown_rule(std::string_view id) {
  const std::string typed = lower_case(id.substr(0, 64));
  std::size_t best = typed.size() / 2;
  std::string hint;
  for (const rules::RuleGroup& group : rules::catalog()) {
    for (const rules::Rule& rule : group.rules) {
      if (const std::size_t shared = likeness(typed, rule.id); shared > best) {
        best = shared;
        hint = fmt::format(" (the nearest is {})", rule.id);
      }
    }
  }
  return fmt::format("unknown rule '{:.64}'{}; `rankscope explain` lists the rules", id, hint);
}

Result<Exit> run_explain(const ExplainOptions& options) { return explanation(options).and_then(print); }

}  // namespace rankscope::app
