#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rankscope/fact.hpp"
#include "rankscope/fields.hpp"
#include "rankscope/id_set.hpp"
#include "rankscope/pci.hpp"

/// What `run` and `watch` see of a running job, beyond its layout. Moments are in seconds since 1970.
namespace rankscope {

/// The threads of a rank that have the same mask.
struct ThreadGroup {
  IdSet cpus;
  int threads = 0;
  int busy = 0;  ///< running or waiting for a CPU most of the time
  auto operator<=>(const ThreadGroup&) const = default;
  RANKSCOPE_FIELDS(cpus, threads, busy);
};

/// `collectives` is NCCL or RCCL; `runnable` is waiting for a core.
enum class RankState { compute, gpu, mpi, collectives, asleep, runnable };
constexpr std::string_view spellings(RankState) { return "compute, gpu, mpi, collectives, asleep, runnable"; }
inline constexpr std::array all_rank_states{RankState::compute,     RankState::gpu,    RankState::mpi,
                                            RankState::collectives, RankState::asleep, RankState::runnable};

constexpr bool is_communication(RankState state) { return state == RankState::mpi || state == RankState::collectives; }

/// Seconds in each state, or shares of the whole.
struct Times {
  double compute = 0;
  double gpu = 0;
  double mpi = 0;
  double collectives = 0;
  double asleep = 0;
  double runnable = 0;
  RANKSCOPE_FIELDS(compute, gpu, mpi, collectives, asleep, runnable);

  double& operator[](RankState state);
  double operator[](RankState state) const;
  Times& operator+=(const Times& more);
  double total() const;
  /// They add up to 1, unless there is no time at all.
  Times shares() const;
};

struct Frame {
  std::string function;  ///< empty where the file has no symbol for it
  std::string library;   ///< the name of that file, which may be the program
  std::string path;      ///< of the source, in the stack of a crash and with debug information
  int line = 0;
  auto operator<=>(const Frame&) const = default;
  RANKSCOPE_FIELDS(function, library, path, line);
};

/// Time in one function: "MPI_Recv" from "main". The names are empty where no stack was read.
struct Call {
  RankState state = RankState::compute;
  std::string function;
  std::string caller;
  double seconds = 0;
  RANKSCOPE_FIELDS(state, function, caller, seconds);
};

/// A time for which a rank stayed in one call, while none of its threads computed and no I/O advanced.
struct Wait {
  Call call;
  double since = 0;
  bool stopped = false;  ///< by a signal or a debugger
  RANKSCOPE_FIELDS(call, since, stopped);
};

/// `aborted` is `MPI_Abort`, or an error that MPI treats as fatal.
enum class EndKind { exited, crashed, aborted, killed };
constexpr std::string_view spellings(EndKind) { return "exited, crashed, aborted, killed"; }

/// `stall` is `--kill-after-stall`.
enum class KillCause { signal, memory_limit, time_limit, stall };
constexpr std::string_view spellings(KillCause) { return "signal, memory-limit, time-limit, stall"; }

struct RankEnd {
  EndKind kind = EndKind::exited;
  double at = 0;
  int status = 0;      ///< of an exit or an abort
  std::string signal;  ///< "SIGSEGV"
  KillCause cause = KillCause::signal;
  std::string sent_by;                   ///< the name of the process that sent the signal, if it is known
  std::optional<std::uint64_t> address;  ///< that could not be read or written
  bool in_gpu_memory = false;            ///< that address lies in a range which a GPU driver has reserved
  Call call;                             ///< in which it crashed or aborted
  std::vector<Frame> stack;              ///< likewise; innermost first
  RANKSCOPE_FIELDS(kind, at, status, signal, cause, sent_by, address, in_gpu_memory, call, stack);

  bool is_failure() const { return kind != EndKind::exited || status != 0; }
};

/// How a rank spent its time.
struct RankProfile {
  Times times;                       ///< without stacks, all time on a core is `compute`
  std::string untraced;              ///< why the stacks of its running threads were not read; empty if they were
  bool has_mpi = false;              ///< or NCCL or RCCL, among its libraries
  double starting_seconds = 0;       ///< the part of `Times::mpi` that `MPI_Init` took
  double busy_seconds = 0;           ///< for which its busy threads together wanted a core
  Fact<double> queued_seconds;       ///< the part of that in which they had none
  std::vector<Call> calls;           ///< the longest few
  std::optional<Wait> wait;          ///< that it was in when last seen
  std::optional<Wait> earlier_wait;  ///< the last that outlasted `LiveJob::stall_seconds`, and then ended
  RANKSCOPE_FIELDS(times, untraced, has_mpi, starting_seconds, busy_seconds, queued_seconds, calls, wait, earlier_wait);
};

struct LiveRank {
  int pid = 0;                       ///< the process that does the rank's work, not its wrapper
  std::vector<ThreadGroup> threads;  ///< as they were for most of the time
  Fact<RankProfile> profile;
  std::optional<RankEnd> end;
  RANKSCOPE_FIELDS(pid, threads, profile, end);
};

/// One GPU that the job used. The figures are the whole device's.
struct GpuUse {
  std::string host;
  PciAddress pci;
  std::optional<double> busy_share;
  std::optional<bool> is_busy;  ///< in the last few seconds
  std::optional<std::uint64_t> peak_bytes;
  double throttled_share = 0;
  std::vector<std::string> slowdowns;  ///< as in `GpuHealth`
  std::optional<int> throttled_mhz;    ///< its lowest clock meanwhile
  RANKSCOPE_FIELDS(host, pci, busy_share, is_busy, peak_bytes, throttled_share, slowdowns, throttled_mhz);
};

/// The samples of all ranks that had the same innermost frames.
struct SampledStack {
  RankState state = RankState::compute;
  std::vector<Frame> frames;  ///< innermost first; a library shows only the function that was called
  double seconds = 0;
  IdSet ranks;
  RANKSCOPE_FIELDS(state, frames, seconds, ranks);
};

/// All ranks' time in equal steps. The steps double as the run grows, so that their number does not.
struct Timeline {
  double start = 0;
  double step_seconds = 0.25;
  std::vector<Times> steps;
  RANKSCOPE_FIELDS(start, step_seconds, steps);

  void add(double at, const Times& times);
  void add(const Timeline& other);
};

struct LiveJob {
  double age_seconds = 0;       ///< since a node's youngest rank started; the longest of the nodes'
  int gpus_held = 0;            ///< that the scheduler or a mask set aside for it on the nodes that were read
  Fact<int> gpus_in_use;        ///< by any process of the job, rank or not
  std::vector<LiveRank> ranks;  ///< of each node in turn, by local rank
  double stall_seconds = 0;     ///< for which all ranks must wait before the job counts as stalled
  std::vector<GpuUse> gpus;
  std::vector<SampledStack> stacks;  ///< the commonest first
  Timeline timeline;
  RANKSCOPE_FIELDS(age_seconds, gpus_held, gpus_in_use, ranks, stall_seconds, gpus, stacks, timeline);
};

/// Adds up equal stacks, and keeps the commonest `most`.
void condense(std::vector<SampledStack>& stacks, std::size_t most);

/// Appends the next node's part of a job.
void append(LiveJob& job, LiveJob node);

}  // namespace rankscope
