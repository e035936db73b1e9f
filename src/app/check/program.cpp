#include "app/check/program.hpp"

#include <unistd.h>

#include <cstdlib>

#include "probes/elf/inspect.hpp"
#include "probes/elf/script.hpp"
#include "probes/process/files.hpp"
#include "probes/process/self.hpp"
#include "probes/runtimes/app_runtimes.hpp"

namespace rankscope::app {
namespace {

/// For a child to tell of a runtime that hung until its deadline.
constexpr std::chrono::seconds time_to_answer{1};

template <class Answer>
Answer look_quickly(const std::string& app, double timeout_seconds, const std::function<Answer()>& look) {
  return app.empty() ? Answer()
                     : probes::Forked<Answer>("reading " + app, look)
                           .wait(probes::after(timeout_seconds * share_before_mpi))
                           .value_or(Answer());
}

/// Gives this process, and so the runtimes that it starts, the rank's directory and variables.
Result<Libraries> read_as_rank(const Invocation& rank, probes::Deadline deadline) {
  if (rank.directory != probes::working_directory() && ::chdir(rank.directory.c_str()) != 0) {
    return probes::system_failure("cannot enter a rank's working directory");
  }
  for (const std::string& name : probes::loader_variables()) {
    const std::optional<std::string> value = lookup(rank.env, name);
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  }
  Libraries libraries = probes::inspect_program(rank.program, rank.arguments, rank.env);
  probes::probe_app_runtimes(libraries, deadline);
  return libraries;
}

}  // namespace

std::string startable_name(const std::string& app, const Environment& env, double timeout_seconds) {
  const auto is_here = [&] { return probes::find_program(app, env) == app && probes::exists(app); };
  return app.find('/') == std::string::npos && look_quickly<bool>(app, timeout_seconds, is_here) ? "./" + app : app;
}

Result<> check_app(const std::string& app, const Environment& env, double timeout_seconds) {
  const auto refusal = look_quickly<std::optional<Failure>>(app, timeout_seconds, [&] {
    const Result<> checked = probes::check_program(probes::find_program(app, env));
    return checked ? std::nullopt : std::optional(checked.error());
  });
  return refusal ? failure(*refusal) : Result<>();
}

Invocation invocation_of(const Run& run, const Environment& env) {
  if (run.app.empty()) {
    return {};
  }
  Invocation invocation{run.app, probes::arguments_naming_script(run.app, run.arguments), probes::working_directory()};
  for (const std::string& name : probes::loader_variables()) {
    if (const std::optional<std::string> value = lookup(env, name)) {
      invocation.env[name] = *value;
    }
  }
  return invocation;
}

LibraryProbe::Reading::Reading(const Invocation& invocation, double timeout_seconds)
    : deadline(probes::after(timeout_seconds)), child("reading " + invocation.program + " and its libraries", [&] {
        return read_as_rank(invocation, deadline);
      }) {}

void LibraryProbe::start(const Invocation& invocation) {
  if (!invocation.program.empty()) {
    readings_.try_emplace(invocation, invocation, timeout_seconds_);
  }
}

/// One at a time, because many GPU runtimes that start at once would seem to hang.
Fact<Libraries> LibraryProbe::resolve(const Invocation& invocation, probes::Deadline last_start) {
  if (invocation.program.empty()) {
    return Unknown{"no command and no --app was given"};
  }
  if (probes::Clock::now() < last_start) {
    start(invocation);
  }
  const auto reading = readings_.find(invocation);
  if (reading == readings_.end()) {
    return Unknown{"no time was left to read every rank's program"};
  }
  return to_fact(reading->second.child.wait(reading->second.deadline + time_to_answer));
}

void LibraryProbe::complete(const std::vector<Invocation>& ranks, NodeFacts& facts) {
  const probes::Deadline last_start = probes::after(timeout_seconds_);
  std::vector<Fact<Libraries>> results;
  std::vector<RankLibraries> holders;
  std::map<Invocation, std::size_t> by_invocation;
  std::map<std::string, std::size_t> by_result;
  for (int local = 0; local < std::ssize(ranks); ++local) {
    const auto [position, fresh] = by_invocation.try_emplace(ranks[local]);
    if (fresh) {
      Fact<Libraries> result = resolve(ranks[local], last_start);
      position->second = by_result.try_emplace(wire::encode(result), results.size()).first->second;
      if (position->second == results.size()) {
        results.push_back(std::move(result));
        holders.emplace_back();
      }
    }
    holders[position->second].local_ranks.add(local);
  }
  facts.libraries = std::move(results.front());
  facts.other_libraries.assign(results.begin() + 1, results.end());
  facts.node.other_libraries.assign(holders.begin() + 1, holders.end());
}

}  // namespace rankscope::app
