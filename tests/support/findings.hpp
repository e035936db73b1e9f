#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "rankscope/report.hpp"

namespace rankscope::test {

inline std::vector<Finding> findings_of(const Report& report, std::string_view rule) {
  std::vector<Finding> found = report.findings;
  std::erase_if(found, [&](const Finding& finding) { return finding.rule != rule; });
  return found;
}

/// The test fails unless the rule has exactly one.
inline Finding only_finding(const Report& report, std::string_view rule) {
  const std::vector<Finding> found = findings_of(report, rule);
  EXPECT_EQ(found.size(), 1) << rule;
  return found.empty() ? Finding() : found.front();
}

inline bool passed(const Report& report, std::string_view rule) {
  return std::ranges::find(report.passed, rule) != report.passed.end();
}

inline bool not_applicable(const Report& report, std::string_view rule) {
  return std::ranges::find(report.not_applicable, rule) != report.not_applicable.end();
}

inline bool not_checked(const Report& report, std::string_view rule) {
  return std::ranges::find(report.not_checked, rule, &NotChecked::rule) != report.not_checked.end();
}

}  // namespace rankscope::test
