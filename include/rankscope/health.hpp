#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rankscope/fact.hpp"
#include "rankscope/gpu.hpp"
#include "rankscope/id_set.hpp"

namespace rankscope {

/// What is wrong with a GPU's memory now. Errors that a reset has repaired leave no trace here.
struct MemoryErrors {
  std::uint64_t uncorrectable = 0;  ///< since the driver was loaded
  bool repair_pending = false;      ///< a row or page will be replaced at the next reset
  bool repair_failed = false;
  RANKSCOPE_FIELDS(uncorrectable, repair_pending, repair_failed);
};

/// A GPU's NVLink, xGMI or Xe Link ports.
struct PeerLinks {
  int up = 0;
  IdSet down;           ///< port numbers, where the driver tells a port that is down from one that does not exist
  IdSet degraded;       ///< up, but slowed down or with many errors
  bool cached = false;  ///< counted when the driver started, so a link may have failed since
  RANKSCOPE_FIELDS(up, down, degraded, cached);
};

/// One PCI function, whether or not this process may use it.
struct GpuHealth {
  PciAddress pci;
  Vendor vendor = Vendor::nvidia;
  std::string model;                         ///< the driver's name for it, else `bus_name`
  std::string bus_name;                      ///< hwloc's, which does not depend on who may use the GPU
  bool display = false;                      ///< of the VGA class, so it need not be meant for computing
  std::optional<std::string> kernel_driver;  ///< empty if none is bound; nothing where sysfs lacks the device
  std::string device_file;                   ///< "/dev/nvidia3", "/dev/dri/renderD128"; empty if unknown
  std::optional<bool> permitted;             ///< this process may open that file
  bool partitioned = false;                  ///< MIG, or an AMD mode other than SPX
  std::optional<Failure> fault;              ///< why the driver cannot use it; codes as in `DriverHealth`
  std::string firmware;
  std::optional<bool> ecc;
  std::optional<int> power_cap_watts;
  Fact<MemoryErrors> memory_errors;
  Fact<PeerLinks> links;
  Fact<std::vector<std::string>> slowdowns;  ///< that the hardware imposes now: "thermal", "power brake"
  bool unlisted = false;                     ///< NVML works and omits it: it is lost, or hidden from this process
  std::optional<bool> needs_recovery;        ///< the driver asks for a reset or a reboot; NVIDIA's says so since R565
  RANKSCOPE_FIELDS(pci, vendor, model, bus_name, display, kernel_driver, device_file, permitted, partitioned, fault,
                   firmware, ecc, power_cap_watts, memory_errors, links, slowdowns, unlisted, needs_recovery);
};

/// What a vendor's management interface says of the driver as a whole.
struct DriverHealth {
  Vendor vendor = Vendor::nvidia;
  std::string version;
  std::optional<Failure> fault;  ///< a vendor's code is the management library's (NVML, Sysman), not the runtime's
  bool nvswitch = false;         ///< the GPUs need a fabric manager
  bool fabric_pending = false;   ///< and it has not admitted them
  std::string library;           ///< the file of the management library, if that failed to start
  RANKSCOPE_FIELDS(vendor, version, fault, nvswitch, fabric_pending, library);
};

/// One PCIe link. A figure is missing where it is below its maximum but an idle GPU may be saving power.
struct PcieLink {
  PciAddress device;       ///< the end that is farther from the CPU
  bool both_ends = false;  ///< the maxima hold for both ends; a virtual machine sees only the device's
  std::optional<int> lanes;
  int max_lanes = 0;
  std::optional<int> generation;
  int max_generation = 0;
  RANKSCOPE_FIELDS(device, both_ends, lanes, max_lanes, generation, max_generation);
};

/// The way from the CPU to a GPU or a fabric NIC.
struct PciePath {
  PciAddress device;
  std::vector<PciAddress> bridges;            ///< the root port first
  std::vector<PcieLink> links;                ///< in the same order
  Fact<bool> translated;                      ///< an IOMMU remaps the device's DMA
  Fact<std::vector<PciAddress>> redirecting;  ///< the bridges whose ACS sends peer traffic up to the CPU
  RANKSCOPE_FIELDS(device, bridges, links, translated, redirecting);
};

/// `unconfigured`: the cable carries a signal, but no subnet manager has activated the port.
enum class PortState { up, unconfigured, down, disabled };
constexpr std::string_view spellings(PortState) { return "up, unconfigured, down, disabled"; }

/// A port of an RDMA or Slingshot NIC.
struct FabricPort {
  std::string device;  ///< "mlx5_0", "cxi0"
  int number = 1;
  PciAddress pci;
  std::string board;  ///< the same on cards of one kind
  std::string firmware;
  std::string link_layer;  ///< "InfiniBand", "Ethernet", "Slingshot"
  PortState state = PortState::down;
  bool was_up = false;  ///< it is not up, but has been since boot
  int gbit_per_s = 0;   ///< 0 unless it is up
  RANKSCOPE_FIELDS(device, number, pci, board, firmware, link_layer, state, was_up, gbit_per_s);

  /// "mlx5_0:1".
  std::string name() const { return device + ':' + std::to_string(number); }
};

/// One device file of a GPU of gres.conf.
struct GresEntry {
  std::string file;
  bool exists = false;
  std::string type;
  std::optional<IdSet> cores;
  bool further = false;  ///< `MultipleFiles=` gives it to the GPU of the entry before
  RANKSCOPE_FIELDS(file, exists, type, cores, further);
};

/// The lines of Slurm's gres.conf that hold for this node.
struct GresConf {
  std::string path;
  bool autodetect = false;
  std::vector<GresEntry> gpus;
  std::string detection;  ///< the value of `AutoDetect=`, in lower case
  std::string host;       ///< Slurm's name for the node, only where that is not its short host name
  RANKSCOPE_FIELDS(path, autodetect, gpus, detection, host);
};

/// The state of a node's hardware. Equal on like, healthy nodes: no serial, temperature or running counter.
struct Health {
  bool virtual_machine = false;  ///< looked at only where there is a GPU or a fabric port
  std::vector<DriverHealth> drivers;
  std::vector<GpuHealth> gpus;
  std::vector<PciePath> pcie;
  Fact<std::vector<FabricPort>> ports;
  Fact<GresConf> gres;
  RANKSCOPE_FIELDS(virtual_machine, drivers, gpus, pcie, ports, gres);
};

enum class GpuUserKind { job, foreign, mps_server, display };
constexpr std::string_view spellings(GpuUserKind) { return "job, foreign, mps-server, display"; }

/// A process that holds a GPU. Its command line is never read.
struct GpuUser {
  GpuId gpu;
  int pid = 0;
  GpuUserKind kind = GpuUserKind::foreign;
  std::uint64_t used_bytes = 0;
  RANKSCOPE_FIELDS(gpu, pid, kind, used_bytes);
};

}  // namespace rankscope
