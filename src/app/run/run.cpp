#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <tuple>

#include "app/commands.hpp"
#include "app/log.hpp"
#include "app/run/collector.hpp"
#include "app/run/node_files.hpp"
#include "app/run/signal_relay.hpp"
#include "app/seconds.hpp"
#include "probes/launcher/binding.hpp"
#include "probes/live/conversation.hpp"
#include "probes/live/ending.hpp"
#include "probes/process/files.hpp"
#include "probes/process/local_socket.hpp"
#include "probes/process/self.hpp"
#include "probes/process/wait.hpp"
#include "rankscope/wire.hpp"

/// The process that the launcher starts. It is the command's parent, and does as little as it can: all that could crash
/// or hang is left to the sampler and the collector, and the command outlives both.
namespace rankscope::app {
namespace {

using probes::after;
using probes::Descriptor;

/// Counted in waits, not by the clock, so that a job which was suspended keeps its sampler.
constexpr int most_silent_heartbeats = 6;
constexpr double sampler_seconds = 3;
constexpr int not_found_status = 127;
constexpr int not_executable_status = 126;

void replace_by_null(int stream) { ::dup2(Descriptor(::open("/dev/null", O_RDWR | O_CLOEXEC)).get(), stream); }

[[noreturn]] void execute(std::vector<std::string> command) {
  const std::vector<char*> words = probes::pointers_to(command);
  ::execvp(words.front(), words.data());
  const Failure cause = probes::system_failure("cannot run " + command.front()).value();
  log::error(cause.text);
  ::_exit(cause.code == ENOENT ? not_found_status : not_executable_status);
}

/// The command starts once `gate` has been closed.
Result<int> fork_command(const std::vector<std::string>& command, const sigset_t& mask, Descriptor& gate) {
  std::array<int, 2> ends{};
  const int parent = ::getpid();
  const int pid = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (pid < 0) {
    return probes::system_failure("cannot start the command");
  }
  const Descriptor waiting_end(ends[0]);
  gate = Descriptor(ends[1]);
  if (pid > 0) {
    return pid;
  }
  gate = Descriptor();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_PTRACER, parent);  // under Yama, for the parent's other child
  char nothing = 0;
  if (::read(waiting_end.get(), &nothing, 1) < 0 || ::getppid() != parent) {
    ::_exit(not_executable_status);
  }
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  execute(command);
}

/// The first of a node's ranks to get here starts it.
void start_collector(const std::string& socket, const RunOptions& options, const probes::Launch& launch,
                     const std::string& name) {
  Descriptor listener = probes::listen_at(socket);
  const int launcher = ::getppid();
  if (!listener || ::fork() != 0) {
    return;
  }
  // It must not be among the processes that a launcher kills by their group, nor hold what the command would close.
  ::setsid();
  // Its work should fall on a spare core, not on this rank's. A sampler stays, since its rank leaves the core to it.
  std::ignore = probes::bind_to(probes::current_cpus() | probes::current_cpus(launcher));
  close_inherited(listener.get());
  replace_by_null(STDIN_FILENO);
  const JudgingOptions& outputs = options.judging;
  const auto is_standard_output = [](const std::optional<std::string>& path) {
    return path == "-" || path == "/dev/stdout";
  };
  if (std::ranges::none_of(std::array{outputs.json, outputs.html, outputs.junit}, is_standard_output)) {
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  try {
    collect(std::move(listener), options, launch, name);
  } catch (const std::exception& error) {
    log::error(fmt::format("the job goes on unobserved: {}", error.what()));
  }
  ::_exit(0);
}

/// Ends a sampler that has fallen silent, and takes its traps out of the command.
class Sampler {
 public:
  explicit Sampler(const probes::SamplerRequest& request)
      : child_(probes::Child::spawn({probes::helper_path("sampler")})) {
    if (!child_ || !child_->channel().send(wire::encode(request), after(sampler_seconds)) ||
        child_->channel().receive(after(sampler_seconds)).event != probes::Channel::Event::message) {
      give_up("did not start");
    }
  }

  int descriptor() { return child_ ? child_->channel().descriptor() : -1; }

  void listen(bool has_waited) {
    silent_heartbeats_ += has_waited ? 1 : 0;
    while (child_) {
      const probes::Channel::Received received = child_->channel().receive(probes::Clock::now());
      if (received.event == probes::Channel::Event::closed) {
        give_up(child_->wait(after(sampler_seconds)) == probes::describe_ending(0) ? "" : "has crashed");
      } else if (received.event == probes::Channel::Event::message) {
        breakpoints_ = wire::decode<probes::Heartbeat>(received.message).value_or(breakpoints_);
        silent_heartbeats_ = 0;
      } else {
        return silent_heartbeats_ > most_silent_heartbeats ? give_up("has hung") : void();
      }
    }
  }

  /// Lets it send its last readings.
  void finish() {
    if (child_ && child_->channel().send("")) {
      child_->wait(after(sampler_seconds));
    }
    give_up("");
  }

 private:
  void give_up(std::string_view fate) {
    std::ranges::for_each(std::exchange(breakpoints_, {}), probes::remove);
    child_ = failure("ended");
    if (!fate.empty()) {
      log::warn(fmt::format("the sampler {}; the command goes on without it", fate));
    }
  }

  Result<probes::Child> child_;
  probes::Heartbeat breakpoints_;
  int silent_heartbeats_ = 0;
};

/// Returns its status, as `wait` gives it.
int await_command(int command, SignalRelay& relay, Sampler& sampler) {
  for (int stop_signal = 0;;) {
    std::array<pollfd, 2> sources{{{relay.descriptor(), POLLIN, 0}, {sampler.descriptor(), POLLIN, 0}}};
    sampler.listen(::poll(sources.data(), sources.size(), static_cast<int>(1000 * probes::heartbeat_seconds)) == 0);
    while (const std::optional<signalfd_siginfo> signal = relay.take()) {
      const int number = static_cast<int>(signal->ssi_signo);
      stop_signal = number == SIGTSTP || number == SIGTTIN || number == SIGTTOU ? number
                    : number == SIGCONT                                         ? 0
                                                                                : stop_signal;
      if (number != SIGCHLD || signal->ssi_code <= 0) {
        relay.pass_on(*signal);
      }
    }
    int status = 0;
    if (::waitpid(command, &status, WNOHANG | WUNTRACED) == command && !WIFSTOPPED(status)) {
      return status;
    }
    // A shell takes its terminal back only when its own child stops.
    if (WIFSTOPPED(status) && std::exchange(stop_signal, 0) != 0) {
      ::raise(SIGSTOP);
    }
  }
}

[[noreturn]] void end_like(int status) {
  if (WIFSIGNALED(status)) {
    ::prctl(PR_SET_DUMPABLE, 0);  // a core file of this process could replace the command's
    std::signal(WTERMSIG(status), SIG_DFL);
    sigset_t one;
    ::sigemptyset(&one);
    ::sigaddset(&one, WTERMSIG(status));
    ::raise(WTERMSIG(status));
    ::sigprocmask(SIG_UNBLOCK, &one, nullptr);
  }
  ::_exit(WEXITSTATUS(status));
}

/// The rank that has taken the name may not listen yet.
probes::Channel join(const std::string& socket, const probes::Launch& launch, int command) {
  constexpr double first_pause_seconds = 0.001;
  Descriptor connection;
  probes::poll_until([&] { return static_cast<bool>(connection = probes::connect_to(socket)); }, first_pause_seconds,
                     after(1));
  probes::Channel collector(std::move(connection));
  collector.send(wire::encode(probes::RankMessage{.launch = launch, .pid = command}), after(1));
  return collector;
}

}  // namespace

Result<Exit> run_command(const RunOptions& options) {
  const Result<> usable = options.command.empty() || options.command.front().empty()
                              ? failure("name the command to run: rankscope run -- ./my_app input.dat")
                              : check_seconds("--stall", options.stall_seconds);
  if (!usable) {
    return refuse_once_per_node(usable.error().text);
  }
  const Environment environment = probes::capture_environment();
  const probes::Launch launch = probes::detect_launch(environment);
  if (const Result<> equipped = check_helpers(); !equipped) {
    if (launch.rank == 0) {
      log::warn(equipped.error().text + "; the job runs unobserved");
    }
    execute(options.command);
  }
  // A stream that the caller has closed must not become one of the descriptors below.
  for (Descriptor null; (null = Descriptor(::open("/dev/null", O_RDWR | O_CLOEXEC))) && null.get() <= STDERR_FILENO;) {
    null.release();
  }
  sigset_t all;
  sigset_t original;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &original);
  Descriptor gate;
  const Result<int> command = fork_command(options.command, original, gate);
  if (!command) {
    return failure(command.error());
  }
  std::signal(SIGCHLD, SIG_DFL);
  const std::string name = launch_name(launch, environment);
  const std::string socket = fmt::format("rankscope-run-{}-{:x}", name, std::hash<std::string>()(probes::host_name()));
  start_collector(socket, options, launch, name);
  replace_by_null(STDIN_FILENO);
  replace_by_null(STDOUT_FILENO);
  SignalRelay relay(*command);
  probes::Channel collector = join(socket, launch, *command);
  Sampler sampler({*command, launch, socket, !options.no_trace, options.stall_seconds});
  gate = Descriptor();

  const int status = await_command(*command, relay, sampler);
  const RankEnd end = probes::ending_of(status);
  sampler.finish();
  if (collector.send(wire::encode(probes::RankMessage{.end = end}), after(1))) {
    probes::await_release(collector, [&] { return relay.take().value_or(signalfd_siginfo()).ssi_signo != SIGINT; });
  }
  end_like(status);
}

}  // namespace rankscope::app
