#include "probes/elf/mpi_places.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "knowledge/launchers.hpp"
#include "knowledge/mpis.hpp"
#include "probes/process/files.hpp"
#include "probes/process/task.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

void append(Paths& paths, const Paths& more) { paths.insert(paths.end(), more.begin(), more.end()); }

bool is_system_prefix(const fs::path& prefix) { return prefix == "/usr" || prefix == "/"; }

Paths files_below(const fs::path& prefix, MpiFinder& finder) {
  Paths files;
  for (const char* const folder : {"lib", "lib64", "lib/release"}) {  // the last is Intel MPI's
    append(files, finder.files_in(prefix / folder));
  }
  return files;
}

/// The nearest of this process's ancestors that is an MPI's launcher or its daemon; empty if none is.
fs::path launcher_program() {
  for (int pid = ::getppid(); pid > 0;) {
    fs::path program = link_target(proc_path(pid, "exe"));
    const auto is_its = [&](const knowledge::MpiRow& mpi) {
      return std::ranges::count(mpi.installation.launchers, program.filename().native()) > 0;
    };
    if (std::ranges::any_of(knowledge::mpis(), is_its)) {
      return program;
    }
    pid = read_stat(proc_path(pid, "")).value_or(KernelTask()).parent;
  }
  return {};
}

Paths of_launcher(const Environment& env, MpiFinder& finder) {
  Paths files;
  for (const knowledge::MpiRow& mpi : knowledge::mpis()) {
    if (const std::optional<std::string> folder = lookup(env, mpi.installation.launchers_folder)) {
      append(files, finder.files_in(*folder));
    }
  }
  if (const fs::path prefix = launcher_program().parent_path().parent_path(); !prefix.empty()) {
    append(files, is_system_prefix(prefix) ? finder.system_files() : files_below(prefix, finder));
  }
  return files;
}

Paths of_modules(const Environment& env, MpiFinder& finder) {
  Paths files;
  const std::string path = lookup(env, "PATH").value_or("");
  for (const std::string_view folder : split(path, ':')) {
    const auto has = [&](const char* program) { return ::access((fs::path(folder) / program).c_str(), X_OK) == 0; };
    const fs::path prefix = (fs::path(folder) / "").parent_path().parent_path();
    if (!is_system_prefix(prefix) && (has("mpiexec") || has("mpicc"))) {
      append(files, files_below(prefix, finder));
    }
  }
  const std::string library_path = lookup(env, "LD_LIBRARY_PATH").value_or("");
  for (const std::string_view folder : split(library_path, ':')) {
    append(files, finder.files_in(folder.empty() ? "." : std::string(folder)));
  }
  for (const knowledge::MpiRow& mpi : knowledge::mpis()) {
    if (const std::optional<std::string> prefix = lookup(env, mpi.installation.modules_prefix)) {
      append(files, files_below(*prefix, finder));
    }
  }
  return files;
}

}  // namespace

Paths installed_mpis(MpiSource source, Launcher launcher, const Environment& env, MpiFinder& finder) {
  if (source == MpiSource::launcher) {
    return knowledge::row_of(launcher).starts.empty() ? Paths() : of_launcher(env, finder);
  }
  return source == MpiSource::module ? of_modules(env, finder) : finder.system_files();
}

}  // namespace rankscope::probes
