#include "probes/process/self.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>

#include "probes/process/files.hpp"
#include "probes/process/task.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

namespace fs = std::filesystem;

constexpr const char* own_executable = "/proc/self/exe";
constexpr std::string_view executable_in_tree = "bin/rankscope";
constexpr std::string_view helpers_in_tree = "libexec/rankscope";

/// All zero if there is no such file.
struct stat status_of(const fs::path& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return status;
}

/// In a user namespace, root's files do not bear the id 0.
bool is_ours_or_roots(uid_t owner) { return owner == ::geteuid() || owner == status_of("/").st_uid; }

/// Whether only this user, root and `installer` can have put the file there or changed it. In a directory such as
/// /tmp anyone could pose as the installer.
bool is_guarded(const fs::path& file, std::optional<uid_t> installer) {
  std::error_code missing;
  fs::path walked;
  for (const fs::path& part : fs::canonical(file, missing)) {
    const struct stat status = status_of(walked /= part);
    const bool is_open = (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
    const bool is_sticky = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX) != 0;
    if ((is_open && !is_sticky) || (!is_ours_or_roots(status.st_uid) && status.st_uid != installer)) {
      return false;
    }
    installer = is_open ? std::nullopt : installer;
  }
  return !missing;
}

bool has_helpers(const fs::path& tree) { return ::access((tree / helpers_in_tree / "gpu-probe").c_str(), X_OK) == 0; }

/// The owners tell an installation from a copy in /tmp/bin, beside which anyone can make a libexec.
bool is_installed_in(const fs::path& tree) {
  const auto is_installers = [installer = status_of(own_executable).st_uid](const fs::path& path) {
    struct stat status{};
    return ::lstat(path.c_str(), &status) == 0 && (status.st_uid == installer || is_ours_or_roots(status.st_uid));
  };
  return has_helpers(tree) && is_installers(tree / "libexec") && is_installers(tree / helpers_in_tree);
}

/// Processes of different builds do not understand each other's messages.
bool is_this_build(const fs::path& executable) {
  const auto bytes = status_of(own_executable).st_size;
  const Result<std::string> other =
      status_of(executable).st_size == bytes ? read_file(executable, bytes) : failure("another size");
  return other && other == read_file(own_executable, bytes);
}

/// A tree that may hold the original of this executable.
struct Original {
  fs::path tree;
  std::optional<uid_t> installer;  ///< of one on the PATH, whom the user trusts already
};

std::vector<Original> possible_originals() {
  std::vector<Original> originals;
  const std::string path = lookup(capture_environment(), "PATH").value_or("");
  for (const fs::path directory : split(path, ':')) {
    std::error_code missing;
    const fs::path executable = fs::canonical(directory / "rankscope", missing);
    if (!missing && directory.is_absolute()) {
      originals.push_back({executable.parent_path().parent_path(), status_of(executable).st_uid});
    }
  }
  originals.insert(originals.end(), {{RANKSCOPE_INSTALL_TREE}, {RANKSCOPE_BUILD_TREE}});
  return originals;
}

/// Why its helpers may not be used; empty if they may.
std::string_view objection_to(const Original& original) {
  const fs::path helpers = original.tree / helpers_in_tree;
  const auto guards = [&](const fs::path& file) { return is_guarded(helpers / file, original.installer); };
  std::error_code missing;
  if (fs::canonical(helpers, missing) != helpers || !guards(".") || !guards(original.tree / executable_in_tree) ||
      !std::ranges::all_of(list_directory(helpers), guards)) {
    return "could be changed by another user";
  }
  return is_this_build(original.tree / executable_in_tree) ? "" : "belong to another build";
}

Result<std::string> search_for_helpers() {
  std::error_code unreadable;
  const fs::path executable = fs::read_symlink(own_executable, unreadable);
  fs::path folder = executable.parent_path();
  if (folder.native().ends_with(helpers_in_tree)) {
    return folder;
  }
  if (is_installed_in(folder.parent_path())) {
    return folder.parent_path() / helpers_in_tree;
  }
  std::string refused;
  for (Original original : possible_originals()) {
    original.tree = fs::canonical(original.tree, unreadable);  // a link could be turned once it has been checked
    if (unreadable || !has_helpers(original.tree)) {
      continue;
    }
    const std::string_view objection = objection_to(original);
    if (objection.empty()) {
      return original.tree / helpers_in_tree;
    }
    refused = refused.empty() ? fmt::format(", and those in {} {}", original.tree.string(), objection) : refused;
  }
  return failure(fmt::format(
      "{} lies apart from its helper programs ({}){}; run the installed rankscope, or put its bin on the PATH; under "
      "PALS, give mpiexec --no-transfer",
      executable.string(), helpers_in_tree, refused));
}

}  // namespace

Environment capture_environment() {
  std::vector<std::string_view> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    entries.emplace_back(*entry);
  }
  return parse_variables(entries);
}

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

std::string working_directory() {
  std::error_code removed;
  return fs::current_path(removed);
}

std::string timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &utc))};
}

const Result<std::string>& find_helpers() {
  static const Result<std::string> found = search_for_helpers();
  return found;
}

std::string helper_directory() { return find_helpers().value_or(""); }

std::string helper_path(std::string_view name) { return helper_directory() + '/' + std::string(name); }

std::string_view product_version() { return RANKSCOPE_VERSION; }

}  // namespace rankscope::probes
