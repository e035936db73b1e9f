#include "app/check/command.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "app/check/program.hpp"
#include "app/log.hpp"
#include "app/site_file.hpp"
#include "knowledge/secrets.hpp"
#include "probes/launcher/binding.hpp"
#include "probes/process/self.hpp"
#include "probes/wrappers/follow.hpp"

namespace rankscope::app {
namespace {

/// The user's own files stay where they were meant to be, whatever the wrappers do to the directory and the variables.
void anchor_files(JudgingOptions& options, const std::string& new_directory) {
  options.site = options.site ? options.site : default_site_file();
  const std::filesystem::path here = probes::working_directory();
  if (here == new_directory) {
    return;
  }
  options.directory = here;
  for (auto* path : {&options.json, &options.html, &options.junit, &options.accept, &options.baseline, &options.site}) {
    if (*path && *path != "-" && *path != "") {
      *path = here / **path;
    }
  }
}

std::optional<AsLaunched> as_launched(const RankFacts& before, const RankFacts& after) {
  AsLaunched launched{before.cpus, before.env};
  for (const auto& [name, value] : after.env) {
    if (const auto [entry, added] = launched.env.try_emplace(name); !added && entry->second == value) {
      launched.env.erase(entry);
    }
  }
  return before.cpus == after.cpus && launched.env.empty() ? std::nullopt : std::optional(launched);
}

void inherit(probes::Inheritance inheritance, bool was_stopped, CheckRequest& request) {
  if (was_stopped) {
    inheritance.env.insert(request.env.begin(), request.env.end());  // a helper may have been given only a few
  }
  anchor_files(request.judging, inheritance.directory);
  if (const Result<> adopted = probes::adopt(inheritance); !adopted) {
    log::warn(adopted.error().text);
  }
  request.env = probes::capture_environment();
  const RankFacts before = std::exchange(request.facts, probes::probe_rank(request.env));
  request.facts.launched = as_launched(before, request.facts);
}

/// Their words stay out of the report, since `set -x` prints every variable.
void show_output(const probes::Followed& followed) {
  const bool failed = followed.stop && followed.stop->reason == StopReason::ended && !followed.stop->detail.empty();
  for (const std::string_view line : split(trim(followed.output), '\n')) {
    (failed ? log::warn : log::debug)(fmt::format("the wrappers printed: {}", printable(line)));
  }
}

}  // namespace

Result<probes::NewFiles> stand_in_for_program(const CheckOptions& options, CheckRequest& request) {
  probes::FollowRequest wanted{options.command, request.env, !options.run_wrappers, options.timeout_seconds};
  wanted.command.front() = startable_name(wanted.command.front(), request.env, options.timeout_seconds);
  return probes::follow_command(wanted).map([&](probes::Followed followed) {
    show_output(followed);
    if (followed.inheritance) {
      inherit(*followed.inheritance, followed.stop.has_value(), request);
      request.has_wrappers = true;
    }
    request.facts.stopped = followed.stop;
    request.run.command = knowledge::without_variables(options.command, followed.arguments);
    request.run.app = followed.program;
    request.run.arguments = knowledge::without_secrets(followed.arguments);
    return std::move(followed.new_files);
  });
}

}  // namespace rankscope::app
