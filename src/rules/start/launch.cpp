#include <fmt/format.h>

#include <algorithm>

#include "knowledge/launchers.hpp"
#include "knowledge/mpis.hpp"
#include "rankscope/stages.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/faults.hpp"

namespace rankscope::rules::start {
namespace {

std::string launcher_advice(const Job& job, const knowledge::MpiRow& mpi) {
  const knowledge::LauncherRow& launcher = knowledge::row_of(job.launcher);
  const bool was_given = std::ranges::count(job.line, fmt::format("--mpi={}", mpi.protocol)) > 0;
  if (was_given && !mpi.protocol_help.empty()) {
    return fmt::format("run it again{}", mpi.protocol_help);
  }
  if (!was_given && !launcher.protocol_help.empty()) {
    return fmt::format(fmt::runtime(launcher.protocol_help), mpi.protocol).append(mpi.protocol_help);
  }
  return fmt::format(
      "launch with the mpirun or mpiexec that belongs to this MPI ({}), or pick the launcher's MPI with --mpi",
      name_of(mpi.family));
}

void check_singleton(const Subject& subject, Outcome& outcome) {
  const Job& job = subject.snapshot.run.job;
  const Fact<Mpi>& mpi = subject.snapshot.mpi;
  // A launcher may not say how many tasks it started, so a world of one is part of the evidence.
  if (!outcome.applies(subject.snapshot.run.mpi_use != MpiUse::none) || !outcome.known(mpi) ||
      !outcome.applies(job.tasks > 1 || mpi->world_size > 1)) {
    return;
  }
  outcome.examined();
  if (mpi->world_size >= job.tasks) {
    return;
  }
  const knowledge::LauncherRow& launcher = knowledge::row_of(job.launcher);
  Draft& draft = outcome.finding().on_rank(0);
  if (!launcher.connects_mpi) {  // only in a report of 0.1.0, which started MPI under every launcher
    draft.severity(Severity::note)
        .say(
            fmt::format("{} does not connect its ranks through MPI, so no transfers could be tested", launcher.command))
        .help("run the check again: it now needs no MPI");
    return;
  }
  draft
      .say(fmt::format("the launcher started {} but MPI's world has {}", counted(job.tasks, "task"),
                       counted(mpi->world_size, "rank")))
      .note(fmt::format("{} {} ({}) did not recognise the launcher ({}); each copy of the program would run alone",
                        name_of(mpi->family), mpi->version, mpi->library, name_of(job.launcher)))
      .help(launcher_advice(job, knowledge::row_of(mpi->family)));
}

/// Every rank waits for the slowest, so the one that gave up waiting is not to blame.
void add_wait(Draft& draft, const Fault& fault) {
  draft.say("MPI_Init did not return")
      .example(fmt::format("as seen by rank {} on {}: {}", fault.rank, fault.host, fault.detail))
      .note("any rank may have held it up; one that cannot reach the report's directory says so on standard error");
}

void check_init(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  if (!outcome.applies(snapshot.run.mpi_use != MpiUse::none)) {
    return;
  }
  for (const Fault& fault : snapshot.faults) {
    if (fault.stage != stage::start || fault.kind == FaultKind::interrupted) {
      continue;
    }
    Draft& draft = outcome.finding(fault.cause ? std::string(name_of(*fault.cause)) : "");
    if (fault.kind == FaultKind::hung) {
      add_wait(draft, fault);
    } else {
      add_fault(draft, snapshot, fault).say("MPI could not start");
    }
    add_cause(draft, snapshot, fault).help(std::string(knowledge::row_of(snapshot.run.job.launcher).start_help));
  }
  if (outcome.drafts().empty() && stage_done(snapshot, stage::start, outcome)) {
    outcome.examined();
  }
}

}  // namespace

Rules launch_rules() {
  return {
      {.id = "launch-singleton",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "the launcher started more tasks than MPI connected",
       .fires = "The launcher started N tasks and `MPI_COMM_WORLD` is smaller. An MPI that does not understand its "
                "launcher starts every task as rank 0 of 1, without an error.",
       .silent = "The job has one task, as when the program runs directly in a batch script. The rule does not "
                 "apply to a job without MPI, as under torchrun.",
       .fix = "Use the MPI's own `mpirun`, or give `srun` the matching `--mpi` type: `pmix` for Open MPI, `pmi2` for "
              "MPICH.",
       .check = check_singleton},
      {.id = "launch-init-failed",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "MPI could not be loaded or started",
       .fires = "The MPI library cannot load, or `MPI_Init` crashes, fails or takes longer than `--timeout`. The "
                "finding quotes what the loader or the library printed. If that shows a known cause, such as Cray "
                "MPICH's missing GTL library or a `UCX_TLS` that leaves no transport, the finding gives the fix for "
                "it. It also points out ranks in separate containers, and an address that two hosts have. If "
                "`MPI_Init` only takes too long, no rank is blamed.",
       .silent = "The job was cancelled while MPI was starting. The run then counts as incomplete.",
       .fix = "Load the MPI module that the application uses and launch as that MPI requires. "
              "A very large job may need a longer `--timeout`.",
       .check = check_init},
  };
}

}  // namespace rankscope::rules::start
