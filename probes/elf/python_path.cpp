#include "probes/elf/python_path.hpp"

#include <algorithm>

#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

/// The value of "key = value" in a pyvenv.cfg.
std::string setting_of(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (const std::size_t equals = line.find('='); trim(line.substr(0, equals)) == key) {
      return std::string(trim(line.substr(equals + 1)));
    }
  }
  return {};
}

std::string prefix_of(std::string_view program) { return std::string(directory_of(directory_of(program))); }

/// From the interpreter's name, or else from the folder of modules below the prefix.
std::string version_of(Root& root, std::string_view real_path, const std::string& prefix) {
  std::vector<std::string> names = root.list(join_path(prefix, "lib"));
  names.insert(names.begin(), std::string(file_name(real_path)));
  const auto versioned = std::ranges::find_if(names, [](const auto& name) { return name.starts_with("python3."); });
  return versioned == names.end() ? "" : versioned->substr(std::string_view("python").size());
}

/// Each line of a `.pth` file that names a folder adds it.
void add_site_folder(Store& store, const std::string& folder, PythonPath& path) {
  path.folders.push_back(folder);
  for (const std::string& name : store.root.list(folder)) {
    for (const std::string_view line :
         split(name.ends_with(".pth") ? store.bytes_of(join_path(folder, name)) : "", '\n')) {
      if (!trim(line).empty()) {
        path.folders.push_back(line.starts_with('/') ? std::string(trim(line)) : join_path(folder, trim(line)));
      }
    }
  }
}

/// Debian has `dist-packages`, and Red Hat has `lib64` and `local`.
void add_prefix(Store& store, const std::string& prefix, PythonPath& path) {
  const std::string python = "python" + path.version;
  path.prefixes.push_back(prefix);
  for (const std::string& folder : {"local/lib/" + python + "/dist-packages",
                                    "local/lib64/" + python + "/site-packages", "lib/" + python + "/site-packages",
                                    "lib64/" + python + "/site-packages", std::string("lib/python3/dist-packages")}) {
    add_site_folder(store, join_path(prefix, folder), path);
  }
}

void add_standard_library(Root& root, const std::string& prefix, PythonPath& path) {
  const std::string wide = join_path(prefix, "lib64/python" + path.version);
  path.standard_library =
      root.resolve(join_path(wide, "os.py")).is_file() ? wide : join_path(prefix, "lib/python" + path.version);
  path.folders.push_back(path.standard_library);
  path.folders.push_back(join_path(path.standard_library, "lib-dynload"));
}

}  // namespace

PythonPath python_path(Store& store, const std::string& interpreter, std::string_view options, const Environment& env) {
  Root& root = store.root;
  const auto variable = [&](std::string_view name) {
    return options.find_first_of("EI") == std::string_view::npos ? lookup(env, name).value_or("") : "";
  };
  const std::string real_path = root.resolve(interpreter).real_path;
  const std::string venv = root.resolve(join_path(directory_of(root.absolute(interpreter)), "..")).real_path;
  const std::string_view settings = store.bytes_of(join_path(venv, "pyvenv.cfg"));
  std::string base = variable("PYTHONHOME");
  if (const std::string home = setting_of(settings, "home"); base.empty()) {
    const bool is_copy = !home.empty() && prefix_of(real_path) == venv;
    base = is_copy ? std::string(directory_of(home)) : prefix_of(real_path);
  }

  PythonPath path{.version = version_of(root, real_path, settings.empty() ? base : venv)};
  const std::string own_folders = variable("PYTHONPATH");
  for (const std::string_view folder : split(own_folders, ':')) {
    path.folders.push_back(root.absolute(folder));
  }
  add_standard_library(root, base, path);
  if (!settings.empty()) {
    add_prefix(store, venv, path);
  }
  if (settings.empty() || lower_case(setting_of(settings, "include-system-site-packages")) == "true") {
    if (options.find_first_of("sI") == std::string_view::npos && variable("PYTHONNOUSERSITE").empty()) {
      add_prefix(store, lookup(env, "PYTHONUSERBASE").value_or(lookup(env, "HOME").value_or("") + "/.local"), path);
    }
    add_prefix(store, base, path);
  }
  std::erase_if(path.folders, [&](const std::string& folder) { return !root.resolve(folder).is_directory(); });
  return path;
}

}  // namespace rankscope::probes::elf
