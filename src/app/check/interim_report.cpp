#include "app/check/interim_report.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "app/log.hpp"
#include "probes/process/files.hpp"
#include "probes/process/self.hpp"

namespace rankscope::app {
namespace {

constexpr double first_progress_seconds = 3;
constexpr double progress_seconds = 10;

/// A stem that no earlier run has used. Creating the JSON file claims it against a run that starts at the same moment.
Result<std::string> claim_stem(const Run& run, const std::filesystem::path& directory) {
  std::string label = run.job.id.empty() ? run.started : run.job.id;
  std::erase_if(label,
                [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '_'; });
  for (int attempt = 1;; ++attempt) {
    std::string stem =
        directory / (attempt == 1 ? "rankscope-" + label : fmt::format("rankscope-{}-{}", label, attempt));
    if (probes::exists(stem + ".html")) {
      continue;
    }
    if (probes::create_new(stem + ".json", 0666)) {
      return stem;
    }
    if (errno != EEXIST) {
      return failure(
          probes::system_failure(fmt::format("cannot write {}.json in the working directory", stem)).value().text +
          "; name another place with --json or --html");
    }
  }
}

}  // namespace

std::string report_directory(const JudgingOptions& options) {
  for (const auto& path : {options.json, options.html, options.junit}) {
    if (std::error_code missing;
        path && *path != "-" && !path->starts_with("/dev/") && !std::filesystem::is_other(*path, missing)) {
      return std::filesystem::path(*path).parent_path();
    }
  }
  return options.directory;
}

NodeFacts unmapped_node(const std::string& host, int rank) {
  const Unknown unmapped{"the ranks were not mapped"};
  return {{.host = host, .ranks = {rank}, .gpu_users = unmapped}, unmapped, unmapped, unmapped, unmapped, unmapped};
}

Result<InterimReport> InterimReport::open(JudgingOptions options, const Run& run) {
  InterimReport report;
  if (!options.json && !options.html && !options.junit) {
    const Result<std::string> stem = claim_stem(run, options.directory);
    if (!stem) {
      return failure(stem.error());
    }
    options.json = *stem + ".json";
    options.html = *stem + ".html";
    report.own_files_ = {*options.json, *options.html};
  }
  Result<Judging> judging = Judging::prepare(options);
  if (!judging) {
    report.discard();
    return failure(judging.error());
  }
  report.judging_ = std::move(*judging);
  report.snapshot_ = make_snapshot(run, unmapped_node(probes::host_name(), 0));
  report.snapshot_.mpi = Unknown{run.mpi_use == MpiUse::none ? "the job uses no MPI" : "MPI did not start"};
  return report;
}

Stage& InterimReport::find(std::string_view stage) {
  const auto found = std::ranges::find(snapshot_.stages, stage, &Stage::name);
  return found != snapshot_.stages.end() ? *found : snapshot_.stages.emplace_back(Stage{.name = std::string(stage)});
}

void InterimReport::expect(std::string_view stage) { find(stage); }

void InterimReport::omit(std::string_view stage, std::string reason) {
  std::erase_if(snapshot_.stages, [&](const Stage& listed) { return listed.name == stage; });
  snapshot_.transfers.omissions.push_back({std::string(stage), std::move(reason)});
}

void InterimReport::begin(std::string_view stage) {
  end();
  find(stage).state = StageState::running;
  stage_start_ = probes::Clock::now();
  next_progress_seconds_ = first_progress_seconds;
}

void InterimReport::save() const {
  if (const Result<> saved = judging_.save(snapshot_); !saved) {
    log::warn(saved.error().text);
  }
}

void InterimReport::end(StageState state) {
  const auto running = std::ranges::find(snapshot_.stages, StageState::running, &Stage::state);
  if (running != snapshot_.stages.end()) {
    const bool faulted = std::ranges::count(snapshot_.faults, running->name, &Fault::stage) > 0;
    running->state = faulted ? StageState::failed : state;
    running->seconds = probes::seconds_since(stage_start_);
  }
}

void InterimReport::show_progress() {
  const auto running = std::ranges::find(snapshot_.stages, StageState::running, &Stage::state);
  if (const double seconds = probes::seconds_since(stage_start_);
      running != snapshot_.stages.end() && seconds >= next_progress_seconds_) {
    log::info(fmt::format("{}: {:.0f} s so far", running->name, seconds));
    next_progress_seconds_ = seconds + progress_seconds;
  }
}

void InterimReport::discard() const {
  for (const std::string& file : own_files_) {
    ::unlink(file.c_str());
  }
}

}  // namespace rankscope::app
