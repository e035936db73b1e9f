#include "probes/sampler/process.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <ctime>

#include "knowledge/secrets.hpp"
#include "probes/launcher/binding.hpp"
#include "probes/live/ending.hpp"
#include "probes/process/child.hpp"
#include "probes/process/files.hpp"
#include "probes/wrappers/tracee.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

using knowledge::Code;

/// A program that fails so soon after it was asked to end has failed because of that.
constexpr double shutdown_seconds = 60;

double age_of(const KernelTask& task) {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::max(static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9 - task.started_seconds, 0.0);
}

bool passes_through(const RawStack& stack, const RawStack& fault) {
  // Below a signal's handler the frame is the faulting instruction itself.
  return !fault.frames.empty() &&
         std::ranges::any_of(stack.frames, [&, &place = fault.frames.front()](const Address& frame) {
           return frame.file == place.file && frame.offset == place.offset;
         });
}

}  // namespace

Process::Process(int pid, const Environment& environment, const KernelTask& task)
    : facts{task, environment, detect_launch(environment)},
      space(pid),
      scanner_(pid, after(-age_of(task))),
      started_(wall_seconds() - age_of(task)) {}

void Process::scan() {
  const int pid = facts.task.id;
  refresh(pid);
  facts.threads = scanner_.scan();
  facts.task = read_task(proc_path(pid, "")).value_or(facts.task);
}

char Process::refresh(int thread) {
  const std::string status = read_file(fmt::format("/proc/{}/task/{}/status", facts.task.id, thread)).value_or("");
  const std::string_view state = status_field(status, "State");
  if (!state.empty() && state.front() != 'Z') {
    space.refresh(status);
    facts.is_parallel = has_mpi() || space.has_loaded(Code::gpu);
  }
  return state.empty() ? 'X' : state.front();
}

bool Process::has_mpi() const { return space.has_loaded(Code::mpi) || space.has_loaded(Code::collectives); }

RankProcess Process::describe(bool with_arguments) const {
  const int pid = facts.task.id;
  const std::string exe = link_target(proc_path(pid, "exe"));
  const std::optional<Execution> execution = with_arguments ? execution_of(pid) : std::nullopt;
  RankProcess process{.pid = pid,
                      .name = facts.task.name,
                      .started = started_,
                      .job = facts.launch.job,
                      .program = execution ? execution->program : exe,
                      .arguments = execution ? knowledge::without_secrets(execution->arguments) : Words(),
                      .environment = facts.environment,
                      .files = {exe},
                      .root = space.root(),
                      .cgroups = read_file(proc_path(pid, "cgroup")).value_or(""),
                      .cpu_quota = cpu_quota(pid),
                      .has_mpi = has_mpi(),
                      .is_parallel = facts.is_parallel};
  for (const auto& [path, first_seen] : space.files()) {
    if (path != exe) {
      process.files.push_back(path);
    }
  }
  return process;
}

std::uint64_t Process::io_bytes() const {
  const std::string counters = read_file(proc_path(facts.task.id, "io")).value_or("");
  std::uint64_t bytes = 0;
  for (const std::string_view name : {"rchar", "wchar", "read_bytes", "write_bytes"}) {
    bytes += parse_integer<std::uint64_t>(status_field(counters, name)).value_or(0);
  }
  return bytes;
}

std::optional<StackCopy> Process::copy_stack(int thread) const {
  const std::optional<Registers> registers = registers_of(thread);
  return registers ? std::optional(StackCopy(space.memory(), *registers, false)) : std::nullopt;
}

RawStack Process::stack_of(std::optional<StackCopy> copy) {
  return copy ? space.position_of(*copy, true).stack : RawStack();
}

void Process::note_signal(int thread, const siginfo_t& signal) {
  if (signal.si_code > 0 && is_crash_signal(signal.si_signo)) {
    fault_ = {signal, "", Clock::now(), copy_stack(thread)};
  } else if (signal.si_code <= 0 && signal.si_pid == facts.task.id) {
    // A handler that cleans up and then raises the signal again does not make it the program's own.
    if (!sent_ || sent_->stack || sent_->info.si_signo != signal.si_signo) {
      sent_ = {signal, "", Clock::now(), copy_stack(thread)};
    }
  } else if (signal.si_signo != SIGCHLD && signal.si_signo != SIGPROF && signal.si_code != SI_TIMER) {
    sent_ = {signal, signal.si_code > 0 ? "" : read_line(proc_path(signal.si_pid, "comm")).value_or(""), Clock::now()};
  }
}

/// Handlers print a message, and then raise the signal again, abort or exit. Julia and Java take faults as they run.
void Process::blame_fault(Death& death, int signal) {
  RawStack stack = fault_ ? stack_of(fault_->stack) : RawStack();
  if (fault_ && (fault_->info.si_signo == signal || passes_through(death.stack, stack))) {
    death.end.kind = EndKind::crashed;
    death.end.signal = signal_name(fault_->info.si_signo);
    if (fault_->info.si_signo == SIGSEGV || fault_->info.si_signo == SIGBUS) {
      death.end.address = reinterpret_cast<std::uintptr_t>(fault_->info.si_addr);
      death.end.in_gpu_memory = space.is_gpu_memory(*death.end.address);
    }
    death.stack = std::move(stack);
  }
}

Death Process::death(int thread, int status) {
  Death death{ending_of(status)};
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const bool is_last_sent = sent_ && sent_->info.si_signo == signal;
  const bool was_told_to_end = sent_ && signal == 0 && status != 0 && seconds_since(sent_->at) < shutdown_seconds &&
                               (sent_->info.si_signo == SIGTERM || sent_->info.si_signo == SIGINT);
  if ((is_last_sent || was_told_to_end) && !sent_->stack) {
    death.end.kind = EndKind::killed;
    death.end.signal = signal_name(sent_->info.si_signo);
    death.end.sent_by = sent_->sender;
  } else if (is_last_sent) {
    death.end.kind = EndKind::crashed;
    death.stack = stack_of(sent_->stack);
    blame_fault(death, signal);
  } else if (fault_ && status != 0 && signal != SIGKILL) {
    death.stack = stack_of(copy_stack(thread));
    blame_fault(death, signal);
    death.stack = death.end.kind == EndKind::crashed ? death.stack : RawStack();
  }
  return death;
}

Death Process::abort(int thread) {
  const int status = static_cast<int>(registers_of(thread).value_or(Registers()).rsi);
  Death death{{.kind = status == 0 ? EndKind::exited : EndKind::aborted, .at = wall_seconds(), .status = status},
              stack_of(copy_stack(thread))};
  blame_fault(death, 0);
  return death;
}

}  // namespace rankscope::probes
