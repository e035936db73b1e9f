#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "knowledge/vendors.hpp"
#include "rules/rule.hpp"

/// What the node rules share: the walk over like nodes, and the words for GPUs.
namespace rankscope::rules::node {

/// Bounds the work that a damaged report can cause.
constexpr std::size_t most_gpus = 1024;

/// Nodes with the same hardware, software and health, which are judged once.
struct LikeNodes {
  const Fact<Topology>& topology;
  const Fact<System>& system;
  const Fact<Health>& health;
  bool allocated_gpus = false;  ///< the scheduler says that the job holds GPUs there
  std::string prefix;           ///< for evidence: "HOST: " of the first, unless the snapshot has only one node
  std::vector<int> nodes;
};

std::vector<LikeNodes> group_like_nodes(const Snapshot& snapshot);

/// The groups whose health is known. The others are recorded as not checked.
std::vector<LikeNodes> surveyed_nodes(const Snapshot& snapshot, Outcome& outcome);

/// Whether a surveyed group's runtimes offer GPUs that its health does not list.
bool omits_gpus(const LikeNodes& group);

/// Whether a surveyed group's health lists GPUs. The rule is not checked if the list may lack some, and else not
/// applicable if it is empty.
bool has_gpus(const LikeNodes& group, Outcome& outcome);

std::vector<LikeNodes> nodes_with_gpus(const Snapshot& snapshot, Outcome& outcome);

/// Nodes with other processors are of another type.
std::string processor_of(const LikeNodes& group);

/// Whether the vendor's management interface described the GPU. It cannot if the device cgroup hides it.
bool is_inspected(const GpuHealth& gpu);

/// Whether a management interface fails as a whole. Then nothing tells which GPUs are lost.
bool has_failing_driver(const Health& health);

/// "GPU 0000:03:00.0".
std::string label(const GpuHealth& gpu);

/// "GPU 0000:03:00.0 `one`", "3 GPUs `many`".
Wording gpus_that(const GpuHealth& gpu, std::string_view one, std::string_view many);
/// `one` as it is, or "3 nodes `many`".
Wording nodes_that(std::string one, std::string many);

}  // namespace rankscope::rules::node
