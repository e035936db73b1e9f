#include "probes/mpi/local_copies.hpp"

#include <algorithm>
#include <array>

#include "probes/launcher/binding.hpp"
#include "probes/measure/copies.hpp"
#include "probes/mpi/collectives.hpp"
#include "probes/mpi/parent.hpp"

namespace rankscope::probes {
namespace {

constexpr std::size_t shared_bytes = 4096;

/// A handle, or why there is none, in a message of fixed size.
using IpcMessage = std::array<char, 1024>;

struct IpcExport {
  std::string handle;
  std::optional<Failure> error;
  RANKSCOPE_FIELDS(handle, error);
};

IpcMessage export_buffer(Workspace& workspace, int rank) {
  Buffer& buffer = workspace.buffers(MemoryKind::device).out;
  parent::must(buffer.write_pattern(rank, 0, shared_bytes));
  Result<std::string> handle = workspace.gpu()->export_memory(buffer.data());
  if (!handle) {
    handle.error().text = handle.error().text.substr(0, 512);
  }
  const std::string bytes = wire::encode(handle ? IpcExport{.handle = *handle} : IpcExport{.error = handle.error()});
  IpcMessage message{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), message.size()), message.begin());
  return message;
}

Result<std::optional<Mismatch>> import_and_check(Workspace& workspace, const IpcMessage& message, int sender) {
  const auto exported = wire::Reader({message.data(), message.size()}).next<IpcExport>();
  const Result<void*> memory =
      exported.error ? failure(*exported.error) : workspace.gpu()->import_memory(exported.handle);
  if (!memory) {
    return failure(memory.error());
  }
  Buffer& copy = workspace.buffers(MemoryKind::device).in;
  const Result<> copied = workspace.gpu()->copy(copy.data(), *memory, shared_bytes);
  workspace.gpu()->close_import(*memory);
  return copied.and_then([&] { return copy.check_pattern(sender, 0, shared_bytes); });
}

}  // namespace

void copy_to_and_from_gpu(Communicator& comm, Communicator::Group node, GpuContext* gpu, const IdSet& cpus,
                          RankResult& result) {
  const Meeting in_step = [&](const auto& meanwhile) { rest_until_all_arrive(comm, node, meanwhile); };
  const IdSet own_cpus = current_cpus();
  const Result<> bound = cpus.empty() || gpu == nullptr ? Result<>() : bind_to(cpus);
  if (gpu == nullptr || !bound) {
    if (!bound) {
      result.transfers.omissions.push_back({"the best binding", bound.error().text});
    }
    for (int meeting = 0; meeting < meetings_per_host_copy; ++meeting) {
      in_step(nullptr);
    }
    return;
  }
  const Activity activity{.test = "host to GPU and back",
                          .memory = MemoryKind::pinned,
                          .bytes = host_copy_bytes,
                          .sender = result.rank,
                          .receiver = result.rank};
  // A rank that waits for a neighbour's hung GPU is no witness of a hang.
  std::optional<parent::Announcement> announcement(std::in_place, activity);
  Result<HostCopyResult> copies = measure_host_copies(*gpu, result.rank, [&](const auto& meanwhile) {
    announcement.reset();
    in_step(meanwhile);
    announcement.emplace(activity);
  });
  if (copies) {
    result.transfers.host_copies.push_back(copies->speeds);
    result.transfers.corruptions = std::move(copies->corruptions);
  } else {
    result.gpu_error = copies.error();
  }
  if (!cpus.empty()) {
    parent::must(bind_to(own_cpus));
  }
}

void try_ipc(Communicator& comm, Communicator::Group node, Workspace& workspace, const std::vector<Pair>& pairs,
             RankResult& result) {
  const auto giving = std::ranges::find(pairs, result.rank, &Pair::sender);
  const auto taking = std::ranges::find(pairs, result.rank, &Pair::receiver);
  IpcMessage outgoing{};
  IpcMessage incoming{};
  if (taking != pairs.end()) {
    comm.start_receive(incoming.data(), incoming.size(), taking->sender, control_tag);
  }
  if (giving != pairs.end()) {
    outgoing = export_buffer(workspace, result.rank);
    comm.start_send(outgoing.data(), outgoing.size(), giving->receiver, control_tag);
  }
  comm.wait_all();
  if (taking != pairs.end()) {
    const PairRole role{comm, workspace, result.rank, *taking, Scope::intra_node, result.transfers};
    const Activity activity = role.activity("IPC", MemoryKind::device, shared_bytes);
    const parent::Announcement announcement(activity);
    const auto read = import_and_check(workspace, incoming, taking->sender);
    if (read) {
      blame(role.results, activity, *read);
    } else if (read.error().kind == FailureKind::unsupported) {
      result.transfers.omissions.push_back({activity.test, read.error().text});
    } else {
      result.transfers.ipc_failures.push_back({result.rank, taking->sender, read.error()});
    }
    result.transfers.ipc_attempts = result.transfers.omissions.empty() ? 1 : 0;
  }
  rest_until_all_arrive(comm, node);
}

}  // namespace rankscope::probes
