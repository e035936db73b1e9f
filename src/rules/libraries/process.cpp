#include "rules/libraries/process.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/closures.hpp"
#include "knowledge/interpreters.hpp"
#include "knowledge/variables.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"
#include "rules/libraries/wrappers.hpp"

namespace rankscope::rules::libraries {
namespace {

/// An interpreter that was named alone. In a directory, its modules are read beside it.
bool is_lone_interpreter(const Process& process) {
  return process.libraries.closures.size() == 1 && process.closure.kind == ClosureKind::program && process.size() > 0 &&
         knowledge::language_of(process.library(0).real_path) != knowledge::Language::none;
}

void state_gaps(const Process& process, Outcome& outcome, Needs needs) {
  if (!process.libraries.unreadable.empty()) {
    outcome.not_checked("cannot read " + some_of(process.libraries.unreadable, 3), process.nodes);
  }
  if (needs >= Needs::library_names && is_lone_interpreter(process)) {
    outcome.not_checked(process.short_name(0) + " is an interpreter, and what its script loads is not known",
                        process.nodes);
  }
  if (const Library* const missing = needs >= Needs::library_files ? process.missing(false) : nullptr) {
    outcome.not_checked(missing->name + " was not found", process.nodes);
  }
}

}  // namespace

Parts Process::parts(Role role) const {
  Parts found;
  for (int load = 0; load < size(); ++load) {
    if (const Component* component = find_component(library(load), role)) {
      found.push_back({load, &library(load), component});
    }
  }
  return found;
}

const Library* Process::missing(bool of_driver) const {
  for (int load = 0; load < size(); ++load) {
    const Library& file = library(load);
    if (!file.path && closure.loads[load].source != Source::preload && is_driver_library(file.name) == of_driver) {
      return &file;
    }
  }
  return nullptr;
}

std::string Process::short_name(int load) const { return std::string(file_name(library(load).name)); }

std::string Process::chain(int load) const {
  std::vector<std::string> names;
  for (std::optional<int> link = load; link; link = closure.loads[*link].parent) {
    names.push_back(library(*link).name + (closure.loads[*link].source == Source::preload ? " (preloaded)" : ""));
  }
  std::ranges::reverse(names);
  return join(names, " -> ");
}

std::string Process::describe(const Part& part) const {
  return fmt::format("{} ({}): {}", product_name(*part.component), part.library->real_path, chain(part.load));
}

std::vector<Architecture> Process::gpus() const {
  std::set<std::string_view> names(libraries.gpu_architectures.begin(), libraries.gpu_architectures.end());
  if (names.empty() && system) {
    for (const Device& device : system->devices) {
      names.insert(device.architecture);
    }
  }
  std::vector<Architecture> found;
  for (const std::string_view name : names) {
    if (std::optional<Architecture> gpu = parse_architecture(name)) {
      found.push_back(std::move(*gpu));
    }
  }
  return found;
}

const Runtime* Process::runtime(Vendor vendor) const {
  if (!system) {
    return nullptr;
  }
  const auto found = std::ranges::find(system->runtimes, vendor, &Runtime::vendor);
  return found == system->runtimes.end() ? nullptr : &*found;
}

bool Process::is_set(std::string_view variable) const { return knowledge::is_on(libraries.env, variable); }

std::string why_unusable(const Snapshot& snapshot, const Libraries& libraries) {
  // A directory may be named on purpose, to have all its programs read.
  const auto is_file = [&](const Fact<Libraries>& other) {
    return other && other->app == libraries.app && !other->app_is_directory && !other->app_failure;
  };
  if (libraries.app_is_directory && std::ranges::any_of(snapshot.libraries, is_file)) {
    return libraries.app + " is a directory, and a file for other ranks";
  }
  const std::optional<Failure>& failure = libraries.app_failure;
  return failure && failure->kind != FailureKind::unsupported ? failure->text : "";
}

bool was_read(const Snapshot& snapshot, const LibraryGroup& group, Outcome& outcome) {
  const Fact<Libraries>& libraries = snapshot.libraries.at(group.index);
  if (const std::string why = libraries ? "" : why_unreached(snapshot, group.nodes.front(), group.local_ranks);
      !why.empty()) {
    outcome.not_checked(why, group.nodes);
    return false;
  }
  if (!outcome.known(libraries, group.nodes)) {
    return false;
  }
  std::string obstacle = why_unusable(snapshot, *libraries);
  if (obstacle.empty() && (libraries->closures.empty() || !is_consistent(*libraries))) {
    obstacle = libraries->app_failure ? libraries->app_failure->text : "no program's libraries were read";
  }
  if (!obstacle.empty()) {
    outcome.not_checked(obstacle, group.nodes);
  }
  return obstacle.empty();
}

void check_each_process(const Subject& subject, Outcome& outcome, ProcessCheck check, Needs needs) {
  const Snapshot& snapshot = subject.snapshot;
  for (const LibraryGroup& group : group_by_libraries(snapshot)) {
    if (!was_read(snapshot, group, outcome)) {
      continue;
    }
    std::map<int, std::vector<int>> by_system;
    for (const int node : group.nodes) {
      by_system[snapshot.nodes[node].system].push_back(node);
    }
    const Libraries& libraries = *snapshot.libraries[group.index];
    for (const auto& [system, nodes] : by_system) {
      for (const Closure& closure : libraries.closures) {
        const Process process{snapshot, libraries, closure, snapshot.systems.at(system), nodes, group.local_ranks};
        if (!analysis::is_out_of_reach(libraries, closure)) {
          state_gaps(process, outcome, needs);
          check(process, outcome);
        }
      }
    }
  }
}

Draft& report_mix(const Process& process, Outcome& outcome, const Parts& parts, std::string_view what) {
  std::vector<std::string> names;
  for (const Part& part : parts) {
    names.push_back(process.short_name(part.load));
  }
  std::ranges::sort(names);
  Draft& draft = process.finding(outcome, process.short_name(0) + " loads " + join(names, " and "));
  for (const Part& part : parts) {
    draft.note(process.describe(part));
  }
  return draft.say(fmt::format("{} loads {}", process.closure.name, what));
}

bool has_own_kernels(const Library& library) {
  return !library.device_code.empty() && find_component(library, Role::mpi) == nullptr;
}

bool is_driver_library(std::string_view name) {
  return name.starts_with("libcuda.so") || name.starts_with("libnvidia-") || name.starts_with("libnvcuvid.so");
}

}  // namespace rankscope::rules::libraries
