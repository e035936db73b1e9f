#include "probes/system/sysfs.hpp"

#include "probes/process/files.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::sysfs {

std::string text(const std::string& path) { return read_line(path).value_or(""); }

std::optional<std::uint64_t> leading_number(std::string_view text) {
  const bool hexadecimal = text.starts_with("0x");
  text.remove_prefix(hexadecimal ? 2 : 0);
  const std::size_t digits = text.find_first_not_of(hexadecimal ? "0123456789abcdef" : "0123456789");
  return parse_integer<std::uint64_t>(text.substr(0, digits), hexadecimal ? 16 : 10);
}

std::optional<std::uint64_t> number(const std::string& path) { return leading_number(text(path)); }

std::string link_name(const std::string& path) { return std::string(file_name(link_target(path))); }

}  // namespace rankscope::probes::sysfs
