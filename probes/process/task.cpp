#include "probes/process/task.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "probes/process/files.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {

std::string proc_path(int pid, std::string_view entry) { return fmt::format("/proc/{}/{}", pid, entry); }

std::string_view status_field(std::string_view lines, std::string_view key) {
  for (const std::string_view line : split(lines, '\n')) {
    if (line.starts_with(key) && line.find_first_of(": \t", key.size()) == key.size()) {
      return trim(line.substr(std::min(line.find_first_not_of(": \t", key.size()), line.size())));
    }
  }
  return {};
}

std::optional<KernelTask> read_stat(const std::string& folder) {
  constexpr int exiting_flag = 0x4;  // the kernel's PF_EXITING
  constexpr int last_field = 22;
  // "pid (name) state parent ...": the name may hold any character. proc(5) numbers the fields from 1.
  const std::string stat = read_file(folder + "/stat").value_or("");
  const std::size_t open = stat.find(" (");
  const std::size_t close = stat.rfind(") ");
  if (close == std::string::npos) {
    return std::nullopt;
  }
  std::vector<std::string_view> fields = split(std::string_view(stat).substr(close + 2), ' ');
  fields.resize(last_field - 2);
  const auto number = [&](int field) { return parse_integer<std::int64_t>(fields.at(field - 3)).value_or(0); };
  const auto ticks_per_second = static_cast<double>(::sysconf(_SC_CLK_TCK));
  return KernelTask{.id = parse_integer(stat.substr(0, open)).value_or(0),
                    .parent = static_cast<int>(number(4)),
                    .name = stat.substr(open + 2, close - open - 2),
                    .runnable = fields.front() == "R",
                    .exiting = (number(9) & exiting_flag) != 0,
                    .ended = fields.front() == "Z" || fields.front() == "X",
                    .cpu_seconds = static_cast<double>(number(14) + number(15)) / ticks_per_second,
                    .started_seconds = static_cast<double>(number(last_field)) / ticks_per_second};
}

Environment parse_variables(const std::vector<std::string_view>& entries) {
  Environment variables;
  for (const std::string_view entry : entries) {
    if (const std::size_t equals = entry.find('='); equals != std::string_view::npos) {
      variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
  }
  return variables;
}

}  // namespace rankscope::probes
