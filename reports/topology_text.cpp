#include "reports/topology_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rankscope/text.hpp"
#include "reports/json_writer.hpp"
#include "reports/phrases.hpp"
#include "reports/placement_documents.hpp"
#include "reports/terminal.hpp"

namespace rankscope::reports {
namespace {

std::string domain_table(const Topology& topology) {
  std::vector<Row> rows{{"NUMA", "cores", "L3 groups", "CPUs"}};
  for (const Domain& domain : topology.domains) {
    const auto count = [&](const std::vector<IdSet>& groups) {
      return std::to_string(
          std::ranges::count_if(groups, [&](const IdSet& group) { return group.intersects(domain.cpus); }));
    };
    rows.push_back({domain.numa.str(), count(topology.cores), count(topology.l3_groups), domain.cpus.str()});
  }
  return format_table(rows);
}

std::string gpu_table(const Topology& topology) {
  std::vector<Row> rows{{"GPU", "NUMA", "CPUs", "model"}};
  for (const Gpu& gpu : *topology.gpus) {
    rows.push_back({gpu.pci.str(), gpu.numa.str(), gpu.cpus.str(),
                    fmt::format("{} {}{}", name_of(gpu.vendor), gpu.model,
                                gpu.parts > 1 ? fmt::format(", {} parts", gpu.parts) : "")});
  }
  const bool flat = topology.domains.size() > 1 &&
                    std::ranges::all_of(*topology.gpus, [&](const Gpu& gpu) { return gpu.cpus == topology.cpus; });
  return rows.size() == 1
             ? ""
             : '\n' + format_table(rows) + (flat ? "the machine does not say which NUMA domain its GPUs are in\n" : "");
}

std::string nic_table(const Topology& topology) {
  std::vector<Row> rows{{"NIC", "NUMA", "CPUs", "names", "kind", "model"}};
  for (const Nic& nic : *topology.nics) {
    const std::string kind = nic.ethernet ? (nic.fabric ? "RoCE" : "Ethernet") : "fabric";
    rows.push_back({nic.pci.str(), nic.numa.str(), nic.cpus.str(), nic.names.empty() ? "-" : join(nic.names, ","),
                    kind + (nic.down ? ", down" : ""), nic.model});
  }
  return rows.size() == 1 ? "" : '\n' + format_table(rows);
}

}  // namespace

std::string topology_text(const Topology& topology) {
  const std::string model = topology.cpu_model.empty() ? "" : topology.cpu_model + ": ";
  const std::string head = fmt::format("{}\n\n{}", printable(model + describe_node(topology)), domain_table(topology));
  if (!topology.gpus || !topology.nics) {
    return fmt::format("{}\nGPUs and NICs are unknown: {}\n", head, topology.gpus.reason());
  }
  return head + gpu_table(topology) + nic_table(topology);
}

std::string topology_json(const Topology& topology) {
  TopologyDocument document{.cpu_model = topology.cpu_model,
                            .cpus = topology.cpus,
                            .links = topology.links,
                            .packages = topology.packages,
                            .l3_groups = topology.l3_groups,
                            .cores = topology.cores};
  for (const Domain& domain : topology.domains) {
    document.domains.push_back({domain.numa.ids(), domain.cpus});
  }
  if (!topology.gpus || !topology.nics) {
    document.unknown = topology.gpus.reason();
    return json::write(document);
  }
  std::ranges::transform(*topology.gpus, std::back_inserter(document.gpus.emplace()), [](const Gpu& gpu) {
    return GpuEntry{gpu.pci, gpu.numa.ids(), gpu.cpus, gpu.vendor, gpu.model, gpu.parts};
  });
  std::ranges::transform(*topology.nics, std::back_inserter(document.nics.emplace()), [](const Nic& nic) {
    return NicEntry{nic.pci, nic.numa.ids(), nic.cpus, nic.names, nic.model, nic.fabric};
  });
  return json::write(document);
}

}  // namespace rankscope::reports
