#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "probes/elf/loader.hpp"

namespace rankscope::probes::elf {

/// One file of a process, or one that it lacks.
struct Member {
  std::string name;
  std::string path;
  std::string origin;
  const File* file = nullptr;
  Load load;  ///< its object is not yet set
};

/// Follows the loader through one process: preloads first, then dependencies, breadth first.
class Process {
 public:
  /// `first` is the program, or a library that stands in for it as it does under `ldd`.
  Process(Store& store, Loader& loader, const Environment& env, const std::string& first);

  /// Adds a file and what it needs, as `dlopen` would. One that cannot be opened is added as missing.
  void open(const std::string& path);
  /// Leaves the process as it was if the file lacks libraries, and returns their names.
  std::vector<std::string> try_open(const std::string& path);

  /// What `dlopen` in that member would find.
  Found search(const std::string& name, int requester);
  /// Every file of that name on the member's search path, in order, and then the system's.
  std::vector<Found> copies(const std::string& name, int requester);

  /// The member that was loaded under this name, or has it as its soname.
  std::optional<int> loaded(std::string_view name) const;

  /// The libraries that were not found, from that member on.
  std::vector<std::string> lacking(int first = 0) const;

  const std::deque<Member>& members() const { return members_; }
  /// The entries of `LD_LIBRARY_PATH` and of the first file's own search path.
  std::vector<SearchPlace> own_places() const;

 private:
  int add(std::string name, Found found, std::optional<int> parent);
  int request(const std::string& name, int requester);
  void preload(std::string_view list);
  void load_dependencies();
  std::vector<SearchPlace> places_for(int requester) const;

  Store& store_;
  Loader& loader_;
  std::vector<SearchPlace> library_path_;
  std::deque<Member> members_;
  std::size_t expanded_ = 0;  ///< the members whose dependencies have been requested
  std::unordered_map<std::string, int> by_name_;
  std::unordered_map<std::string, int> missing_;
  std::unordered_map<const File*, int> by_file_;
};

/// Starts processes under one set of variables, with one `Loader` for each kind of program.
class Loaders {
 public:
  Loaders(Store& files, const Environment& variables) : store(files), env(variables) {}

  /// An empty `interpreter` stands for the usual one.
  Loader& of(const Target& target, std::string_view interpreter);
  /// The file must be ELF. The process then opens the others, in their order.
  Process start(const std::string& path, const std::vector<std::string>& opened = {});

  Store& store;
  const Environment& env;

 private:
  std::map<std::pair<const Target*, std::string_view>, Loader> loaders_;
};

}  // namespace rankscope::probes::elf
