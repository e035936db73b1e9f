#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/gpu_use.hpp"
#include "analysis/speeds.hpp"
#include "knowledge/masks.hpp"
#include "rankscope/stages.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/faults.hpp"
#include "rules/gpus.hpp"
#include "rules/live/seen_job.hpp"
#include "rules/transfers/switches.hpp"

namespace rankscope::rules::transfers {
namespace {

using analysis::find_bandwidth;
using analysis::where;

bool has_neighbours(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.nodes, [](const Node& node) { return node.ranks.size() > 1; });
}

bool claims_gpu_support(const Snapshot& snapshot) {
  return snapshot.mpi && snapshot.mpi->claims_gpu_support.value_or(false);
}

/// "send-receive, allreduce (4 MiB)": an operation's sizes are listed only if it differs by size.
std::string list_operations(const std::vector<Awareness>& rows, Scope scope, bool crashing) {
  std::map<Operation, std::vector<std::string>> sizes;
  std::map<Operation, std::size_t> tested;
  for (const Awareness& row : rows) {
    if (row.scope == scope && ++tested[row.operation] > 0 && crashes(row.access) == crashing) {
      sizes[row.operation].push_back(format_bytes(row.bytes));
    }
  }
  std::vector<std::string> names;
  names.reserve(sizes.size());
  for (const auto& [operation, own] : sizes) {
    names.push_back(std::string(name_of(operation)) +
                    (own.size() < tested[operation] ? " (" + join(own, ", ") + ")" : ""));
  }
  return join(names, ", ");
}

void add_evidence(Draft& draft, const Snapshot& snapshot) {
  for (const Scope scope : all_scopes) {
    const std::string failing = list_operations(snapshot.transfers.awareness, scope, true);
    const std::string working = list_operations(snapshot.transfers.awareness, scope, false);
    if (!failing.empty()) {
      draft.note(fmt::format("{}, these would crash on a GPU buffer: {}{}", where(scope), failing,
                             working.empty() ? "" : "; these work: " + working));
    }
  }
  for (const Fault& fault : snapshot.faults) {
    if (died_of_device_memory(fault)) {
      add_fault(draft, snapshot, fault);
    }
  }
}

/// Nothing unless both paths were measured.
std::optional<bool> aware_is_slower(const Subject& subject, Scope scope) {
  const Transfers& transfers = subject.snapshot.transfers;
  const Measurement* const aware = find_bandwidth(transfers, Path::gpu_aware, scope);
  const Measurement* const staged =
      aware != nullptr ? find_bandwidth(transfers, Path::staged, scope, aware->bytes) : nullptr;
  if (staged == nullptr) {
    return std::nullopt;
  }
  return aware->figure.median + aware->figure.spread <
         subject.policy.thresholds.aware_slower_fraction * (staged->figure.median - staged->figure.spread);
}

/// Where the CPU can read device memory, data arrive either way, so only the claim and the speed can tell.
void judge_by_speed(const Subject& subject, Outcome& outcome) {
  const bool slower = std::ranges::any_of(all_scopes, [&](Scope scope) {
    return aware_is_slower(subject, scope).value_or(true) &&
           find_bandwidth(subject.snapshot.transfers, Path::staged, scope) != nullptr;
  });
  if (slower || !claims_gpu_support(subject.snapshot)) {
    outcome.not_checked(fmt::format("the CPU can read this GPU's memory, so transfers work either way; {}",
                                    slower ? "they are no faster than staging" : "MPI does not claim GPU support"));
  }
}

/// The answer must have been found for every kind of pair that the job has.
void demand_awareness(const Subject& subject, Outcome& outcome) {
  const std::vector<Node>& nodes = subject.snapshot.nodes;
  const std::vector<Awareness>& rows = subject.snapshot.transfers.awareness;
  if (!any_usable_gpu(subject, outcome) || !stage_done(subject.snapshot, stage::awareness, outcome)) {
    return;
  }
  for (const Scope scope : all_scopes) {
    const bool occurs = scope == Scope::inter_node ? nodes.size() > 1 : has_neighbours(subject.snapshot);
    if (std::ranges::count(rows, scope, &Awareness::scope) > 0) {
      outcome.examined();
    } else if (occurs || rows.empty()) {
      outcome.not_checked(fmt::format("no two ranks with GPUs were tested {}", where(scope)));
    }
  }
  if (std::ranges::count(rows, Access::cpu_accessible, &Awareness::access) > 0) {
    judge_by_speed(subject, outcome);
  }
}

void check_awareness(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  const std::vector<Awareness>& rows = snapshot.transfers.awareness;
  if (snapshot.run.origin == Origin::run) {
    return live::check_crash_on_gpu_memory(subject, outcome);
  }
  if (!outcome.applies(snapshot.run.mpi_use == MpiUse::tested)) {
    return;
  }
  const auto unaware = std::ranges::count_if(rows, crashes, &Awareness::access);
  if (unaware == 0 && std::ranges::none_of(snapshot.faults, died_of_device_memory)) {
    return demand_awareness(subject, outcome);
  }
  const bool claimed = claims_gpu_support(snapshot);
  const bool required = subject.demands("mpi-not-gpu-aware");
  Draft& draft = outcome.finding().severity(claimed || required ? Severity::error : Severity::warning);
  for (int node = 0; node < std::ssize(snapshot.nodes); ++node) {
    draft.on(node, IdSet::range(0, std::ssize(snapshot.nodes[node].ranks) - 1));
  }
  draft.say(
      fmt::format("MPI {}{}", claimed ? "claims GPU support but " : "",
                  unaware == 0 || unaware == std::ssize(rows) ? "is not GPU-aware" : "is GPU-aware only in part"));
  add_evidence(draft, snapshot);
  explain_unawareness(snapshot, draft);
}

void check_aware_slower(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  if (!outcome.applies(snapshot.run.mpi_use == MpiUse::tested) || !any_usable_gpu(subject, outcome) ||
      !stage_done(snapshot, stage::gpu_aware, outcome)) {
    return;
  }
  for (const Scope scope : all_scopes) {
    const std::optional<bool> slower = aware_is_slower(subject, scope);
    if (slower) {
      outcome.examined();
    }
    if (slower.value_or(false)) {
      const Measurement& aware = *find_bandwidth(snapshot.transfers, Path::gpu_aware, scope);
      const Measurement& staged = *find_bandwidth(snapshot.transfers, Path::staged, scope, aware.bytes);
      outcome.finding(std::string(name_of(scope)))
          .on_rank(aware.sender)
          .on_rank(aware.receiver)
          .say(fmt::format("GPU-aware transfers {} are slower than staging through the host", where(scope)))
          .note(fmt::format("at {}: {:.3g} GB/s against {:.3g}", format_bytes(aware.bytes), aware.figure.median,
                            staged.figure.median))
          .help(direct_path_switch(snapshot, scope));
    }
  }
  if (!outcome.has_examined()) {
    outcome.not_checked("no pair was measured on both paths");
  }
}

bool sees(const RankPlace& place, const std::optional<GpuId>& gpu) {
  return place.visible && std::ranges::count(*place.visible, gpu) > 0;
}

/// Without isolation, a refusal between two different devices that the runtime blames on the hardware is no fault.
bool hardware_has_no_path(const Subject& subject, const Failure& error, const RankLocation& rank,
                          const RankPlace& peer) {
  constexpr int peer_access_unsupported = 217;  // in CUDA and HIP alike
  const RankPlace& own = subject.analysis.place(rank);
  if (!peer.selected || !own.selected || peer.selected == own.selected || error.kind != FailureKind::vendor) {
    return false;
  }
  const Fact<Topology>& topology = subject.snapshot.topologies.at(subject.snapshot.nodes[rank.node].topology);
  const bool mig = peer.selected->part && topology && knowledge::vendor_of(*topology, *peer.selected) == Vendor::nvidia;
  return mig || (sees(own, peer.selected) && error.code == peer_access_unsupported);
}

void add_ipc_failure(const Subject& subject, const IpcFailure& failure, Outcome& outcome) {
  const RankLocation* const rank = subject.analysis.find(failure.rank);
  const RankLocation* const other = subject.analysis.find(failure.peer);
  if (rank == nullptr || other == nullptr) {
    return outcome.not_checked("a rank that was refused is not on the map");
  }
  const RankPlace& own = subject.analysis.place(*rank);
  const RankPlace& peer = subject.analysis.place(*other);
  if (hardware_has_no_path(subject, failure.error, *rank, peer)) {
    return;
  }
  Draft& draft = outcome.finding().on_rank(failure.rank);
  draft.say(ranks_that("cannot open the GPU memory of a neighbour", "cannot open the GPU memory of a neighbour"));
  draft.example(
      fmt::format("rank {} opening the memory of rank {}: {}", failure.rank, failure.peer, failure.error.text));
  const bool isolated = own.visible && own.selected != peer.selected && !sees(own, peer.selected);
  if (const Fact<Plan>& plan = subject.analysis.classes[rank->node_class].suggestion;
      plan && isolated && subject.snapshot.run.job.launcher == Launcher::slurm) {
    draft.command(plan->command);
  }
  draft.help("let the ranks of a node open all of its GPUs, and share its PID and IPC namespaces");
}

void check_ipc(const Subject& subject, Outcome& outcome) {
  const Transfers& transfers = subject.snapshot.transfers;
  for (const IpcFailure& failure : transfers.ipc_failures) {
    add_ipc_failure(subject, failure, outcome);
  }
  const bool exchanges = subject.snapshot.run.mpi_use == MpiUse::tested || analysis::uses_ccl(subject.snapshot);
  if (!outcome.drafts().empty() || !outcome.applies(exchanges && has_neighbours(subject.snapshot)) ||
      !any_usable_gpu(subject, outcome) || !stage_done(subject.snapshot, stage::gpu, outcome)) {
    return;
  }
  if (const auto omission = std::ranges::find(transfers.omissions, "IPC", &Omission::test);
      omission != transfers.omissions.end()) {
    outcome.not_checked(omission->reason);
  }
  transfers.ipc_attempts > 0 ? outcome.examined() : outcome.not_checked("no node has two ranks with usable GPUs");
}

}  // namespace

Rules gpu_path_rules() {
  return {
      {.id = "mpi-not-gpu-aware",
       .origins = {Origin::check, Origin::run},
       .summary = "MPI treats device memory as host memory",
       .fires = "MPI was given a GPU buffer and read or wrote it with the CPU, which would crash an application. "
                "Send, broadcast, allreduce and all-to-all are each tested at 8 B, 64 KiB and 4 MiB, within a node "
                "and between nodes. The finding lists those that fail and names the cause: how MPI was built, a "
                "setting, `UCX_TLS` or a missing plug-in. It is an error if the MPI claims GPU support or `--require "
                "gpu-aware` was given. Under `run` nothing is tested; there the rule gives an error when a rank "
                "crashes in an MPI call at an address in GPU memory. On an MI250X, an MPI that is not GPU-aware fails "
                "with `process_vm_readv: Bad address`, which counts too.",
       .silent = "There is no GPU, or the program needs no MPI. Where the CPU can read the GPU's memory, as on an "
                 "MI300A, the data arrive even if MPI is not GPU-aware. The rule then passes only if MPI claims GPU "
                 "support and is not slower than staging through the host; otherwise it is not checked.",
       .fix = "Turn on the MPI's GPU support. Open MPI needs `--mca opal_cuda_support 1`, and `cuda` or `rocm` in "
              "`UCX_TLS` if that is set. MPICH needs `MPIR_CVAR_ENABLE_GPU=1`, and Cray MPICH "
              "`MPICH_GPU_SUPPORT_ENABLED=1` and its GTL library. MVAPICH needs `MV2_USE_CUDA=1` or "
              "`MVP_ENABLE_GPU=1`, Intel MPI `I_MPI_OFFLOAD=1`, and Spectrum MPI `jsrun --smpiargs=-gpu`. If the "
              "application copies its messages to host memory itself, pass `--ignore mpi-not-gpu-aware`.",
       .check = check_awareness},
      {.id = "mpi-ipc-blocked",
       .origins = {Origin::check},
       .summary = "ranks of a node cannot open each other's GPU memory",
       .fires = "A rank tried to open the GPU buffer of another rank on its node through the GPU runtime's IPC, and "
                "was refused. GPU-aware MPI and NCCL then crash, or copy through the host. The usual causes are a "
                "device cgroup for each task, and a container for each rank.",
       .silent = "IPC works, even if each rank sees only its own GPU. A refusal is also no fault if the hardware has "
                 "no path between the two GPUs, or one is a MIG slice.",
       .fix =
           "Drop Slurm's GPU binding and start the program through `rankscope exec`, or add "
           "`--gres-flags=allow-task-sharing` (Slurm 23.11.4 on, whole nodes). Give containers the host's PID and IPC "
           "namespaces.",
       .check = check_ipc},
      {.id = "transfer-aware-slower",
       .origins = {Origin::check},
       .summary = "handing GPU buffers to MPI is slower than staging them",
       .fires = "At the largest message size that was measured, handing GPU buffers to MPI reaches less than 80% of "
                "the bandwidth of staging, which copies each message through pinned host memory. "
                "`aware_slower_fraction` in the site file changes that limit.",
       .silent = "The shortfall is small enough to be explained by the spread of the samples.",
       .fix =
           "Let MPI use its GPU transports: IPC within a node, GPUDirect RDMA between nodes. Until then, stage large "
           "messages through pinned host memory.",
       .check = check_aware_slower},
  };
}

}  // namespace rankscope::rules::transfers
