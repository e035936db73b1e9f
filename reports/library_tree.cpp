#include "reports/library_tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "knowledge/mpis.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"
#include "reports/phrases.hpp"

namespace rankscope::reports {
namespace {

constexpr std::size_t most_full_trees = 8;
constexpr std::ptrdiff_t most_tree_lines = 20;

std::string describe(const Component& component) {
  std::string text = product_name(component);
  text += component.stub ? ", a stub" : "";
  text += component.built_in ? ", linked in" : "";
  std::vector<std::string> vendors;
  vendors.reserve(component.gpus.size());
  for (const Vendor vendor : component.gpus) {
    vendors.emplace_back(name_of(vendor));
  }
  if (!vendors.empty()) {
    text += ", GPU support: " + join(vendors, ", ");
  } else if (component.role == Role::ucx || component.role == Role::libfabric ||
             (component.role == Role::mpi && !knowledge::needs_gtl(component.family))) {
    text += ", no GPU support found";
  }
  if (component.role == Role::opencl) {
    return text + "; platforms: " + (component.plugins.empty() ? "none installed" : join(component.plugins, ", "));
  }
  return component.plugins.empty() ? text : text + "; plug-ins: " + join(component.plugins, ", ");
}

std::vector<std::string> details_of(const Library& library, const Load& load) {
  std::vector<std::string> details;
  details.reserve(library.components.size());
  for (const Component& component : library.components) {
    details.push_back(describe(component));
  }
  std::map<OffloadModel, std::vector<std::string>> targets;
  for (const DeviceCode& code : library.device_code) {
    targets[code.model].push_back(code.target.empty() ? "unknown targets" : code.target);
  }
  for (const auto& [model, names] : targets) {
    details.push_back(fmt::format("{} device code: {}", name_of(model), join(names, ", ")));
  }
  for (const SearchPlace& place : load.sought) {
    details.push_back("tried " + place_name(place));
  }
  if (!load.obstacle.empty()) {
    details.push_back(load.obstacle);
  }
  return details;
}

bool is_from_system(const Library& library, const Load& load) {
  const bool in_system_folder = library.real_path.starts_with("/usr/lib") || library.real_path.starts_with("/lib");
  return load.source == Source::cache || load.source == Source::default_path || load.source == Source::interpreter ||
         (load.source == Source::mapped && in_system_folder);
}

bool is_notable(const Library& library) {
  return !library.path || !library.components.empty() || !library.device_code.empty();
}

/// A path that runs through `$ORIGIN/..` is hard to read.
std::string path_to_show(const Library& library) {
  const std::string path = library.path.value_or("");
  if (library.use == Use::given || path == library.name) {
    return {};
  }
  return path.find("/.") == std::string::npos ? path : library.real_path;
}

LibraryTree tree_of(const Libraries& libraries, const Closure& closure, bool all) {
  const bool brief = closure.kind == ClosureKind::modules || libraries.closures.size() > most_full_trees;
  LibraryTree tree;
  // Children follow their parents, so going backwards settles each load before its parent.
  std::vector<std::vector<int>> children(closure.loads.size());
  struct Pending {
    int load = 0;
    int depth = 0;
    bool last = true;
  };
  std::vector<Pending> stack;
  for (int index = std::ssize(closure.loads) - 1; index >= 0; --index) {
    const Load& load = closure.loads[index];
    const Library& library = libraries.objects[load.object];
    if (!all && index > 0 && children[index].empty() && !is_notable(library) &&
        (brief || is_from_system(library, load))) {
      ++tree.hidden;
    } else if (load.parent) {
      children[*load.parent].push_back(index);
    } else {
      stack.push_back({.load = index});
    }
  }
  while (!stack.empty()) {
    const auto [index, depth, last] = stack.back();
    stack.pop_back();
    const Load& load = closure.loads[index];
    const Library& library = libraries.objects[load.object];
    tree.rows.push_back({.depth = depth,
                         .last = last,
                         .missing = !library.path,
                         .name = library.name,
                         .path = path_to_show(library),
                         .source = library.path && load.parent ? std::string(name_of(load.source)) : "",
                         .details = details_of(library, load)});
    for (const int child : children[index]) {
      stack.push_back({child, depth + 1, child == children[index].front()});
    }
  }
  return tree;
}

std::string describe(const OpenClDevice& device) {
  return device.wavefront_width ? fmt::format("{} ({}-wide wavefronts)", device.name, *device.wavefront_width)
                                : device.name;
}

std::string text_of(const LibraryTree& tree) {
  std::string text;
  std::string trunk;  // four columns for each level above the row
  for (const LibraryRow& row : tree.rows) {
    trunk.resize(4 * std::max(row.depth - 1, 0));
    text += trunk;
    if (row.depth > 0) {
      text += row.last ? "`-- " : "|-- ";
      trunk += row.last ? "    " : "|   ";
    }
    text += printable(row.name + (row.path.empty() ? "" : " => " + row.path));
    text += row.missing ? " => not found" : "";
    text += row.source.empty() ? "\n" : " [" + row.source + "]\n";
    for (const std::string& detail : row.details) {
      text += trunk + "  " + printable(detail) + "\n";
    }
  }
  return text;
}

bool is_directory_or_script(const Libraries& libraries) {
  return libraries.closures.size() > most_full_trees ||
         std::ranges::count(libraries.closures, ClosureKind::modules, &Closure::kind) > 0;
}

/// Each piece of software once, in place of trees that would fill screens.
std::string summary_of(const Libraries& libraries) {
  std::vector<Component> components;
  std::size_t files = 0;
  std::vector<std::string> with_kernels;
  std::set<std::string> seen;
  for (const Library& library : libraries.objects) {
    if (library.path && library.use != Use::opened && seen.insert(library.real_path).second) {
      ++files;
      components.insert(components.end(), library.components.begin(), library.components.end());
      if (!library.device_code.empty()) {
        with_kernels.emplace_back(file_name(library.name));
      }
    }
  }
  std::set<std::string> lines;
  for (Component& component : without_private_runtimes(std::move(components))) {
    component.plugins.resize(component.role == Role::opencl ? component.plugins.size() : 0);
    lines.insert("  " + printable(describe(component)) + '\n');
  }
  if (!with_kernels.empty()) {
    lines.insert(fmt::format("  device code in {}{}\n", printable(with_kernels.front()),
                             with_kernels.size() > 1 ? " and " + counted(with_kernels.size() - 1, "other file") : ""));
  }
  return fmt::format("{} can be reached{}\n{}(trees hidden; --all shows them)\n", counted(files, "file"),
                     lines.empty() ? "" : ", with:", join({lines.begin(), lines.end()}, ""));
}

}  // namespace

std::vector<Component> without_private_runtimes(std::vector<Component> components) {
  bool has_runtime = std::ranges::any_of(
      components, [](const Component& one) { return one.role == Role::cuda_runtime && !one.built_in; });
  std::erase_if(components, [&](const Component& one) { return one.built_in && std::exchange(has_runtime, true); });
  return components;
}

std::vector<LibraryTree> library_trees(const Libraries& libraries, bool all) {
  std::vector<LibraryTree> trees;
  if (is_consistent(libraries)) {
    for (const Closure& closure : libraries.closures) {
      trees.push_back(tree_of(libraries, closure, all));
    }
  }
  return trees;
}

std::vector<std::string> runtime_answers(const Libraries& libraries) {
  std::vector<std::string> lines;
  lines.reserve(libraries.trials.size());
  for (const RuntimeTrial& trial : libraries.trials) {
    const std::string answer = trial.status.value_or(0) == 0 ? "answers" : trial.detail;
    lines.push_back(trial.library + ": " + (trial.status ? answer : trial.status.reason()));
  }
  if (!libraries.opencl) {
    return lines;
  }
  for (const OpenClPlatform& platform : *libraries.opencl) {
    std::vector<std::string> devices;
    devices.reserve(platform.devices.size());
    for (const OpenClDevice& device : platform.devices) {
      devices.push_back(describe(device));
    }
    lines.push_back(
        fmt::format("OpenCL platform {}: {}", platform.name, devices.empty() ? "no device" : join(devices, ", ")));
  }
  return lines;
}

std::string library_text(const Libraries& libraries, bool all) {
  const std::vector<LibraryTree> trees = library_trees(libraries, all);
  std::string text;
  std::size_t plain_files = 0;
  bool hides = false;
  for (const LibraryTree& tree : trees) {
    hides = hides || tree.hidden > 0;
    if (!all && trees.size() > 1 && tree.rows.size() == 1 && tree.rows.front().details.empty()) {
      ++plain_files;
    } else {
      text += text_of(tree);
    }
  }
  if (!all && is_directory_or_script(libraries) && std::ranges::count(text, '\n') > most_tree_lines) {
    return summary_of(libraries);
  }
  if (plain_files > 0) {
    text += fmt::format("({} with nothing notable hidden; --all shows everything)\n", counted(plain_files, "file"));
  } else if (hides) {
    text += "(ordinary libraries hidden; --all shows them)\n";
  }
  return text;
}

std::string library_text(const Snapshot& snapshot) {
  std::string text;
  const std::vector<LibraryGroup> groups = group_by_libraries(snapshot);
  for (const LibraryGroup& group : groups) {
    const Fact<Libraries>& libraries = snapshot.libraries.at(group.index);
    if (!libraries || libraries->closures.empty()) {
      continue;
    }
    if (groups.size() > 1) {
      text += printable(fmt::format("on {}{}:", format_hosts(analysis::hosts_of(snapshot, group.nodes)),
                                    local_ranks_suffix(group))) +
              '\n';
    }
    text += library_text(*libraries, false);
  }
  return text;
}

}  // namespace rankscope::reports
