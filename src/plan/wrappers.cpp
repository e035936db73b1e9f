#include "plan/wrappers.hpp"

#include <algorithm>

#include "knowledge/vendors.hpp"
#include "plan/user_line.hpp"
#include "rankscope/names.hpp"
#include "rankscope/stages.hpp"

namespace rankscope::plan {
namespace {

using Words = std::vector<std::string>;

bool app_is_directory(const Snapshot& snapshot) {
  return snapshot.run.app.ends_with('/') ||
         std::ranges::any_of(snapshot.libraries,
                             [](const Fact<Libraries>& libraries) { return libraries && libraries->app_is_directory; });
}

/// Without a program to start, the line checks itself.
std::string program_of(const Snapshot& snapshot) {
  if (snapshot.run.app.empty() || app_is_directory(snapshot)) {
    return std::ranges::any_of(snapshot.stages, stage::is_first, &Stage::name) ? "rankscope" : "./app";
  }
  return snapshot.run.app;
}

void find_program(const Run& run, UserCommand& command) {
  const std::ptrdiff_t before = std::ssize(run.command) - std::ssize(run.arguments) - 1;
  const auto program = run.command.begin() + std::max<std::ptrdiff_t>(before, 0);
  if (before >= 0 && file_name(*program) == file_name(run.app) &&
      std::equal(run.arguments.begin(), run.arguments.end(), program + 1)) {
    command.wrappers.assign(run.command.begin(), program);
    command.program.assign(program, run.command.end());
  } else if (!run.app.empty()) {
    command.program = run.arguments;
    command.program.insert(command.program.begin(), run.app);
  }
}

void add_changes(const RankFacts& rank, UserCommand& command) {
  if (rank.launched) {
    command.changes_cpus |= rank.launched->cpus != rank.cpus;
    std::ranges::for_each(rank.launched->env, [&](const auto& entry) { command.variables.insert(entry.first); });
  }
  command.changes_memory |= rank.memory_policy && rank.memory_policy->mode != MemoryMode::local &&
                            std::ranges::count(command.wrappers, "numactl", file_name) > 0;
}

}  // namespace

bool is_mask(std::string_view variable) { return std::ranges::count(knowledge::mask_variables(), variable) > 0; }

bool is_slurms_mask(std::string_view variable) { return is_mask(variable) && variable != "HIP_VISIBLE_DEVICES"; }

bool UserCommand::changes_masks() const { return std::ranges::any_of(variables, is_mask); }

bool UserCommand::only_places() const {
  static const knowledge::Names tools{"env", "taskset", "numactl", "rankscope", "exec"};
  return !wrappers.empty() && std::ranges::all_of(wrappers, [](std::string_view word) {
    const std::string_view variable = word.substr(0, word.find('='));
    return std::ranges::count(tools, file_name(word)) > 0 || word.starts_with('-') ||
           word.find_first_not_of("0123456789,-x") == std::string_view::npos || is_mask(variable);
  });
}

std::string UserCommand::name() const { return wrappers.empty() ? shell_quote(whole.front()) : quote_words(wrappers); }

UserCommand user_command(const Snapshot& snapshot) {
  if (snapshot.run.command.empty()) {
    return {.whole = {program_of(snapshot)}};
  }
  UserCommand command{.whole = snapshot.run.command};
  find_program(snapshot.run, command);
  for (const Fact<Layout>& layout : snapshot.layouts) {
    if (layout) {
      std::ranges::for_each(layout->ranks, [&](const RankFacts& rank) { add_changes(rank, command); });
    }
  }
  return command;
}

std::string command_note(const Snapshot& snapshot) {
  if (!snapshot.run.command.empty() || snapshot.run.app.empty()) {
    return {};
  }
  return app_is_directory(snapshot) ? "put your own command in place of the line's last word"
                                    : "add the program's arguments at the end of the line";
}

}  // namespace rankscope::plan
