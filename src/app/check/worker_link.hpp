#pragma once

#include <functional>
#include <optional>
#include <string>

#include "probes/mpi/protocol.hpp"
#include "probes/process/child.hpp"
#include "rankscope/snapshot.hpp"
#include "rankscope/wire.hpp"

namespace rankscope::app {

/// A supervisor's hold on its worker: it knows what the worker is doing, and until when it may.
/// The worker is left alone after a fault, since its end would make the launcher kill the job.
class WorkerLink {
 public:
  /// Beyond a stage's limit, for rank 0 to write the report.
  static constexpr std::chrono::seconds grace{3};

  WorkerLink(probes::Launchable program, int rank, double timeout_seconds, bool has_mpi);
  WorkerLink(const WorkerLink&) = delete;
  WorkerLink& operator=(const WorkerLink&) = delete;
  ~WorkerLink();

  /// Starts the clock of a stage that may take so many timeouts.
  void enter(std::string_view stage, double timeouts = 1);

  /// A rank that does not write the report gives rank 0 time to report before it gives up.
  void follow(bool follows) { follows_ = follows; }

  /// Called a few times a second during a long wait; true ends the wait, because another rank has faulted.
  void on_pause(std::function<bool()> look_around) { look_around_ = std::move(look_around); }

  void send(std::string_view message);

  /// Lets a worker that was sent a guess at its GPU go on to `MPI_Init`. If the driver has crashed it or holds it up,
  /// a worker that opens no GPU yet takes its place: the launcher knows nothing of either before `MPI_Init`.
  void await_gpu();

  /// Nothing after a fault.
  template <class T>
  std::optional<T> await(probes::Tag tag) {
    const std::optional<std::string> payload = await_bytes(tag);
    return payload ? decode<T>(*payload) : std::nullopt;
  }
  /// One record from each of several ranks.
  template <class T>
  std::optional<std::vector<T>> await_each(probes::Tag tag) {
    const auto parts = await<std::vector<std::string>>(tag);
    std::vector<T> records;
    for (std::size_t part = 0; parts && part < parts->size(); ++part) {
      records.push_back(decode<T>((*parts)[part]).value_or(T()));
    }
    return parts && !fault_ ? std::optional(std::move(records)) : std::nullopt;
  }
  std::optional<probes::Started> await_start();
  bool await_finish();

  /// This rank's own; nothing if the wait ended on another's.
  const std::optional<Fault>& fault() const { return fault_; }
  void fail(FaultKind kind, const std::string& cause);

  const std::string& notes() const { return notes_; }
  probes::Deadline deadline() const { return deadline_; }

  /// Asks the worker to call `MPI_Abort`, which is how Hydra learns an exit status. If the worker is dead, says
  /// the same in its place; Hydra 4.2 may otherwise exit with 0.
  void abort_job(const Environment& env);
  /// Removes what MPI would leave in /dev/shm.
  void remove_segments();

 private:
  template <class T>
  std::optional<T> decode(std::string_view bytes) {
    std::optional<T> value = wire::decode<T>(bytes);
    if (!value) {
      fail(FaultKind::error, "a message from another rank arrived damaged");
    }
    return value;
  }
  std::optional<std::string> await_bytes(probes::Tag tag);
  void observe(probes::Tag tag, const std::string& payload);

  probes::Launchable program_;
  Result<probes::Child> child_;
  int rank_;
  double timeout_seconds_;
  std::string name_;  ///< of the worker, in a fault
  bool follows_ = false;
  bool finished_ = false;
  std::function<bool()> look_around_;
  std::string stage_;
  probes::Deadline deadline_;
  std::string notes_;
  std::string survived_output_;  ///< what MPI printed in a start that succeeded names no cause of a later fault
  std::optional<Activity> activity_;
  std::optional<Fault> fault_;
  std::vector<std::string> segments_;
};

}  // namespace rankscope::app
