#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/report.hpp"

namespace rankscope::reports {

/// Of the report's first node.
const Fact<Health>& health_of(const Report& report);

/// One GPU of the report's first node, as the page and the metrics show it. It points into the report.
struct GpuStatus {
  std::string address;                   ///< its device file, where only gres.conf still lists it
  const GpuHealth* health = nullptr;     ///< null if it has left the bus
  bool answered = false;                 ///< its driver described it
  std::optional<bool> lost;              ///< nothing where neither the driver nor a finding says
  std::vector<const Finding*> findings;  ///< that blame it, most severe first
};

/// In PCI order, with those that only a finding or an earlier check still names.
std::vector<GpuStatus> gpu_statuses(const Report& report);

}  // namespace rankscope::reports
