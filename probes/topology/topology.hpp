#pragma once

#include <optional>
#include <string>
#include <vector>

#include "probes/process/forked.hpp"
#include "rankscope/result.hpp"
#include "rankscope/topology.hpp"

/// The shape of a node, through hwloc. No GPU runtime is started. Loading changes the environment
/// for a moment, so no other thread may read it meanwhile.
namespace rankscope::probes {

/// A dump, or else the whole of this machine, whatever its cgroup allows. `HWLOC_XMLFILE` stands in for the machine.
Result<Topology> load_topology(const std::optional<std::string>& xml_file = {});

/// The same for this machine, in a child, since sysfs may hang on a faulty device.
Forked<Topology> start_topology();

/// This machine without its L3 groups and Slurm's GPU numbers, which is quicker to find out.
Result<Topology> load_locality();

struct Dump {
  Topology topology;
  std::vector<DeviceInstance> devices;  ///< those whose UUID it holds
  RANKSCOPE_FIELDS(topology, devices);
};

Result<Dump> load_dump(const std::string& xml_file);

}  // namespace rankscope::probes
