#include "probes/topology/topology.hpp"

#include "app/commands.hpp"
#include "app/output.hpp"
#include "reports/topology_text.hpp"

namespace rankscope::app {

Result<Exit> run_topology(const TopologyOptions& options) {
  return check_output("--json", options.json, {options.topology})
      .and_then([&] { return probes::load_topology(options.topology); })
      .and_then([&](const Topology& topology) {
        return write_json_and_text(options.json, reports::topology_json(topology), reports::topology_text(topology));
      })
      .map([] { return Exit::clean; });
}

}  // namespace rankscope::app
