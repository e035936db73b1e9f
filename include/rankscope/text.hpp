#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankscope {

std::string_view trim(std::string_view text);

/// Keeps empty fields; empty text has none.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string join(const std::vector<std::string>& words, std::string_view separator);

/// "a, b, c and 5 more".
std::string some_of(std::vector<std::string> words, std::size_t most);

std::string lower_case(std::string_view text);

/// The whole text as an integer, or nothing.
template <class T = int>
std::optional<T> parse_integer(std::string_view text, int base = 10) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

/// "1 rank", "8 ranks".
std::string counted(std::size_t count, std::string_view singular, std::string_view plural = {});

/// "8 B", "4 MiB", "1.5 GiB".
std::string format_bytes(std::uint64_t bytes);

/// Slurm's notation, as `--exclude` takes it: "nid[0001-0004,0007],login".
std::string format_hosts(const std::vector<std::string>& hosts);

/// Valid UTF-8 that cannot steer a terminal: control characters and stray bytes become "\x1b" and the like.
std::string printable(std::string_view text, bool keep_newlines = false);

/// One word of a POSIX shell command, quoted only where it must be.
std::string shell_quote(std::string_view word);

}  // namespace rankscope
