#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "knowledge/mpis.hpp"
#include "probes/launcher/binding.hpp"
#include "probes/mpi/allreduce.hpp"
#include "probes/mpi/awareness.hpp"
#include "probes/mpi/collectives.hpp"
#include "probes/mpi/introspection.hpp"
#include "probes/mpi/loading.hpp"
#include "probes/mpi/local_copies.hpp"
#include "probes/mpi/parent.hpp"
#include "probes/mpi/patterns.hpp"
#include "probes/mpi/sockets.hpp"
#include "probes/mpi/timing.hpp"
#include "probes/process/child.hpp"
#include "probes/process/wait.hpp"

namespace rankscope::probes {
namespace {

constexpr int most_ranks_to_greet = 512;
/// For the other ranks to leave their last MPI call. Only another call could tell, and that would then be the last.
constexpr double last_call_seconds = 0.1;

[[noreturn]] void on_mpi_error(const char* call, const char* error) {
  parent::fail_and_sleep(std::string(call) + ": " + error);
}

class Worker {
 public:
  /// `mpi` is null in a job without one.
  Worker(const MpiChoice& chosen, MpiCalls* mpi) : chosen_(chosen), mpi_(mpi), comm_(mpi) {
    if (!chosen.ccl.library.empty()) {
      workspace_.ccl.emplace(chosen.ccl.library);
    }
  }

  void start() {
    const auto guess = parent::decode<GpuChoice>(parent::listen());
    Started started = mpi_ != nullptr ? start_mpi(guess) : start_sockets();
    started.rank = rank_ = comm_->rank(Communicator::world);
    node_ = comm_->split_by_node();
    started.local_rank = comm_->rank(node_);
    started.cpus = current_cpus();
    parent::tell(Tag::started, wire::encode(started));
    choice_ = parent::decode<GpuChoice>(parent::listen());
  }

  void gather_facts() {
    const bool leads = comm_->rank(node_) == 0;
    const Communicator::Group leaders = comm_->split(leads, rank_);
    const std::string record = parent::listen();
    rest_until_all_arrive(*comm_, node_);
    const std::vector<std::string> records = gather_bytes(*comm_, record, node_);
    if (leads) {
      parent::tell(Tag::local_records, wire::encode(records));
      const auto node = parent::decode<EncodedNode>(parent::listen());
      const Gathered gathered = gather_nodes(*comm_, node, leaders);
      if (rank_ == 0) {
        parent::tell(Tag::gathered, wire::encode(gathered));
      }
    }
  }

  /// Rank 0's supervisor sends a request only once the report that announces it is on disk.
  void run_requests() {
    for (;;) {
      std::string bytes = rank_ == 0 ? parent::listen() : "";
      rest_until_all_arrive(*comm_, Communicator::world);
      const auto request = parent::decode<TestRequest>(broadcast_bytes(*comm_, std::move(bytes), Communicator::world));
      parent::tell(Tag::stage, wire::encode(StageNotice{request.stage, request.notes}));
      if (request.work == Work::finish) {
        return;
      }
      RankResult result{.rank = rank_};
      const std::string nothing = wire::encode(result);
      run(request, result);
      const std::string found = wire::encode(result);
      report(found == nothing ? "" : found);
    }
  }

  void stop() {
    if (workspace_.ccl) {
      workspace_.ccl->leave();
    }
    if (mpi_ != nullptr) {
      stop_mpi();
    }
  }

 private:
  /// The first choice names a vendor only where `MPI_Init` needs an open GPU.
  Started start_mpi(const GpuChoice& guess) {
    if (guess.vendor) {
      std::ignore = workspace_.open_gpu(guess);  // `Work::open_gpu` tries again, and reports a failure
      parent::tell(Tag::gpu_tried);
      parent::listen();  // until this answer, the supervisor may replace this process
    }
    mpi_->init(on_mpi_error);
    parent::catch_faults();
    Started started{.mpi = describe_mpi(*mpi_), .segments = shared_memory_segments()};
    started.mpi.chosen_by = chosen_.stacks.front().chosen_by;
    started.mpi.not_borrowed = of_any_rank(chosen_.not_borrowed);
    family_ = started.mpi.family;
    return started;
  }

  Started start_sockets() {
    sockets_ = connect_by_sockets(chosen_.sockets.value());
    comm_ = sockets_.get();
    return {.mpi = {.world_size = comm_->size(Communicator::world)}};
  }

  /// In `MPI_Finalize`, MPICH over UCX's TCP has each rank wait for an answer from those that it has sent to, and then
  /// stop answering. It hangs unless those waits are mutual and begin after every rank has left its last call.
  void stop_mpi() {
    const unsigned own = knowledge::row_of(family_).finalize_hangs_over_tcp && tcp_bytes_sent() > 0 ? 1 : 0;
    unsigned over_tcp = 0;
    mpi_->sum(&own, &over_tcp, 1, MpiCalls::world);
    if (const int ranks = mpi_->size(MpiCalls::world); over_tcp > 0 && ranks <= most_ranks_to_greet) {
      for (int peer = 0; peer < ranks; ++peer) {
        mpi_->start_receive(nullptr, 0, peer, control_tag);
        mpi_->start_send(nullptr, 0, peer, control_tag);
      }
      mpi_->wait_all();
      pause_until(after(last_call_seconds));
    }
    mpi_->finalize();
  }

  /// Rank 0 learns why a rank could not borrow its program's MPI, even if it could itself.
  std::string of_any_rank(const std::string& not_borrowed) {
    const unsigned own = not_borrowed.empty() ? 0 : 1;
    unsigned ranks = 0;
    mpi_->sum(&own, &ranks, 1, MpiCalls::world);
    if (ranks == 0 || std::cmp_equal(ranks, mpi_->size(MpiCalls::world))) {
      return not_borrowed;
    }
    const std::vector<std::string> causes = gather_bytes(*mpi_, not_borrowed, MpiCalls::world);
    const auto first = std::ranges::find_if(causes, [](const std::string& cause) { return !cause.empty(); });
    return first == causes.end() ? not_borrowed : "on rank " + std::to_string(first - causes.begin()) + ", " + *first;
  }

  void run(const TestRequest& request, RankResult& result) {
    switch (request.work) {
      case Work::open_gpu:
        return open_gpu(result);
      case Work::host_copies:
        return copy_to_and_from_gpu(*comm_, node_, workspace_.has_gpu_buffers() ? workspace_.gpu() : nullptr,
                                    request.cpus.empty() ? IdSet() : request.cpus.at(rank_), result);
      case Work::ipc:
        return try_ipc(*comm_, node_, workspace_, request.pairs, result);
      case Work::start_ccl:
        return start_ccl();
      case Work::allreduce:
        return allreduce(result);
      default:
        return run_in_pairs(request, result);
    }
  }

  void start_ccl() { workspace_.ccl.value().join(*comm_, Communicator::world, *workspace_.gpu()); }

  /// The log is read while its ranks are still those of the world.
  void allreduce(RankResult& result) {
    const bool spans_nodes = comm_->size(node_) < comm_->size(Communicator::world);
    measure_allreduce(*comm_, Communicator::world, spans_nodes ? Scope::inter_node : Scope::intra_node, workspace_,
                      result.transfers);
    result.connections = workspace_.ccl.value().connections();
    if (spans_nodes && comm_->size(node_) > 1) {
      workspace_.ccl.value().join(*comm_, node_, *workspace_.gpu());
      measure_allreduce(*comm_, node_, Scope::intra_node, workspace_, result.transfers);
    }
  }

  void open_gpu(RankResult& result) {
    if (!choice_.vendor) {
      return;
    }
    const parent::Announcement announcement(
        {.test = "opening its GPU", .memory = MemoryKind::device, .sender = rank_, .receiver = rank_});
    const Result<> opened = workspace_.open_gpu(choice_).and_then([this] { return workspace_.allocate_gpu_buffers(); });
    result.gpu_error = opened ? std::nullopt : std::optional(opened.error());
  }

  void run_in_pairs(const TestRequest& request, RankResult& result) {
    const auto pair = std::ranges::find_if(
        request.pairs, [&](const Pair& one) { return one.sender == rank_ || one.receiver == rank_; });
    const bool takes_part = pair != request.pairs.end();
    const bool needs_group = request.work == Work::awareness || request.work == Work::confirm;
    const Communicator::Group pair_group =
        needs_group ? comm_->split(takes_part, takes_part && pair->sender == rank_ ? 0 : 1) : Communicator::no_group;
    if (!takes_part) {
      return;
    }
    const PairRole role{*comm_, workspace_, rank_, *pair, request.scope, result.transfers};
    if (needs_group) {
      probe_awareness(role, pair_group, request.work == Work::awareness);
      result.mpi = role.sends() ? std::optional(describe_mpi(*mpi_, choice_.vendor)) : std::nullopt;
    } else if (request.work == Work::measure) {
      measure_path(role, request.path);
    } else if (request.work == Work::sweep) {
      sweep_path(role, request.path);
    } else if (request.work == Work::patterns) {
      run_patterns(role, request.path);
    } else {
      result.speed = measure_pair(role, request.path);
    }
  }

  void report(std::string_view result) {
    rest_until_all_arrive(*comm_, Communicator::world);
    std::vector<std::string> results = gather_bytes(*comm_, result, Communicator::world);
    if (rank_ == 0) {
      std::erase(results, "");
      parent::tell(Tag::results, wire::encode(results));
    }
  }

  const MpiChoice& chosen_;
  MpiCalls* mpi_;
  std::unique_ptr<Communicator> sockets_;
  Communicator* comm_;  ///< one of those two
  MpiFamily family_ = MpiFamily::other;
  int rank_ = 0;
  Communicator::Group node_ = Communicator::no_group;
  Workspace workspace_;
  GpuChoice choice_;
};

int refuse(const std::string& cause) {
  std::fprintf(stderr, "%s\n", cause.c_str());
  return 2;
}

}  // namespace
}  // namespace rankscope::probes

int main(int argc, char** argv) {
  using namespace rankscope;
  using namespace probes;
  const std::optional<MpiChoice> choice = take_mpi_choice();
  if (!choice) {
    return refuse(not_for_users);
  }
  load_needs(choice->ccl);
  const Result<std::unique_ptr<MpiCalls>> mpi = choice->sockets ? nullptr : load_mpi(*choice, argv);
  Result<Channel> channel = mpi ? parent_channel(argc, argv) : failure(mpi.error());
  if (!channel) {
    return refuse(channel.error().text);
  }
  parent::connect(std::move(*channel), mpi->get());
  if (!choice->not_borrowed.empty()) {  // the report of a fault quotes what was printed
    std::printf("%s stands in for the program's MPI: %s\n", choice->stacks.front().library.c_str(),
                choice->not_borrowed.c_str());
  }
  Worker worker(*choice, mpi->get());
  worker.start();
  worker.gather_facts();
  worker.run_requests();
  worker.stop();
  parent::tell(Tag::finished);
  std::exit(0);  // from MPICH 4.1 on, an exit handler takes leave of the launcher
}
