#include "app/run/signal_relay.hpp"

#include <csignal>

#include "probes/process/files.hpp"
#include "probes/process/task.hpp"
#include "rankscope/text.hpp"

namespace rankscope::app {
namespace {

/// Slurm signals a job's processes one after the other.
constexpr timespec spread{.tv_nsec = 30'000'000};
constexpr double answer_seconds = 2;
constexpr double pause_seconds = 0.25;

bool is_stopped(int pid) {
  return probes::status_field(probes::read_file(probes::proc_path(pid, "status")).value_or(""), "State")
      .starts_with('T');
}

/// The parent cannot pass on a SIGSTOP that it alone gets. It does pass on the SIGCONT.
bool follow_stop(int parent, int command, bool was_stopped) {
  if (!is_stopped(parent)) {
    return false;
  }
  if (!was_stopped && ::kill(command, SIGSTOP) == 0 && !is_stopped(parent)) {
    ::kill(command, SIGCONT);
  }
  return true;
}

[[noreturn]] void answer_questions(probes::Channel parent, int parent_pid, int command) {
  close_inherited(parent.descriptor());
  ::close(STDERR_FILENO);
  for (bool was_stopped = false;;) {
    const probes::Channel::Received question = parent.receive(probes::after(pause_seconds));
    if (question.event == probes::Channel::Event::closed) {
      ::_exit(0);
    }
    was_stopped = follow_stop(parent_pid, command, was_stopped);
    if (const std::optional<int> number = parse_integer(question.message)) {
      sigset_t one;
      ::sigemptyset(&one);
      ::sigaddset(&one, *number);
      parent.send(::sigtimedwait(&one, nullptr, &spread) > 0 ? question.message : "");
    }
  }
}

}  // namespace

void close_inherited(int kept) {
  for (const int number : probes::open_descriptors()) {
    if (number > STDERR_FILENO && number != kept) {
      ::close(number);
    }
  }
}

SignalRelay::SignalRelay(int command) : command_(command) {
  const int parent = ::getpid();
  if (auto [ours, theirs] = probes::socket_pair(); ours) {
    child_.emplace(std::move(ours));
    if (::fork() == 0) {
      answer_questions(probes::Channel(std::move(theirs)), parent, command);
    }
  }
  sigset_t all;
  ::sigfillset(&all);
  signals_ = probes::Descriptor(::signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
}

std::optional<signalfd_siginfo> SignalRelay::take() const {
  signalfd_siginfo signal{};
  return ::read(signals_.get(), &signal, sizeof signal) == sizeof signal ? std::optional(signal) : std::nullopt;
}

void SignalRelay::pass_on(const signalfd_siginfo& signal) {
  const std::string number = std::to_string(signal.ssi_signo);
  const bool is_for_all =
      child_ && child_->send(number) && child_->receive(probes::after(answer_seconds)).message == number;
  if (!is_for_all && static_cast<int>(signal.ssi_pid) != command_ && static_cast<int>(signal.ssi_pid) != ::getpid()) {
    ::kill(command_, static_cast<int>(signal.ssi_signo));
  }
}

}  // namespace rankscope::app
