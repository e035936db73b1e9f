#include "probes/elf/script.hpp"

#include <algorithm>

#include "knowledge/interpreters.hpp"
#include "probes/elf/bytes.hpp"
#include "probes/elf/inputs.hpp"
#include "probes/elf/inspect.hpp"
#include "probes/elf/reach.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {

using knowledge::Language;
using knowledge::language_of;

namespace elf {
namespace {

/// The words of a `#!` line, without `env` and its own arguments.
std::vector<std::string> interpreter_line(std::string_view script) {
  constexpr std::size_t longest_line = 256;  // as in Linux
  std::vector<std::string> words;
  const std::string_view line = script.substr(0, std::min(script.find('\n'), longest_line));
  for (const std::string_view word : split(line.starts_with("#!") ? line.substr(2) : "", ' ')) {
    const bool is_env = file_name(word) == "env" || word.starts_with('-') || contains(word, "=");
    if (!trim(word).empty() && !(words.empty() && is_env)) {
      words.emplace_back(trim(word));
    }
  }
  return words;
}

Command command_of(Loaders& loaders, const std::string& program, const std::vector<std::string>& arguments) {
  const std::vector<std::string> line = interpreter_line(loaders.store.bytes_of(program));
  if (line.empty()) {
    return {program, arguments};
  }
  Command command{find_program(line.front(), loaders.env), {line.begin() + 1, line.end()}};
  command.arguments.push_back(program);
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return command;
}

/// The first library that the process lacks and one of the folders holds, other than those that are known.
std::string next_preload(Root& root, const Process& process, const std::vector<std::string>& folders,
                         const std::vector<std::string>& known) {
  for (const Member& member : process.members()) {
    for (const std::string& folder : folders) {
      std::string path = join_path(folder, member.name);
      if (member.file == nullptr && root.resolve(path).is_file() && std::ranges::count(known, path) == 0) {
        return path;
      }
    }
  }
  return {};
}

}  // namespace

std::optional<Reach> reach_of(Loaders& loaders, const std::string& program, const std::vector<std::string>& arguments,
                              Extent extent) {
  const Command command = command_of(loaders, program, arguments);
  if (!open_input(loaders.store, command.interpreter)) {
    return std::nullopt;
  }
  const Language language = language_of(loaders.store.root.resolve(command.interpreter).real_path);
  if (language == Language::python || language_of(command.interpreter) == Language::python) {
    return python_reach(loaders, command, extent);
  }
  if (language != Language::julia) {
    return std::nullopt;
  }
  return extent == Extent::own_files ? Reach{.interpreter = command.interpreter} : julia_reach(loaders, command);
}

std::vector<std::string> with_preloads(Loaders& loaders, const Reach& reach, std::vector<std::string> files) {
  while (!reach.library_folders.empty()) {
    const Process process = loaders.start(reach.interpreter, files);
    std::string preload = next_preload(loaders.store.root, process, reach.library_folders, files);
    if (preload.empty()) {
      break;
    }
    files.insert(files.begin(), std::move(preload));
  }
  return files;
}

}  // namespace elf

std::vector<std::string> arguments_naming_script(const std::string& program, std::vector<std::string> arguments) {
  const auto script = std::ranges::find_if(
      arguments, [](const std::string& word) { return word.ends_with(".py") || word.ends_with(".jl"); });
  if (script != arguments.end()) {
    arguments.erase(script + 1, arguments.end());
  } else if (language_of(program) != Language::python && language_of(program) != Language::julia) {
    arguments.clear();
  }
  return arguments;
}

}  // namespace rankscope::probes
