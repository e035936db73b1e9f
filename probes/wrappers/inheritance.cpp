#include "probes/wrappers/inheritance.hpp"

#include <unistd.h>

#include <cstdlib>

#include "probes/launcher/binding.hpp"
#include "probes/process/files.hpp"

namespace rankscope::probes {
namespace {

using Resource = decltype(RLIMIT_AS);

std::map<int, rlimit> limits_of(pid_t pid) {
  std::map<int, rlimit> limits;
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    // A limit on the size of files would cut the report short.
    if (rlimit limit{}; resource != RLIMIT_FSIZE && ::prlimit(pid, Resource(resource), nullptr, &limit) == 0) {
      limits[resource] = limit;
    }
  }
  return limits;
}

Result<> adopt_limits(const std::map<int, rlimit>& limits) {
  for (const auto& [resource, limit] : limits) {
    if (::setrlimit(Resource(resource), &limit) != 0) {
      return system_failure("cannot set a resource limit");
    }
  }
  return {};
}

}  // namespace

std::optional<MemoryPolicy> parse_memory_policy(std::string_view line) {
  const std::string_view policy = line.substr(line.find(' ') + 1);
  if (policy.starts_with("default") || policy.starts_with("local")) {
    return MemoryPolicy();
  }
  const std::string_view rest = policy.substr(policy.find(':') + 1);
  const auto nodes = IdSet::parse(rest.substr(0, rest.find(' ')));
  if (!nodes || nodes->empty()) {
    return std::nullopt;
  }
  const MemoryMode spread = policy.starts_with("prefer") ? MemoryMode::preferred : MemoryMode::interleave;
  return MemoryPolicy{policy.starts_with("bind") ? MemoryMode::bind : spread, *nodes};
}

Inheritance inheritance_of(pid_t pid, const Execution& execution) {
  // A mapping without a policy of its own, such as the program's first, shows the process's.
  return {.env = execution.env,
          .directory = execution.directory,
          .cpus = current_cpus(pid),
          .memory_policy = parse_memory_policy(read_line(proc_path(pid, "numa_maps")).value_or("")),
          .limits = limits_of(pid)};
}

Result<> adopt(const Inheritance& inheritance) {
  ::clearenv();
  // With no variable at all, `environ` would be null.
  ::setenv("_", "", 1);
  ::unsetenv("_");
  for (const auto& [name, value] : inheritance.env) {
    ::setenv(name.c_str(), value.c_str(), 1);
  }
  if (::chdir(inheritance.directory.c_str()) != 0) {
    return system_failure("cannot enter " + inheritance.directory);
  }
  return bind_to(inheritance.cpus)
      .and_then([&] { return inheritance.memory_policy ? bind_memory(*inheritance.memory_policy) : Result<>(); })
      .and_then([&] { return adopt_limits(inheritance.limits); });
}

}  // namespace rankscope::probes
