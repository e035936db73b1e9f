#include "rules/monitor/earlier_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rankscope::rules::monitor {
namespace {

bool is_blamed(const PciAddress& pci, const Outcome& outcome) {
  return std::ranges::any_of(outcome.drafts(), [&](const auto& draft) {
    return std::ranges::count(draft.second.finish({}, {}).hardware, pci.str(), &Hardware::device) > 0;
  });
}

bool has_answered(const Health& health, Vendor vendor) {
  const auto gave_version = [&](const DriverHealth& driver) {
    return driver.vendor == vendor && !driver.version.empty();
  };
  const auto described = [&](const GpuHealth& gpu) { return gpu.vendor == vendor && node::is_inspected(gpu); };
  return std::ranges::any_of(health.drivers, gave_version) || std::ranges::any_of(health.gpus, described);
}

void blame(const node::LikeNodes& group, const PciAddress& pci, std::string_view place, Outcome& outcome) {
  outcome.finding(fmt::format("left {}", place))
      .blame(group.nodes, pci.str())
      .say(node::gpus_that({.pci = pci}, fmt::format("has left {}", place), fmt::format("have left {}", place)))
      .example(fmt::format("GPU {} answered an earlier check", pci.str()))
      .help("drain the node, save `dmesg` and power-cycle it; restart the daemon if the GPU was taken out on purpose");
}

void judge(const node::LikeNodes& group, const PciAddress& pci, Outcome& outcome) {
  const Health& health = *group.health;
  const auto gpu = std::ranges::find(health.gpus, pci, &GpuHealth::pci);
  const bool listed = gpu != health.gpus.end();
  if ((listed && node::is_inspected(*gpu)) || is_blamed(pci, outcome)) {
    return;
  }
  if (node::has_failing_driver(health)) {
    outcome.not_checked("whether a GPU is lost cannot be told while its driver fails");
  } else if (listed && !has_answered(health, gpu->vendor)) {
    outcome.not_checked("the driver could not be asked for its GPUs");
  } else if (listed) {
    blame(group, pci, "its driver", outcome);
  } else if (outcome.known(group.topology)) {
    blame(group, pci, "the node", outcome);
  }
}

}  // namespace

void judge_earlier_gpus(const Snapshot& snapshot, const std::vector<node::LikeNodes>& groups, Outcome& outcome) {
  for (const node::LikeNodes& group : groups) {
    std::ranges::for_each(snapshot.earlier_gpus, [&](const PciAddress& pci) { judge(group, pci, outcome); });
  }
}

}  // namespace rankscope::rules::monitor
