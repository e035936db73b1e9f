#include "app/output.hpp"

#include <elf.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>

#include "knowledge/launchers.hpp"
#include "probes/launcher/launcher.hpp"
#include "probes/process/files.hpp"
#include "probes/process/self.hpp"
#include "reports/saved.hpp"

namespace rankscope::app {
namespace {

namespace fs = std::filesystem;

/// The file that writing to the path would replace.
fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? fs::path(path) : real;
}

bool is_program_or_configuration(const fs::path& file) {
  static const std::set<fs::path> extensions{".cache", ".conf", ".icd", ".jl", ".pth", ".py", ".sh", ".toml"};
  std::error_code missing;
  if (!fs::is_regular_file(file, missing)) {
    return false;
  }
  std::string start(SELFMAG, '\0');
  std::ifstream(file).read(start.data(), SELFMAG);
  return start == ELFMAG || start.starts_with("#!") || extensions.contains(file.extension());
}

}  // namespace

Result<> write_output(const std::string& path, std::string_view text) {
  // Either signal would end the process before its other reports are written.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (path != "-") {
    return probes::write_file(path, text);
  }
  const bool written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  return written ? Result<>() : probes::system_failure("cannot write to standard output");
}

Result<Exit> print(std::string_view text) {
  return write_output("-", text).map([] { return Exit::clean; });
}

Result<> write_json_and_text(const std::optional<std::string>& path, std::string_view json, std::string_view text) {
  const Result<> saved = path ? write_output(*path, json) : Result<>();
  return saved && path != "-" ? write_output("-", text) : saved;
}

bool same_place(const std::string& one, const std::string& other) {
  std::error_code missing;
  return one != "/dev/null" &&
         (resolved(one) == resolved(other) || fs::equivalent(resolved(one), resolved(other), missing));
}

Result<> check_output(std::string_view flag, const std::optional<std::string>& path,
                      const std::vector<std::optional<std::string>>& inputs) {
  if (!path || *path == "-") {
    return {};
  }
  std::vector<std::optional<std::string>> all = inputs;
  all.insert(all.end(), {"/dev/stdin", lookup(probes::capture_environment(), "HWLOC_XMLFILE")});
  std::error_code missing;
  const bool is_stream = fs::is_other(*path, missing);
  for (const std::optional<std::string>& input : all) {
    if (!is_stream && input && !input->empty() && same_place(*input, *path)) {
      return failure(fmt::format("{} would overwrite the input {}", flag, *input));
    }
  }
  if (is_program_or_configuration(resolved(*path))) {
    return failure(
        fmt::format("{} would overwrite {}, which is a program, a script or a configuration file and may be "
                    "an input",
                    flag, *path));
  }
  return probes::check_writable(*path);
}

bool wants_colour() {
  const Environment environment = probes::capture_environment();
  const Launcher launcher = probes::detect_launch(environment).job.launcher;
  const bool terminal = ::isatty(STDOUT_FILENO) != 0 && !knowledge::row_of(launcher).gives_terminal;
  return terminal && lookup(environment, "NO_COLOR").value_or("").empty() && lookup(environment, "TERM") != "dumb";
}

std::string user_name() { return lookup(probes::capture_environment(), "USER").value_or(""); }

Result<Report> load_report(const std::string& path) {
  return probes::read_file(path == "-" ? "/dev/stdin" : path, reports::largest_report_bytes)
      .and_then([&](const std::string& text) { return reports::parse_report(text).map_error(within(path)); });
}

}  // namespace rankscope::app
