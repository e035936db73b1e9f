#include "rules/placement/cpu_job.hpp"

#include <algorithm>

#include "knowledge/interpreters.hpp"

namespace rankscope::rules::placement {
namespace {

bool may_use_gpus(const Library& library) {
  return !library.path || !library.device_code.empty() || is_interpreter(library.name) ||
         is_interpreter(library.real_path) || std::ranges::any_of(library.components, drives_gpus, &Component::role);
}

bool needs_no_gpu(const Fact<Libraries>& libraries) {
  if (!libraries || libraries->app_failure || libraries->app_is_directory || libraries->closures.empty()) {
    return false;
  }
  return std::ranges::all_of(libraries->closures, [&](const Closure& closure) {
    const auto uses_gpus = [&](const Load& load) { return may_use_gpus(libraries->objects.at(load.object)); };
    return closure.kind == ClosureKind::program && opencl_loader(*libraries, closure) == nullptr &&
           std::ranges::none_of(closure.loads, uses_gpus);
  });
}

}  // namespace

bool is_interpreter(std::string_view path) {
  const knowledge::Language language = knowledge::language_of(path);
  return language != knowledge::Language::none && language != knowledge::Language::shell;
}

bool is_cpu_job(const Subject& subject) {
  const Snapshot& snapshot = subject.snapshot;
  return !snapshot.run.app.empty() && !snapshot.run.gpu_memory_bytes && !subject.demands("gpu-aware") &&
         !subject.demands("ccl") && !snapshot.libraries.empty() &&
         std::ranges::all_of(snapshot.libraries, needs_no_gpu);
}

}  // namespace rankscope::rules::placement
