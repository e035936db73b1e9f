#include "rules/rule.hpp"

#include <algorithm>

namespace rankscope::rules {

bool Subject::demands(std::string_view name) const {
  const auto named = [&](std::string_view word) {
    return std::ranges::count(snapshot.run.required, word) > 0 || std::ranges::count(policy.required, word) > 0;
  };
  return named(name) || (name == "mpi-not-gpu-aware" && named("gpu-aware")) ||
         (name == "ccl-init-failed" && named("ccl"));
}

}  // namespace rankscope::rules
