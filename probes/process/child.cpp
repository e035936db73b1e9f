#include "probes/process/child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "probes/process/files.hpp"
#include "probes/process/self.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

constexpr double reaping_seconds = 0.05;
constexpr off_t kept_output_bytes = 4096;
constexpr int cannot_execute = 127;

std::vector<std::string> child_environment(Environment variables) {
  variables.merge(capture_environment());
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

/// Runs between fork and exec, so it makes only system calls.
[[noreturn]] void become(char** argv, char** envp, pid_t parent, int socket, int output,
                         const std::vector<int>& hidden) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() == parent) {
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    for (const int fd : hidden) {
      ::fcntl(fd, F_SETFD, fd > STDERR_FILENO ? FD_CLOEXEC : 0);
    }
    ::fcntl(socket, F_SETFD, 0);
    ::dup2(output, STDOUT_FILENO);
    ::dup2(output, STDERR_FILENO);
    ::execve(argv[0], argv, envp);
  }
  ::_exit(cannot_execute);
}

}  // namespace

Result<Child> Child::spawn(const Launchable& launchable) {
  const auto refusal = [&] { return system_failure("cannot start " + launchable.program); };
  auto [ours, theirs] = socket_pair();
  if (!ours || ::access(launchable.program.c_str(), X_OK) != 0) {
    return refusal();
  }
  Descriptor output(::memfd_create("output", MFD_CLOEXEC));
  std::vector<std::string> arguments{launchable.program, std::to_string(theirs.get())};
  std::vector<std::string> variables = child_environment(launchable.extra_env);
  std::vector<char*> argv = pointers_to(arguments);
  std::vector<char*> envp = pointers_to(variables);
  const std::vector<int> hidden = launchable.inherits_descriptors ? std::vector<int>() : open_descriptors();

  const pid_t parent = ::getpid();
  const pid_t pid = output ? ::fork() : -1;
  if (pid == 0) {
    become(argv.data(), envp.data(), parent, theirs.get(), output.get(), hidden);
  }
  if (pid < 0) {
    return refusal();
  }
  return Child(pid, Channel(std::move(ours)), std::move(output));
}

Child::Child(pid_t pid, Channel channel, Descriptor output)
    : pid_(pid), channel_(std::move(channel)), output_(std::move(output)) {}

Child::Child(Child&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)),
      channel_(std::move(other.channel_)),
      output_(std::move(other.output_)),
      ending_(std::move(other.ending_)) {}

Child& Child::operator=(Child&& other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(channel_, other.channel_);
  std::swap(output_, other.output_);
  std::swap(ending_, other.ending_);
  return *this;
}

Child::~Child() {
  kill();
  wait(after(reaping_seconds));
}

void Child::kill() const {
  if (pid_ > 0 && !ending_) {
    ::kill(pid_, SIGKILL);
  }
}

std::optional<std::string> Child::wait(Deadline deadline) {
  for (useconds_t pause = 50; pid_ > 0 && !ending_; pause = std::min(pause * 2, 500U)) {
    int status = 0;
    const pid_t ended = ::waitpid(pid_, &status, WNOHANG);
    if (ended != 0) {
      ending_ = describe_ending(status);
    } else if (Clock::now() >= deadline) {
      break;
    } else {
      ::usleep(pause);
    }
  }
  return ending_;
}

std::string Child::output() const {
  const off_t size = ::lseek(output_.get(), 0, SEEK_END);
  std::string text(kept_output_bytes, '\0');
  const ssize_t count = ::pread(output_.get(), text.data(), text.size(), std::max<off_t>(size - kept_output_bytes, 0));
  text.resize(std::max<ssize_t>(count, 0));
  return std::string(trim(text));
}

Result<Channel> parent_channel(int argc, char** argv) {
  const auto fd = argc == 2 ? parse_integer(argv[1]) : std::nullopt;
  if (!fd || ::fcntl(*fd, F_SETFD, FD_CLOEXEC) != 0) {
    return failure(not_for_users);
  }
  return Channel(Descriptor(*fd));
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) {
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

std::string describe_ending(int status) {
  return WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

std::string signal_name(int signal) {
  constexpr std::array<std::pair<int, std::string_view>, 17> names{{{SIGSEGV, "SIGSEGV"},
                                                                    {SIGTRAP, "SIGTRAP"},
                                                                    {SIGSYS, "SIGSYS"},
                                                                    {SIGQUIT, "SIGQUIT"},
                                                                    {SIGUSR1, "SIGUSR1"},
                                                                    {SIGUSR2, "SIGUSR2"},
                                                                    {SIGALRM, "SIGALRM"},
                                                                    {SIGXCPU, "SIGXCPU"},
                                                                    {SIGBUS, "SIGBUS"},
                                                                    {SIGILL, "SIGILL"},
                                                                    {SIGFPE, "SIGFPE"},
                                                                    {SIGABRT, "SIGABRT"},
                                                                    {SIGKILL, "SIGKILL"},
                                                                    {SIGTERM, "SIGTERM"},
                                                                    {SIGINT, "SIGINT"},
                                                                    {SIGHUP, "SIGHUP"},
                                                                    {SIGPIPE, "SIGPIPE"}}};
  const auto* const found = std::ranges::find(names, signal, [](const auto& entry) { return entry.first; });
  return found == names.end() ? fmt::format("signal {}", signal) : std::string(found->second);
}

}  // namespace rankscope::probes
