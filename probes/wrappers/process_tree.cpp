#include "probes/wrappers/process_tree.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "probes/process/child.hpp"
#include "probes/process/files.hpp"
#include "probes/wrappers/file_guard.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

constexpr std::size_t kept_output_bytes = 4096;
constexpr double reaping_seconds = 1;
constexpr int cannot_execute = 127;
constexpr long trace_options = PTRACE_O_EXITKILL | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK |
                               PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;

/// The job's input and the launcher's PMI socket can be used only once.
void withhold_descriptors(int output) {
  for (const int descriptor : open_descriptors()) {
    if (std::error_code closed; descriptor > STDERR_FILENO &&
                                std::filesystem::is_socket("/proc/self/fd/" + std::to_string(descriptor), closed)) {
      ::close(descriptor);
    }
  }
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  ::close(STDIN_FILENO);
  ::open("/dev/null", O_RDONLY);
}

/// Stops until it is traced.
[[noreturn]] void become(Words& command, bool traps_file_calls) {
  const std::vector<char*> words = pointers_to(command);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (!traps_file_calls || trap_file_calls()) {
    ::raise(SIGSTOP);
    ::execvp(words.front(), words.data());
    std::perror(words.front());
  }
  ::_exit(cannot_execute);
}

}  // namespace

ProcessTree::ProcessTree() {
  sigset_t child;
  ::sigemptyset(&child);
  ::sigaddset(&child, SIGCHLD);
  std::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &child, &earlier_mask_);
  changes_ = Descriptor(::signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK));
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

ProcessTree::~ProcessTree() {
  // All stop before any dies, so that no shell sees its child end and goes on.
  for (const int signal : {SIGSTOP, SIGKILL}) {
    std::ranges::for_each(members_, [&](pid_t pid) { ::kill(pid, signal); });
  }
  const Deadline deadline = after(reaping_seconds);
  int status = 0;
  for (pid_t pid = 0; Clock::now() < deadline && (pid = ::waitpid(-1, &status, __WALL | WNOHANG)) >= 0;) {
    if (pid == 0) {
      await_change(deadline);
    } else if (WIFSTOPPED(status)) {
      ::kill(pid, SIGKILL);
    }
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
  ::sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

Result<pid_t> ProcessTree::start(Words command, bool traps_file_calls) {
  std::array<int, 2> ends{-1, -1};
  const pid_t pid = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  pipe_ = Descriptor(ends[0]);
  pipe_input_ = Descriptor(ends[1]);
  if (pid == 0) {
    ::sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
    withhold_descriptors(pipe_input_.get());
    become(command, traps_file_calls);
  }
  int status = 0;
  if (pid < 0 || ::waitpid(pid, &status, WUNTRACED) != pid) {
    return system_failure("cannot start a process");
  }
  if (!WIFSTOPPED(status)) {
    return failure("seccomp filters are not allowed");
  }
  members_.insert(pid);
  if (::ptrace(PTRACE_SEIZE, pid, nullptr, trace_options) != 0) {
    return system_failure("ptrace");
  }
  ::fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  ::kill(pid, SIGCONT);
  return pid;
}

void ProcessTree::resume(pid_t pid, int signal) { ::ptrace(PTRACE_CONT, pid, nullptr, static_cast<long>(signal)); }

bool ProcessTree::is_stopped(pid_t pid) {
  unsigned long message = 0;
  return ::ptrace(PTRACE_GETEVENTMSG, pid, nullptr, &message) == 0;
}

std::optional<ProcessTree::Event> ProcessTree::next(Deadline deadline) {
  while (Clock::now() < deadline) {
    int status = 0;
    if (const pid_t pid = ::waitpid(-1, &status, __WALL | WNOHANG); pid <= 0) {
      await_change(deadline);
    } else if (const std::optional<Event> event = interpret(pid, status)) {
      return event;
    }
  }
  return std::nullopt;
}

std::optional<ProcessTree::Event> ProcessTree::interpret(pid_t pid, int status) {
  if (!WIFSTOPPED(status)) {
    members_.erase(pid);
    return Event{Event::Kind::ended, pid, status};
  }
  const int event = status >> 16;
  unsigned long other = 0;
  ::ptrace(PTRACE_GETEVENTMSG, pid, nullptr, &other);
  if (event == PTRACE_EVENT_EXEC) {
    members_.erase(static_cast<pid_t>(other));  // a thread that executes takes its process's id
  }
  members_.insert(pid);
  if (event == PTRACE_EVENT_EXEC || event == PTRACE_EVENT_SECCOMP) {
    return Event{event == PTRACE_EVENT_EXEC ? Event::Kind::executed : Event::Kind::file_call, pid};
  }
  resume(pid, event == 0 ? WSTOPSIG(status) : 0);
  return std::nullopt;
}

void ProcessTree::await_change(Deadline deadline) {
  std::array<pollfd, 2> sources{{{changes_.get(), POLLIN, 0}, {pipe_.get(), POLLIN, 0}}};
  ::poll(sources.data(), sources.size(), milliseconds_until(deadline));
  for (signalfd_siginfo change{}; ::read(changes_.get(), &change, sizeof change) > 0;) {
  }
  if (sources[1].revents != 0) {
    output();
  }
}

const std::string& ProcessTree::output() {
  std::array<char, 1 << 16> bytes;
  output_.append(bytes.data(), std::max<ssize_t>(::read(pipe_.get(), bytes.data(), bytes.size()), 0));
  return output_.erase(0, output_.size() - std::min(output_.size(), kept_output_bytes));
}

}  // namespace rankscope::probes
