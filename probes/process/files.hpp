#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "rankscope/result.hpp"

namespace rankscope::probes {

/// The failure that `errno` holds, with the text "`action`: " and its description.
tl::unexpected<Failure> system_failure(std::string_view action);

bool exists(const std::string& path);

/// The whole file, which may be a pipe or lie in /proc. Errors name the file.
Result<std::string> read_file(const std::string& path, std::size_t limit_bytes = 16 << 20);

/// The first line of a sysfs or procfs entry, trimmed.
Result<std::string> read_line(const std::string& path);

/// Empty if it is no symbolic link, or cannot be read.
std::string link_target(const std::string& path);

/// Sorted names; none if the directory cannot be read.
std::vector<std::string> list_directory(const std::string& path);

/// This process's own. The one through which they were listed is among them, and closed by now.
std::vector<int> open_descriptors();

/// Makes an empty file. False if that fails, and `errno` is EEXIST if another process came first.
bool create_new(const std::string& path, mode_t mode = 0600);

/// Replaces a regular file in one step, so that a failure leaves the old content. Links are
/// followed; devices and pipes are written in place.
Result<> write_file(const std::string& path, std::string_view content);

/// Whether `write_file` could succeed, without touching the file.
Result<> check_writable(const std::string& path);

}  // namespace rankscope::probes
