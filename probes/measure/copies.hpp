#pragma once

#include <functional>
#include <vector>

#include "probes/gpu/backend.hpp"

/// Timed and verified copies by a GPU's copy engines, without MPI.
namespace rankscope::probes {

/// Larger copies are no faster, and their memory takes longer to pin.
constexpr std::size_t host_copy_bytes = 32 << 20;

struct HostCopyResult {
  HostCopy speeds;
  std::vector<Corruption> corruptions;
};

/// Returns when all who copy at once have called it, and runs `meanwhile`, if any, until then.
using Meeting = std::function<void(const std::function<void()>& meanwhile)>;

/// Before and after each direction.
constexpr int meetings_per_host_copy = 4;

/// From pinned memory, allocated under the caller's binding, to the device and back. `rank` only
/// labels the result. Every meeting is kept, whatever fails.
Result<HostCopyResult> measure_host_copies(
    GpuContext& context, int rank, const Meeting& meet = [](const auto& /*meanwhile*/) {});

struct OpenGpu {
  GpuId id;
  std::unique_ptr<GpuContext> context;
};

struct PeerCopyResults {
  std::vector<PeerCopy> copies;  ///< `node` is left 0
  std::vector<Corruption> corruptions;
  std::vector<Omission> omissions;
};

/// Every ordered pair of devices of one backend, one pair at a time, pushed by the source.
PeerCopyResults measure_peer_copies(const std::vector<OpenGpu>& gpus, int rank);

}  // namespace rankscope::probes
