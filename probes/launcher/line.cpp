#include "probes/launcher/line.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "knowledge/launch_options.hpp"
#include "knowledge/launchers.hpp"
#include "knowledge/secrets.hpp"
#include "probes/process/files.hpp"
#include "probes/process/task.hpp"

namespace rankscope::probes {
namespace {

using Words = std::vector<std::string>;

Words read_words(int pid, std::string_view file) {
  const std::string text = read_file(proc_path(pid, file)).value_or("");
  const std::vector<std::string_view> words = split(text, '\0');
  return {words.begin(), words.end() - (text.ends_with('\0') ? 1 : 0)};
}

int parent_of(int pid) { return read_stat(proc_path(pid, "")).value_or(KernelTask()).parent; }

bool is_launcher(int pid, const knowledge::OptionsRow& row) {
  return knowledge::starts_with_any(read_line(proc_path(pid, "comm")).value_or(""), row.programs);
}

bool is_in_job(int pid, const Environment& environment) {
  const Words theirs = read_words(pid, "environ");
  return std::ranges::any_of(knowledge::schedulers(), [&](const knowledge::SchedulerRow& scheduler) {
    const std::optional<std::string> id = lookup(environment, scheduler.job_id);
    return id && std::ranges::count(theirs, fmt::format("{}={}", scheduler.job_id, *id)) > 0;
  });
}

std::vector<int> find_launchers(const knowledge::OptionsRow& row, const Environment& environment) {
  for (int pid = ::getppid(); pid > 0; pid = parent_of(pid)) {
    if (is_launcher(pid, row)) {
      return {pid};
    }
  }
  std::vector<int> pids;
  for (const std::string& name : list_directory("/proc")) {
    if (const auto pid = parse_integer(name); pid && is_launcher(*pid, row) && is_in_job(*pid, environment)) {
      pids.push_back(*pid);
    }
  }
  return pids;
}

/// Open MPI 5's mpirun becomes prterun, which takes other options when it is started directly. It leaves its own name
/// in a variable, which matters where plain `mpirun` is another MPI's.
Words command_line_of(int pid, const Environment& environment) {
  Words words = read_words(pid, "cmdline");
  if (!words.empty() && words.front().ends_with("prterun")) {
    const std::string name = lookup(environment, "OMPI_TOOL_NAME").value_or("mpirun");
    const auto beside = std::filesystem::path(link_target(proc_path(pid, "exe"))).replace_filename(name);
    std::error_code missing;
    words.front() = std::filesystem::exists(beside, missing) ? beside.string() : name;
  }
  return words;
}

}  // namespace

Words words_before(Launcher launcher, Words words, const Words& command) {
  if (command.empty() || words.size() <= command.size()) {
    return {};
  }
  if (std::ranges::count(words, knowledge::program_separator) > 0) {
    return {words.front(), std::string(knowledge::program_separator)};
  }
  const auto start = words.end() - std::ssize(command);
  if (std::filesystem::path(*start).filename() != std::filesystem::path(command.front()).filename() ||
      !std::equal(start + 1, words.end(), command.begin() + 1)) {
    return {};
  }
  words.erase(start, words.end());
  return knowledge::without_variables(knowledge::parse_line(launcher, words));
}

Words launcher_line(const Launch& launch, const Environment& environment) {
  const knowledge::OptionsRow* const row = knowledge::options_of(launch.job.launcher);
  if (row == nullptr || launch.rank != 0) {
    return {};
  }
  const Words command = read_words(::getpid(), "cmdline");
  std::set<Words> lines;
  for (const int pid : find_launchers(*row, environment)) {
    lines.insert(words_before(launch.job.launcher, command_line_of(pid, environment), command));
  }
  lines.erase(Words());
  return lines.size() == 1 ? *lines.begin() : Words();  // steps that run side by side cannot be told apart
}

}  // namespace rankscope::probes
