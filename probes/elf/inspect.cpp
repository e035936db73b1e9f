#include "probes/elf/inspect.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "probes/elf/binder.hpp"
#include "probes/elf/bytes.hpp"
#include "probes/elf/identify.hpp"
#include "probes/elf/inputs.hpp"
#include "probes/elf/other_copies.hpp"
#include "probes/elf/reach.hpp"
#include "probes/process/files.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace elf {
namespace {

constexpr std::array kept_variables{
    "OMP_TARGET_OFFLOAD",   "MPICH_GPU_SUPPORT_ENABLED", "GMX_OCL_FORCE_AMD_WAVEFRONT64",
    "CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT",        "HSA_XNACK"};

bool is_python_symbol(const std::string& name) { return name.starts_with("Py") || name.starts_with("_Py"); }

/// Gathers the closures of any number of files, and shares the work between them.
class Inspector {
 public:
  explicit Inspector(const LibraryRequest& request) : store(request.root), loaders(store, request.env) {
    libraries.root = request.root;
    for (const char* name : kept_variables) {
      if (const auto value = lookup(request.env, name)) {
        libraries.env[name] = *value;
      }
    }
  }

  Result<> add_file(const std::string& path) {
    return open_input(store, path).map([&](const File* file) {
      Process process = loaders.start(path);
      record(process, path, file->elf()->kind == FileKind::program ? ClosureKind::program : ClosureKind::library);
    });
  }

  void add_directory(const std::string& directory, const Contents& contents) {
    for (const std::string& program : contents.programs) {
      Process process = loaders.start(program);
      record(process, program, ClosureKind::program);
    }
    for (const auto& [interpreter, modules] : contents.modules) {
      add_reach(reach_of_modules(loaders, interpreter, modules), directory, ClosureKind::modules);
    }
    for (const std::string& tool : contents.tools) {
      record_optional(tool, loaders.start(tool).lacking());
    }
    // A library may lean on the search path of what loads it, so one that has been reached is not judged alone.
    // In a Python environment, those that nothing reaches are optional plug-ins.
    for (const std::string& library : contents.libraries) {
      if (contents.modules.empty() && !descriptions_.contains(store.root.resolve(library).real_path)) {
        Process process = loaders.start(library);
        record(process, library, ClosureKind::plugin);
      }
    }
    libraries.unreadable.insert(libraries.unreadable.end(), contents.unreadable.begin(), contents.unreadable.end());
  }

  void add_reach(const Reach& reach, const std::string& name, ClosureKind kind) {
    Process process = import_all(reach.interpreter, with_preloads(loaders, reach, reach.needed));
    const int needed = static_cast<int>(process.members().size());
    // One may count on a library that a later one loads, so those that fail are tried again.
    std::vector<std::string> failed = with_preloads(loaders, reach, reach.optional);
    std::erase_if(failed, [&](const std::string& module) { return process.try_open(module).empty(); });
    std::vector<std::pair<std::string, std::vector<std::string>>> lacks;
    for (const std::string& module : std::set(failed.begin(), failed.end())) {
      lacks.emplace_back(module, process.try_open(module));
    }
    record(process, name, kind);
    std::erase_if(libraries.closures.back().unresolved, [&](const Unresolved& gap) { return gap.load >= needed; });
    for (const auto& [module, lacking] : lacks) {
      record_optional(module, lacking);
    }
    for (const std::string& module : reach.not_found) {
      object_for(module, "", Use::opened);  // `--redact` learns names from the objects
      libraries.unreadable.push_back("the module " + module);
    }
  }

  /// `path` is empty for a library that was not found.
  int object_for(const std::string& name, const std::string& path, Use use) {
    const auto [slot, fresh] = objects_.try_emplace({name, path, use}, libraries.objects.size());
    if (fresh) {
      Library& library = libraries.objects.emplace_back(path.empty() ? Library() : description_of(path));
      library.name = name;
      library.path = path.empty() ? std::nullopt : std::optional(path);
      library.use = use;
      if (const Component* mpi = find_component(library, Role::mpi); mpi != nullptr && !libraries.mpi) {
        libraries.mpi = mpi->family;
        libraries.mpi_library = library.real_path;
      }
    }
    return slot->second;
  }

  Store store;
  Loaders loaders;
  Libraries libraries;

 private:
  const Library& description_of(const std::string& path) {
    const auto [slot, fresh] = descriptions_.try_emplace(store.root.resolve(path).real_path);
    if (fresh) {
      slot->second = describe_file(store, path);
      // The loader needs no sections, but device code is found only through them.
      const auto& elf = store.open(store.root.resolve(path)).elf();
      if (elf && (elf->sections_cut || elf->sections.empty())) {
        libraries.unreadable.push_back("the sections of " + path);
      }
    }
    return slot->second;
  }

  /// A package may count on a library that another has loaded, so the modules that lack one are imported last.
  Process import_all(const std::string& interpreter, std::vector<std::string> modules) {
    Process process = loaders.start(interpreter, modules);
    const auto is_served = [&](const std::string& module) { return lacks_later_library(process, module); };
    const auto early = std::ranges::stable_partition(modules, std::not_fn(is_served));
    return early.empty() ? std::move(process) : loaders.start(interpreter, modules);
  }

  static bool lacks_later_library(const Process& process, const std::string& module) {
    const std::deque<Member>& members = process.members();
    std::set<int> seen{process.loaded(module).value_or(0)};
    for (std::vector<int> pending(seen.begin(), seen.end()); !pending.empty();) {
      const Member& member = members[pending.back()];
      pending.pop_back();
      if (member.file == nullptr && process.loaded(member.name)) {
        return true;
      }
      std::ranges::copy_if(member.load.needs, std::back_inserter(pending),
                           [&](int need) { return seen.insert(need).second; });
    }
    return false;
  }

  void record(Process& process, const std::string& name, ClosureKind kind) {
    Closure closure{.name = name, .kind = kind, .unresolved = unresolved_in(process, kind)};
    for (int index = 0; const Member& member : process.members()) {
      Load& load = closure.loads.emplace_back(member.load);
      load.object = object_for(member.name, member.path, load.parent ? Use::needed : Use::given);
      load.other_version = member.file == nullptr ? find_other_version(process, member) : "";
      if (!closure.cuda_driver && find_component(libraries.objects[load.object], Role::cuda_runtime) != nullptr) {
        closure.cuda_driver = cuda_driver_of(process, index);
      }
      ++index;
    }
    libraries.closures.push_back(std::move(closure));
    record_odd_places(process, name);
  }

  /// Only its name and what it lacks are kept, since the job does not load it.
  void record_optional(const std::string& path, const std::vector<std::string>& lacking) {
    if (lacking.empty()) {
      return;
    }
    Closure closure{.name = path, .kind = ClosureKind::plugin};
    closure.loads.push_back({.object = static_cast<int>(libraries.objects.size())});
    libraries.objects.push_back(
        {.name = path, .path = path, .use = Use::opened, .real_path = store.root.resolve(path).real_path});
    for (const std::string& name : lacking) {
      closure.loads.push_back({.object = object_for(name, "", Use::opened), .parent = 0});
    }
    libraries.closures.push_back(std::move(closure));
  }

  std::optional<int> cuda_driver_of(Process& process, int runtime) {
    const std::string name = "libcuda.so.1";
    const std::optional<int> loaded = process.loaded(name);
    const std::string path = loaded ? process.members()[*loaded].path : process.search(name, runtime).path;
    return path.empty() ? std::nullopt : std::optional(object_for(name, path, loaded ? Use::needed : Use::opened));
  }

  /// The interpreter gives a module its own symbols, and brings the C and maths libraries.
  std::vector<Unresolved> unresolved_in(Process& process, ClosureKind kind) {
    const Member& first = process.members().front();
    std::vector<const File*> brought;
    if (kind == ClosureKind::modules || is_python_module(*first.file, first.path)) {
      brought = {process.search("libc.so.6", 0).file, process.search("libm.so.6", 0).file};
    }
    std::vector<Unresolved> unresolved = binder_.unresolved_in(process, brought);
    if (kind != ClosureKind::program) {
      for (Unresolved& gap : unresolved) {
        std::erase_if(gap.symbols, is_python_symbol);
      }
      std::erase_if(unresolved, [](const Unresolved& gap) { return gap.symbols.empty() && !gap.version_missing; });
    }
    for (Unresolved& gap : unresolved) {
      gap.hidden = find_hidden_copy(process, gap);
    }
    return unresolved;
  }

  void record_odd_places(const Process& process, const std::string& name) {
    for (SearchPlace& place : process.own_places()) {
      if (place.remark.empty() && !store.root.resolve(place.path).is_directory()) {
        place.remark = "no such directory";
      }
      if (!place.remark.empty() && odd_places_.emplace(place.source, place.path).second) {
        place.remark += place.source == Source::library_path ? "" : ", in " + name;
        libraries.odd_places.push_back(std::move(place));
      }
    }
  }

  Binder binder_;
  std::unordered_map<std::string, Library> descriptions_;  ///< by real path
  std::map<std::tuple<std::string, std::string, Use>, int> objects_;
  std::set<std::pair<Source, std::string>> odd_places_;
};

Result<> check_executable(Store& store, const std::string& path) {
  return open_input(store, path).and_then([&](const File* file) -> Result<> {
    if (file->elf()->kind == FileKind::program && ::access(path.c_str(), X_OK) != 0) {
      return system_failure("cannot execute " + path);
    }
    return {};
  });
}

Result<Libraries> inspect_command(const LibraryRequest& request, const std::vector<std::string>& arguments) {
  const std::string& path = request.files.front();
  Inspector inspector(request);
  const Result<> executable = check_executable(inspector.store, path);
  if (!executable && executable.error().kind != FailureKind::unsupported) {
    return failure(executable.error());
  }
  if (const std::optional<Reach> reach = reach_of(inspector.loaders, path, arguments, Extent::everything)) {
    if (::access(path.c_str(), X_OK) != 0) {
      return system_failure("cannot execute " + path);
    }
    const bool is_read = !reach->script.empty();
    inspector.add_reach(*reach, is_read ? reach->script : path, is_read ? ClosureKind::modules : ClosureKind::program);
    return std::move(inspector.libraries);
  }
  if (!executable) {
    return failure(FailureKind::unsupported,
                   path + " is a script; use `rankscope -- COMMAND` to check the program that it starts");
  }
  return inspector.add_file(path).map([&] { return std::move(inspector.libraries); });
}

}  // namespace
}  // namespace elf

Result<Libraries> inspect_libraries(const LibraryRequest& request) {
  elf::Inspector inspector(request);
  elf::Root& root = inspector.store.root;
  if (!root.resolve("/").is_directory()) {
    return failure(fmt::format("the root {} is not a directory that can be read", request.root));
  }
  for (const std::string& argument : request.files) {
    const std::string path = elf::path_inside(root, argument);
    if (argument.empty()) {
      return failure("a file's name is empty");
    }
    const auto add_contents = [&](const elf::Contents& contents) { inspector.add_directory(path, contents); };
    const Result<> added = root.resolve(path).is_directory()
                               ? elf::scan_directory(inspector.store, path).map(add_contents)
                               : inspector.add_file(path);
    if (!added) {
      return failure(added.error());
    }
  }
  return std::move(inspector.libraries);
}

std::string find_program(const std::string& name, const Environment& env) {
  const std::string folders = elf::contains(name, "/") ? "" : lookup(env, "PATH").value_or("");
  elf::Root root("");
  for (const std::string_view folder : split(folders, ':')) {
    std::string path = elf::join_path(folder.empty() ? "." : folder, name);
    if (root.resolve(path).is_file() && ::access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return name;
}

Result<> check_program(const std::string& path) {
  elf::Store store("");
  const Result<> checked = store.root.resolve(path).is_directory()
                               ? elf::scan_directory(store, path).map([](const elf::Contents&) {})
                               : elf::check_executable(store, path);
  return checked || checked.error().kind == FailureKind::unsupported ? Result<>() : checked;
}

Libraries inspect_program(const std::string& name, const std::vector<std::string>& arguments, const Environment& env) {
  const LibraryRequest request{.files = {find_program(name, env)}, .env = env};
  const bool is_directory = elf::Root("").resolve(request.files.front()).is_directory();
  Result<Libraries> read = is_directory ? inspect_libraries(request) : elf::inspect_command(request, arguments);
  Libraries libraries = read ? std::move(*read) : Libraries{.app_failure = read.error()};
  libraries.app = name;
  libraries.app_is_directory = is_directory;
  return libraries;
}

std::vector<std::string> loader_variables() {
  std::vector<std::string> names{
      "PATH",          "LD_LIBRARY_PATH", "LD_PRELOAD",    "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES",
      "HOME",          "PYTHONPATH",      "PYTHONHOME",    "PYTHONUSERBASE",  "PYTHONNOUSERSITE",
      "MPI4PY_LIBMPI", "MPI4PY_MPIABI",   "JULIA_PROJECT", "JULIA_LOAD_PATH", "JULIA_DEPOT_PATH"};
  names.insert(names.end(), elf::kept_variables.begin(), elf::kept_variables.end());
  return names;
}

Libraries inspect_mapped(const LibraryRequest& request) {
  elf::Inspector inspector(request);
  Closure closure{.kind = ClosureKind::live};
  for (const std::string& path : request.files) {
    if (!elf::open_input(inspector.store, path)) {
      continue;
    }
    if (closure.loads.empty()) {
      closure.name = path;
      closure.loads.push_back({.object = inspector.object_for(path, path, Use::given)});
    } else {
      const int object = inspector.object_for(std::string(file_name(path)), path, Use::needed);
      closure.loads.push_back({.object = object, .parent = 0, .source = Source::mapped});
    }
  }
  inspector.libraries.closures.push_back(std::move(closure));
  return std::move(inspector.libraries);
}

}  // namespace rankscope::probes
