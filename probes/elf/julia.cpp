// Which MPI a Julia command reaches through MPI.jl.
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <set>

#include "probes/elf/bytes.hpp"
#include "probes/elf/reach.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

using Words = std::vector<std::string>;
using Node = toml::node_view<const toml::node>;

struct Options {
  std::optional<std::string> project;
  std::string script;
  std::string code;
};

Options options_of(const Words& words) {
  constexpr std::array<std::string_view, 11> valued{"-t", "--threads", "-p", "--procs", "-J",         "--sysimage",
                                                    "-L", "--load",    "-C", "-H",      "--gcthreads"};
  Options options;
  for (auto word = words.begin(); word != words.end() && options.script.empty() && options.code.empty(); ++word) {
    const bool has_next = word + 1 != words.end();
    if (word->starts_with("--project")) {
      options.project = *word == "--project" ? "@." : word->substr(word->find('=') + 1);
    } else if (has_next && (*word == "-e" || *word == "-E" || *word == "--eval")) {
      options.code = *++word;
    } else if (has_next && std::ranges::count(valued, *word) > 0) {
      ++word;
    } else if (!word->starts_with('-')) {
      options.script = *word;
    }
  }
  return options;
}

Words strings_in(Node array) {
  Words words;
  for (std::size_t index = 0; array[index]; ++index) {
    words.push_back(array[index].value_or(std::string()));
  }
  return words;
}

/// The environments on Julia's load path, and the depots that hold their packages.
class Projects {
 public:
  Projects(Store& store, const std::string& julia, const Options& options, const Environment& env) : store_(store) {
    private_libraries = join_path(directory_of(directory_of(store.root.resolve(julia).real_path)), "lib/julia");
    depots_ = entries_of(lookup(env, "JULIA_DEPOT_PATH"), {lookup(env, "HOME").value_or("") + "/.julia"});
    const std::string active = options.project.value_or(lookup(env, "JULIA_PROJECT").value_or(""));
    for (const std::string& entry : entries_of(lookup(env, "JULIA_LOAD_PATH"), {"@", "@v#.#"})) {
      if (const std::string folder = folder_of(entry == "@" ? active : entry, options); !folder.empty()) {
        const std::string versioned = "Manifest-v" + version() + ".toml";
        projects_.push_back({read(folder, {"JuliaLocalPreferences.toml", "LocalPreferences.toml"}),
                             read(folder, {"JuliaProject.toml", "Project.toml"}),
                             read(folder, {versioned, "JuliaManifest.toml", "Manifest.toml"})});
      }
    }
  }

  /// Of MPIPreferences. The first environment that sets or clears it decides.
  Node preference(std::string_view key) const {
    for (const Project& project : projects_) {
      for (const Node table : {project.local["MPIPreferences"], project.own["preferences"]["MPIPreferences"]}) {
        if (table[key] || std::ranges::count(strings_in(table["__clear__"]), key) > 0) {
          return table[key];
        }
      }
    }
    return {};
  }

  /// The packages, and all that they depend on.
  std::set<std::string> with_dependencies(Words pending) const {
    std::set<std::string> packages;
    while (!pending.empty()) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      const Words more = packages.insert(name).second ? dependencies_of(name) : Words();
      pending.insert(pending.end(), more.begin(), more.end());
    }
    return packages;
  }

  bool has_package(const std::string& name) const { return static_cast<bool>(manifest_entry(name)); }

  /// Where the libraries of a JLL package lie. Of the builds that it lists, only this machine's has been fetched.
  std::string library_folder(const std::string& package) const {
    const toml::table artifacts = read(package_folder(package), {"Artifacts.toml"});
    const Node builds = artifacts[package.substr(0, package.rfind("_jll"))];
    for (std::size_t index = 0; builds[index]; ++index) {
      if (const std::string folder = in_depot("artifacts/" + builds[index]["git-tree-sha1"].value_or(std::string("?")));
          !folder.empty()) {
        return join_path(folder, "lib");
      }
    }
    return {};
  }

  std::string private_libraries;

 private:
  struct Project {
    toml::table local, own, manifest;
  };

  /// An empty entry stands for the defaults.
  static Words entries_of(const std::optional<std::string>& list, const Words& defaults) {
    Words entries;
    const std::string text = list.value_or(":");
    for (const std::string_view entry : split(text, ':')) {
      const Words more = entry.empty() ? defaults : Words{std::string(entry)};
      std::ranges::copy_if(more, std::back_inserter(entries),
                           [&](const std::string& one) { return std::ranges::count(entries, one) == 0; });
    }
    return entries;
  }

  /// The first of these files; empty if there is none or it is damaged.
  toml::table read(const std::string& folder, const Words& names) const {
    for (const std::string& name : names) {
      if (const std::string_view text = store_.bytes_of(join_path(folder, name)); !text.empty()) {
        try {
          return toml::parse(text);
        } catch (const toml::parse_error&) {
          return {};
        }
      }
    }
    return {};
  }

  /// "1.10", from the name of Julia's own library, or else from the newest default environment.
  std::string version() const {
    for (const std::string& name : store_.root.list(directory_of(private_libraries))) {
      if (name.starts_with("libjulia.so.") && std::ranges::count(name, '.') == 3) {
        return std::string(number_after(name, ".so."));
      }
    }
    int minor = 0;
    for (const std::string& name : store_.root.list(in_depot("environments"))) {
      minor = std::max(minor, parse_integer(number_after(name, "v1.")).value_or(0));
    }
    return "1." + std::to_string(minor);
  }

  std::string in_depot(const std::string& name) const {
    const auto depot = std::ranges::find_if(
        depots_, [&](const std::string& one) { return store_.root.resolve(join_path(one, name)).is_directory(); });
    return depot == depots_.end() ? "" : join_path(*depot, name);
  }

  std::string nearest_project(const std::string& start) const {
    for (std::string_view folder = start; folder.size() > 1; folder = directory_of(folder)) {
      if (store_.root.resolve(join_path(folder, "Project.toml")).is_file() ||
          store_.root.resolve(join_path(folder, "JuliaProject.toml")).is_file()) {
        return std::string(folder);
      }
    }
    return {};
  }

  std::string folder_of(const std::string& entry, const Options& options) const {
    if (entry == "@." || entry == "@script") {
      return nearest_project(store_.root.absolute(entry == "@." ? "." : options.script));
    }
    if (entry.starts_with('@')) {
      return in_depot("environments/" + (entry == "@v#.#" ? "v" + version() : entry.substr(1)));
    }
    const std::string path = entry.empty() ? "" : store_.root.absolute(entry);
    return path.ends_with(".toml") ? std::string(directory_of(path)) : path;
  }

  Node manifest_entry(const std::string& package) const {
    for (const Project& project : projects_) {
      if (const Node entry = project.manifest["deps"][package][0]) {
        return entry;
      }
    }
    return {};
  }

  Words dependencies_of(const std::string& package) const {
    Words names = strings_in(manifest_entry(package)["deps"]);
    for (const Project& project : projects_) {
      if (const toml::table* const own = project.own["deps"].as_table(); own && project.own["name"] == package) {
        for (const auto& [name, uuid] : *own) {
          names.emplace_back(name.str());
        }
      }
    }
    return names;
  }

  /// A depot holds each version of a package in a folder of its own.
  std::string package_folder(const std::string& package) const {
    const std::string wanted = manifest_entry(package)["version"].value_or(std::string());
    for (const std::string& depot : depots_) {
      const std::string versions = join_path(depot, "packages/" + package);
      for (const std::string& name : store_.root.list(versions)) {
        if (read(join_path(versions, name), {"Project.toml"})["version"] == wanted) {
          return join_path(versions, name);
        }
      }
    }
    return {};
  }

  Store& store_;
  Words depots_;
  std::vector<Project> projects_;
};

/// Adds the packages after `using` and `import`, and follows each `include` of a plain name.
void add_packages(Store& store, std::string_view source, std::string_view folder, std::set<std::string>& files,
                  Words& packages) {
  for (const std::string_view line : split(source, '\n')) {
    for (std::string_view statement : split(line.substr(0, line.find('#')), ';')) {
      statement = trim(statement);
      statement = trim(statement.starts_with('@') ? slice(statement, statement.find(' ')) : statement);
      if (statement.starts_with("using ") || statement.starts_with("import ")) {
        for (const std::string_view name :
             split(slice(statement.substr(0, statement.find(':')), statement.find(' ')), ',')) {
          packages.emplace_back(trim(name).substr(0, trim(name).find_first_of(". ")));
        }
      } else if (statement.starts_with("include(\"")) {
        const std::string_view name = split(statement, '"')[1];
        const std::string file =
            store.root.resolve(name.starts_with('/') ? std::string(name) : join_path(folder, name)).real_path;
        if (files.insert(file).second) {
          add_packages(store, store.bytes_of(file), directory_of(file), files, packages);
        }
      }
    }
  }
}

bool uses_mpi(Store& store, const Options& options, const Projects& projects) {
  const Entry& script = store.root.resolve(options.script);
  if (options.code.empty() && !script.is_file()) {
    return projects.has_package("MPI");
  }
  std::set<std::string> files;
  Words packages;
  add_packages(store, options.code.empty() ? store.open(script).bytes() : options.code,
               options.code.empty() ? directory_of(script.real_path) : ".", files, packages);
  return projects.with_dependencies(packages).contains("MPI");
}

/// As `Libdl.dlopen` finds it, which adds the ending. The name itself if it is not found.
std::string find_library(Process& julia, const std::string& name) {
  for (const std::string& spelling : {name, name + ".so"}) {
    if (const Found found = julia.search(spelling, 0); found.file != nullptr) {
      return found.path;
    }
  }
  return name;
}

}  // namespace

Script julia_script(const Words& arguments) {
  const Options options = options_of(arguments);
  return {options.script, options.code};
}

Reach julia_reach(Loaders& loaders, const Command& command) {
  const Options options = options_of(command.arguments);
  const Projects projects(loaders.store, command.interpreter, options, loaders.env);
  Reach reach{.interpreter = command.interpreter, .library_folders = {projects.private_libraries}};
  if (!uses_mpi(loaders.store, options, projects)) {
    return reach;
  }
  const std::optional<std::string> preload_switch = projects.preference("preloads_env_switch").value<std::string>();
  if (!preload_switch || lookup(loaders.env, *preload_switch) == "1") {
    reach.mpi = strings_in(projects.preference("preloads"));
  }
  if (const std::string binary = projects.preference("binary").value_or(std::string("MPICH_jll")); binary == "system") {
    reach.mpi.push_back(projects.preference("libmpi").value_or(std::string("libmpi")));
  } else if (const std::string folder = projects.library_folder(binary); folder.empty()) {
    reach.not_found.push_back(binary);
    reach.mpi.clear();
  } else {
    const std::string trampoline = binary == "MPItrampoline_jll" ? "trampoline" : "";
    reach.mpi.push_back(join_path(folder, "libmpi" + (binary == "MPIABI_jll" ? "_abi" : trampoline)));
    for (const std::string& package : projects.with_dependencies({binary})) {
      reach.library_folders.push_back(projects.library_folder(package));
    }
    std::erase(reach.library_folders, "");
  }
  Process julia = loaders.start(command.interpreter);
  for (std::string& name : reach.mpi) {
    name = find_library(julia, name);
  }
  reach.needed = reach.mpi;
  return reach;
}

}  // namespace rankscope::probes::elf
