#pragma once

#include "rankscope/snapshot.hpp"

/// Jobs in which a rank is not simply one process on any one GPU.
namespace rankscope::analysis {

/// Whether a rank opens a GPU by a number that a narrower mask would take from it.
bool opens_by_number(const Run& run);

/// How many GPUs this rank keeps busy, itself or through the workers that it starts. Unless that was seen, a rank that
/// is alone on its node is taken to use all that it sees, if the job asked for them or its program numbers them.
int gpus_driven(const Run& run, const Layout& layout, int local_rank);

/// Null if the rank's program uses no NCCL or RCCL.
const Ccl* ccl_of(const Node& node, int local_rank);

bool uses_ccl(const Snapshot& snapshot);

/// "NCCL" or "RCCL", as the job's ranks have it.
std::string_view ccl_product(const Snapshot& snapshot);

/// "P2P", "IB with GPUDirect".
std::string describe(const CclTransport& transport);

}  // namespace rankscope::analysis
