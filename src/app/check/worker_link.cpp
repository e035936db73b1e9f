#include "app/check/worker_link.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <csignal>

#include "app/exit.hpp"
#include "app/log.hpp"
#include "knowledge/messages.hpp"
#include "probes/process/interrupt.hpp"
#include "probes/process/self.hpp"
#include "probes/process/wait.hpp"

namespace rankscope::app {
namespace {

constexpr double pause_seconds = 0.25;
constexpr double ending_seconds = 1;
/// The other ranks wait in `MPI_Init` meanwhile, so it must be left most of the stage.
constexpr double timeouts_to_open_gpu = 0.25;

}  // namespace

WorkerLink::WorkerLink(probes::Launchable program, int rank, double timeout_seconds, bool has_mpi)
    : program_(std::move(program)),
      child_(probes::Child::spawn(program_)),
      rank_(rank),
      timeout_seconds_(timeout_seconds),
      name_(has_mpi ? "the MPI process" : "the worker") {
  enter(has_mpi ? stage::start : stage::meet);
  if (!child_) {
    fail(FaultKind::error, child_.error().text);
  }
}

WorkerLink::~WorkerLink() {
  remove_segments();
  if (finished_) {
    child_->wait(deadline_);  // the launcher takes a worker that is killed in its exit handlers for a crash
  }
}

void WorkerLink::enter(std::string_view stage, double timeouts) {
  log::debug(fmt::format("stage: {}", stage));
  stage_ = stage;
  deadline_ = probes::after(timeouts * timeout_seconds_);
}

void WorkerLink::send(std::string_view message) {
  if (!fault_) {
    child_->channel().send(message, std::max(deadline_, probes::after(ending_seconds)));
  }
}

void WorkerLink::await_gpu() {
  if (fault_) {
    return;
  }
  const probes::Deadline deadline = probes::after(timeouts_to_open_gpu * timeout_seconds_);
  const std::string answer = child_->channel().receive(deadline, probes::interrupt_descriptor()).message;
  if (answer.starts_with(static_cast<char>(probes::Tag::gpu_tried))) {
    return send("");
  }
  log::debug("the GPU did not open before MPI_Init");
  child_ = probes::Child::spawn(program_);
  if (!child_) {
    fail(FaultKind::error, child_.error().text);
  }
  send(wire::encode(probes::GpuChoice()));
}

std::optional<probes::Started> WorkerLink::await_start() {
  std::optional<probes::Started> started = await<probes::Started>(probes::Tag::started);
  if (started) {
    rank_ = started->mpi.world_size > 1 ? started->rank : rank_;
    segments_ = started->segments;
    survived_output_ = child_->output();
  }
  return started;
}

bool WorkerLink::await_finish() {
  if (!await_bytes(probes::Tag::finished)) {
    return false;
  }
  segments_.clear();
  finished_ = true;
  if (const std::string output = child_->output(); !output.empty()) {
    log::debug("MPI printed: " + output);
  }
  return true;
}

std::optional<std::string> WorkerLink::await_bytes(probes::Tag tag) {
  while (!fault_) {
    const probes::Deadline limit = follows_ && !activity_ ? deadline_ + grace : deadline_;
    auto [event, message] =
        child_->channel().receive(std::min(limit, probes::after(pause_seconds)), probes::interrupt_descriptor());
    if (event == probes::Channel::Event::message && message.starts_with(static_cast<char>(tag))) {
      return std::move(message.erase(0, 1));
    }
    if (event == probes::Channel::Event::message) {
      observe(static_cast<probes::Tag>(message.at(0)), message.substr(1));
    } else if (probes::interruption() != 0) {
      fail(FaultKind::interrupted, "the job was ended by " + probes::signal_name(probes::interruption()));
    } else if (event == probes::Channel::Event::closed) {
      fail(FaultKind::crashed,
           name_ + ' ' + child_->wait(probes::after(ending_seconds)).value_or("closed its channel"));
    } else if (look_around_ && look_around_()) {
      break;
    } else if (probes::Clock::now() >= limit) {
      fail(FaultKind::hung, fmt::format("no end within --timeout {:g}", timeout_seconds_));
    }
  }
  return std::nullopt;
}

void WorkerLink::observe(probes::Tag tag, const std::string& payload) {
  if (tag == probes::Tag::stage) {
    const probes::StageNotice notice = wire::decode<probes::StageNotice>(payload).value_or(probes::StageNotice());
    notes_ = notice.notes;
    if (notice.stage != stage_) {
      enter(notice.stage);
    }
  } else if (tag == probes::Tag::activity || tag == probes::Tag::idle) {
    activity_ = wire::decode<Activity>(payload);
  } else if (tag == probes::Tag::signal) {
    fail(FaultKind::crashed, name_ + " got " + probes::signal_name(payload.at(0)));
  } else {
    fail(FaultKind::error, tag == probes::Tag::aborted ? "MPI aborted" : payload);
  }
}

void WorkerLink::fail(FaultKind kind, const std::string& cause) {
  const std::string output = child_ ? child_->output() : "";
  const std::string detail = output.empty() ? cause : cause + "; it printed:\n" + output;
  const std::string news = output.substr(output.starts_with(survived_output_) ? survived_output_.size() : 0);
  fault_ = {
      kind, stage_, rank_, probes::host_name(), activity_, detail, knowledge::cause_named_in(cause + '\n' + news)};
}

void WorkerLink::abort_job(const Environment& env) {
  remove_segments();
  if (child_ && !child_->wait(probes::Clock::now())) {
    ::kill(child_->pid(), SIGRTMIN + probes::abort_signal_offset);
    child_->wait(probes::after(ending_seconds));
  } else if (const std::optional<int> hydra = lookup_integer(env, "PMI_FD")) {
    const std::string request = fmt::format("cmd=abort exitcode={}\n", static_cast<int>(Exit::incomplete));
    if (::send(*hydra, request.data(), request.size(), MSG_NOSIGNAL) > 0) {
      probes::await_kill();
    }
  }
}

void WorkerLink::remove_segments() {
  for (const std::string& segment : std::exchange(segments_, {})) {
    ::unlink(segment.c_str());
  }
}

}  // namespace rankscope::app
