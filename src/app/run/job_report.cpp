#include "app/run/job_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "app/check/interim_report.hpp"
#include "app/log.hpp"
#include "app/run/kill_causes.hpp"
#include "probes/launcher/line.hpp"
#include "probes/process/self.hpp"
#include "rankscope/wire.hpp"
#include "reports/validate.hpp"

namespace rankscope::app {
namespace {

using probes::after;

/// The one stage of `run`.
constexpr std::string_view command_stage = "command";

// The marks by which nodes agree.
constexpr std::string_view duty_mark = "duty";        ///< free to take, since the node that had it has ended
constexpr std::string_view writing_mark = "writing";  ///< a node has taken on the summary
constexpr std::string_view written_mark = "written";
constexpr std::string_view stalled_mark = "stalled";  ///< the job is to be ended

/// For nodes that meet the same fate, such as a time limit, to save it.
constexpr double settling_seconds = 0.3;
constexpr double writing_seconds = 15;

/// What the node of rank 0 tells the others.
struct Announcement {
  Run run;
  std::optional<std::string> json;
  std::optional<std::string> html;
  RANKSCOPE_FIELDS(run, json, html);
};

std::optional<Announcement> announcement_in(const NodeFiles& files) {
  return wire::decode<Announcement>(files.announcement().value_or(""));
}

bool has_failure(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.live->ranks,
                             [](const LiveRank& rank) { return rank.end && rank.end->is_failure(); });
}

void set_stage(Snapshot& snapshot, bool has_ended) {
  const bool is_done = has_ended || has_failure(snapshot);
  snapshot.stages = {
      {std::string(command_stage), is_done ? StageState::done : StageState::running, snapshot.live->age_seconds}};
}

/// For which a node that has ended holds its last rank. Any longer could hide from the launcher that it left too early.
double patience_seconds(const Run& run) { return 2 + run.job.tasks / 20000.0; }

/// The job runs in any case, so what cannot be used is left out.
Judging prepare_leniently(const JudgingOptions& options) {
  const JudgingOptions outputs_only{.json = options.json,
                                    .html = options.html,
                                    .junit = options.junit,
                                    .site = "/dev/null",
                                    .redact = options.redact,
                                    .inputs = options.inputs};
  Result<Judging> judging = failure("");
  for (const JudgingOptions& fewer : {options, without_outputs(options), outputs_only, without_outputs(outputs_only)}) {
    judging = judging ? judging : Judging::prepare(fewer);
  }
  return judging.value();
}

}  // namespace

JobReport::JobReport(JudgingOptions options, const std::string& launch_name, Run run, std::function<void()> keep_alive)
    : options_(std::move(options)),
      files_(options_, launch_name, keep_alive),
      run_(std::move(run)),
      keep_alive_(std::move(keep_alive)) {
  run_.node_files = files_.name();
}

void JobReport::say_once(const Result<>& outcome) {
  if (!outcome && !std::exchange(has_said_error_, true)) {
    log::warn(outcome.error().text + "; the job runs all the same");
  }
}

void JobReport::open(const probes::Launch& launch) {
  is_first_ = has_duty_ = has_joined_ = true;
  run_.job.line = probes::launcher_line(launch, probes::capture_environment());
  Result<InterimReport> report = InterimReport::open(options_, run_);
  if (report && !report->own_files().empty()) {
    options_.json = report->own_files().at(0);
    options_.html = report->own_files().at(1);
  }
  say_once(report.map([](const InterimReport&) {}));
  judging_ = prepare_leniently(options_);
  Snapshot first = make_snapshot(run_, unmapped_node(probes::host_name(), 0));
  first.stages = {{std::string(command_stage), StageState::running}};
  const Result<> announced = files_.announce(wire::encode(Announcement{run_, options_.json, options_.html}));
  say_once(judging_->save(std::move(first)));
  say_once(run_.job.tasks > 1 ? announced : Result<>());
}

bool JobReport::join() {
  if (const std::optional<Announcement> announced = has_joined_ ? std::nullopt : announcement_in(files_)) {
    run_ = announced->run;
    options_.json = announced->json;
    options_.html = announced->html;
    judging_.reset();
    has_joined_ = true;
  }
  return has_joined_;
}

void JobReport::save(const Snapshot& node, NodeFiles::Tasks tasks, bool has_ended) {
  // Before saving, since the announcement goes as soon as the last node has ended.
  files_.await([this] { return join(); }, after(has_ended && !has_failure(node) ? patience_seconds(run_) : 0));
  const Result<> saved = files_.save(&node, tasks, has_ended);
  say_once(is_first_ && run_.job.tasks > 1 ? saved : Result<>());
}

const Judging& JobReport::judging() {
  if (!judging_) {
    judging_ = prepare_leniently(has_joined_ ? options_ : without_outputs(options_));
  }
  return *judging_;
}

/// Where no mark can be set, as on a full disk, each node speaks for itself.
bool JobReport::take_on_summary() const { return files_.set_mark(writing_mark) || !files_.has_mark(writing_mark); }

Snapshot JobReport::merged(const Snapshot& node) const {
  Snapshot snapshot = has_joined_ ? files_.merge(run_, &node).value_or(node) : node;
  const bool has_ended = std::ranges::all_of(node.live->ranks, &std::optional<RankEnd>::has_value, &LiveRank::end);
  set_stage(snapshot, has_ended && (!has_joined_ || files_.progress().running_nodes == 0));
  return snapshot;
}

void JobReport::write(Snapshot snapshot, bool prints) {
  const Judging& prepared = judging();
  find_time_limit(*snapshot.live, probes::capture_environment());
  keep_alive_();
  if (!prints || std::exchange(has_printed_, true)) {
    return say_once(prepared.save(std::move(snapshot)));
  }
  // `conclude` says by itself what cannot be written, which may have been said already.
  const bool fails_again = has_said_error_ && !prepared.save(snapshot);
  std::ignore = (fails_again ? prepare_leniently(without_outputs(options_)) : prepared).conclude(std::move(snapshot));
}

void JobReport::report_failure(const Snapshot& node) {
  if (std::ssize(node.live->ranks) < run_.job.tasks) {
    files_.await([this] { return join() && files_.have_ended(run_.job.tasks); }, after(settling_seconds));
  }
  if (!has_joined_ || take_on_summary()) {
    write(merged(node), true);
    files_.set_mark(written_mark);
  } else {
    has_printed_ = true;
    files_.await([this] { return files_.has_mark(written_mark) || !files_.has_mark(writing_mark); },
                 after(writing_seconds));
  }
}

bool JobReport::check_stall(const Snapshot& node) {
  has_duty_ = has_duty_ || (join() && files_.take_mark(duty_mark));
  if (!has_duty_) {
    // Only a failure ends the report while ranks still run.
    return has_joined_ && (files_.has_mark(stalled_mark) || !files_.announcement());
  }
  Snapshot snapshot = merged(node);
  const Report report = judging().report_of(snapshot);
  const auto stall = std::ranges::find(report.findings, "job-stalled", &Finding::rule);
  if (stall == report.findings.end() || stall->severity == Severity::note) {
    return false;
  }
  if (!std::exchange(has_said_stall_, true)) {
    std::string text = fmt::format("[{}] {}", stall->rule, stall->message);
    for (const std::string& note : stall->notes) {
      text += "\n  " + note;
    }
    (stall->severity == Severity::error ? log::error : log::warn)(text);
    write(std::move(snapshot), false);
  }
  return stall->severity == Severity::error;
}

void JobReport::announce_end() const { files_.set_mark(stalled_mark); }

/// False if others still run, and the duty has passed to them.
bool JobReport::await_others(const Snapshot& node) {
  const bool is_alone =
      std::ssize(node.live->ranks) >= run_.job.tasks && is_first_ && files_.progress().running_nodes == 0;
  if (is_alone || files_.await_end(run_.job.tasks, after(patience_seconds(run_))) || files_.has_mark(writing_mark)) {
    return true;
  }
  return files_.progress().running_nodes == 0 || !files_.set_mark(duty_mark) ||
         (files_.progress().running_nodes == 0 && files_.take_mark(duty_mark));
}

void JobReport::conclude(const Snapshot& node) {
  if (!join()) {
    if (!has_printed_) {
      log::warn(fmt::format("{} does not share the report's directory; this summary is of its own ranks",
                            node.nodes.at(0).host));
    }
    write(merged(node), true);
    return files_.withdraw();
  }
  if ((has_duty_ || files_.take_mark(duty_mark)) && await_others(node)) {
    const bool prints = take_on_summary();
    if (!prints) {
      files_.await([this] { return files_.has_mark(written_mark); }, after(writing_seconds));
    }
    write(merged(node), prints);
    files_.remove_all();
  }
}

void add_saved_nodes(Snapshot& snapshot, const std::string& report_file) {
  const std::string& name = snapshot.run.node_files;
  if (name.empty() || name.find('/') != std::string::npos ||
      std::ranges::count(snapshot.stages, StageState::running, &Stage::state) == 0) {
    return;
  }
  const NodeFiles files(std::filesystem::path(report_file).parent_path() / name);
  const std::optional<Announcement> announced = announcement_in(files);
  std::optional<Snapshot> saved =
      announced && announced->run.started == snapshot.run.started ? files.merge(announced->run, nullptr) : std::nullopt;
  if (!saved || !reports::validate(*saved)) {
    return;
  }
  snapshot = std::move(*saved);
  set_stage(snapshot, files.have_ended(announced->run.job.tasks));
}

}  // namespace rankscope::app
