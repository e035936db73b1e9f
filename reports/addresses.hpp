#pragma once

#include <cstddef>
#include <string_view>

/// Finds names of machines in free text. Each function gives the length of the one that starts the text, or 0.
namespace rankscope::reports {

bool is_letter(char letter);
/// A letter or a digit.
bool in_word(char letter);

std::size_t uuid_length(std::string_view text);

/// An IPv4, IPv6 or MAC address, without its port.
std::size_t address_length(std::string_view text);

/// "login3.example.edu" or "bob@example.edu", but not "mca.conf".
std::size_t domain_name_length(std::string_view text);

}  // namespace rankscope::reports
