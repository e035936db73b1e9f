#include "plan/user_line.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "rankscope/names.hpp"

namespace rankscope::plan {
namespace {

using Words = std::vector<std::string>;

/// The variable that is to hold a withheld value: it is named after the variable or option that the text ends in.
std::string name_after(std::string text) {
  text.erase(text.find_last_not_of("= ") + 1);
  std::ranges::replace(text, '-', '_');
  const auto is_in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  text.erase(text.begin(), std::find_if_not(text.rbegin(), text.rend(), is_in_name).base());
  text.erase(0, text.find_first_not_of("_0123456789"));
  return text.empty() ? "SECRET" : text;
}

/// Adds the variables that the words need to `names`.
std::string quote(const Words& words, Words& names) {
  Words quoted;
  std::string_view previous;
  for (const std::string_view word : words) {
    std::string& text = quoted.emplace_back();
    std::string_view rest = word;
    for (auto at = rest.find(knowledge::withheld); at != std::string_view::npos; at = rest.find(knowledge::withheld)) {
      names.push_back(name_after(std::string(at == 0 ? previous : rest.substr(0, at))));
      text += fmt::format(R"({}"${{{}:?}}")", at == 0 ? "" : shell_quote(rest.substr(0, at)), names.back());
      rest.remove_prefix(at + knowledge::withheld.size());
    }
    text += rest.empty() && !text.empty() ? "" : shell_quote(rest);
    previous = word;
  }
  return join(quoted, " ");
}

bool passes(const knowledge::LaunchOption& option, const Setting& setting) {
  return option.kind == knowledge::OptionKind::variable && option.words.size() > 1 &&
         option.words[1].substr(0, option.words[1].find('=')) == setting.name;
}

}  // namespace

std::string env_words(const Settings& settings) {
  Words unset{"env"};
  Words set;
  for (const auto& [name, value] : settings) {
    if (value) {
      set.push_back(name + '=' + *value);
    } else {
      unset.insert(unset.end(), {"-u", name});
    }
  }
  return settings.empty() ? "" : join_parts({quote_words(unset), quote_words(set)});
}

std::string wrappers_with(const Words& wrappers, const Settings& settings) {
  const auto assigns = [](const std::string& word) { return word.find('=') != std::string::npos && word[0] != '-'; };
  if (wrappers.empty() || wrappers.front() != "env" || !std::all_of(wrappers.begin() + 1, wrappers.end(), assigns)) {
    return join_parts({quote_words(wrappers), env_words(settings)});
  }
  Settings merged;
  for (const std::string& word : std::span(wrappers).subspan(1)) {
    if (const std::string name = word.substr(0, word.find('='));
        std::ranges::count(settings, name, &Setting::name) == 0) {
      merged.push_back({name, word.substr(name.size() + 1)});
    }
  }
  merged.insert(merged.end(), settings.begin(), settings.end());
  return env_words(merged);
}

std::string quote_words(const Words& words) {
  Words names;
  return quote(words, names);
}

Words withheld_names(const Words& words) {
  Words names;
  quote(words, names);
  return names;
}

std::string options_without(const knowledge::UserLine& line, const std::vector<knowledge::OptionKind>& kinds,
                            const Settings& settings) {
  Words kept;
  for (const knowledge::LaunchOption& option : line.options) {
    if (std::ranges::count(kinds, option.kind) == 0 &&
        std::ranges::none_of(settings, [&](const Setting& setting) { return passes(option, setting); })) {
      kept.push_back(quote_words(option.words));
    }
  }
  return join(kept, " ");
}

bool keeps_placement(const knowledge::UserLine& line) {
  static const knowledge::Names runtimes{"apptainer", "singularity", "shifter", "podman-hpc", "ch-run"};
  return line.wrapper.empty() || std::ranges::count(runtimes, file_name(line.wrapper.front())) > 0;
}

std::string join_parts(Words parts) {
  std::erase(parts, "");
  return join(parts, " ");
}

}  // namespace rankscope::plan
