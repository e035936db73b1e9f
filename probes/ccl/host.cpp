#include "probes/ccl/host.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "probes/process/files.hpp"
#include "probes/process/task.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {

Environment ccl_settings(const knowledge::CclRow& ccl, const Environment& env) {
  Environment settings = env;
  const std::string own_file = fmt::format("{}/.{}", lookup(env, "HOME").value_or(""), ccl.configuration);
  for (const std::string& file :
       {lookup(env, "NCCL_CONF_FILE").value_or(own_file), fmt::format("/etc/{}", ccl.configuration)}) {
    settings.merge(parse_variables(split(read_file(file).value_or(""), '\n')));
  }
  std::erase_if(settings, [](const auto& entry) {
    return entry.second.empty() || std::ranges::count(knowledge::ccl_variables(), entry.first) == 0;
  });
  return settings;
}

}  // namespace rankscope::probes
