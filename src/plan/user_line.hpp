#pragma once

#include <optional>
#include <string>
#include <vector>

#include "knowledge/launch_options.hpp"

/// Writes the parts of a line that come from the user's own.
namespace rankscope::plan {

/// A variable that the line sets for each rank, or else unsets.
struct Setting {
  std::string name;
  std::optional<std::string> value;
};
using Settings = std::vector<Setting>;

/// "env -u A B=1"; empty for none.
std::string env_words(const Settings& settings);
/// The wrappers, and then the settings. A plain `env` takes them in, so that no variable is set twice.
std::string wrappers_with(const std::vector<std::string>& wrappers, const Settings& settings);

/// Quoted for the shell. A value that was withheld is taken from the shell's variable, which must be set.
std::string quote_words(const std::vector<std::string>& words);

/// The variables that such words need.
std::vector<std::string> withheld_names(const std::vector<std::string>& words);

/// The user's options, but for those of these kinds and those that pass one of these variables.
std::string options_without(const knowledge::UserLine& line, const std::vector<knowledge::OptionKind>& kinds,
                            const Settings& settings);

/// Whether what stands between the launcher and rankscope leaves the placement alone: nothing, or a container runtime.
bool keeps_placement(const knowledge::UserLine& line);

/// Leaves out the empty parts.
std::string join_parts(std::vector<std::string> parts);

}  // namespace rankscope::plan
