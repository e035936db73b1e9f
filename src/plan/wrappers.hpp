#pragma once

#include <set>
#include <string>
#include <vector>

#include "rankscope/snapshot.hpp"

namespace rankscope::plan {

/// The user's command, parted into its wrappers and its program, and what those wrappers did on any rank.
struct UserCommand {
  std::vector<std::string> whole;     ///< never empty
  std::vector<std::string> program;   ///< with its arguments; empty if the wrappers did not reach it
  std::vector<std::string> wrappers;  ///< the words before the program; empty if a script names the program itself
  bool changes_cpus = false;
  bool changes_memory = false;
  std::set<std::string> variables;  ///< that they changed

  bool changes_masks() const;
  /// Whether the wrappers do nothing but place the rank, so that nothing else is lost with them.
  bool only_places() const;
  /// The wrappers, quoted for a note.
  std::string name() const;
};

UserCommand user_command(const Snapshot& snapshot);

/// What the user must add to a line that ends in `whole`; empty if nothing.
std::string command_note(const Snapshot& snapshot);

bool is_mask(std::string_view variable);

/// Whether Slurm sets it anew for each step that has GPUs.
bool is_slurms_mask(std::string_view variable);

}  // namespace rankscope::plan
