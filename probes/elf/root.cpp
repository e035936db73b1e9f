#include "probes/elf/root.hpp"

#include <cerrno>
#include <filesystem>

#include "probes/process/files.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {

Root::Root(std::string directory) : directory_(std::move(directory)), top_{.real_path = "/"} {
  std::error_code removed;
  working_directory_ = directory_.empty() ? std::filesystem::current_path(removed).string() : "/";
  top_.error = ::stat(host_path(top_).c_str(), &top_.status) == 0 ? 0 : errno;
}

std::string Root::absolute(std::string_view path) const {
  if (path.starts_with('/')) {
    return std::string(path);
  }
  while (path.starts_with("./")) {
    path.remove_prefix(2);
  }
  return path.empty() || path == "." ? working_directory_ : join_path(working_directory_, path);
}

const std::vector<std::string>& Root::list(std::string_view directory) {
  const auto [slot, fresh] = listings_.try_emplace(std::string(directory));
  if (fresh && resolve(directory).is_directory()) {
    slot->second = list_directory(host_path(resolve(directory)));
  }
  return slot->second;
}

const Entry& Root::walk(std::string_view path, int links) {
  static const Entry not_a_directory{.error = ENOTDIR};
  const Entry* entry = &top_;
  for (const std::string_view name : split(path, '/')) {
    if (!entry->is_directory()) {
      return entry->error != 0 ? *entry : not_a_directory;
    }
    if (name == "..") {
      const std::string_view parent = directory_of(entry->real_path);
      entry = parent == "/" ? &top_ : &entries_.at(std::string(parent));
    } else if (!name.empty() && name != ".") {
      entry = &child(*entry, name, links);
    }
  }
  return *entry;
}

const Entry& Root::child(const Entry& directory, std::string_view name, int links) {
  constexpr int most_links = 40;  // as in Linux
  const auto [slot, fresh] = entries_.try_emplace(join_path(directory.real_path, name));
  Entry& entry = slot->second;
  if (!fresh) {
    return entry;
  }
  entry.real_path = slot->first;
  if (::lstat(host_path(entry).c_str(), &entry.status) != 0) {
    entry.error = errno;
  } else if (S_ISLNK(entry.status.st_mode)) {
    entry.error = ELOOP;  // what a link that leads back here meets
    if (const std::string target = link_target(host_path(entry)); !target.empty() && links < most_links) {
      entry = walk(target.starts_with('/') ? target : join_path(directory.real_path, target), links + 1);
    }
  }
  return entry;
}

std::string join_path(std::string_view directory, std::string_view name) {
  std::string path(directory.substr(0, directory.find_last_not_of('/') + 1));
  return path.append("/").append(name);
}

std::string_view directory_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == 0 ? "/" : path.substr(0, slash);
}

}  // namespace rankscope::probes::elf
