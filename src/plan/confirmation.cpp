#include "plan/confirmation.hpp"

#include <algorithm>

namespace rankscope::plan {
namespace {

bool any_test(const Snapshot& snapshot, Scope scope, bool (*holds)(const Awareness&)) {
  return std::ranges::any_of(snapshot.transfers.awareness,
                             [&](const Awareness& row) { return row.scope == scope && holds(row); });
}

/// MPI copies small messages itself, so one that knows device memory shows it there, though larger ones fail.
bool sends_only_in_part(const Snapshot& snapshot, Scope scope) {
  const auto fails = [](const Awareness& row) {
    return row.operation == Operation::send_receive && crashes(row.access);
  };
  const auto knows_device_memory = [](const Awareness& row) {
    return row.operation == Operation::send_receive && row.access != Access::cpu;
  };
  return any_test(snapshot, scope, fails) && any_test(snapshot, scope, knows_device_memory);
}

bool is_in_doubt(const Snapshot& snapshot, Scope scope) {
  const Fact<bool>& claim = snapshot.mpi->claims_gpu_support;
  if (claim.value_or(false) && scope == Scope::inter_node) {
    return any_test(snapshot, scope, [](const Awareness& row) { return crashes(row.access); });
  }
  // Within a node the NIC serves only where GPU IPC does not, so a claim alone is too little.
  return claim.value_or(true) && sends_only_in_part(snapshot, scope);
}

}  // namespace

std::vector<Scope> scopes_to_confirm(const Snapshot& snapshot) {
  const Fact<System>& system = snapshot.systems.at(snapshot.nodes.front().system);
  std::vector<Scope> scopes;
  if (snapshot.mpi && system && !system->rdma_devices.empty()) {
    std::ranges::copy_if(all_scopes, std::back_inserter(scopes),
                         [&](Scope scope) { return is_in_doubt(snapshot, scope); });
  }
  return scopes;
}

bool confirms_early(const Snapshot& snapshot) {
  const std::vector<Scope> scopes = scopes_to_confirm(snapshot);
  return !scopes.empty() &&
         std::ranges::all_of(scopes, [&](Scope scope) { return sends_only_in_part(snapshot, scope); });
}

}  // namespace rankscope::plan
