#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "rankscope/fact.hpp"
#include "rankscope/gpu.hpp"
#include "rankscope/id_set.hpp"

/// The shape of a node. CPU and NUMA numbers are OS indexes. Nothing here names one machine:
/// no host name, serial or exact memory size.
namespace rankscope {

/// NUMA nodes with the same CPUs are one domain; a node without CPUs is none, nor is a GPU's memory.
struct Domain {
  IdSet numa;
  IdSet cpus;
  RANKSCOPE_FIELDS(numa, cpus);
};

/// One PCI function.
struct Gpu {
  PciAddress pci;
  Vendor vendor = Vendor::nvidia;
  std::string model;
  IdSet numa;  ///< hwloc's locality; the whole machine where the firmware gives none
  IdSet cpus;
  int parts = 1;                     ///< tiles or partitions
  std::optional<int> runtime_index;  ///< of its first part, where a dump or AMD's driver gives the runtime's order
  std::vector<PciAddress> bridges;   ///< from the host bridge downward
  RANKSCOPE_FIELDS(pci, vendor, model, numa, cpus, parts, runtime_index, bridges);
};

struct Nic {
  PciAddress pci;
  std::vector<std::string> names;  ///< "hsn0", "mlx5_0"
  std::string model;
  IdSet numa;
  IdSet cpus;
  bool fabric = false;    ///< RDMA or Slingshot, not a management port
  bool ethernet = false;  ///< plain Ethernet, with or without RDMA
  bool down = false;      ///< it has RDMA ports, and none is active
  std::vector<PciAddress> bridges;
  RANKSCOPE_FIELDS(pci, names, model, numa, cpus, fabric, ethernet, down, bridges);
};

/// NVLink, xGMI or Xe Link.
struct GpuLink {
  PciAddress from;
  std::optional<PciAddress> to;  ///< nothing for a switch or a CPU
  double gb_per_s = 0;           ///< nominal; 0 where not stated
  RANKSCOPE_FIELDS(from, to, gb_per_s);
};

struct Topology {
  std::string cpu_model;
  IdSet cpus;
  std::vector<IdSet> packages;
  std::vector<Domain> domains;
  std::vector<IdSet> l3_groups;
  std::vector<IdSet> cores;     ///< in hwloc's logical order, which gres.conf's `Cores=` counts
  Fact<std::vector<Gpu>> gpus;  ///< in PCI order; unknown without PCI data
  Fact<std::vector<Nic>> nics;
  std::vector<GpuLink> links;
  /// What Slurm's GPU numbers stand for; empty if that cannot be told. Nothing where no driver speaks, as in a dump.
  std::optional<std::vector<GpuId>> slurm_gpus;
  RANKSCOPE_FIELDS(cpu_model, cpus, packages, domains, l3_groups, cores, gpus, nics, links, slurm_gpus);
};

/// Whether two ids name the same device, or one names a part of the other.
inline bool overlap(const GpuId& one, const GpuId& other) {
  return one.pci == other.pci && (!one.part || !other.part || one.part == other.part);
}

inline bool overlaps_any(const GpuId& one, const std::vector<GpuId>& others) {
  return std::ranges::any_of(others, [&](const GpuId& other) { return overlap(one, other); });
}

/// Null if the node has no such function, or its GPUs are unknown.
const Gpu* find_gpu(const Topology& topology, const PciAddress& pci);

/// Every whole GPU, tile or partition, in the runtime's order where that is known and else in PCI order.
std::vector<GpuId> devices_of(const Topology& topology);

/// The domains that these CPUs touch, as one.
Domain domains_of(const Topology& topology, const IdSet& cpus);

/// How many cores these CPUs touch.
int count_cores(const Topology& topology, const IdSet& cpus);

/// The union of those groups (cores, L3 groups, packages) that the CPUs touch.
IdSet widen(const IdSet& cpus, const std::vector<IdSet>& groups);

}  // namespace rankscope
