#include "reports/validate.hpp"

#include <fmt/format.h>

#include "reports/reflection.hpp"

namespace rankscope::reports {
namespace {

constexpr int most_cpus = 1 << 16;
constexpr int most_parts = 1 << 10;

Result<> check_indexes(const Snapshot& snapshot, const Node& node) {
  std::vector<std::tuple<std::string_view, int, std::size_t>> indexes{
      {"topology", node.topology, snapshot.topologies.size()},  {"layout", node.layout, snapshot.layouts.size()},
      {"system", node.system, snapshot.systems.size()},         {"health", node.health, snapshot.healths.size()},
      {"libraries", node.libraries, snapshot.libraries.size()},
  };
  IdSet free = IdSet::range(1, std::ssize(node.ranks) - 1);
  for (const RankLibraries& other : node.other_libraries) {
    if (other.local_ranks.empty() || !free.includes(other.local_ranks)) {
      return failure(".other_libraries: each entry needs local ranks of its own, after the node's first");
    }
    free = free - other.local_ranks;
    indexes.emplace_back("other_libraries", other.libraries, snapshot.libraries.size());
  }
  for (const auto& [name, index, size] : indexes) {
    if (index < 0 || std::cmp_greater_equal(index, size)) {
      return failure(fmt::format(".{}: index {} is outside a list of {}", name, index, size));
    }
  }
  const Fact<Layout>& layout = snapshot.layouts[node.layout];
  if (layout && layout->ranks.size() != node.ranks.size()) {
    return failure(
        fmt::format(".ranks: {} are listed, but its layout has {}", node.ranks.size(), layout->ranks.size()));
  }
  return {};
}

/// Marks the node's ranks in `taken`.
Result<> check_ranks(const Node& node, Origin origin, std::vector<bool>& taken) {
  for (const int rank : node.ranks) {
    if (rank < 0 || rank > IdSet::largest) {
      return failure(fmt::format(".ranks: {} is not from 0 to {}", rank, IdSet::largest));
    }
    taken.resize(std::max<std::size_t>(taken.size(), rank + 1));
    if (taken[rank] && origin != Origin::watch) {  // each step of a job has a rank 0
      return failure(fmt::format(".ranks: rank {} appears twice", rank));
    }
    taken[rank] = true;
  }
  return {};
}

/// Members are known by name, so that a new record with a `sender` or a `node` is covered too.
Result<> check_leaves(const Snapshot& snapshot, const std::vector<bool>& ranks) {
  std::string error;
  std::string_view section;
  const auto check = [&]<class Leaf>(std::string_view name, const Leaf& leaf) {
    if constexpr (std::same_as<Leaf, IdSet>) {
      if (name != "ranks" && !(leaf - IdSet::range(0, most_cpus - 1)).empty()) {
        error = fmt::format(".{}: a set of {} goes beyond the limit of {}", section, name, most_cpus - 1);
      }
    } else if constexpr (std::same_as<Leaf, int>) {
      const bool is_rank = name == "sender" || name == "receiver" || name == "rank" || name == "peer";
      const bool measured = section == "transfers";
      if ((measured && is_rank && (leaf < 0 || leaf >= std::ssize(ranks) || !ranks[leaf])) ||
          (measured && name == "node" && (leaf < 0 || leaf >= std::ssize(snapshot.nodes))) ||
          (section == "faults" && name == "rank" && (leaf < 0 || leaf > IdSet::largest)) ||
          (name == "parts" && (leaf < 1 || leaf > most_parts))) {
        error = fmt::format(".{}: {} {} is out of range", section, name, leaf);
      }
    }
  };
  for_each_field(snapshot, [&](std::string_view name, const auto& member) {
    section = name;
    for_each_leaf(member, check);
  });
  return error.empty() ? Result<>() : failure(error);
}

}  // namespace

Result<> validate(const Snapshot& snapshot) {
  if (snapshot.nodes.empty()) {
    return failure(".nodes: the list is empty");
  }
  std::vector<bool> ranks;
  for (const Node& node : snapshot.nodes) {
    const Result<> valid =
        check_indexes(snapshot, node).and_then([&] { return check_ranks(node, snapshot.run.origin, ranks); });
    if (!valid) {
      return failure(fmt::format(".nodes[{}]{}", &node - snapshot.nodes.data(), valid.error().text));
    }
  }
  for (const Fact<Libraries>& libraries : snapshot.libraries) {
    if (libraries && !is_consistent(*libraries)) {
      return failure(fmt::format(".libraries[{}]: an index is out of range", &libraries - snapshot.libraries.data()));
    }
  }
  if (!wanted_gpu(snapshot.run.gpu_select, 0, 1)) {
    return failure(".run.gpu_select: not a policy that --gpu-select takes");
  }
  if (snapshot.run.origin == Origin::node) {
    ranks.assign(snapshot.nodes.front().gpus.size(), true);  // version 1 numbered its copies by GPU
  }
  return check_leaves(snapshot, ranks);
}

}  // namespace rankscope::reports
