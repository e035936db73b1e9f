#include "probes/process/forked.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "probes/process/files.hpp"
#include "probes/process/interrupt.hpp"

namespace rankscope::probes {
namespace {

/// An exception must not unwind into the parent's code.
[[noreturn]] void answer(pid_t parent, const Channel& channel, const std::function<std::string()>& work) noexcept {
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::_exit(::getppid() == parent && channel.send(work()) ? 0 : 1);
}

}  // namespace

RawFork::RawFork(std::string subject, const std::function<std::string()>& work) : subject_(std::move(subject)) {
  auto [ours, theirs] = socket_pair();
  if (!ours) {
    answer_ = system_failure("socketpair");
    return;
  }
  channel_.emplace(std::move(ours));
  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ == 0) {
    answer(parent, Channel(std::move(theirs)), work);
  } else if (pid_ < 0) {
    answer_ = system_failure("fork");
  }
}

RawFork::~RawFork() {
  if (pid_ > 0) {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, answer_ ? 0 : WNOHANG);  // one that is stuck in the kernel may never end
  }
}

bool RawFork::is_done_by(Deadline deadline) {
  if (!answer_) {
    Channel::Received received = channel_->receive(deadline, interrupt_descriptor());
    if (received.event == Channel::Event::message) {
      answer_ = std::move(received.message);
    } else if (received.event == Channel::Event::closed) {
      answer_ = failure(FailureKind::crashed, subject_ + " crashed");
    }
  }
  return answer_.has_value();
}

Result<std::string> RawFork::wait(Deadline deadline) {
  return is_done_by(deadline) ? *answer_ : failure(FailureKind::hung, subject_ + " did not end in time");
}

}  // namespace rankscope::probes
