#include "probes/wrappers/tracee.hpp"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <filesystem>

#include "probes/process/descriptor.hpp"
#include "probes/process/files.hpp"
#include "probes/process/task.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

namespace fs = std::filesystem;

std::vector<std::string_view> terminated_strings(std::string_view bytes) {
  std::vector<std::string_view> strings = split(bytes, '\0');
  if (bytes.ends_with('\0')) {
    strings.pop_back();
  }
  return strings;
}

bool holds_reading_end(pid_t pid, const std::string& pipe) {
  return std::ranges::any_of(list_directory(proc_path(pid, "fd")), [&](const std::string& number) {
    const std::string link = proc_path(pid, "fd/" + number);
    struct stat status{};
    return link_target(link) == pipe && ::lstat(link.c_str(), &status) == 0 && (status.st_mode & S_IRUSR) != 0;
  });
}

bool sleeps(pid_t pid) {
  return status_field(read_file(proc_path(pid, "status")).value_or(""), "State").starts_with('S');
}

pid_t parent_of(pid_t pid) { return read_stat(proc_path(pid, "")).value_or(KernelTask()).parent; }

}  // namespace

std::optional<std::string> read_string(pid_t pid, std::uint64_t address) {
  const Descriptor memory(::open(proc_path(pid, "mem").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, PATH_MAX + 1> text{};
  const bool read = ::pread(memory.get(), text.data(), PATH_MAX, static_cast<off_t>(address)) > 0;
  return read ? std::optional<std::string>(text.data()) : std::nullopt;
}

std::optional<std::uint64_t> executed_file_address(pid_t pid) {
  const std::string vector = read_file(proc_path(pid, "auxv")).value_or("");
  std::array<std::uint64_t, 2> entry{};
  for (std::size_t at = 0; at + sizeof entry <= vector.size(); at += sizeof entry) {
    std::memcpy(entry.data(), &vector[at], sizeof entry);
    if (entry[0] == AT_EXECFN) {
      return entry[1];
    }
  }
  return std::nullopt;
}

std::optional<Execution> execution_of(pid_t pid) {
  // /proc's `exe` has its links resolved, which would take a Python out of its virtual environment.
  const std::optional<std::string> file = read_string(pid, executed_file_address(pid).value_or(0));
  const std::string line = read_file(proc_path(pid, "cmdline")).value_or("");
  const Result<std::string> variables = read_file(proc_path(pid, "environ"));
  const std::vector<std::string_view> words = terminated_strings(line);
  if (!file || !variables || words.empty()) {
    return std::nullopt;
  }
  std::error_code gone;
  const bool is_script = !fs::equivalent(fs::path(proc_path(pid, "cwd")) / *file, proc_path(pid, "exe"), gone);
  return Execution{.file = *file,
                   .program = is_script ? std::string(words.front()) : *file,
                   .arguments = Words(words.begin() + 1, words.end()),
                   .env = parse_variables(terminated_strings(*variables)),
                   .directory = link_target(proc_path(pid, "cwd"))};
}

Capture output_capture(pid_t pid) {
  const std::string output = link_target(proc_path(pid, "fd/1"));
  for (pid_t ancestor = parent_of(pid); output.starts_with("pipe:") && ancestor > 1 && ancestor != ::getpid();
       ancestor = parent_of(ancestor)) {
    if (const bool asleep = sleeps(ancestor); holds_reading_end(ancestor, output)) {
      return asleep ? Capture::yes : Capture::undecided;
    }
  }
  return Capture::no;
}

}  // namespace rankscope::probes
