#pragma once

#include <map>
#include <memory>
#include <span>

#include "probes/measure/buffer.hpp"
#include "probes/mpi/ccl_session.hpp"
#include "probes/mpi/communicator.hpp"
#include "probes/mpi/protocol.hpp"

namespace rankscope::probes {

/// A large message's worth of memory each way.
struct BufferPair {
  Buffer out;
  Buffer in;
};

/// A rank's GPU and buffers, which last until the worker ends.
class Workspace {
 public:
  /// Makes the GPU current, opening it if need be. It allocates nothing, since UCX must be loaded before
  /// the first allocation (openucx/ucx#8092).
  Result<> open_gpu(const GpuChoice& choice);
  Result<> allocate_gpu_buffers();
  /// A GPU on which they do not fit stays open all the same, since MPI may have started with its context.
  bool has_gpu_buffers() const { return probe_.has_value(); }

  /// Null without a GPU.
  GpuContext* gpu() const { return context_.get(); }

  BufferPair& buffers(MemoryKind kind);
  /// Device memory that only the awareness probe uses, since MPI may remember what it learns of an address.
  BufferPair& probe_buffers() { return probe_.value(); }

  Buffer allocate(MemoryKind kind, std::size_t bytes) const;
  void download(const Buffer& buffer, std::span<std::byte> content) const;

  std::optional<CclSession> ccl;  ///< if the program uses one

 private:
  Result<BufferPair> make_buffers(MemoryKind kind) const;

  std::unique_ptr<Backend> backend_;
  std::unique_ptr<GpuContext> context_;
  std::map<MemoryKind, BufferPair> buffers_;
  std::optional<BufferPair> probe_;
};

/// Records the damage, once for each test and size.
void blame(Transfers& results, const Activity& activity, const std::optional<Mismatch>& mismatch);

enum MessageTag { control_tag = 1, payload_tag };

/// One rank's part in a test between two.
struct PairRole {
  Communicator& comm;
  Workspace& workspace;
  int rank = 0;
  Pair pair;
  Scope scope = Scope::intra_node;
  Transfers& results;

  bool sends() const { return rank == pair.sender; }
  int peer() const { return sends() ? pair.receiver : pair.sender; }
  Activity activity(std::string test, MemoryKind memory, std::uint64_t bytes, std::optional<Path> path = {}) const {
    return {std::move(test), Operation::send_receive, memory, bytes, pair.sender, pair.receiver, path};
  }
  /// Gives the peer a small value and returns the peer's.
  template <class T>
  T exchange(T own) const {
    T theirs{};
    comm.start_receive(&theirs, sizeof theirs, peer(), control_tag);
    comm.start_send(&own, sizeof own, peer(), control_tag);
    comm.wait_all();
    return theirs;
  }
};

/// Where two images of a buffer differ.
std::optional<Mismatch> compare(std::span<const std::byte> found, std::span<const std::byte> expected);

}  // namespace rankscope::probes
