#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/exit.hpp"
#include "rankscope/report.hpp"
#include "rankscope/result.hpp"

namespace rankscope::app {

/// Writes to a file, in one step, or to standard output for "-". A closed pipe and a full disk are errors.
Result<> write_output(const std::string& path, std::string_view text);

/// The end of a command that only prints.
Result<Exit> print(std::string_view text);

/// For a command whose only file is `--json`. With "-" as its `path`, the JSON replaces the text.
Result<> write_json_and_text(const std::optional<std::string>& path, std::string_view json, std::string_view text);

/// Whether writing to one path would overwrite the other.
bool same_place(const std::string& one, const std::string& other);

/// Refuses an output that cannot be written, or would replace one of the `inputs` under any spelling of its path. What
/// a command finds by itself is known too late for that, so no program, script or configuration file is replaced.
Result<> check_output(std::string_view flag, const std::optional<std::string>& path,
                      const std::vector<std::optional<std::string>>& inputs);

/// Whether standard output is a terminal that wants colour.
bool wants_colour();

/// For redaction; empty if the environment does not say.
std::string user_name();

/// A saved report, from a file or from standard input for "-". Errors name the file.
Result<Report> load_report(const std::string& path);

}  // namespace rankscope::app
