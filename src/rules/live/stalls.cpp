#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "rules/catalog.hpp"
#include "rules/live/seen_job.hpp"

namespace rankscope::rules::live {
namespace {

/// Of the samples, and between the nodes.
constexpr double clock_error_seconds = 1;

/// One that has exited waits for nothing, and neither does one that a failure of its own has ended.
bool takes_part(const LiveRank& rank) { return !rank.end || rank.end->kind == EndKind::killed; }

/// When the job as a whole was first told to end; infinite if it never was.
double time_of_ending(const LiveJob& job) {
  double first = std::numeric_limits<double>::infinity();
  for (const LiveRank& rank : job.ranks) {
    if (rank.end && (rank.end->cause == KillCause::stall || rank.end->cause == KillCause::time_limit)) {
      first = std::min(first, rank.end->at);
    }
  }
  return first;
}

bool is_long(const LiveJob& job, const std::optional<Wait>& wait) {
  return wait && wait->call.seconds >= job.stall_seconds;
}

/// Those of all ranks that take part; none unless each has one that is long enough.
Waits waits_of_all(const Subject& subject, bool earlier) {
  const LiveJob& job = *subject.snapshot.live;
  const bool any_runs = !std::ranges::all_of(
      job.ranks, [](const LiveRank& rank) { return rank.end && rank.end->cause != KillCause::stall; });
  // A call may return only because the job's end has taken its partner away. That end may be known only on another
  // node, so the rank's own record cannot tell.
  const double last_moment = time_of_ending(job) - clock_error_seconds;
  Waits waits;
  for (const SeenRank& seen : subject.analysis.seen) {
    const LiveRank& rank = record_of(subject, seen);
    // The others may wait for ever for a rank that was killed alone.
    if (!earlier && (!takes_part(rank) || (rank.end && any_runs && !is_long(job, rank.profile->wait)))) {
      continue;
    }
    const std::optional<Wait>& past = rank.profile->earlier_wait;
    const bool counts = is_long(job, past) && (earlier || past->since + past->call.seconds >= last_moment);
    const std::optional<Wait>& wait = counts ? past : rank.profile->wait;
    if (!is_long(job, wait)) {
      return {};
    }
    waits.emplace_back(seen.rank, &*wait);
  }
  return waits;
}

double overlap_seconds(const Waits& waits) {
  double start = 0;
  double end = std::numeric_limits<double>::infinity();
  for (const auto& [rank, wait] : waits) {
    start = std::max(start, wait->since);
    end = std::min(end, wait->since + wait->call.seconds);
  }
  return waits.empty() ? 0 : end - start;
}

bool holds_up(const Wait& wait) { return wait.stopped || !is_communication(wait.call.state); }

/// A kernel may be long, and NCCL's waits spin on the GPU, so a busy GPU leaves it open whether the job is stuck.
bool may_work_on_gpu(const LiveJob& job, const Waits& waits) {
  const bool waits_for_gpu =
      std::ranges::any_of(waits, [](const auto& one) { return one.second->call.state == RankState::gpu; });
  return (job.gpus.empty() && waits_for_gpu) ||
         std::ranges::any_of(job.gpus, [](const GpuUse& gpu) { return gpu.is_busy.value_or(true); });
}

Draft& describe_stall(const Waits& waits, Draft& draft) {
  const bool any_outside = std::ranges::any_of(waits, [](const auto& one) { return holds_up(*one.second); });
  for (const auto& [rank, wait] : waits) {
    if (!any_outside || holds_up(*wait)) {
      draft.on_rank(rank);
    }
  }
  std::ranges::for_each(describe_waits(waits), [&](const std::string& line) { draft.note(line); });
  return draft.help(any_outside ? "find out what the named ranks wait for; the others wait for them"
                                : "look for a receive without its send, or a collective that not all ranks call");
}

/// A rank that is stopped holds up the others whatever they do, unless the whole job has been suspended.
bool find_stopped(const Subject& subject, Outcome& outcome) {
  Waits stopped;
  for (const SeenRank& seen : subject.analysis.seen) {
    const LiveRank& rank = record_of(subject, seen);
    const std::optional<Wait>& wait = rank.profile->wait;
    if (takes_part(rank) && is_long(*subject.snapshot.live, wait) && wait->stopped) {
      stopped.emplace_back(seen.rank, &*wait);
    }
  }
  const bool is_suspended =
      std::cmp_equal(stopped.size(), std::ranges::count_if(subject.snapshot.live->ranks, takes_part));
  if (stopped.empty() || (!is_suspended && subject.snapshot.run.origin == Origin::run)) {
    return false;
  }
  Draft& draft = outcome.finding("stopped").severity(is_suspended ? Severity::note : Severity::error);
  draft.say(ranks_that("is stopped", "are stopped")).help("send SIGCONT, or let go of the debugger that holds it");
  describe_stall(stopped, draft);
  return true;
}

/// Why a stall would not show, or could not be told from a pause; empty if it would.
std::string what_is_unknown(const Subject& subject, const Waits& waits) {
  const Snapshot& snapshot = subject.snapshot;
  if (!waits.empty() && std::cmp_less(subject.analysis.seen.size(), snapshot.run.job.tasks)) {
    return "these ranks wait, but the job has others, which were not seen";
  }
  const auto communicates = [](const auto& one) { return is_communication(one.second->call.state); };
  if (snapshot.run.origin == Origin::watch && !waits.empty() && std::ranges::none_of(waits, communicates)) {
    return "the ranks were idle, but seen too briefly to tell a stall from a pause";
  }
  for (const LiveRank& rank : waits.empty() ? std::span(snapshot.live->ranks) : std::span<const LiveRank>()) {
    if (takes_part(rank) && rank.profile->has_mpi && !rank.profile->untraced.empty()) {
      return "MPI spins while it waits, and " + rank.profile->untraced;
    }
  }
  return {};
}

void check_stalled(const Subject& subject, Outcome& outcome) {
  const LiveJob* const job = live_job(subject, outcome);
  const auto is_sampled = [&](const SeenRank& seen) {
    return outcome.known(record_of(subject, seen).profile, seen.node);
  };
  if (job == nullptr || starts_ranks_elsewhere(subject, outcome) ||
      std::ranges::count_if(subject.analysis.seen, is_sampled) < std::ssize(job->ranks) ||
      find_stopped(subject, outcome)) {
    return;
  }
  const Waits waits = waits_of_all(subject, false);
  if (const std::string unknown = what_is_unknown(subject, waits); !unknown.empty()) {
    return outcome.not_checked(unknown);
  }
  outcome.examined();
  if (!waits.empty()) {
    const double seconds =
        std::ranges::min(waits, {}, [](const auto& one) { return one.second->call.seconds; }).second->call.seconds;
    const bool is_doubtful = may_work_on_gpu(*job, waits);
    const bool was_ended = std::ranges::any_of(
        job->ranks, [](const LiveRank& rank) { return rank.end && rank.end->cause == KillCause::stall; });
    describe_stall(waits, outcome.finding("stalled"))
        .severity(is_doubtful ? Severity::warning : Severity::error)
        .say(fmt::format("no rank has moved for {:.0f} s{}", seconds, was_ended ? ", so the job was ended" : ""))
        .note(is_doubtful ? "a GPU may still be at work: on a long kernel, or spinning in a collective" : "");
  } else if (const Waits earlier = waits_of_all(subject, true);
             overlap_seconds(earlier) >= job->stall_seconds && subject.snapshot.run.origin == Origin::run) {
    describe_stall(earlier, outcome.finding("paused"))
        .severity(Severity::note)
        .say(fmt::format("no rank moved for {:.0f} s, and then the job went on", overlap_seconds(earlier)));
  }
}

}  // namespace

Rules stall_rules() {
  return {
      {.id = "job-stalled",
       .severity = Severity::error,
       .origins = {Origin::watch},
       .summary = "no rank gets any further",
       .fires = "Every rank has stayed in one call for `--stall` seconds (300 by default), or under `watch` for half "
                "of the time that it looked. The finding says where each rank waits. It names the ranks that are "
                "outside MPI and NCCL, since the others wait for them, or all ranks if all are inside. Under `watch`, "
                "one rank that a signal or a debugger has stopped is enough. While a GPU is busy the job may still be "
                "working, so the finding is only a warning, and `--kill-after-stall` does not end the job.",
       .silent = "Some thread computes outside MPI and NCCL, a call returns, or I/O advances. So a loop that polls "
                 "with `MPI_Test`, or spins in the application's own code, is not noticed. A job that stalled and "
                 "then went on, or that is suspended as a whole, gets only a note. MPI spins while it waits, so a "
                 "deadlock in MPI is not checked unless stacks are read; `watch` needs `--trace` for that.",
       .fix = "If some ranks are outside MPI, find out what they wait for. If all are inside, compare their calls: a "
              "receive may lack its send, or a collective one of its ranks.",
       .check = check_stalled},
  };
}

}  // namespace rankscope::rules::live
