#include <fmt/format.h>

#include <algorithm>

#include "analysis/fabric.hpp"
#include "knowledge/launchers.hpp"
#include "knowledge/transports.hpp"
#include "knowledge/vendors.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/gpus.hpp"

namespace rankscope::rules::settings {
namespace {

constexpr double mib = 1 << 20;

/// Calls `check` for each node whose system is known.
template <void (*check)(const Subject&, int, const System&, Outcome&)>
void on_each_node(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  for (int node = 0; node < std::ssize(snapshot.nodes); ++node) {
    if (const Fact<System>& system = snapshot.systems.at(snapshot.nodes[node].system); outcome.known(system, node)) {
      check(subject, node, *system, outcome);
    }
  }
}

/// The node's fabric devices, of the kinds that have this need. Without any, the rule has nothing to judge there.
std::vector<std::string> concerned_devices(const Snapshot& snapshot, int node, bool knowledge::FabricRow::* need,
                                           Outcome& outcome) {
  const Fact<std::vector<std::string>> fabric = analysis::fabric_devices(snapshot, snapshot.nodes[node]);
  std::vector<std::string> devices = outcome.known(fabric, node) ? *fabric : std::vector<std::string>();
  std::erase_if(devices, [&](const std::string& device) { return !(knowledge::fabric_of(device).*need); });
  outcome.applies(!devices.empty());
  return devices;
}

bool could_use_gpudirect(const Device& device) {
  return !device.integrated && device.model.find("GeForce") == std::string::npos;
}

void check_gpudirect(const Subject& subject, int node, const System& system, Outcome& outcome) {
  const auto nics = concerned_devices(subject.snapshot, node, &knowledge::FabricRow::needs_peer_memory, outcome);
  const auto gpu = std::ranges::find_if(system.devices, could_use_gpudirect);
  if (!nics.empty() && system.devices.empty()) {
    explain_no_gpu(subject.snapshot, node, outcome);
  }
  if (nics.empty() || gpu == system.devices.end()) {
    return outcome.not_applicable();
  }
  outcome.examined();
  const bool served = system.dma_buf.value_or(false) || (system.peer_memory && !system.peer_memory->empty());
  if (served || !outcome.known(system.peer_memory, node) || !outcome.known(system.dma_buf, node)) {
    return;
  }
  const knowledge::VendorRow& vendor = knowledge::row_of(gpu->vendor);
  if (vendor.peer_memory_help.empty()) {
    return outcome.not_checked(fmt::format("{} has a peer-memory client built in, which the kernel does not list",
                                           vendor.kernel_modules.front()),
                               node);
  }
  outcome.finding(std::string(name_of(gpu->vendor)))
      .on(node)
      .say("the NICs cannot reach GPU memory, so GPU messages between nodes are copied through the host")
      .example(fmt::format("no peer-memory module is loaded for {}", join(nics, ", ")))
      .note(fmt::format("kernel {} with this GPU driver offers no dma-buf for RDMA", system.kernel))
      .help(std::string(vendor.peer_memory_help));
}

void check_memlock(const Subject& subject, int node, const System& system, Outcome& outcome) {
  const double least_mib = subject.policy.thresholds.memlock_mib;
  const auto nics = concerned_devices(subject.snapshot, node, &knowledge::FabricRow::needs_locked_memory, outcome);
  if (nics.empty() || !outcome.known(system.memlock_bytes, node)) {
    return;
  }
  outcome.examined();
  if (const std::optional<std::uint64_t>& limit = *system.memlock_bytes;
      limit && static_cast<double>(*limit) < least_mib * mib) {
    outcome.finding()
        .on(node)
        .say(fmt::format("ranks may lock only {} of memory, too little for RDMA", format_bytes(*limit)))
        .example(
            fmt::format("messages over {} need locked memory; the threshold is {} MiB", join(nics, ", "), least_mib))
        .help(std::string(knowledge::row_of(subject.snapshot.run.job.launcher).memlock_help));
  }
}

void check_shm(const Subject& subject, int node, const System& system, Outcome& outcome) {
  const double mib_per_rank = subject.policy.thresholds.shm_mib_per_rank;
  const std::size_t ranks = subject.snapshot.nodes[node].ranks.size();
  if (!outcome.applies(ranks > 1)) {
    return;
  }
  outcome.examined();
  if (outcome.known(system.shm_shared, node) && !*system.shm_shared) {
    outcome.finding("not shared")
        .on(node)
        .say("the ranks of a node do not share /dev/shm")
        .note("MPI cannot attach its neighbours' segments, so it fails or sends local messages over the network")
        .help(
            "start one container for each node, or give the containers the host's /dev/shm (--ipc=host; Apptainer "
            "without --contain)");
  } else if (outcome.known(system.shm_bytes, node) &&
             static_cast<double>(*system.shm_bytes) < ranks * mib_per_rank * mib) {
    outcome.finding("small")
        .on(node)
        .say(fmt::format("/dev/shm has only {} for {} ranks", format_bytes(*system.shm_bytes), ranks))
        .note(fmt::format("the threshold is {} MiB for each rank; a rank that finds it full dies of SIGBUS",
                          mib_per_rank))
        .help(
            "enlarge /dev/shm: --shm-size or --ipc=host in Docker, a memory-backed emptyDir in Kubernetes, `mount -o "
            "remount,size=50% /dev/shm` on a host");
  }
}

}  // namespace

Rules limit_rules() {
  return {
      {.id = "net-gpudirect-off",
       .origins = {Origin::check, Origin::node},
       .summary = "RDMA NICs cannot reach GPU memory",
       .fires = "A node has a GPU and an InfiniBand or RoCE port that is up, but its kernel offers neither a "
                "peer-memory module nor dma-buf. A NIC needs one of these to reach GPU memory (GPUDirect RDMA). MPI "
                "and NCCL then copy every GPU message between nodes through host memory.",
       .silent = "The node has a peer-memory module or dma-buf. The rule does not apply to Slingshot, Omni-Path and "
                 "EFA, whose drivers need neither, to Ethernet ports below 25 Gbit/s, or to integrated and GeForce "
                 "GPUs. AMD's driver has its peer-memory support built in, where it cannot be seen, so without dma-buf "
                 "the rule is not checked for AMD GPUs.",
       .fix = "Load `nvidia_peermem`, which needs NVIDIA's OFED, or use the open kernel module on Linux 5.12 or later, "
              "which offers dma-buf. Both need root.",
       .check = on_each_node<check_gpudirect>},
      {.id = "memlock-low",
       .origins = {Origin::check},
       .summary = "ranks may lock too little memory for RDMA",
       .fires =
           "A node has an RDMA port that is up, and the ranks' limit on locked memory (`ulimit -l`) is below 1024 MiB. "
           "The site file's `thresholds.memlock_mib` changes that figure. With too low a limit, MPI cannot register "
           "its buffers with the NIC. It then fails, often only once messages grow, or falls back to TCP.",
       .silent = "The node has no RDMA fabric, or has Slingshot, whose driver is not held to the limit. Ethernet ports "
                 "below 25 Gbit/s do not count as a fabric.",
       .fix = "Raise the limit in the process from which the ranks inherit it. Slurm passes on the limit of the "
              "submitting shell, so run `ulimit -l unlimited` there, or use `srun --propagate=NONE`. A daemon that "
              "starts ranks needs `LimitMEMLOCK=infinity` in its systemd unit, and Docker needs `--ulimit memlock=-1`.",
       .check = on_each_node<check_memlock>},
      {.id = "shm-small",
       .origins = {Origin::check},
       .summary = "/dev/shm is too small, or the ranks of a node do not share it",
       .fires =
           "The ranks of a node see different `/dev/shm` file systems, or `/dev/shm` is smaller than 32 MiB for each "
           "rank of the node. The site file's `thresholds.shm_mib_per_rank` changes that figure. MPI passes messages "
           "within a node through this memory. Containers are the usual cause: Docker gives 64 MiB in all.",
       .silent = "Each node has one rank.",
       .fix =
           "Pass `--ipc=host` or a larger `--shm-size` to the container runtime, or start one container for each node.",
       .check = on_each_node<check_shm>},
  };
}

}  // namespace rankscope::rules::settings
