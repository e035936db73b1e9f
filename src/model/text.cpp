#include "rankscope/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "rankscope/id_set.hpp"

namespace rankscope {
namespace {

constexpr std::string_view digits = "0123456789";

/// Host names that differ only in a final number of the same width.
struct HostSeries {
  std::string_view prefix;
  std::size_t width = 0;
  auto operator<=>(const HostSeries&) const = default;
};

std::string format_series(const HostSeries& series, const IdSet& numbers) {
  if (series.width == 0) {
    return std::string(series.prefix);
  }
  const std::string plain = numbers.str();
  std::vector<std::string> runs;
  for (const std::string_view run : split(plain, ',')) {
    std::vector<std::string> ends;
    for (const std::string_view end : split(run, '-')) {
      ends.push_back(fmt::format("{:0>{}}", end, series.width));
    }
    runs.push_back(join(ends, "-"));
  }
  return numbers.size() == 1 ? fmt::format("{}{}", series.prefix, runs.front())
                             : fmt::format("{}[{}]", series.prefix, join(runs, ","));
}

/// The length of the printable UTF-8 character at the start of the text, or 0.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) {
    return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  }
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) {
    return 0;
  }
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) {
      return 0;
    }
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> least{0, 0, 0xa0, 0x800, 0x10000};  // below 0xa0 lie the C1 controls
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool no_character = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code < least.at(length) || reorders || no_character ? 0 : length;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    fields.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return fields;
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    text += &word == words.data() ? "" : separator;
    text += word;
  }
  return text;
}

std::string some_of(std::vector<std::string> words, std::size_t most) {
  const std::size_t left_out = words.size() - std::min(words.size(), most);
  words.resize(words.size() - left_out);
  return join(words, ", ") + (left_out == 0 ? "" : fmt::format(" and {} more", left_out));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return lower;
}

std::string counted(std::size_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) {
    return fmt::format("1 {}", singular);
  }
  return plural.empty() ? fmt::format("{} {}s", count, singular) : fmt::format("{} {}", count, plural);
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) {
    value /= 1024;
  }
  return fmt::format("{:.{}g} {}", value, value < 999 ? 3 : 4, units.at(unit));
}

std::string format_hosts(const std::vector<std::string>& hosts) {
  constexpr std::size_t widest_number = 9;
  std::map<HostSeries, std::vector<int>> groups;
  for (const std::string_view host : hosts) {
    const std::size_t width = std::min(host.size() - (host.find_last_not_of(digits) + 1), widest_number);
    const std::size_t start = host.size() - width;
    groups[{host.substr(0, start), width}].push_back(parse_integer(host.substr(start)).value_or(0));
  }
  std::vector<std::string> parts;
  parts.reserve(groups.size());
  for (auto& [series, numbers] : groups) {
    parts.push_back(format_series(series, IdSet::of(std::move(numbers))));
  }
  return join(parts, ",");
}

std::string printable(std::string_view text, bool keep_newlines) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = keep_newlines && text.front() == '\n' ? 1 : printable_length(text);
    if (length == 0) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    safe += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string shell_quote(std::string_view word) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char letter : word) {
    quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  }
  return quoted + "'";
}

}  // namespace rankscope
