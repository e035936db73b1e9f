#include "probes/sampler/job_sampler.hpp"

#include <fmt/format.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "knowledge/sampling.hpp"
#include "probes/process/files.hpp"
#include "probes/process/wait.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

constexpr double first_period_seconds = knowledge::sampling_phases.front().period_seconds;
constexpr double periods_per_scan = 10;
/// A longer pause means that the sampler was suspended with the job.
constexpr double longest_sample_seconds = 2;
constexpr double first_memory_seconds = 2.5;
/// A wait that has lasted this share of a stall is put to the test, by a trap where its call would return.
constexpr double share_before_trap = 0.25;

double period_at(double age_seconds) {
  return std::ranges::upper_bound(knowledge::sampling_phases, age_seconds, {}, &knowledge::SamplingPhase::until_seconds)
      ->period_seconds;
}

/// A random moment in each period, so that no loop can keep step. All ranks draw the same, because ranks that wait for
/// each other would otherwise each pay for every rank's stops.
Deadline next_moment(double period_seconds) {
  const double now = wall_seconds();
  const double period = std::floor(now / period_seconds) + 1;
  std::ranlux24_base generator(static_cast<std::uint32_t>(static_cast<std::uint64_t>(period)));
  return after((period + std::uniform_real_distribution()(generator)) * period_seconds - now);
}

void add_descendants(int pid, std::set<int>& pids) {
  for (const std::string& thread : list_directory(proc_path(pid, "task"))) {
    const std::string children = read_file(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or("");
    for (const std::string_view word : split(children, ' ')) {
      if (const auto child = parse_integer(word); child && pids.insert(*child).second) {
        add_descendants(*child, pids);
      }
    }
  }
}

}  // namespace

JobSampler::JobSampler(Settings settings) : settings_(std::move(settings)), breakpoints_(settings_.guard) {
  sigset_t stops;
  ::sigemptyset(&stops);
  ::sigaddset(&stops, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &stops, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  stops_ = Descriptor(::signalfd(-1, &stops, SFD_CLOEXEC));
  if (settings_.launch) {
    next_tick_ = next_moment(first_period_seconds);
    next_memory_ = after(first_memory_seconds);
    if (settings_.traces) {
      tracer_.seize(settings_.pids.front(), true);
    }
    return;
  }
  // The first scan covers each process's whole life, and only the second tells which are busy now.
  find_ranks();
  ranks_.clear();
  pause_until(after(2 * first_period_seconds));
  find_ranks();
  for (auto& [number, rank] : ranks_) {
    rank.take_reading();
    if (settings_.traces) {
      tracer_.seize(rank.worker, false);
    }
  }
  started_ = ticked_ = scanned_ = Clock::now();
}

Process* JobSampler::find(int pid) {
  if (const auto known = processes_.find(pid); known != processes_.end()) {
    return known->second.get();
  }
  const std::optional<KernelTask> task = read_stat(proc_path(pid, ""));
  const Result<Environment> environment = environment_of(pid);
  // A command's process counts even if it hides its variables, as one with set-uid rights does.
  if (!task || task->ended || (!environment && !settings_.launch)) {
    return nullptr;
  }
  auto process = std::make_unique<Process>(pid, environment.value_or(Environment()), *task);
  process->facts.holds_gpu = std::ranges::count(settings_.gpu_holders, pid) > 0;
  return processes_.emplace(pid, std::move(process)).first->second.get();
}

std::vector<int> JobSampler::current_pids() const {
  if (!settings_.launch) {
    return settings_.pids;
  }
  std::set<int> pids = tracer_.processes();
  pids.insert(settings_.pids.front());
  if (tracer_.has_untraced() || !settings_.traces) {
    for (const int pid : std::set(pids)) {
      add_descendants(pid, pids);
    }
  }
  return {pids.begin(), pids.end()};
}

void JobSampler::find_ranks() {
  const std::vector<int> pids = current_pids();
  std::erase_if(processes_, [&](const auto& one) {
    // No event tells when a process that is not traced executes another program.
    return std::ranges::count(pids, one.first) == 0 || (!tracer_.traces(one.first) && one.second->space.is_stale());
  });
  std::vector<JobProcess> found;
  for (const int pid : pids) {
    if (Process* const process = find(pid); process != nullptr && !process->has_ended) {
      process->scan();
      if (!process->facts.threads.empty()) {
        found.push_back(process->facts);
      }
    }
  }
  const std::vector<RankProcesses> ranks =
      settings_.launch ? probes::find_ranks(found, *settings_.launch) : probes::find_ranks(found);
  // Without a launcher the numbers follow from what the processes do, so the first that were given stay.
  const bool is_fixed = !settings_.launch && !ranks_.empty();
  if (!ranks.empty() && ranks.front().nested && !std::exchange(nested_, true)) {
    ranks_.clear();
    awaited_.clear();
  }
  for (const RankProcesses& rank : is_fixed ? std::vector<RankProcesses>() : ranks) {
    if (rank.nested == nested_) {
      std::vector<int>& members = ranks_.try_emplace(rank.rank, rank.rank, nested_).first->second.pids;
      members.clear();
      std::ranges::transform(rank.members, std::back_inserter(members),
                             [](const JobProcess* one) { return one->task.id; });
    }
  }
  for (auto& [number, rank] : ranks_) {
    std::vector<Process*> members;
    for (const int pid : rank.pids) {
      if (std::ranges::count(found, pid, [](const JobProcess& one) { return one.task.id; }) > 0) {
        members.push_back(find(pid));
      }
    }
    rank.scan(members);
  }
}

void JobSampler::deliver(RankSampler& rank, std::optional<Death> death) {
  RankReading reading = rank.take_reading();
  reading.death = std::move(death);
  if (const auto worker = processes_.find(rank.worker); worker != processes_.end()) {
    Process& process = *worker->second;
    if (process.described_generation != process.space.generation() || rank.described != rank.worker) {
      process.described_generation = process.space.generation();
      rank.described = rank.worker;
      reading.process = process.describe(settings_.launch.has_value());
      reading.process->untraced = settings_.traces   ? tracer_.why_untraced(rank.worker)
                                  : settings_.launch ? "--no-trace was given"
                                                     : "stacks are read only with --trace";
    }
    if (Clock::now() >= next_memory_ || (reading.death && !rank.has_memory)) {
      reading.memory = memory_of(rank.worker);
      rank.has_memory = true;
    }
  }
  settings_.deliver(std::move(reading));
}

void JobSampler::scan() {
  has_changed_ = false;
  scanned_ = Clock::now();
  find_ranks();
  for (auto& [number, rank] : ranks_) {
    if (!rank.pids.empty()) {
      deliver(rank);
    }
    for (const Thread& thread : rank.is_waiting() ? rank.active_threads() : std::vector<Thread>()) {
      if (Process* const process = find(thread.pid); process != nullptr && thread.id != rank.worker) {
        look(number, *process, thread.id, process->refresh(thread.id), false);
      }
    }
  }
  // Reading where its pages lie keeps a process from mapping more, so it is done ever more seldom.
  if (Clock::now() >= next_memory_) {
    next_memory_ = after(std::max(3 * seconds_since(started_), 3 * first_memory_seconds));
  }
}

void JobSampler::observe(const Look& look, Process& process, int thread, Position position, bool stopped) {
  RankSampler& rank = ranks_.at(look.rank);
  const int pid = process.facts.task.id;
  const std::uint64_t return_address = position.return_address;
  rank.observe(pid, thread, std::move(position), stopped, look.sampled);
  if (return_address != 0 && rank.waited_seconds() >= share_before_trap * settings_.stall_seconds &&
      tracer_.traces(pid)) {
    breakpoints_.set(pid, return_address);
  }
}

void JobSampler::look(int number, Process& process, int thread, char state, bool sampled) {
  if (state == 'R' && tracer_.interrupt(thread)) {
    Look& awaited = awaited_.try_emplace(thread, Look{number}).first->second;
    awaited.sampled |= sampled;
    return;
  }
  const bool stopped = state == 'T' || (state == 't' && (!tracer_.traces(thread) || tracer_.is_stopped(thread)));
  std::optional<StackCopy> copy =
      state == 'R' ? std::nullopt : StackCopy::of_sleeping(process.space.memory(), process.facts.task.id, thread);
  const bool runs = state == 'R' || (state == 't' && !stopped);
  Position position = copy && !runs
                          ? process.space.position_of(*copy)
                          : Position{{.state = runs ? RankState::compute : RankState::asleep}, runs ? 0U : 1U};
  position.stack.state = stopped ? RankState::asleep : position.stack.state;
  observe({number, sampled}, process, thread, std::move(position), stopped);
}

/// The main thread stands for the rank. While it sleeps outside MPI, the busiest other thread does, if that is running.
void JobSampler::sample(int number, RankSampler& rank) {
  Process* const worker = rank.pids.empty() ? nullptr : find(rank.worker);
  const char state = worker == nullptr || worker->has_ended ? 'X' : worker->refresh(rank.worker);
  if (state == 'X') {
    return;
  }
  watch_for_abort(*worker);
  rank.advance(std::min(seconds_since(ticked_), longest_sample_seconds));
  const std::vector<Thread>& active = rank.active_threads();
  const auto other = std::ranges::find_if(active, [&](const Thread& thread) { return thread.id != rank.worker; });
  Process* const stand_in = state != 'R' && other != active.end() ? find(other->pid) : nullptr;
  if (stand_in == nullptr || stand_in->refresh(other->id) != 'R') {
    return look(number, *worker, rank.worker, state, true);
  }
  look(number, *worker, rank.worker, state, false);
  if (rank.state_of(rank.worker) == RankState::asleep) {
    look(number, *stand_in, other->id, 'R', true);
  } else {
    look(number, *worker, rank.worker, state, true);
  }
}

void JobSampler::tick() {
  const double period = period_at(seconds_since(started_));
  // A script that starts programs all the time is scanned at most five times as often as any other job.
  if (seconds_since(scanned_) >= period * (has_changed_ && settings_.launch ? 2 : periods_per_scan) || ranks_.empty()) {
    scan();
  }
  for (auto& [number, rank] : ranks_) {
    sample(number, rank);
  }
  ticked_ = Clock::now();
  next_tick_ = next_moment(period);
}

void JobSampler::sample_until(Deadline deadline, int wake_fd) {
  while (!has_ended_ && Clock::now() < deadline && wait_for_events(std::min(deadline, next_tick_), wake_fd)) {
    if (!has_ended_ && Clock::now() >= next_tick_) {
      tick();
    }
  }
}

void JobSampler::finish() {
  constexpr double patience_seconds = 2;
  if (!settings_.launch) {
    find_ranks();
  }
  for (const Deadline deadline = after(patience_seconds); !tracer_.is_idle() && Clock::now() < deadline;) {
    wait_for_events(std::min(deadline, after(first_period_seconds)));
  }
  for (auto& [number, rank] : ranks_) {
    deliver(rank);
  }
}

}  // namespace rankscope::probes
