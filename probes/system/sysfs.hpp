#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// Small readers for the entries of /sys and /proc, in which a missing one is no error.
namespace rankscope::probes::sysfs {

/// The first line; empty if there is none.
std::string text(const std::string& path);

/// The number that a text begins with: 16 for "16.0 GT/s", 4318 for "0x10de".
std::optional<std::uint64_t> leading_number(std::string_view text);
std::optional<std::uint64_t> number(const std::string& path);

/// The last part of a link's target; empty if there is no link.
std::string link_name(const std::string& path);

}  // namespace rankscope::probes::sysfs
