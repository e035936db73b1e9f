#include "rules/placement/fix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/rank_map.hpp"
#include "plan/prediction.hpp"
#include "rules/catalog.hpp"

namespace rankscope::rules::placement {
namespace {

/// Every edit is judged on every class, so a job whose nodes all differ gets the general line.
constexpr std::size_t most_classes = 32;

using RuleIds = std::set<std::string_view>;

/// Those that judge each node by itself, as a prediction needs.
const Rules& predicted_rules() {
  static const Rules rules = rules_of({cpu_rules, thread_rules, oversubscription_rules, memory_and_nic_rules,
                                       gpu_distance_rules, visibility_rules, cuda_order_rules, sharing_rules});
  return rules;
}

bool is_predicted(std::string_view rule) { return std::ranges::count(predicted_rules(), rule, &Rule::id) > 0; }

struct Prediction {
  Analysis analysis;
  RuleIds findings;
};

Prediction judge_prediction(const Snapshot& snapshot, const Policy& policy) {
  Prediction prediction{.analysis = {.classes = analysis::map_ranks(snapshot)}};
  Analysis& analysis = prediction.analysis;
  analysis.ranks = analysis::locate_ranks(snapshot, analysis.classes);
  plan::suggest_placements(snapshot, analysis.classes);
  for (const Rule& rule : predicted_rules()) {
    Outcome outcome(snapshot, analysis, rule.severity);
    if (std::ranges::count(policy.ignored, rule.id) == 0) {
      rule.check({snapshot, analysis, policy}, outcome);
    }
    if (!outcome.drafts().empty()) {
      prediction.findings.insert(rule.id);
    }
  }
  return prediction;
}

std::string describe_changes(const plan::UserCommand& command) {
  std::vector<std::string> changes(command.variables.begin(), command.variables.end());
  if (command.changes_memory) {
    changes.insert(changes.begin(), "the memory policy");
  }
  if (command.changes_cpus) {
    changes.insert(changes.begin(), "the CPUs");
  }
  return join(changes, ", ");
}

void blame_wrappers(Report& report, const plan::UserCommand& command) {
  const std::string changes = describe_changes(command);
  const std::optional<Snapshot> launched =
      changes.empty() ? std::nullopt : plan::predict_as_launched(report.snapshot, report.analysis.classes, command);
  if (!launched) {
    return;
  }
  const RuleIds without = judge_prediction(*launched, report.policy).findings;
  for (Finding& finding : report.findings) {
    if (is_predicted(finding.rule) && !without.contains(finding.rule)) {
      finding.notes.push_back(fmt::format("your wrapper is the cause: {} changes {}", command.name(), changes));
    }
  }
}

/// The findings that a line must clear, and the rules that may still speak after it.
struct Goal {
  std::vector<Finding*> findings;
  RuleIds tolerated;
};

Goal goal_of(Report& report, const std::string& line) {
  Goal goal;
  for (Finding& finding : report.findings) {
    if (finding.help_is_command && finding.help == line) {
      goal.findings.push_back(&finding);
    } else {
      goal.tolerated.insert(finding.rule);
    }
  }
  std::ranges::for_each(goal.findings, [&](const Finding* finding) { goal.tolerated.erase(finding->rule); });
  return goal;
}

/// No edit changes the number of ranks, and one must lift Slurm's GPU binding for ranks to open each other's memory.
bool may_clear(const plan::Edit& edit, const Goal& goal) {
  return std::ranges::all_of(goal.findings, [&](const Finding* finding) {
    return is_predicted(finding->rule) || (finding->rule == "mpi-ipc-blocked" && edit.frees_gpus);
  });
}

void adopt(const std::string& line, const Analysis& predicted, Report& report) {
  for (std::size_t index = 0; index < report.analysis.classes.size(); ++index) {
    Plan plan{.command = line};
    for (const RankPlace& place : predicted.classes.at(index).ranks) {
      plan.ranks.push_back(
          {place.cpus, place.selected ? std::vector{*place.selected} : std::vector<GpuId>(), place.nearest_nic});
    }
    report.analysis.classes[index].suggestion = std::move(plan);
  }
}

/// Nothing if only the general line clears the findings.
std::optional<plan::Edit> apply_smallest_edit(Report& report, const plan::Advice& advice, const Goal& goal) {
  const Snapshot& snapshot = report.snapshot;
  for (const plan::Edit& edit : plan::possible_edits(snapshot, advice)) {
    const std::optional<Snapshot> facts =
        may_clear(edit, goal) ? plan::predict(snapshot, report.analysis.classes, advice, edit) : std::nullopt;
    if (!facts) {
      continue;
    }
    if (const Prediction prediction = judge_prediction(*facts, report.policy);
        std::ranges::includes(goal.tolerated, prediction.findings)) {
      const std::string line = plan::edited_line(snapshot, advice, edit);
      std::ranges::for_each(goal.findings, [&](Finding* finding) { finding->help = line; });
      adopt(line, prediction.analysis, report);
      return edit;
    }
  }
  return std::nullopt;
}

/// What the user must know before pasting the line.
std::vector<std::string> notes_on(const Snapshot& snapshot, const plan::Advice& advice,
                                  const std::optional<plan::Edit>& edit) {
  std::vector<std::string> notes{plan::command_note(snapshot)};
  const knowledge::UserLine& user = advice.spec.user;
  if (!edit && !plan::keeps_placement(user)) {
    notes.push_back("the line leaves out " + plan::quote_words(user.wrapper));
  }
  const bool dropped =
      edit ? edit->position == plan::Position::without_wrappers : advice.spec.command != advice.command.whole;
  if (dropped && !advice.command.only_places()) {
    notes.push_back(fmt::format("the line leaves out {}; keep whatever else that sets up", advice.command.name()));
  }
  std::vector<std::string> words = snapshot.run.job.line;
  words.insert(words.end(), snapshot.run.command.begin(), snapshot.run.command.end());
  if (const std::vector<std::string> names = plan::withheld_names(words); !names.empty()) {
    notes.push_back(fmt::format("set {} in your shell first: such values are not saved", join(names, ", ")));
  }
  std::erase(notes, "");
  return notes;
}

void fit_line(Report& report, plan::Reach reach, bool predictable) {
  const Result<plan::Advice> advice = plan::advise(report.snapshot, report.analysis.classes, reach);
  const Goal goal = advice ? goal_of(report, advice->line()) : Goal();
  if (goal.findings.empty()) {
    return;
  }
  const std::optional<plan::Edit> edit = predictable ? apply_smallest_edit(report, *advice, goal) : std::nullopt;
  for (const std::string& note : notes_on(report.snapshot, *advice, edit)) {
    for (Finding* const finding : goal.findings) {
      if (std::ranges::count(finding->notes, note) == 0) {
        finding->notes.push_back(note);
      }
    }
  }
}

}  // namespace

void fit_lines_to_user(Report& report) {
  const Analysis& analysis = report.analysis;
  if (report.snapshot.run.origin != Origin::check || analysis.classes.empty() || report.findings.empty()) {
    return;
  }
  const bool predictable = analysis.unreached.empty() && analysis.classes.size() <= most_classes;
  if (predictable) {
    blame_wrappers(report, plan::user_command(report.snapshot));
  }
  if (std::ranges::any_of(report.findings, &Finding::help_is_command)) {
    fit_line(report, plan::Reach::held, predictable);
    fit_line(report, plan::Reach::whole_nodes, false);
  }
}

}  // namespace rankscope::rules::placement
