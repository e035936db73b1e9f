#pragma once

#include <array>
#include <limits>

namespace rankscope::knowledge {

struct SamplingPhase {
  double until_seconds = 0;
  double period_seconds = 0;
};

/// How often a running job is sampled. Each sample stops it for a moment, so they thin out as they add up.
constexpr std::array<SamplingPhase, 4> sampling_phases{
    {{2, 0.05}, {120, 0.1}, {240, 0.2}, {std::numeric_limits<double>::infinity(), 0.4}}};

}  // namespace rankscope::knowledge
