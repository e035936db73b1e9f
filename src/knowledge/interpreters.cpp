#include "knowledge/interpreters.hpp"

#include "knowledge/variables.hpp"
#include "rankscope/names.hpp"

namespace rankscope::knowledge {

std::string_view program_stem(std::string_view path) {
  const std::string_view name = file_name(path);
  return name.ends_with(".sh") || name.ends_with(".py") ? name : name.substr(0, name.find_first_of(".0123456789"));
}

Language language_of(std::string_view path) {
  static const std::vector<std::pair<Language, Names>> rows{
      {Language::python, {"python", "python-"}},
      {Language::pypy, {"pypy"}},
      {Language::julia, {"julia", "julia-", "julia-debug", "julialauncher"}},
      {Language::shell, {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish", "env"}},
      {Language::other, {"R", "Rscript", "libR", "java", "octave", "perl", "ruby"}},  // R's other front ends link libR
  };
  for (const auto& [language, stems] : rows) {
    if (std::ranges::count(stems, program_stem(path)) > 0) {
      return language;
    }
  }
  return Language::none;
}

}  // namespace rankscope::knowledge
