#include "reports/node_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/times.hpp"
#include "rankscope/text.hpp"
#include "reports/terminal.hpp"

namespace rankscope::reports {
namespace {

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

/// "gen5 x16", or "idle x16" where power saving hides the speed.
std::string link_cell(const Health& health, const PciAddress& device) {
  const auto path = std::ranges::find(health.pcie, device, &PciePath::device);
  if (path == health.pcie.end() || path->links.empty()) {
    return "-";
  }
  const PcieLink& link = path->links.back();
  return (link.generation ? fmt::format("gen{}", *link.generation) : "idle") +
         (link.lanes ? fmt::format(" x{}", *link.lanes) : "");
}

/// "55.3/55.2 (88%/87%)": to the GPU and back, and as shares of its PCIe link's rating.
std::string copy_cell(const Links& links, const PciAddress& device) {
  Row speeds;
  Row shares;
  for (const LinkSeries& series : links.series) {
    const auto copy = std::ranges::find_if(series.figures, [&](const LinkFigure& figure) {
      return series.quantity.is_host_copy() && figure.from.gpu >= 0 && links.gpus[figure.from.gpu].pci == device;
    });
    if (copy != series.figures.end()) {
      speeds.push_back(format_figure(copy->value));
      shares.insert(shares.end(), copy->share > 0 ? 1 : 0, analysis::percent(copy->share));
    }
  }
  return or_dash(join(speeds, "/")) + (shares.empty() ? "" : " (" + join(shares, "/") + ")");
}

std::string gpu_table(const Report& report) {
  const Links& links = report.analysis.links;
  const bool copied = links.summary({LinkTest::to_device}) != nullptr;
  std::vector<Row> rows{gpu_headings()};
  if (copied) {
    rows.front().emplace_back("GB/s in/out");
  }
  for (const GpuStatus& gpu : gpu_statuses(report)) {
    Row& row = rows.emplace_back(gpu_cells(report, gpu));
    if (copied) {
      row.push_back(gpu.health != nullptr ? copy_cell(links, gpu.health->pci) : "-");
    }
  }
  return rows.size() == 1 ? "" : format_table(rows) + '\n';
}

}  // namespace

std::string describe_hardware(const Report& report) {
  Fact<Topology> topology = report.snapshot.topologies.at(report.snapshot.nodes.at(0).topology);
  for (const GpuHealth& gpu : health_of(report).value_or({}).gpus) {
    if (topology && find_gpu(*topology, gpu.pci) == nullptr) {
      topology->gpus = topology->gpus.value_or({});
      topology->gpus->push_back({.pci = gpu.pci, .vendor = gpu.vendor, .model = gpu.model});
    }
  }
  return describe_node(topology);
}

Row gpu_headings() { return {"GPU", "model", "driver", "file", "PCIe", "links", "cap"}; }

Row gpu_cells(const Report& report, const GpuStatus& status) {
  if (status.health == nullptr) {
    Row row{status.address, health_of(report) ? "(not listed)" : "(not read)"};
    row.resize(gpu_headings().size(), "-");
    return row;
  }
  const Health& health = *health_of(report);
  const GpuHealth& gpu = *status.health;
  const auto driver = std::ranges::find(health.drivers, gpu.vendor, &DriverHealth::vendor);
  const bool versioned = driver != health.drivers.end() && !driver->version.empty();
  return {gpu.pci.str(),
          gpu.model,
          versioned ? driver->version : or_dash(gpu.kernel_driver.value_or("")),
          or_dash(gpu.device_file) + (gpu.permitted == false ? " (denied)" : ""),
          link_cell(health, gpu.pci),
          gpu.links ? std::to_string(gpu.links->up) : "-",
          gpu.power_cap_watts ? fmt::format("{} W", *gpu.power_cap_watts) : "-"};
}

std::vector<Row> port_rows(const Report& report) {
  const Health health = health_of(report).value_or({});
  std::vector<Row> rows{{"NIC", "port", "fabric", "PCIe", "state"}};
  for (const FabricPort& port : health.ports.value_or({})) {
    rows.push_back(
        {port.pci.str(), port.name(), port.link_layer, link_cell(health, port.pci),
         port.gbit_per_s > 0 ? fmt::format("up, {} Gbit/s", port.gbit_per_s) : std::string(name_of(port.state))});
  }
  return rows;
}

std::string render_node_tables(const Report& report) {
  const std::vector<Row> ports = port_rows(report);
  return printable(report.snapshot.nodes.at(0).host + ": " + describe_hardware(report)) + '\n' + gpu_table(report) +
         (ports.size() == 1 ? "" : format_table(ports) + '\n');
}

}  // namespace rankscope::reports
