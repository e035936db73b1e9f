#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "rankscope/policy.hpp"
#include "rules/outcome.hpp"

namespace rankscope::rules {

/// Everything that a rule may look at.
struct Subject {
  const Snapshot& snapshot;
  const Analysis& analysis;
  const Policy& policy;

  /// Whether `--require` named this rule or capability, or the capability that this rule tests.
  bool demands(std::string_view name) const;
};

struct Rule {
  std::string_view id;
  Severity severity = Severity::warning;
  std::vector<Origin> origins;  ///< the commands that gather its facts
  std::string_view summary;     ///< one line, in lower case
  // The manual, as `explain` prints it: whole sentences, with `code` in backquotes.
  std::string_view fires;
  std::string_view silent;
  std::string_view fix;
  void (*check)(const Subject&, Outcome&) = nullptr;

  /// `origins`, and `run` wherever `watch` is among them, since it gathers all that `watch` does.
  std::set<Origin> commands() const {
    std::set<Origin> all(origins.begin(), origins.end());
    if (all.contains(Origin::watch)) {
      all.insert(Origin::run);
    }
    return all;
  }
};

using Rules = std::vector<Rule>;

}  // namespace rankscope::rules
