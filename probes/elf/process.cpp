#include "probes/elf/process.hpp"

#include <unistd.h>

#include <algorithm>
#include <unordered_set>

#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

/// The loader ignores the environment of a program that changes its user or group.
bool gains_rights(const struct stat& status) {
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != ::getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != ::getgid());
}

}  // namespace

Process::Process(Store& store, Loader& loader, const Environment& env, const std::string& first)
    : store_(store), loader_(loader) {
  const Entry& entry = store.root.resolve(first);
  const ElfFile& elf = *store.open(entry).elf();
  add(first, {.file = &store.open(entry), .path = store.root.absolute(first)}, std::nullopt);
  if (elf.kind == FileKind::program) {
    members_[0].origin = directory_of(entry.real_path);
  }
  if (elf.needs.empty() && elf.interpreter.empty() && elf.kind != FileKind::library) {
    return;
  }
  if (!gains_rights(entry.status)) {
    library_path_ =
        loader.places_in(lookup(env, "LD_LIBRARY_PATH").value_or(""), Source::library_path, members_[0].origin);
    preload(lookup(env, "LD_PRELOAD").value_or(""));
  }
  for (const std::string_view line : split(store.bytes_of("/etc/ld.so.preload").substr(0, 1 << 16), '\n')) {
    preload(line.substr(0, line.find('#')));
  }
  load_dependencies();
  if (!elf.interpreter.empty()) {
    request(loader.interpreter(), 0);
  }
}

void Process::open(const std::string& path) {
  const File& file = store_.open(store_.root.resolve(path));
  if (!file.elf()) {
    request(path, 0);
  } else if (!by_file_.contains(&file) && file.elf()->target == members_[0].file->elf()->target) {
    add(path, {.file = &file, .path = store_.root.absolute(path)}, std::nullopt);
  }
  load_dependencies();
}

std::vector<std::string> Process::try_open(const std::string& path) {
  const int known = static_cast<int>(members_.size());
  open(path);
  std::vector<std::string> names = lacking(known);
  if (!names.empty()) {
    const auto is_new = [&](const auto& entry) { return entry.second >= known; };
    std::erase_if(by_name_, is_new);
    std::erase_if(missing_, is_new);
    std::erase_if(by_file_, is_new);
    members_.resize(known);
    expanded_ = known;
  }
  return names;
}

std::vector<std::string> Process::lacking(int first) const {
  std::vector<std::string> names;
  for (auto member = members_.begin() + first; member != members_.end(); ++member) {
    if (member->file == nullptr && member->load.source != Source::preload) {
      names.push_back(member->name);
    }
  }
  return names;
}

std::optional<int> Process::loaded(std::string_view name) const {
  const auto found = by_name_.find(std::string(name));
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<SearchPlace> Process::own_places() const {
  const ElfFile& elf = *members_[0].file->elf();
  std::vector<SearchPlace> places = loader_.places_in(
      elf.runpath.value_or(elf.rpath.value_or("")), elf.runpath ? Source::runpath : Source::rpath, members_[0].origin);
  places.insert(places.end(), library_path_.begin(), library_path_.end());
  return places;
}

Found Process::search(const std::string& name, int requester) {
  return loader_.search(name, places_for(requester), members_[requester].file->elf()->no_default_paths);
}

std::vector<Found> Process::copies(const std::string& name, int requester) {
  std::vector<Found> found;
  for (const SearchPlace& place : places_for(requester)) {
    if (Found copy = loader_.search(name, {place}); copy.source == place.source) {
      found.push_back(std::move(copy));
    }
  }
  found.push_back(loader_.search(name, {}));
  std::erase_if(found, [](const Found& copy) { return copy.file == nullptr; });
  return found;
}

std::vector<SearchPlace> Process::places_for(int requester) const {
  const Member& asking = members_[requester];
  const std::optional<std::string_view> runpath = asking.file->elf()->runpath;
  std::vector<SearchPlace> places;
  std::unordered_set<std::string> seen;
  const auto append = [&](const std::vector<SearchPlace>& more) {
    std::ranges::copy_if(more, std::back_inserter(places),
                         [&](const SearchPlace& place) { return seen.insert(place.path).second; });
  };
  // An rpath is inherited down the chain of loads, which always ends at the program.
  for (int index = requester; !runpath; index = members_[index].load.parent.value_or(0)) {
    const Member& member = members_[index];
    append(loader_.places_in(member.file->elf()->rpath.value_or(""), Source::rpath, member.origin));
    if (index == 0) {
      break;
    }
  }
  append(library_path_);
  append(loader_.places_in(runpath.value_or(""), Source::runpath, asking.origin));
  return places;
}

int Process::add(std::string name, Found found, std::optional<int> parent) {
  const int index = static_cast<int>(members_.size());
  if (found.file != nullptr) {
    by_name_.emplace(name, index);
    by_name_.emplace(found.file->elf()->soname, index);
    by_file_.emplace(found.file, index);
  }
  members_.push_back({.name = std::move(name),
                      .path = found.path,
                      .origin = std::string(directory_of(found.path)),
                      .file = found.file,
                      .load = {.parent = parent,
                               .source = found.source,
                               .sought = std::move(found.sought),
                               .obstacle = std::move(found.obstacle)}});
  return index;
}

int Process::request(const std::string& name, int requester) {
  if (const std::optional<int> known = loaded(name)) {
    return *known;
  }
  // The loader is in the process from the start, so it is never searched for.
  const std::string& interpreter = loader_.interpreter();
  const bool is_interpreter = name == interpreter || name == file_name(interpreter);
  const bool fixed =
      is_interpreter && (!members_[0].file->elf()->interpreter.empty() || store_.root.resolve(interpreter).is_file());
  Found found = search(fixed ? interpreter : name, requester);
  if (found.file == nullptr) {
    // Another member may yet find it on a path of its own; this one stays without it.
    const auto [slot, fresh] = missing_.try_emplace(fixed ? interpreter : name, members_.size());
    found.source = fixed ? Source::interpreter : found.source;
    return fresh ? add(slot->first, std::move(found), requester) : slot->second;
  }
  if (const auto same = by_file_.find(found.file); same != by_file_.end()) {
    return by_name_[name] = same->second;
  }
  found.source = fixed ? Source::interpreter : found.source;
  const Found system = found.source == Source::library_path ? loader_.search(name, {}) : Found{};
  const bool shadows = system.file != nullptr && system.file != found.file;
  const int index = add(fixed ? std::string(file_name(interpreter)) : name, std::move(found), requester);
  members_[index].load.shadows = shadows ? system.path : "";
  return index;
}

void Process::preload(std::string_view list) {
  std::string entries(list);
  std::ranges::replace_if(entries, [](char letter) { return letter == ' ' || letter == '\t'; }, ':');
  for (const std::string_view entry : split(entries, ':')) {
    const int index = entry.empty() ? 0 : request(loader_.expand(entry, members_[0].origin), 0);
    if (index > 0) {
      members_[index].load.source = Source::preload;
    }
  }
  missing_.clear();  // a missing preload is no excuse for a missing dependency of that name
}

void Process::load_dependencies() {
  for (; expanded_ < members_.size(); ++expanded_) {
    Member& member = members_[expanded_];
    if (member.file == nullptr) {
      continue;
    }
    const int index = static_cast<int>(expanded_);
    for (const Need& need : member.file->elf()->needs) {
      const std::string name = loader_.expand(need.name, member.origin);
      if (!name.empty() && (!need.optional || search(name, index).file != nullptr)) {
        member.load.needs.push_back(request(name, index));
      }
    }
  }
}

Loader& Loaders::of(const Target& target, std::string_view interpreter) {
  interpreter = interpreter.empty() ? target.interpreter : interpreter;
  return loaders_.try_emplace({&target, interpreter}, store, target, interpreter).first->second;
}

Process Loaders::start(const std::string& path, const std::vector<std::string>& opened) {
  const ElfFile& elf = *store.open(store.root.resolve(path)).elf();
  Process process(store, of(*elf.target, elf.interpreter), env, path);
  std::ranges::for_each(opened, [&](const std::string& file) { process.open(file); });
  return process;
}

}  // namespace rankscope::probes::elf
