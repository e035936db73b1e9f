#include "reports/status/gpus.hpp"

#include <algorithm>
#include <map>

#include "rules/node/like_nodes.hpp"

namespace rankscope::reports {
namespace {

using Gpus = std::map<std::string, GpuStatus>;

bool is_gpu_of(const Snapshot& baseline, const std::string& device) {
  const std::optional<PciAddress> pci = PciAddress::parse(device);
  return pci && std::ranges::any_of(baseline.topologies, [&](const Fact<Topology>& topology) {
           return topology && find_gpu(*topology, *pci) != nullptr;
         });
}

/// These rules name a single GPU only if it is missing or useless.
bool means_loss(const Finding& finding, const std::string& device, const Policy& policy) {
  return (finding.rule == "driver-broken" && !device.empty()) ||
         (finding.rule == "node-differs" && policy.baseline && is_gpu_of(*policy.baseline, device));
}

void add_finding(const Finding& finding, const Policy& policy, Gpus& gpus) {
  for (const Hardware& part : finding.hardware) {
    if (means_loss(finding, part.device, policy)) {
      gpus[part.device].lost = true;
    }
    if (const auto gpu = gpus.find(part.device); gpu != gpus.end()) {
      gpu->second.findings.push_back(&finding);
    }
  }
}

GpuStatus status_of(const GpuHealth& gpu) {
  GpuStatus status{.health = &gpu, .answered = rules::node::is_inspected(gpu)};
  if (status.answered || gpu.fault) {
    status.lost = gpu.fault.has_value();
  }
  return status;
}

}  // namespace

const Fact<Health>& health_of(const Report& report) {
  return report.snapshot.healths.at(report.snapshot.nodes.at(0).health);
}

std::vector<GpuStatus> gpu_statuses(const Report& report) {
  const Snapshot& snapshot = report.snapshot;
  Gpus gpus;
  if (const Fact<Health>& health = health_of(report)) {
    std::ranges::for_each(health->gpus, [&](const GpuHealth& gpu) { gpus[gpu.pci.str()] = status_of(gpu); });
  }
  std::ranges::for_each(snapshot.earlier_gpus, [&](const PciAddress& pci) { gpus.try_emplace(pci.str()); });
  std::ranges::for_each(snapshot.kernel_log.value_or({}), [&](const GpuLog& log) { gpus.try_emplace(log.pci.str()); });
  std::ranges::for_each(report.findings, [&](const Finding& finding) { add_finding(finding, report.policy, gpus); });
  std::vector<GpuStatus> sorted;
  for (auto& [address, gpu] : gpus) {
    sorted.emplace_back(std::move(gpu)).address = address;
  }
  return sorted;
}

}  // namespace rankscope::reports
