#include "app/run/collector.hpp"

#include <poll.h>

#include <algorithm>
#include <csignal>
#include <list>

#include "app/node_survey.hpp"
#include "app/run/job_report.hpp"
#include "app/run/kill_causes.hpp"
#include "knowledge/secrets.hpp"
#include "probes/live/conversation.hpp"
#include "probes/live/node_record.hpp"
#include "probes/process/local_socket.hpp"
#include "rankscope/wire.hpp"

namespace rankscope::app {
namespace {

using probes::after;
using probes::Clock;
using probes::Deadline;

/// Each stays well below the silence after which a rank stops waiting for the collector.
constexpr double survey_seconds = 4;
constexpr double libraries_seconds = 10;
constexpr double load_seconds = 5;

/// Ticks come sooner at first, so that an early failure on another node finds this one saved.
constexpr double first_tick_seconds = 0.25;
constexpr double tick_seconds = 1;
constexpr double longest_save_seconds = 30;
constexpr double joining_seconds = 3;
/// After a failure, for each other rank to send one more reading, or to die of the same cause.
constexpr double settling_seconds = 0.6;
/// Between SIGTERM and SIGKILL.
constexpr double ending_seconds = 5;

struct Peer {
  probes::Channel channel;
  std::optional<int> task;  ///< of a command's parent
  bool holds = false;
};

struct Task {
  int pid = 0;
  std::optional<RankEnd> end;
};

Run describe_run(const RunOptions& options, const probes::Launch& launch) {
  Run run = start_run(Origin::run, options.judging);
  run.job = launch.job;
  run.command = knowledge::without_variables(options.command);
  return run;
}

JudgingOptions guarding_inputs(const RunOptions& options) {
  JudgingOptions judging = options.judging;
  add_inputs(judging, options.command);
  return judging;
}

class Collector {
 public:
  Collector(probes::Descriptor listener, const RunOptions& options, const probes::Launch& launch,
            const std::string& name)
      : listener_(std::move(listener)),
        options_(options),
        launch_(launch),
        report_(guarding_inputs(options), name, describe_run(options, launch), [this] { tell_holders(""); }) {}

  void run() {
    open_report(launch_);
    record_.emplace(survey_node(report_.run(), survey_seconds), options_.stall_seconds);
    probes::LoadMonitor gpus(record_->topology());
    for (Deadline next_tick = after(first_tick_seconds); !has_ended();) {
      receive(next_tick);
      if (has_failure() && !has_reported_failure_) {
        report_failure();
      }
      if (Clock::now() >= next_tick && !has_ended()) {
        record_->add(gpus.read(after(load_seconds)));
        tick();
        next_tick = after(std::min(probes::seconds_since(started_), tick_seconds));
      }
      if (!has_ended()) {
        tell_holders(probes::release_message);
      }
    }
    if (!tasks_.empty()) {
      report_.conclude(save(true));
    }
    tell_holders(probes::release_message);
  }

 private:
  void open_report(const probes::Launch& launch) {
    if (launch.rank == 0 && !std::exchange(has_opened_, true)) {
      report_.open(launch);
    }
  }

  void tell_holders(std::string_view message) {
    for (Peer& peer : peers_) {
      if (peer.holds) {
        peer.channel.send(message, Clock::now());
        peer.holds = message.empty();
      }
    }
  }

  bool has_ended() const {
    const bool have_all_joined =
        std::ssize(tasks_) >= launch_.local_size.value_or(1) || probes::seconds_since(started_) > joining_seconds;
    // A sampler outlives a parent that was killed, and still has the rank's end to tell.
    const bool is_silent = std::ranges::all_of(peers_, [](const Peer& peer) { return peer.task.has_value(); });
    return have_all_joined && is_silent &&
           std::ranges::all_of(tasks_, [](const auto& task) { return task.second.end.has_value(); });
  }

  bool has_failure() const {
    return std::ranges::any_of(record_->ranks(),
                               [](const auto& rank) { return rank.second.end && rank.second.end->is_failure(); });
  }

  void name_cause(RankEnd& end) const {
    if (end.signal == "SIGKILL" && count_memory_kills() > memory_kills_.front()) {
      end.cause = KillCause::memory_limit;
    }
  }

  void end_task(int number, RankEnd end) {
    name_cause(end);
    tasks_[number].end = end;
    if (!record_->is_nested()) {
      return record_->ranks()[number].finish(end);
    }
    // The ranks of a launcher within the command have ended with it.
    for (auto& [inner, rank] : record_->ranks()) {
      if (!rank.end) {
        rank.finish(end);
      }
    }
  }

  void handle(Peer& peer, probes::RankMessage message) {
    peer.holds |= message.holds();
    if (message.launch) {
      peer.task = message.launch->rank;
      tasks_[message.launch->rank].pid = message.pid;
      open_report(*message.launch);
    }
    if (message.reading && !kill_deadline_) {
      if (message.reading->death) {
        name_cause(message.reading->death->end);
      }
      record_->add(*message.reading);
    }
    if (message.end && peer.task) {
      ends_.emplace_back(*peer.task, *message.end);
    }
  }

  /// False once the peer has gone.
  bool drain(Peer& peer) {
    probes::Channel::Received received;
    while ((received = peer.channel.receive(Clock::now())).event == probes::Channel::Event::message) {
      handle(peer, wire::decode<probes::RankMessage>(received.message).value_or(probes::RankMessage()));
    }
    const bool has_gone = received.event == probes::Channel::Event::closed;
    // Only SIGKILL ends a parent before it has spoken, and its command dies with it.
    if (has_gone && peer.task) {
      ends_.emplace_back(*peer.task,
                         RankEnd{.kind = EndKind::killed, .at = probes::wall_seconds(), .signal = "SIGKILL"});
    }
    return !has_gone;
  }

  void receive(Deadline deadline) {
    std::vector<pollfd> sockets{{listener_.get(), POLLIN, 0}};
    std::ranges::transform(peers_, std::back_inserter(sockets),
                           [](const Peer& peer) { return pollfd{peer.channel.descriptor(), POLLIN, 0}; });
    ::poll(sockets.data(), sockets.size(), probes::milliseconds_until(deadline));
    while (probes::Descriptor socket =
               sockets.front().revents != 0 ? probes::accept_next(listener_) : probes::Descriptor()) {
      peers_.push_back({probes::Channel(std::move(socket))});
    }
    std::size_t index = 0;
    peers_.remove_if([&](Peer& peer) {
      ++index;
      return (index >= sockets.size() || sockets[index].revents != 0) && !drain(peer);
    });
    // After the readings, which the samplers sent first.
    for (const auto& [number, end] : std::exchange(ends_, {})) {
      if (!tasks_[number].end) {
        end_task(number, end);
      }
    }
  }

  Snapshot save(bool is_urgent) {
    if (is_urgent || record_->have_libraries_settled()) {
      record_->inspect_libraries(after(libraries_seconds));
    }
    Snapshot node = record_->snapshot(report_.run());
    report_.save(node, {tasks_.begin()->first, static_cast<int>(tasks_.size())}, has_ended());
    next_save_ = after(std::min(3 * probes::seconds_since(started_), longest_save_seconds) - tick_seconds / 2);
    return node;
  }

  void report_failure() {
    has_reported_failure_ = true;
    const auto have_all_died = [this] {
      return std::ranges::all_of(record_->ranks(), [](const auto& rank) { return rank.second.end.has_value(); });
    };
    for (const Deadline deadline = after(settling_seconds); !have_all_died() && Clock::now() < deadline;) {
      receive(deadline);
    }
    report_.report_failure(save(true));
  }

  bool do_all_wait() const {
    const auto waits = [&](const auto& entry) {
      return entry.second.wait && entry.second.wait->call.seconds >= options_.stall_seconds;
    };
    const auto has_gone = [](const auto& entry) { return entry.second.end.has_value(); };
    return !std::ranges::all_of(record_->ranks(), has_gone) &&
           std::ranges::all_of(record_->ranks(), [&](const auto& entry) { return has_gone(entry) || waits(entry); });
  }

  void signal_ranks(int signal) const {
    for (const auto& [number, rank] : record_->ranks()) {
      const bool is_running = record_->is_nested() || !tasks_.at(number).end;
      if (is_running && rank.end && rank.end->cause == KillCause::stall && rank.latest.pid > 0) {
        ::kill(rank.latest.pid, signal);
      }
    }
    for (const auto& [number, task] : tasks_) {
      if (!task.end && task.pid > 0) {
        ::kill(task.pid, signal);
      }
    }
  }

  /// The report comes first, since the launcher may answer the first death with SIGKILL for all.
  void end_stalled_job() {
    for (auto& [number, rank] : record_->ranks()) {
      rank.end = rank.end.value_or(RankEnd{
          .kind = EndKind::killed, .at = probes::wall_seconds(), .signal = "SIGTERM", .cause = KillCause::stall});
    }
    kill_deadline_ = probes::never;
    report_failure();
    report_.announce_end();
    signal_ranks(SIGTERM);
    signal_ranks(SIGCONT);
    kill_deadline_ = after(ending_seconds);
  }

  void tick() {
    memory_kills_ = {memory_kills_.back(), count_memory_kills()};
    if (kill_deadline_ && Clock::now() >= *kill_deadline_) {
      signal_ranks(SIGKILL);
    }
    if (record_->ranks().empty() || tasks_.empty() || kill_deadline_) {
      return;
    }
    const bool waits = do_all_wait();
    if (std::exchange(waited_, waits) != waits || Clock::now() >= next_save_) {
      save(false);
    }
    if (!waits) {
      return report_.forget_stall();
    }
    // Merging a large job takes seconds, and only a small part of the time may go to that.
    if (const auto start = Clock::now(); start >= next_stall_check_) {
      const bool is_stuck = report_.check_stall(record_->snapshot(report_.run()));
      next_stall_check_ = after(std::max(10 * probes::seconds_since(start), options_.stall_seconds / 60));
      if (is_stuck && options_.kill_after_stall) {
        end_stalled_job();
      }
    }
  }

  probes::Descriptor listener_;
  const RunOptions& options_;
  probes::Launch launch_;
  JobReport report_;
  std::optional<probes::NodeRecord> record_;
  std::list<Peer> peers_;
  std::map<int, Task> tasks_;
  std::vector<std::pair<int, RankEnd>> ends_;
  std::array<std::uint64_t, 2> memory_kills_{count_memory_kills(), count_memory_kills()};  ///< at the last two ticks
  Clock::time_point started_ = Clock::now();
  Deadline next_save_ = started_;
  Deadline next_stall_check_ = started_;
  std::optional<Deadline> kill_deadline_;
  bool has_opened_ = false;
  bool has_reported_failure_ = false;
  bool waited_ = false;
};

}  // namespace

void collect(probes::Descriptor listener, const RunOptions& options, const probes::Launch& launch,
             const std::string& launch_name) {
  Collector(std::move(listener), options, launch, launch_name).run();
}

}  // namespace rankscope::app
