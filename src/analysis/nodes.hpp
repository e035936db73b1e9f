#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/report.hpp"

/// Finds the nodes and ranks of a snapshot, for rules and renderers alike.
namespace rankscope::analysis {

/// Nodes that share one entry of a snapshot's list, so that a rule judges it once.
struct NodeGroup {
  int index = 0;  ///< into that list
  std::vector<int> nodes;
};

/// `group_nodes(snapshot, &Node::health)`; in the order of the list.
std::vector<NodeGroup> group_nodes(const Snapshot& snapshot, int Node::* index);

std::vector<std::string> hosts_of(const Snapshot& snapshot, const std::vector<int>& nodes);

/// The hosts that the scheduler gave the job, and that are not among the snapshot's nodes.
std::vector<std::string> absent_hosts(const Snapshot& snapshot);

/// Searches every node, so it suits a few ranks; `Analysis::find` suits many.
std::optional<int> node_of(const Snapshot& snapshot, int rank);

/// "send-receive of 4 MiB in device memory, from rank 0 on n1 to rank 4 on n2 (bandwidth, staged)".
std::string describe_activity(const Snapshot& snapshot, const Activity& activity);

}  // namespace rankscope::analysis
