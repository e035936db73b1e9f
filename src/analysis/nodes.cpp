#include "analysis/nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::analysis {
namespace {

std::string rank_and_host(const Snapshot& snapshot, int rank) {
  const auto node = node_of(snapshot, rank);
  return node ? fmt::format("rank {} on {}", rank, snapshot.nodes[*node].host) : fmt::format("rank {}", rank);
}

}  // namespace

std::vector<NodeGroup> group_nodes(const Snapshot& snapshot, int Node::* index) {
  std::vector<NodeGroup> groups;
  for (int node = 0; node < std::ssize(snapshot.nodes); ++node) {
    const int entry = snapshot.nodes[node].*index;
    groups.resize(std::max<std::size_t>(groups.size(), entry + 1));
    groups[entry].index = entry;
    groups[entry].nodes.push_back(node);
  }
  std::erase_if(groups, [](const NodeGroup& group) { return group.nodes.empty(); });
  return groups;
}

std::vector<std::string> hosts_of(const Snapshot& snapshot, const std::vector<int>& nodes) {
  std::vector<std::string> hosts;
  hosts.reserve(nodes.size());
  for (const int node : nodes) {
    hosts.push_back(snapshot.nodes.at(node).host);
  }
  return hosts;
}

std::vector<std::string> absent_hosts(const Snapshot& snapshot) {
  std::set<std::string> present;
  for (const Node& node : snapshot.nodes) {
    present.insert(short_host_name(node.host));
  }
  std::vector<std::string> hosts = snapshot.run.job.allocated_hosts;
  std::erase_if(hosts, [&](const std::string& host) { return present.contains(short_host_name(host)); });
  return hosts;
}

std::optional<int> node_of(const Snapshot& snapshot, int rank) {
  const auto node = std::ranges::find_if(snapshot.nodes, [&](const Node& candidate) {
    return std::ranges::find(candidate.ranks, rank) != candidate.ranks.end();
  });
  return node == snapshot.nodes.end() ? std::nullopt : std::optional<int>(node - snapshot.nodes.begin());
}

std::string describe_activity(const Snapshot& snapshot, const Activity& activity) {
  const std::string data = fmt::format("{} in {} memory", format_bytes(activity.bytes), name_of(activity.memory));
  if (activity.bytes == 0) {
    return fmt::format("{}, by {}", activity.test, rank_and_host(snapshot, activity.sender));
  }
  if (activity.sender == activity.receiver) {
    return fmt::format("{} of {}, by {} ({})", activity.path ? name_of(activity.operation) : "a copy", data,
                       rank_and_host(snapshot, activity.sender), activity.test);
  }
  return fmt::format("{} of {}, from {} to {} ({})", name_of(activity.operation), data,
                     rank_and_host(snapshot, activity.sender), rank_and_host(snapshot, activity.receiver),
                     activity.test);
}

}  // namespace rankscope::analysis
