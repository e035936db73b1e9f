#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/links.hpp"
#include "rankscope/snapshot.hpp"

/// What several rules and renderers derive from a snapshot. It is computed once, and refers to the snapshot by index.
namespace rankscope {

/// One row of the rank map.
struct RankPlace {
  IdSet cpus;
  IdSet numa;
  Fact<std::vector<GpuId>> visible;
  std::optional<GpuId> selected;
  bool assumed = false;        ///< several GPUs are visible, so `selected` follows `--gpu-select`
  std::vector<GpuId> closest;  ///< what `--gpu-bind=closest` would give
  std::optional<PciAddress> nearest_nic;
  bool far = false;  ///< the selected GPU is in no NUMA domain of the rank's cores
  RANKSCOPE_FIELDS(cpus, numa, visible, selected, assumed, closest, nearest_nic, far);
};

struct PlannedRank {
  IdSet cpus;
  std::vector<GpuId> gpus;
  std::optional<PciAddress> nic;
  RANKSCOPE_FIELDS(cpus, gpus, nic);
};

/// The best placement of one node's ranks, and the launch line that gives it.
struct Plan {
  std::vector<PlannedRank> ranks;
  std::string command;
  RANKSCOPE_FIELDS(ranks, command);
};

/// The cores and GPUs of a node on which a job's ranks could be placed.
struct Resources {
  IdSet cpus;
  bool exact = true;        ///< else the scheduler gave only a count, and this is an estimate
  std::vector<GpuId> gpus;  ///< in the runtime's order
};

/// Nodes with the same topology and layout.
struct NodeClass {
  std::vector<int> nodes;  ///< indexes into `Snapshot::nodes`
  int topology = 0;
  int layout = 0;
  std::vector<RankPlace> ranks;  ///< by local rank
  Resources resources;           ///< empty where the topology is unknown
  Fact<Plan> suggestion;
};

struct RankLocation {
  int node = 0;
  int local_rank = 0;
  int node_class = 0;
};

/// A rank of a running job.
struct SeenRank {
  int rank = 0;
  int node = 0;
  int index = 0;  ///< into `LiveJob::ranks`
};

/// Ranks that spent their time alike.
struct TimeGroup {
  IdSet ranks;
  Times shares;
  bool traced = true;        ///< else all time on a core counts as computing
  std::optional<Call> call;  ///< their longest
  double call_share = 0;
};

struct Analysis {
  std::vector<NodeClass> classes;
  std::vector<std::optional<RankLocation>> ranks;  ///< by world rank
  std::string unreached;                           ///< says which part of the job left no facts; empty if none
  Links links;
  std::vector<SeenRank> seen;
  std::vector<TimeGroup> times;  ///< by their first ranks
  double sampled_seconds = 0;    ///< of all ranks together
  std::vector<SeenRank> failed;  ///< the one that failed first comes first

  /// Null for a rank that was not mapped.
  const RankLocation* find(int rank) const {
    return rank >= 0 && rank < std::ssize(ranks) && ranks[rank] ? &*ranks[rank] : nullptr;
  }
  const RankPlace& place(const RankLocation& rank) const { return classes[rank.node_class].ranks[rank.local_rank]; }
};

}  // namespace rankscope
