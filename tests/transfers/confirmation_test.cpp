#include "plan/confirmation.hpp"

#include <gmock/gmock.h>

#include "tests/transfers/cluster.hpp"

namespace rankscope::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// On nodes with RDMA, the decoy test gave this for a small send, and "cpu" for a large one.
Snapshot after_decoy(Scope scope, Access small, Fact<bool> claim) {
  Snapshot snapshot = cluster(2, 2);
  snapshot.systems[0]->rdma_devices = {"mlx5_0"};
  snapshot.mpi->claims_gpu_support = std::move(claim);
  snapshot.transfers.awareness = {{Operation::send_receive, scope, 8, small},
                                  {Operation::send_receive, scope, large_message_bytes, Access::cpu}};
  return snapshot;
}

TEST(Confirmation, ComesEarlyWhereSmallMessagesShowThatMpiKnowsDeviceMemory) {
  for (const Scope scope : all_scopes) {
    for (const Fact<bool>& claim : {Fact<bool>(true), Fact<bool>()}) {
      EXPECT_THAT(plan::scopes_to_confirm(after_decoy(scope, Access::aware, claim)), ElementsAre(scope));
      EXPECT_TRUE(plan::confirms_early(after_decoy(scope, Access::aware, claim)));
    }
  }
}

TEST(Confirmation, ComesLastOnAClaimAlone) {
  const Snapshot snapshot = after_decoy(Scope::inter_node, Access::cpu, true);
  EXPECT_THAT(plan::scopes_to_confirm(snapshot), ElementsAre(Scope::inter_node));
  EXPECT_FALSE(plan::confirms_early(snapshot));
}

TEST(Confirmation, IsLeftOutWhereItCouldOnlyCrash) {
  EXPECT_THAT(plan::scopes_to_confirm(after_decoy(Scope::inter_node, Access::cpu, {})), IsEmpty());
  EXPECT_THAT(plan::scopes_to_confirm(after_decoy(Scope::intra_node, Access::cpu, true)), IsEmpty());
  EXPECT_THAT(plan::scopes_to_confirm(after_decoy(Scope::inter_node, Access::aware, false)), IsEmpty());
  Snapshot without_rdma = after_decoy(Scope::inter_node, Access::aware, true);
  without_rdma.systems[0]->rdma_devices.clear();
  EXPECT_THAT(plan::scopes_to_confirm(without_rdma), IsEmpty());
}

}  // namespace
}  // namespace rankscope::test
