#include "probes/topology/topology.hpp"

#include <cstdlib>
#include <memory>

#include "probes/process/files.hpp"
#include "probes/topology/drivers.hpp"
#include "probes/topology/dump_text.hpp"
#include "probes/topology/objects.hpp"
#include "probes/topology/pci_scan.hpp"
#include "probes/topology/slurm_order.hpp"

namespace rankscope::probes {
namespace {

constexpr int most_cpus = 8192;

using Machine = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// hwloc opens all of its plug-ins at once, with their GPU runtimes, X11 and libxml2, which takes longer than the
/// discovery. None is needed on Linux, and only a variable keeps them out.
Machine start_without_plugins() {
  constexpr const char* variable = "HWLOC_PLUGINS_PATH";
  const char* const value = std::getenv(variable);
  const std::optional<std::string> earlier = value == nullptr ? std::nullopt : std::optional<std::string>(value);
  ::setenv(variable, "", 1);
  hwloc_topology_t machine = nullptr;
  hwloc_topology_init(&machine);
  earlier ? ::setenv(variable, earlier->c_str(), 1) : ::unsetenv(variable);
  return {machine, hwloc_topology_destroy};
}

Machine prepare() {
  Machine machine = start_without_plugins();
  // Where these are built in, they would start the GPU runtimes; "x86" would visit every CPU in turn.
  for (const char* component : {"cuda", "nvml", "rsmi", "levelzero", "opencl", "gl", "x86"}) {
    hwloc_topology_set_components(machine.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  hwloc_topology_set_cache_types_filter(machine.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(machine.get(), HWLOC_OBJ_L3CACHE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_io_types_filter(machine.get(), HWLOC_TYPE_FILTER_KEEP_ALL);
  return machine;
}

Result<Dump> load(const Machine& machine, unsigned long flags) {
#if HWLOC_API_VERSION >= 0x00020800
  flags |= HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
  if (hwloc_topology_set_flags(machine.get(), flags) != 0 || hwloc_topology_load(machine.get()) != 0) {
    return failure("hwloc " HWLOC_VERSION " cannot load this topology; set HWLOC_XML_VERBOSE=1 for its reasons");
  }
  if (hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(machine.get())) >= most_cpus) {
    return failure("it has CPU numbers from " + std::to_string(most_cpus) + " up");
  }
  Dump dump{.topology = describe_cpus(machine.get())};
  if (dump.topology.cpus.empty()) {
    return failure("it has no usable set of CPUs");
  }
  describe_devices(machine.get(), dump);
  return dump;
}

Result<Dump> parse_xml(const std::string& text, unsigned long flags) {
  ::setenv("HWLOC_LIBXML", "0", 1);  // hwloc's own parser, which every build of it has
  const Machine machine = prepare();
  if (hwloc_topology_set_xmlbuffer(machine.get(), text.c_str(), static_cast<int>(text.size()) + 1) != 0) {
    return system_failure("hwloc refuses it");
  }
  return load(machine, flags);
}

/// hwloc trusts its input and crashes on some damaged dumps, so a copy of this process reads them.
Result<Dump> parse_xml_apart(const std::string& text, unsigned long flags) {
  constexpr double limit_seconds = 30;
  return Forked<Dump>("the dump is damaged: hwloc " HWLOC_VERSION, [&] { return parse_xml(text, flags); })
      .wait(after(limit_seconds));
}

Result<Dump> load_xml(const std::string& path, unsigned long flags) {
  return read_dump_text(path).and_then(
      [&](const std::string& text) { return parse_xml_apart(text, flags).map_error(within(path)); });
}

Topology topology_of(Dump dump) { return std::move(dump.topology); }

Result<Topology> load_this_machine(bool in_full) {
  constexpr unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;
  if (const char* const stand_in = std::getenv("HWLOC_XMLFILE"); stand_in != nullptr && *stand_in != '\0') {
    return load_xml(stand_in, flags).map(topology_of);
  }
  const Machine machine = prepare();
  const bool is_steered = std::getenv("HWLOC_PCI_LOCALITY") != nullptr || std::getenv("HWLOC_FSROOT") != nullptr;
  std::optional<PciDevices> devices = is_steered ? std::nullopt : scan_pci();
  if (devices) {
    hwloc_topology_set_io_types_filter(machine.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  }
  if (devices && !in_full) {
    hwloc_topology_set_cache_types_filter(machine.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  }
  Result<Topology> topology = load(machine, flags).map(topology_of);
  if (topology) {
    if (devices) {
      add_devices(std::move(*devices), *topology);
    }
    complete_gpus(*topology);
    topology->slurm_gpus = in_full ? slurm_order(*topology) : std::nullopt;
  }
  return topology;
}

}  // namespace

Result<Topology> load_topology(const std::optional<std::string>& xml_file) {
  return xml_file ? load_dump(*xml_file).map(topology_of) : load_this_machine(true);
}

Forked<Topology> start_topology() {
  return {"hwloc's discovery", [] { return load_this_machine(true); }};
}

Result<Topology> load_locality() { return load_this_machine(false); }

Result<Dump> load_dump(const std::string& xml_file) { return load_xml(xml_file, 0); }

}  // namespace rankscope::probes
