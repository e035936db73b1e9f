#include "app/run/kill_causes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "probes/process/files.hpp"
#include "probes/process/forked.hpp"
#include "probes/process/task.hpp"
#include "rankscope/placement.hpp"
#include "rankscope/text.hpp"

namespace rankscope::app {
namespace {

constexpr double squeue_seconds = 3;
/// Slurm's clocks count whole seconds.
constexpr int slack_seconds = 2;

Result<std::string> output_of(const std::string& command) {
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(::popen(command.c_str(), "r"), ::pclose);
  return pipe ? probes::read_file(fmt::format("/dev/fd/{}", ::fileno(pipe.get()))) : probes::system_failure(command);
}

/// From Slurm's "1-02:03:04", "2:03:04" or "3:04". Nothing for "UNLIMITED".
std::optional<int> parse_slurm_seconds(std::string_view text) {
  const std::size_t dash = text.find('-');
  const std::optional<int> days = dash == std::string_view::npos ? 0 : parse_integer(text.substr(0, dash));
  std::optional<int> seconds = days ? std::optional(0) : std::nullopt;
  for (const std::string_view field : split(text.substr(dash + 1), ':')) {
    const std::optional<int> number = parse_integer(field);
    seconds = seconds && number ? std::optional(*seconds * 60 + *number) : std::nullopt;
  }
  return seconds && !text.empty() ? std::optional(*days * 86400 + *seconds) : std::nullopt;
}

/// The end time in the job's variables would not do: older releases lack it, and a limit can be changed.
bool has_used_up_time(const Environment& environment) {
  const auto job = lookup_integer(environment, "SLURM_JOB_ID");
  if (!job) {
    return false;
  }
  const std::string command =
      fmt::format("exec 2>/dev/null; squeue -h -t all -j {0} -o '%l %M'; squeue -h -s {0}.{1} -o '%l %M'", *job,
                  lookup_integer(environment, "SLURM_STEP_ID").value_or(0));
  const std::string answer = probes::Forked<std::string>("squeue", [&] { return output_of(command); })
                                 .wait(probes::after(squeue_seconds))
                                 .value_or("");
  return std::ranges::any_of(split(answer, '\n'), [](std::string_view line) {
    const std::vector<std::string_view> times = split(trim(line), ' ');
    const std::optional<int> limit = times.size() == 2 ? parse_slurm_seconds(times[0]) : std::nullopt;
    return limit && parse_slurm_seconds(times[1]) >= *limit - slack_seconds;
  });
}

bool is_killed_by_signal(const LiveRank& rank) {
  return rank.end && rank.end->kind == EndKind::killed && rank.end->cause == KillCause::signal;
}

}  // namespace

std::uint64_t count_memory_kills() {
  const std::string counters = probes::read_file("/proc/vmstat").value_or("");
  return parse_integer<std::uint64_t>(probes::status_field(counters, "oom_kill")).value_or(0);
}

void find_time_limit(LiveJob& job, const Environment& environment) {
  const auto was_asked_to_end = [](const LiveRank& rank) {
    return is_killed_by_signal(rank) && rank.end->signal == "SIGTERM";
  };
  if (std::ranges::any_of(job.ranks, was_asked_to_end) && has_used_up_time(environment)) {
    for (LiveRank& rank : job.ranks) {
      if (is_killed_by_signal(rank)) {
        rank.end->cause = KillCause::time_limit;
      }
    }
  }
}

}  // namespace rankscope::app
