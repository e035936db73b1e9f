#include <fmt/format.h>

#include <algorithm>

#include "analysis/gpu_use.hpp"
#include "analysis/nodes.hpp"
#include "rankscope/stages.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/faults.hpp"
#include "rules/gpus.hpp"

namespace rankscope::rules::transfers {
namespace {

constexpr std::string_view repeat_elsewhere =
    "Repeat the run on other nodes. If the fault comes back there, the library is the likely cause: try another "
    "transport or version. If it happens only on these hosts, exclude them and send the report to the site.";

constexpr std::string_view meeting_advice =
    "without MPI the ranks talk over TCP, as NCCL does at its start: let the job's hosts reach each other's ports";

/// A transfer rule passes only if data moved and every stage ended.
void demand_transfers(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  if (!outcome.drafts().empty()) {
    return;
  }
  for (const Stage& stage : snapshot.stages) {
    stage_done(snapshot, stage.name, outcome);
  }
  if (find_stage(snapshot, stage::gpu) != nullptr && analysis::uses_ccl(snapshot)) {
    stage_done(snapshot, stage::ccl, outcome);
  }
  if (!snapshot.transfers.bandwidths.empty() || !snapshot.transfers.host_copies.empty()) {
    outcome.examined();
  } else if (snapshot.run.mpi_use != MpiUse::tested) {
    if (any_usable_gpu(subject, outcome) && stage_done(snapshot, stage::gpu, outcome)) {
      outcome.not_checked("no data was moved");
    }
  } else if ((snapshot.run.job.tasks > 1 || subject.analysis.ranks.size() > 1 || any_usable_gpu(subject, outcome)) &&
             stage_done(snapshot, stage::host, outcome)) {
    outcome.not_checked("no data was moved");
  }
}

std::string advice(const std::optional<Activity>& activity) {
  if (!activity) {
    return "see the job's standard error for the rank that failed first; a large job may need a longer --timeout";
  }
  if (activity->path == Path::ccl) {
    return "repeat with NCCL_P2P_DISABLE=1, then with NCCL_NET_GDR_LEVEL=LOC: if either cures it, ask the site to look "
           "at ACS and the IOMMU; if not, try other nodes";
  }
  if (activity->sender == activity->receiver) {
    return "MPI had no part in this: run `rankscope node --level full` on that host, and look for GPU errors in dmesg";
  }
  return activity->memory == MemoryKind::host
             ? "repeat on other nodes: if the fault stays, try another MPI or transport; if not, report these hosts"
             : "stage this operation through host memory, or turn off MPI's GPU IPC and caches, and report it to the "
               "site";
}

/// A copy without MPI can only be the fault of its host.
void blame_lone_host(Draft& draft, const Subject& subject, const Activity& activity) {
  const RankLocation* const rank = subject.analysis.find(activity.sender);
  if (activity.sender == activity.receiver && !activity.path &&
      (rank != nullptr || subject.snapshot.nodes.size() == 1)) {
    draft.blame(rank != nullptr ? rank->node : 0);
  }
}

/// MPI's start and NCCL's have rules of their own, and a rank that never came is rank-lost's.
bool is_of_transfers(const Snapshot& snapshot, const Fault& fault) {
  return fault.stage != stage::start && fault.stage != stage::ccl_start &&
         (fault.stage != stage::meet || is_crash(fault) || snapshot.transfers.absent_ranks.empty());
}

void add_faults(const Subject& subject, Outcome& outcome, std::string_view verb,
                const std::predicate<Fault> auto& selects) {
  std::vector<Fault> faults = subject.snapshot.faults;
  std::ranges::stable_partition(faults, [](const Fault& fault) { return fault.activity.has_value(); });
  for (const Fault& fault : faults) {
    if (is_of_transfers(subject.snapshot, fault) && selects(fault) && !died_of_device_memory(fault)) {
      Draft& draft = add_fault(outcome.finding(fault.stage), subject.snapshot, fault);
      add_cause(draft, subject.snapshot, fault)
          .help(fault.stage == stage::meet ? std::string(meeting_advice) : advice(fault.activity));
      draft.say(fmt::format("{} {} in the stage \"{}\"", fault.activity ? "a transfer" : "the job", verb, fault.stage));
      if (fault.activity) {
        blame_lone_host(draft, subject, *fault.activity);
      }
    }
  }
  demand_transfers(subject, outcome);
}

void check_crashed(const Subject& subject, Outcome& outcome) { add_faults(subject, outcome, "failed", is_crash); }

/// The partner of a rank that crashed waits for ever: that is no second cause.
bool is_unexplained_wait(const Snapshot& snapshot, const Fault& fault) {
  return fault.kind == FaultKind::hung && is_of_transfers(snapshot, fault) &&
         std::ranges::none_of(snapshot.faults,
                              [&](const Fault& other) { return is_crash(other) && other.stage == fault.stage; });
}

/// The ranks that this wait may have been for, and that could not have told of a crash.
std::vector<int> silent_ranks(const Snapshot& snapshot, const Fault& wait) {
  const auto is_awaited = [&](int rank) {
    return !wait.activity || rank == wait.activity->sender || rank == wait.activity->receiver;
  };
  std::vector<int> ranks;
  for (const Node& node : snapshot.nodes) {
    if (!node.shares_directory && node.host != wait.host) {
      std::ranges::copy_if(node.ranks, std::back_inserter(ranks), is_awaited);
    }
  }
  return ranks;
}

void check_hung(const Subject& subject, Outcome& outcome) {
  add_faults(subject, outcome, "hung", [&](const Fault& fault) {
    return is_unexplained_wait(subject.snapshot, fault) && silent_ranks(subject.snapshot, fault).empty();
  });
}

std::string describe_wait(const Fault& fault) {
  return fmt::format("rank {} on {} waited: {}", fault.rank, fault.host, fault.detail);
}

void add_absent_ranks(const Snapshot& snapshot, Outcome& outcome) {
  const IdSet& absent = snapshot.transfers.absent_ranks;
  Draft& draft = outcome.finding(std::string(stage::meet));
  std::ranges::for_each(absent.ids(), [&](int rank) { draft.on_rank(rank); });
  draft.say(fmt::format("{} {} never joined the job", absent.size() == 1 ? "rank" : "ranks", absent.str()))
      .note("such a rank did not start, ended or hung before its program, or does not share the report's directory")
      .help("see the job's standard error for that rank's own message, and write the report where every host can");
  for (const Fault& fault : snapshot.faults) {
    draft.example(describe_wait(fault));
  }
}

void check_lost(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  if (!snapshot.transfers.absent_ranks.empty() && std::ranges::none_of(snapshot.faults, is_crash)) {
    add_absent_ranks(snapshot, outcome);
  }
  for (const Fault& fault : snapshot.faults) {
    const std::vector<int> ranks =
        is_unexplained_wait(snapshot, fault) ? silent_ranks(snapshot, fault) : std::vector<int>();
    if (ranks.empty()) {
      continue;
    }
    Draft& draft = outcome.finding(fault.stage);
    std::ranges::for_each(ranks, [&](int rank) { draft.on_rank(rank); });
    draft.say(fmt::format("a rank was lost in the stage \"{}\"", fault.stage))
        .example(fault.activity ? analysis::describe_activity(snapshot, *fault.activity) : "")
        .example(describe_wait(fault))
        .note(
            "a rank of these hosts may have crashed or hung; they do not share the report's directory, so it could not "
            "say")
        .help("see the job's standard error for that rank's own message, or write the report where every host can");
  }
  demand_transfers(subject, outcome);
}

void check_corrupt(const Subject& subject, Outcome& outcome) {
  const std::vector<Corruption>& corruptions = subject.snapshot.transfers.corruptions;
  for (const Corruption& corruption : corruptions) {
    const Activity& activity = corruption.activity;
    Draft& draft = outcome.finding().on_rank(activity.sender).on_rank(activity.receiver).help(advice(activity));
    draft.say(fmt::format("data arrived damaged in {}", counted(corruptions.size(), "test"))).example([&] {
      return fmt::format("{}: {} wrong, the first at offset {}",
                         analysis::describe_activity(subject.snapshot, activity),
                         counted(corruption.wrong_bytes, "byte"), corruption.first_offset);
    });
    blame_lone_host(draft, subject, activity);
  }
  demand_transfers(subject, outcome);
}

}  // namespace

Rules failure_rules() {
  return {
      {.id = "transfer-crashed",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "a transfer crashed or returned an error",
       .fires = "During the tests a rank got a fatal signal, was killed, or got an error from MPI, NCCL or the GPU "
                "runtime. The finding gives the operation, its size, the kind of memory and both ranks, since the "
                "rank that dies is not always the one at fault.",
       .silent = "MPI crashed on a GPU buffer in the test of GPU awareness. That is reported by `mpi-not-gpu-aware` "
                 "instead.",
       .fix = repeat_elsewhere,
       .check = check_crashed},
      {.id = "transfer-hung",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "a transfer did not finish",
       .fires = "A stage of the tests took longer than `--timeout`. Both ends of a hung transfer look alike, so the "
                "finding names both ranks.",
       .silent = "The wait began because another rank crashed, which `transfer-crashed` reports. If the other rank's "
                 "host could not have told of a crash, `rank-lost` reports the wait instead.",
       .fix = repeat_elsewhere,
       .check = check_hung},
      {.id = "rank-lost",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "a rank stopped answering, and could not say why",
       .fires = "A stage of the tests took longer than `--timeout`, while it waited for a host that does not share "
                "the report's directory. Ranks tell of a crash through that directory, so a crash on such a host "
                "looks like a hang. The finding names the ranks that may have failed. In a job without MPI, the rule "
                "also names ranks that never joined the others.",
       .silent = "The hosts of the transfer share the report's directory. The fault is then reported by "
                 "`transfer-crashed` or `transfer-hung`.",
       .fix = "Read the job's standard error, where a rank that crashed names itself and the operation. To have that "
              "in the report, put `--json` on a file system that all hosts share.",
       .check = check_lost},
      {.id = "transfer-corrupt",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::node},
       .summary = "data arrived damaged",
       .fires = "After a transfer or a copy, the receiving buffer did not hold what was sent, or the guard bytes "
                "around it were overwritten. `--level full` tries more patterns, such as pointers into the middle of "
                "a buffer, reallocated buffers and many messages in flight.",
       .silent = "The data are wrong because MPI took a GPU buffer for host memory on one side of the transfer. That "
                 "is reported by `mpi-not-gpu-aware` instead.",
       .fix = repeat_elsewhere,
       .check = check_corrupt},
  };
}

}  // namespace rankscope::rules::transfers
