#include "probes/elf/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "probes/elf/bytes.hpp"
#include "rankscope/names.hpp"

namespace rankscope::probes::elf {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_entries = 5'000'000;
constexpr std::size_t most_files = 50'000;  // each is one mapping, of which Linux allows 65,530

bool is_script(std::string_view bytes, std::string_view path) {
  return bytes.starts_with("#!") || bytes.starts_with("\xef\xbb\xbf#!") || path.ends_with(".py") ||
         path.ends_with(".sh") || path.ends_with(".jl");
}

std::string advice_for_script(std::string_view bytes, std::string_view path) {
  const bool python = path.ends_with(".py") || contains(bytes.substr(0, bytes.find('\n')), "python");
  return python ? "pass its Python environment's directory instead, or use `rankscope watch --pid` while it runs"
                : "pass the compiled program that it starts instead, or use `rankscope watch --pid` while it runs";
}

/// PREFIX/bin/python3.12 for a module below PREFIX/lib/python3.12.
std::string interpreter_of(Store& store, std::string_view module) {
  for (std::string_view folder = directory_of(module); folder != "/"; folder = directory_of(folder)) {
    if (file_name(folder).starts_with("python3") && file_name(directory_of(folder)).starts_with("lib")) {
      const std::string bin = join_path(directory_of(directory_of(folder)), "bin");
      for (const std::string& program : {join_path(bin, file_name(folder)), join_path(bin, "python3")}) {
        if (open_input(store, program)) {
          return program;
        }
      }
    }
  }
  return {};
}

/// The path from the innermost conda or virtual environment that lies in the directory, or is it. Empty outside one.
std::string_view path_in_environment(Root& root, std::string_view directory, std::string_view path) {
  const std::size_t top = join_path(directory, "").size() - 1;
  for (auto slash = path.rfind('/'); slash != std::string_view::npos && slash >= top;
       slash = path.substr(0, slash).rfind('/')) {
    const std::string_view folder = path.substr(0, slash + 1);
    if (root.resolve(join_path(folder, "conda-meta")).is_directory() ||
        root.resolve(join_path(folder, "pyvenv.cfg")).is_file()) {
      return path.substr(slash + 1);
    }
  }
  return {};
}

/// GROMACS has a folder such as `bin.AVX2_256` for each kind of processor.
void set_bundled_files_aside(Root& root, const std::string& directory, Contents& contents) {
  const auto is_bundled = [&](const std::string& path) {
    const std::string_view inner = path_in_environment(root, directory, path);
    return inner.empty() ? is_installed(path) && !contents.modules.empty()
                         : !inner.starts_with("bin/") && !inner.starts_with("bin.");
  };
  if (contents.modules.empty() && std::ranges::all_of(contents.programs, is_bundled)) {
    return;  // then they are all that there is to judge
  }
  std::ranges::copy_if(contents.programs, std::back_inserter(contents.tools), is_bundled);
  std::erase_if(contents.programs, is_bundled);
  std::erase_if(contents.libraries, is_bundled);
  // A tool may bring modules of its own, which lie on no interpreter's path.
  const auto is_stray = [&](const std::string& path) { return !is_installed(path) && is_bundled(path); };
  std::vector<std::string>& modules = contents.modules[""];
  std::ranges::copy_if(modules, std::back_inserter(contents.tools), is_stray);
  std::erase_if(modules, is_stray);
  std::erase_if(contents.modules, [](const auto& group) { return group.second.empty(); });
}

/// Leaves out data, scripts, object files, and code for GPUs or processors that are not read.
Result<> sort_in(Store& store, const std::string& path, const File& file, Contents& contents) {
  const std::optional<Machine> machine = machine_of(file.bytes());
  if (!file.readable()) {
    contents.unreadable.push_back(path);
  } else if (machine ? target_of(*machine) != nullptr : file.bytes().starts_with("\177ELF")) {
    if (const Result<const File*> opened = open_input(store, path); !opened) {
      return failure(opened.error());
    }
    if (file.elf()->kind == FileKind::program) {
      contents.programs.push_back(path);
    } else if (is_python_module(file, path)) {
      contents.modules[interpreter_of(store, store.root.absolute(path))].push_back(path);
    } else if (file.elf()->kind == FileKind::library) {
      contents.libraries.push_back(path);
    }
  }
  return {};
}

/// The paths below a directory that could be programs or libraries, sorted.
Result<std::set<std::string>> candidates_in(Root& root, const std::string& directory, Contents& contents) {
  std::set<std::string> paths;
  std::size_t entries = 0;
  for (std::vector<std::string> pending{directory}; !pending.empty();) {
    const std::string folder = std::move(pending.back());
    pending.pop_back();
    std::error_code error;
    for (fs::directory_iterator entry(root.host_path(root.resolve(folder)), error);
         !error && entry != fs::directory_iterator(); entry.increment(error)) {
      std::string path = join_path(folder, entry->path().filename().string());
      std::error_code gone;
      const fs::file_status status = entry->symlink_status(gone);
      if (fs::is_directory(status)) {
        pending.push_back(std::move(path));
      } else if (contains(file_name(path), ".so") ||
                 (status.permissions() & fs::perms::owner_exec) != fs::perms::none) {
        paths.insert(std::move(path));
      }
      if (++entries > most_entries || paths.size() > most_files) {
        return failure(fmt::format("{} holds more than the limit of {} entries or {} programs and libraries", directory,
                                   most_entries, most_files));
      }
    }
    if (error) {
      contents.unreadable.push_back(folder);
    }
  }
  return paths;
}

}  // namespace

std::string path_inside(const Root& root, const std::string& argument) {
  if (root.directory().empty()) {
    return argument;
  }
  // The shortest start of the path that is the root's directory, under whatever name.
  std::error_code missing;
  for (auto end = argument.find('/');; end = argument.find('/', end + 1)) {
    if (fs::equivalent(end == 0 ? "/" : argument.substr(0, end), root.directory(), missing)) {
      return root.absolute(slice(argument, end));
    }
    if (end == std::string::npos) {
      return root.absolute(argument);
    }
  }
}

Result<const File*> open_input(Store& store, const std::string& path) {
  const Entry& entry = store.root.resolve(path);
  const std::string name =
      store.root.directory().empty() ? path : fmt::format("{} in {}", path, store.root.directory());
  if (entry.error != 0) {
    return failure(fmt::format("cannot read {}: {}", name, std::strerror(entry.error)));
  }
  const File& file = store.open(entry);
  if (!file.elf() && is_script(file.bytes(), path)) {
    return failure(FailureKind::unsupported,
                   fmt::format("{} is a script; {}", name, advice_for_script(file.bytes(), path)));
  }
  if (!file.elf()) {
    return failure(fmt::format("{} {}", name, file.elf().error().text));
  }
  if (file.elf()->sections_cut) {
    return failure(fmt::format("{} is truncated: its sections end after its {} bytes", name, file.bytes().size()));
  }
  return &file;
}

bool is_installed(std::string_view path) { return contains(path, "-packages/"); }

bool is_python_module(const File& file, std::string_view path) {
  const std::string_view name = file_name(path);
  const bool in_package = is_installed(path) && name.ends_with(".so") && !name.starts_with("lib");
  return file.elf()->kind == FileKind::library &&
         (in_package || contains(name, ".cpython-") || contains(name, ".abi3.") ||
          file.elf()->defines(fmt::format("PyInit_{}", name.substr(0, name.find('.')))));
}

Result<Contents> scan_directory(Store& store, const std::string& directory) {
  Contents contents;
  const Result<std::set<std::string>> paths = candidates_in(store.root, directory, contents);
  if (!paths) {
    return failure(paths.error());
  }
  std::set<const File*> seen;
  for (const std::string& path : *paths) {
    const Entry& entry = store.root.resolve(path);
    if (!entry.is_file() || !seen.insert(&store.open(entry)).second) {
      continue;
    }
    if (const Result<> sorted = sort_in(store, path, store.open(entry), contents); !sorted) {
      return failure(sorted.error());
    }
  }
  if (contents.programs.empty() && contents.modules.empty() && contents.libraries.empty()) {
    return failure(fmt::format("{} holds no program or shared library that can be read", directory));
  }
  set_bundled_files_aside(store.root, directory, contents);
  return contents;
}

}  // namespace rankscope::probes::elf
