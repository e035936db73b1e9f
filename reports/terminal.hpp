#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rankscope/report.hpp"

/// Building blocks of text for a terminal. They take raw text and return it printable.
namespace rankscope::reports {

enum class Tint { bold, red, yellow, green, blue };

Tint tint_of(Severity severity);

std::string paint(std::string_view text, Tint tint, bool colour);

/// Left-aligned columns, two blanks apart; one line for each row.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// Breaks prose into lines, each with the indent.
std::string wrap(std::string_view text, std::string_view indent, std::size_t width);

}  // namespace rankscope::reports
