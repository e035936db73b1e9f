#include "analysis/gpu_use.hpp"

#include <algorithm>

#include "knowledge/ccls.hpp"

namespace rankscope::analysis {
namespace {

bool has_ccl(const Node& node) { return !node.ccls.empty(); }

}  // namespace

bool opens_by_number(const Run& run) { return run.gpu_select != "local-rank" && run.gpu_select != "first"; }

int gpus_driven(const Run& run, const Layout& layout, int local_rank) {
  if (const std::vector<GpuId>& in_use = layout.ranks.at(local_rank).in_use; !in_use.empty()) {
    return static_cast<int>(in_use.size());
  }
  const Fact<std::vector<GpuId>>& seen = layout.ranks.at(local_rank).visible;
  const int visible = seen ? static_cast<int>(seen->size()) : 0;
  if (run.workers) {
    return *run.workers == 0 ? visible : std::min(*run.workers, visible);
  }
  const Allocation& held = layout.allocation;
  const bool was_asked = held.gpu_count > 1 || run.origin == Origin::what_if;
  return layout.ranks.size() == 1 && (was_asked || run.gpu_select == "local-rank-exact") ? visible
                                                                                         : std::min(visible, 1);
}

const Ccl* ccl_of(const Node& node, int local_rank) {
  const auto found =
      std::ranges::find_if(node.ccls, [&](const Ccl& ccl) { return ccl.local_ranks.contains(local_rank); });
  return found == node.ccls.end() ? nullptr : &*found;
}

bool uses_ccl(const Snapshot& snapshot) { return std::ranges::any_of(snapshot.nodes, has_ccl); }

std::string_view ccl_product(const Snapshot& snapshot) {
  const auto node = std::ranges::find_if(snapshot.nodes, has_ccl);
  return knowledge::ccl_of(node == snapshot.nodes.end() ? Vendor::nvidia : node->ccls.front().vendor).product;
}

std::string describe(const CclTransport& transport) {
  switch (transport.kind) {
    case CclTransportKind::p2p:
      return "P2P";
    case CclTransportKind::shm:
      return "shared memory";
    case CclTransportKind::socket:
      return "sockets";
    default:
      return transport.network + (transport.gpudirect ? " with GPUDirect" : " without GPUDirect");
  }
}

}  // namespace rankscope::analysis
