#include "probes/elf/python_modules.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "probes/elf/bytes.hpp"
#include "probes/elf/inputs.hpp"
#include "probes/process/files.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

bool has_entry(Root& root, const std::string& folder, const std::string& name) {
  return std::ranges::binary_search(root.list(folder), name);
}

}  // namespace

std::string find_extension(Root& root, const std::string& folder, std::string_view name, std::string_view version) {
  std::string digits(version);
  std::erase(digits, '.');
  const std::vector<std::string>& names = root.list(folder);
  for (const std::string& ending : {".cpython-" + digits, std::string(".abi3.so"), std::string(".so")}) {
    const std::string start = std::string(name) + ending;
    const auto found = std::ranges::lower_bound(names, start);
    if (found != names.end() && found->starts_with(start) && found->ends_with(".so")) {
      return join_path(folder, *found);
    }
  }
  return {};
}

std::string package_of(Root& root, std::string_view file) {
  const std::string path = root.absolute(file);
  std::string package;
  for (std::string_view folder = directory_of(path); folder != "/" && !folder.ends_with("-packages");
       folder = directory_of(folder)) {
    if (root.resolve(join_path(folder, "__init__.py")).is_file()) {
      package = folder;
    }
  }
  return package;
}

void ImportWalk::add_script(std::string_view source, const std::string& folder) {
  path_.folders.insert(path_.folders.begin(), folder);
  follow(source, folder, {.needed = true, .own = true});
}

void ImportWalk::add_main_module(const std::string& name) {
  add_script("import " + name, store_.root.absolute("."));
  const Module module = import_module(path_.folders, name, true);
  const std::string file = module.folders.empty() ? module.file : find(module.folders, "__main__").file;
  if (file.ends_with(".py")) {
    pending_.push_front({.file = file, .needed = true, .own = true});
  }
}

void ImportWalk::add_package(const std::string& folder) { reach(join_path(folder, "__init__.py"), true); }

bool ImportWalk::step() {
  if (pending_.empty()) {
    return false;
  }
  const Source source = std::move(pending_.front());
  pending_.pop_front();
  if (const Entry& entry = store_.root.resolve(source.file); entry.is_file()) {
    follow(read_file(store_.root.host_path(entry)).value_or(""), std::string(directory_of(source.file)), source);
  }
  return true;
}

void ImportWalk::read_own_files() {
  do {
    std::erase_if(pending_, [](const Source& source) { return !source.own; });
  } while (step());
}

ImportWalk::Module ImportWalk::find(const std::vector<std::string>& folders, std::string_view name) {
  Root& root = store_.root;
  Module namespace_package;
  for (const std::string& folder : folders) {
    const std::string path = join_path(folder, name);
    const bool is_folder = has_entry(root, folder, std::string(name)) && root.resolve(path).is_directory();
    if (is_folder && has_entry(root, path, "__init__.py")) {
      return {join_path(path, "__init__.py"), {path}};
    }
    if (std::string extension = find_extension(root, folder, name, path_.version); !extension.empty()) {
      return {.file = std::move(extension)};
    }
    if (has_entry(root, folder, fmt::format("{}.py", name))) {
      return {.file = path + ".py"};
    }
    if (is_folder) {
      namespace_package.folders.push_back(path);
    }
  }
  return namespace_package;
}

ImportWalk::Module ImportWalk::import_module(std::vector<std::string> folders, std::string_view dotted,
                                             bool is_needed) {
  Module module{.folders = std::move(folders)};
  for (const std::string_view name : split(dotted, '.')) {
    module = find(module.folders, name);
    if (name == "mpi4py" && module.file.ends_with("/__init__.py")) {
      mpi4py = module.folders.front();
      needs_mpi4py = needs_mpi4py || is_needed;
      return {};
    }
    reach(module.file, is_needed);
  }
  return module;
}

void ImportWalk::reach(const std::string& file, bool is_needed) {
  if (file.empty() ||
      (file.starts_with(path_.standard_library + "/") && !is_installed(file) && !path_.standard_library.empty())) {
    return;
  }
  const auto [slot, fresh] = reached_.try_emplace(file, is_needed);
  if (!fresh && (slot->second || !is_needed)) {
    return;
  }
  slot->second = is_needed;
  if (file.ends_with(".so")) {
    std::erase(optional, file);
    (is_needed ? needed : optional).push_back(file);
  } else {
    pending_.insert(is_needed ? pending_.begin() : pending_.end(), {file, is_needed, !is_installed(file)});
  }
}

void ImportWalk::follow(std::string_view text, const std::string& folder, const Source& source) {
  if (source.own && !contains(source.file, "/torch/distributed/")) {  // `python -m` may run its launcher
    traits.add(text);
  }
  for (Import& statement : imports_in(text)) {
    // Packages often put off the import of mpi4py, since it starts MPI.
    const bool is_put_off = statement.deferred && !source.own;
    if (!is_put_off || statement.module.starts_with("mpi4py")) {
      statement.conditional = statement.conditional || is_put_off;
      follow(statement, folder, source);
    }
  }
}

void ImportWalk::follow(const Import& statement, std::string folder, const Source& source) {
  const bool is_needed = source.needed && !statement.conditional;
  for (int level = 1; level < statement.level; ++level) {
    folder = std::string(directory_of(folder));
  }
  const Module module =
      import_module(statement.level > 0 ? std::vector{folder} : path_.folders, statement.module, is_needed);
  for (const std::string& name : statement.names) {
    import_module(module.folders, name, is_needed);
  }
  if (is_needed && source.own && statement.level == 0) {
    const std::string top = statement.module.substr(0, statement.module.find('.'));
    if (const Module found = find(path_.folders, top); found.file.empty() && found.folders.empty()) {
      not_found.insert(top);
    }
  }
}

}  // namespace rankscope::probes::elf
