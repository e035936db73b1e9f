#include "reports/terminal.hpp"

#include <fmt/format.h>

#include <array>

#include "rankscope/text.hpp"

namespace rankscope::reports {

Tint tint_of(Severity severity) {
  constexpr std::array tints{Tint::blue, Tint::yellow, Tint::red};
  return tints.at(static_cast<std::size_t>(severity));
}

std::string paint(std::string_view text, Tint tint, bool colour) {
  constexpr std::array codes{"1", "1;31", "1;33", "1;32", "1;34"};
  if (!colour) {
    return printable(text);
  }
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(tint)), printable(text));
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], printable(row[column]).size());
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:<{}}", printable(row[column]), widths[column] + 2);
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::string wrap(std::string_view text, std::string_view indent, std::size_t width) {
  std::string wrapped;
  for (const std::string_view paragraph : split(text, '\n')) {
    std::string line(indent);
    for (const std::string_view word : split(paragraph, ' ')) {
      if (line.size() > indent.size() && line.size() + word.size() >= width) {
        wrapped += std::exchange(line, indent) + '\n';
      }
      line.append(line.size() > indent.size() ? " " : "").append(printable(word));
    }
    wrapped += line + '\n';
  }
  return wrapped;
}

}  // namespace rankscope::reports
