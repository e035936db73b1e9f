#include "knowledge/remedy.hpp"

#include <fmt/format.h>

#include "rankscope/text.hpp"

namespace rankscope::knowledge {
namespace {

std::string_view name_in(std::string_view setting) { return setting.substr(0, setting.find('=')); }
std::string_view value_in(std::string_view setting) { return setting.substr(setting.find('=') + 1); }

/// UCX has aliases for its transports within a node, which are the only ones that a remedy leaves out.
bool leaves_out(std::string_view list, std::string_view transport) {
  const Names names{transport, "sm", "shm", "all"};
  return !list.empty() &&
         !list_allows(list, [&](std::string_view entry) { return std::ranges::count(names, entry) > 0; });
}

}  // namespace

bool is_in_force(std::string_view setting, const Environment& environment) {
  const std::string_view wanted = value_in(setting);
  const std::string value = lookup(environment, name_in(setting)).value_or("");
  if (wanted.starts_with('^')) {
    return leaves_out(value, wanted.substr(1));
  }
  return lower_case(value) == lower_case(wanted) ||
         (switch_state(wanted) && switch_state(value) == switch_state(wanted));
}

std::string Remedy::words(const Environment& environment) const {
  std::vector<std::string> to_set;
  std::vector<std::string> to_unset;
  std::vector<std::string> steps;
  for (const std::string_view setting : set) {
    if (is_in_force(setting, environment)) {
      continue;
    }
    if (value_in(setting).starts_with('^') && environment.contains(name_in(setting))) {
      steps.push_back(fmt::format("leave {} out of {}", value_in(setting).substr(1), name_in(setting)));
    } else {
      to_set.emplace_back(setting);
    }
  }
  for (const std::string_view name : unset) {
    to_unset.insert(to_unset.end(), environment.count(name), std::string(name));
  }
  steps.insert(steps.begin(), {to_set.empty() ? "" : "set " + join(to_set, " and "),
                               to_unset.empty() ? "" : "unset " + join(to_unset, " and ")});
  steps.emplace_back(rest);
  std::erase(steps, "");
  return join(steps, "; ");
}

}  // namespace rankscope::knowledge
