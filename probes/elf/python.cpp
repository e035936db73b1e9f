// What a Python command, or a directory of Python packages, reaches.
#include <algorithm>
#include <array>

#include "probes/elf/bytes.hpp"
#include "probes/elf/identify.hpp"
#include "probes/elf/inputs.hpp"
#include "probes/elf/mpi4py.hpp"
#include "probes/elf/python_modules.hpp"
#include "probes/elf/reach.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

using Words = std::vector<std::string>;

/// What a command line has Python run.
struct Main {
  enum class Kind { none, file, module, code } kind = Kind::none;
  std::string text;
  std::string options;  ///< their letters
  Words arguments;
};

Main main_of(const Words& words) {
  Main main;
  for (auto word = words.begin(); word != words.end() && *word != "-"; ++word) {
    if (!word->starts_with('-')) {
      return {Main::Kind::file, *word, main.options, {word + 1, words.end()}};
    }
    if (word->starts_with("--")) {
      continue;
    }
    const std::size_t valued = word->find_first_of("cmWX");
    main.options += word->substr(0, valued);
    const char letter = read_at<char>(*word, valued);
    if (letter == '\0' || (valued + 1 == word->size() && word + 1 == words.end())) {
      continue;
    }
    const std::string value = valued + 1 < word->size() ? word->substr(valued + 1) : *++word;
    if (letter == 'c' || letter == 'm') {
      return {letter == 'c' ? Main::Kind::code : Main::Kind::module, value, main.options, {word + 1, words.end()}};
    }
  }
  return main;
}

/// What a launcher or profiler written in Python goes on to run. Its own options differ, so only the form tells.
Main run_by(const Main& runner) {
  constexpr std::array<std::string_view, 9> runners{"mpi4py",
                                                    "mpi4py.run",
                                                    "mpi4py.futures",
                                                    "torch.distributed.run",
                                                    "torch.distributed.launch",
                                                    "torchrun",
                                                    "cProfile",
                                                    "profile",
                                                    "pdb"};
  const auto start = std::ranges::find_if(
      runner.arguments, [](const std::string& word) { return word == "-m" || word == "-c" || word.ends_with(".py"); });
  return std::ranges::count(runners, file_name(runner.text)) > 0 ? main_of({start, runner.arguments.end()}) : Main();
}

/// torchrun's `--nproc-per-node`. Its words "gpu" and "auto" count as 0.
std::optional<int> workers_of(const Main& runner) {
  const std::string_view name = file_name(runner.text);
  if (name != "torchrun" && !name.starts_with("torch.distributed.")) {
    return std::nullopt;
  }
  for (auto word = runner.arguments.begin(); word != runner.arguments.end() && !word->ends_with(".py"); ++word) {
    const std::size_t equals = word->find('=');
    if (word->starts_with("--nproc") && (equals != std::string::npos || word + 1 != runner.arguments.end())) {
      return std::max(0, parse_integer(equals == std::string::npos ? word[1] : word->substr(equals + 1)).value_or(0));
    }
  }
  return 1;
}

void add_main(Store& store, const Main& main, ImportWalk& walk, Reach& reach) {
  if (main.kind == Main::Kind::module) {
    walk.add_main_module(main.text);
  } else if (main.kind == Main::Kind::code) {
    walk.add_script(main.text, store.root.absolute("."));
  } else {
    const bool is_folder = store.root.resolve(main.text).is_directory();
    const Entry& file = store.root.resolve(is_folder ? join_path(main.text, "__main__.py") : main.text);
    if (!file.is_file() || !store.open(file).readable() || contains(store.open(file).bytes(), {"\0", 1})) {
      reach.not_found.push_back(main.text);
    } else {
      walk.add_script(store.open(file).bytes(), std::string(directory_of(file.real_path)));
    }
  }
}

/// A module that is built in has its name among the constants of the interpreter or its library.
bool is_built_in(const Process& interpreter, const std::string& module) {
  return std::ranges::any_of(interpreter.members(), [&](const Member& member) {
    return member.file != nullptr && contains(file_name(member.path), "python") &&
           contains(member.file->constants(), module + '\0');
  });
}

/// NVIDIA's wheels lie in `nvidia/NAME/lib`, from where PyTorch, JAX and CuPy open them by path.
Words nvidia_folders(Root& root, const Words& site_folders) {
  Words folders;
  for (const std::string& site : site_folders) {
    for (const std::string& name : root.list(join_path(site, "nvidia"))) {
      folders.push_back(join_path(site, "nvidia/" + name + "/lib"));
    }
  }
  return folders;
}

/// A module such as petsc4py's links MPI itself.
Words first_with_mpi(Process& interpreter, const Words& modules) {
  for (const std::string& module : modules) {
    const std::ptrdiff_t known = std::ssize(interpreter.members());
    interpreter.open(module);
    if (std::any_of(interpreter.members().begin() + known, interpreter.members().end(), [](const Member& member) {
          return member.file != nullptr && identify_mpi(*member.file, member.path);
        })) {
      return {module};
    }
  }
  return {};
}

/// What a compiled module imports cannot be read, so the other modules of its package may be reached too.
void add_other_modules(Store& store, Reach& reach) {
  std::set<std::string> packages;
  for (const Words* modules : {&reach.needed, &reach.optional}) {
    for (const std::string& module : *modules) {
      packages.insert(is_installed(module) ? package_of(store.root, module) : "");
    }
  }
  packages.erase("");
  for (const std::string& package : packages) {
    for (const auto& [interpreter, modules] : scan_directory(store, package).value_or(Contents()).modules) {
      reach.optional.insert(reach.optional.end(), modules.begin(), modules.end());
    }
  }
}

void prepend(Words& words, const Words& first) { words.insert(words.begin(), first.begin(), first.end()); }

}  // namespace

Script python_script(const Words& arguments) {
  const Main main = main_of(arguments);
  return main.kind == Main::Kind::code ? Script{.code = main.text} : Script{.name = main.text};
}

Reach python_reach(Loaders& loaders, const Command& command, Extent extent) {
  Store& store = loaders.store;
  const Main main = main_of(command.arguments);
  const PythonPath path = python_path(store, command.interpreter, main.options, loaders.env);
  Reach reach{.interpreter = command.interpreter, .library_folders = nvidia_folders(store.root, path.folders)};
  ImportWalk walk(store, path);
  for (Main next = main; next.kind != Main::Kind::none; next = run_by(next)) {
    add_main(store, next, walk, reach);
    reach.script = next.kind == Main::Kind::code ? command.interpreter + " -c" : next.text;
  }
  reach.workers = workers_of(main);
  if (extent == Extent::own_files) {
    walk.read_own_files();
    reach.traits = walk.traits;
    return reach;
  }
  if (reach.script.empty() || !reach.not_found.empty()) {
    walk.add_script("try: import mpi4py", "/");
  }
  while ((extent != Extent::mpi || walk.mpi4py.empty()) && walk.step()) {
  }
  reach.needed = walk.needed;
  reach.optional = walk.optional;
  reach.needs_mpi4py = walk.needs_mpi4py;
  if (extent == Extent::imports) {
    return reach;
  }
  Process interpreter = loaders.start(command.interpreter);
  if (extent == Extent::everything) {
    add_other_modules(store, reach);
    std::ranges::copy_if(walk.not_found, std::back_inserter(reach.not_found),
                         [&](const std::string& module) { return !is_built_in(interpreter, module); });
  }
  if (walk.mpi4py.empty()) {
    reach.mpi = first_with_mpi(interpreter, walk.needed);
  } else {
    reach.mpi = mpi4py_files(store, interpreter, path, walk.mpi4py, loaders.env);
    prepend(walk.needs_mpi4py || reach.script.empty() ? reach.needed : reach.optional, reach.mpi);
  }
  return reach;
}

Reach reach_of_modules(Loaders& loaders, const std::string& interpreter, const Words& modules) {
  Root& root = loaders.store.root;
  Reach reach{.interpreter = interpreter.empty() ? modules.front() : interpreter};
  PythonPath path = interpreter.empty() ? PythonPath() : python_path(loaders.store, interpreter, "E", loaders.env);
  std::set<std::string> packages;
  for (const std::string& module : modules) {
    const std::string package = package_of(root, module);
    const std::string_view folder = file_name(directory_of(module));
    if (!package.empty() && packages.insert(package).second) {
      prepend(path.folders, {std::string(directory_of(package))});
    }
    if (file_name(package) != "mpi4py") {
      (package.empty() && folder != "lib" && folder != "lib-dynload" ? reach.needed : reach.optional).push_back(module);
    }
  }
  std::set<std::string> seen;
  std::erase_if(path.folders, [&](const std::string& folder) { return !seen.insert(folder).second; });
  reach.library_folders = nvidia_folders(root, path.folders);

  ImportWalk walk(loaders.store, path);
  for (const std::string& package : packages) {
    if (file_name(package) == "mpi4py") {
      Process process = loaders.start(reach.interpreter);
      reach.mpi = mpi4py_files(loaders.store, process, path, package, loaders.env);
    } else {
      walk.add_package(package);
    }
  }
  while (walk.step()) {
  }
  prepend(reach.needed, walk.needed);
  prepend(reach.needed, reach.mpi);
  // Without an interpreter the first module stands in for it, so that must not be one that the job can do without.
  if (interpreter.empty() && !reach.needed.empty() && open_input(loaders.store, reach.needed.front())) {
    reach.interpreter = reach.needed.front();
  }
  return reach;
}

}  // namespace rankscope::probes::elf
