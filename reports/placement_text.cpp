#include "reports/placement_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rankscope/text.hpp"
#include "reports/phrases.hpp"
#include "reports/terminal.hpp"

namespace rankscope::reports {
namespace {

std::string describe_nic(const Topology& topology, const std::optional<PciAddress>& pci) {
  if (!pci || !topology.nics) {
    return "-";
  }
  const auto nic = std::ranges::find(*topology.nics, *pci, &Nic::pci);
  if (nic == topology.nics->end() || nic->names.empty()) {
    return pci->str();
  }
  return fmt::format("{} ({}{})", pci->str(), join(nic->names, ", "), nic->down ? "; down" : "");
}

}  // namespace

std::string plan_text(const Topology& topology, const Plan& plan) {
  std::vector<Row> rows{{"local rank", "CPUs", "NUMA", "GPU", "NIC"}};
  for (const PlannedRank& rank : plan.ranks) {
    rows.push_back({std::to_string(rows.size() - 1), rank.cpus.str(), domains_of(topology, rank.cpus).numa.str(),
                    rank.gpus.empty() ? "-" : describe_gpus(rank.gpus), describe_nic(topology, rank.nic)});
  }
  return fmt::format("{}\n{}\n{}\n", printable(describe_node(topology)), format_table(rows), printable(plan.command));
}

}  // namespace rankscope::reports
