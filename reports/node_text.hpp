#pragma once

#include <string>
#include <vector>

#include "reports/phrases.hpp"
#include "reports/status/gpus.hpp"

namespace rankscope::reports {

/// A line on the report's first node, then a row for each of its GPUs and fabric ports.
std::string render_node_tables(const Report& report);

// Its parts, which the status page shows too. Nothing here is escaped yet.

/// "64 cores, 4 NUMA domains, 4 x A100", with the GPUs that only a driver shows.
std::string describe_hardware(const Report& report);

Row gpu_headings();
Row gpu_cells(const Report& report, const GpuStatus& gpu);
/// The headings first.
std::vector<Row> port_rows(const Report& report);

}  // namespace rankscope::reports
