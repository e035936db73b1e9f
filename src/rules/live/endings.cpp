#include <fmt/format.h>

#include <algorithm>

#include "analysis/times.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/live/seen_job.hpp"
#include "rules/transfers/switches.hpp"

namespace rankscope::rules::live {
namespace {

constexpr std::size_t shown_frames = 12;
constexpr std::uint64_t null_page_bytes = 4096;

struct Ended {
  SeenRank seen;
  const RankEnd* end = nullptr;
};

/// The earliest first.
std::vector<Ended> failures(const Subject& subject) {
  std::vector<Ended> ended;
  std::ranges::transform(subject.analysis.failed, std::back_inserter(ended),
                         [&](const SeenRank& seen) { return Ended{seen, &*record_of(subject, seen).end}; });
  return ended;
}

/// The failure that started it, or null. If none has happened and some rank still runs, the rule is not checked.
const Ended* first_failure(const Subject& subject, const std::vector<Ended>& ended, Outcome& outcome) {
  if (live_job(subject, outcome) == nullptr || (ended.empty() && starts_ranks_elsewhere(subject, outcome))) {
    return nullptr;
  }
  const auto was_stalled = [](const LiveRank& rank) { return rank.end && rank.end->cause == KillCause::stall; };
  const bool may_yet_fail = ended.empty() && std::ranges::none_of(subject.snapshot.live->ranks, was_stalled);
  for (const SeenRank& seen : subject.analysis.seen) {
    if (may_yet_fail && !record_of(subject, seen).end) {
      outcome.not_checked("the end of the ranks was not seen", seen.node);
    }
  }
  outcome.examined();
  return ended.empty() ? nullptr : &ended.front();
}

bool touched_gpu_memory(const RankEnd& end) { return end.in_gpu_memory && end.call.state == RankState::mpi; }

std::string describe(const Frame& frame) {
  const std::string place =
      frame.path.empty() ? frame.library : fmt::format("{}:{}", file_name(frame.path), frame.line);
  return frame.function.empty() ? "(" + place + ")" : fmt::format("{} ({})", frame.function, place);
}

std::string describe_stack(const RankEnd& end) {
  std::vector<std::string> frames;
  for (std::size_t index = 0; index < std::min(end.stack.size(), shown_frames); ++index) {
    frames.push_back(describe(end.stack[index]));
  }
  return frames.empty() ? "" : "its stack: " + join(frames, " < ");
}

std::string describe_address(const RankEnd& end) {
  if (!end.address) {
    return {};
  }
  const char* const meaning = end.in_gpu_memory                ? ", which lies in GPU memory"
                              : *end.address < null_page_bytes ? ", so through a null pointer"
                                                               : "";
  return fmt::format("it touched address {:#x}{}", *end.address, meaning);
}

std::string how_it_died(const RankEnd& end) {
  const std::string call = analysis::describe(end.call);
  if (end.kind == EndKind::crashed) {
    return fmt::format("died of {}{}", end.signal, call.empty() ? "" : " in " + call);
  }
  if (end.kind == EndKind::aborted) {
    return fmt::format("aborted the job with status {}{}", end.status, call.empty() ? "" : " in " + call);
  }
  return fmt::format("exited with status {}", end.status);
}

std::string remedy_for(const RankEnd& end) {
  if (end.kind != EndKind::crashed) {
    return "read what the rank printed last";
  }
  if (end.in_gpu_memory) {
    return "copy the data to the host before the CPU reads it, or allocate it as managed memory";
  }
  const bool has_lines = std::ranges::any_of(end.stack, [](const Frame& frame) { return !frame.path.empty(); });
  return end.stack.empty() ? "run it where it may be traced, or open its core file, to see its stack"
         : has_lines       ? "start from the innermost frame of the application"
                           : "build with -g to see source lines in the stack";
}

/// The ranks that met the same end by themselves.
void add_like_failures(const std::vector<Ended>& ended, Draft& draft) {
  IdSet others;
  for (const Ended& one : ended) {
    if (&one != &ended.front() && one.end->kind != EndKind::killed &&
        how_it_died(*one.end) == how_it_died(*ended.front().end)) {
      others.add(one.seen.rank);
    }
  }
  draft.note(others.empty() ? "" : name_ranks(others) + " then did the same");
}

void check_crashed(const Subject& subject, Outcome& outcome) {
  const std::vector<Ended> ended = failures(subject);
  const Ended* const first = first_failure(subject, ended, outcome);
  if (first == nullptr || first->end->kind == EndKind::killed) {
    return;
  }
  const RankEnd& end = *first->end;
  // A status that all ranks return is the program's own answer. One that leaves others behind ends them.
  const bool leaves_others = std::ranges::any_of(subject.analysis.seen, [&](const SeenRank& seen) {
    const LiveRank& rank = record_of(subject, seen);
    return (!rank.end || rank.end->kind != EndKind::exited) && (!rank.profile || rank.profile->has_mpi);
  });
  Draft& draft = outcome.finding(std::string(name_of(end.kind))).on_rank(first->seen.rank);
  draft.severity(end.kind != EndKind::exited || leaves_others ? Severity::error : Severity::note)
      .say(fmt::format("rank {} {}", first->seen.rank, how_it_died(end)))
      .note(describe_stack(end))
      .note(describe_address(end))
      .help(touched_gpu_memory(end) ? "see mpi-not-gpu-aware" : remedy_for(end));
  add_like_failures(ended, draft);
}

std::pair<std::string, std::string> cause_and_remedy(const RankEnd& end) {
  if (end.cause == KillCause::memory_limit) {
    return {"by the kernel, as memory ran out", "ask for more memory, or put fewer ranks on each node"};
  }
  if (end.cause == KillCause::time_limit || end.signal == "SIGXCPU") {
    return {"at the job's time limit",
            "ask for more time, unless the ranks had stopped moving; --stall says so sooner"};
  }
  const bool has_sender = !end.sent_by.empty() && end.sent_by != "rankscope";
  return {fmt::format("by {} from {}", end.signal, has_sender ? end.sent_by : "outside"),
          "look in the job's output and the scheduler's log for who sent it"};
}

void check_killed(const Subject& subject, Outcome& outcome) {
  const std::vector<Ended> ended = failures(subject);
  const Ended* const first = first_failure(subject, ended, outcome);
  if (first == nullptr || first->end->kind != EndKind::killed) {
    return;
  }
  const RankEnd& end = *first->end;
  Draft& draft = outcome.finding(std::string(name_of(end.cause)));
  Waits waits;
  for (const SeenRank& seen : subject.analysis.seen) {
    const LiveRank& rank = record_of(subject, seen);
    const bool at_once = rank.end && rank.end->kind == end.kind && rank.end->signal == end.signal &&
                         rank.end->cause == end.cause && rank.end->at <= end.at + analysis::same_moment_seconds;
    if (at_once || (end.cause == KillCause::time_limit && (!rank.end || rank.end->is_failure()))) {
      draft.on_rank(seen.rank);
    }
    if (rank.profile && rank.profile->wait && rank.profile->wait->call.seconds >= 1) {
      waits.emplace_back(seen.rank, &*rank.profile->wait);
    }
  }
  const std::pair<std::string, std::string> words = cause_and_remedy(end);
  draft.say([cause = words.first, rank = first->seen.rank](const Extent& extent) {
    return extent.ranks == 1 ? fmt::format("rank {} was killed {}", rank, cause)
                             : fmt::format("{} ranks were killed {}", extent.ranks, cause);
  });
  std::ranges::for_each(describe_waits(waits), [&](const std::string& line) { draft.note(line); });
  draft.help(words.second);
}

}  // namespace

void check_crash_on_gpu_memory(const Subject& subject, Outcome& outcome) {
  if (live_job(subject, outcome) == nullptr) {
    return;
  }
  for (const auto& [seen, end] : failures(subject)) {
    if (touched_gpu_memory(*end)) {
      outcome.finding()
          .on_rank(seen.rank)
          .severity(Severity::error)
          .say("MPI is not GPU-aware, and was given a GPU buffer")
          .example(fmt::format("rank {} {}: {}", seen.rank, how_it_died(*end), describe_address(*end)));
    }
  }
  if (!outcome.drafts().empty()) {
    return explain_unawareness(subject.snapshot, outcome.finding());
  }
  const bool has_mpi =
      subject.snapshot.mpi || std::ranges::any_of(subject.snapshot.libraries, [](const auto& one) { return !one; });
  if (outcome.applies(has_mpi && subject.snapshot.live->gpus_in_use.value_or(1) > 0)) {
    outcome.not_checked("only a crash shows it in a running job; rankscope check tests it");
  }
}

Rules ending_rules() {
  return {
      {.id = "rank-crashed",
       .severity = Severity::error,
       .origins = {Origin::run},
       .summary = "a rank died of its own signal, or aborted the job",
       .fires = "The first rank to fail died of a fault such as SIGSEGV or of a signal that it raised itself, called "
                "`MPI_Abort`, or exited with an error while others still needed it. For a crash or an abort the "
                "finding has the rank's stack, as it was before any signal handler ran. If a rank exits with an error "
                "and the other ranks also exit by themselves, that is only a note.",
       .silent = "The program handled the signal and went on, as Julia and Java do. Ranks that the launcher ends after "
                 "the first has died are not named.",
       .fix = "Read the stack from the innermost frame of the application. A build with `-g` adds source lines, and "
              "costs no speed.",
       .check = check_crashed},
      {.id = "rank-killed",
       .severity = Severity::error,
       .origins = {Origin::run},
       .summary = "a rank was killed from outside",
       .fires = "The first rank to fail was ended by the kernel for lack of memory, by Slurm's time limit, or by a "
                "signal from another process. The notes say in which calls the ranks were waiting at that moment.",
       .silent = "Another rank failed first, or `--kill-after-stall` ended the job.",
       .fix = "Ask for more memory or time. If all ranks had been waiting for long, the job had stalled, and more time "
              "will not help.",
       .check = check_killed},
  };
}

}  // namespace rankscope::rules::live
