#pragma once

#include <string>
#include <vector>

#include "plan/advice.hpp"
#include "rules/rule.hpp"

/// What the placement rules have in common.
namespace rankscope::rules::placement {

inline const std::vector<Origin> launched{Origin::check};
inline const std::vector<Origin> placed{Origin::check, Origin::what_if, Origin::watch};

/// One class of nodes, with its facts at hand. Ranks are local ranks.
struct LikeNodes {
  const Snapshot& snapshot;
  const std::vector<int>& nodes;
  const Topology& topology;
  const Layout& layout;
  const std::vector<RankPlace>& places;
  const Resources& resources;
  const Fact<Plan>& suggestion;

  int size() const { return static_cast<int>(places.size()); }
  const Node& first_node() const { return snapshot.nodes.at(nodes.front()); }
  bool spans_domains(int rank) const;

  /// "rank 5", as the first node numbers it.
  std::string name(int rank) const;
  /// "rank 5 has CPUs 16-31 (NUMA 1)".
  std::string describe(int rank) const;
};

/// The classes that have their facts. The other nodes are not checked.
std::vector<LikeNodes> like_nodes(const Subject& subject, Outcome& outcome);

/// Whether any rank has a GPU, or the scheduler gave the job one.
bool job_has_gpus(const std::vector<LikeNodes>& groups);

/// Those that have GPUs. A rank of theirs whose GPU is not known is not checked; a job without any is not applicable.
std::vector<LikeNodes> like_gpu_nodes(const Subject& subject, Outcome& outcome);

/// Unless the draft has a help, gives it the job's launch line, or else the text.
void suggest(const Subject& subject, Draft& draft, std::string_view otherwise, plan::Reach reach = plan::Reach::held);

std::string list_gpus(const std::vector<GpuId>& gpus);

}  // namespace rankscope::rules::placement
