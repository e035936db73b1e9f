#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>

/// Reading from untrusted files. Whatever lies out of bounds reads as empty or zero.
namespace rankscope::probes::elf {

constexpr std::size_t longest_string_bytes = 1 << 16;

inline std::string_view slice(std::string_view bytes, std::uint64_t offset,
                              std::uint64_t size = std::string_view::npos) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

inline bool holds(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

template <class T>
T read_at(std::string_view bytes, std::uint64_t offset) {
  T value{};
  if (holds(bytes, offset, sizeof value)) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

inline std::string_view string_at(std::string_view bytes, std::uint64_t offset) {
  const std::string_view rest = slice(bytes, offset, longest_string_bytes);
  return rest.substr(0, rest.find('\0'));
}

/// Like `std::string_view::find`, which is slow over megabytes.
inline std::size_t locate(std::string_view bytes, std::string_view text, std::size_t from = 0) {
  const void* const found =
      from < bytes.size() ? ::memmem(bytes.data() + from, bytes.size() - from, text.data(), text.size()) : nullptr;
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - bytes.data();
}

inline bool contains(std::string_view bytes, std::string_view text) {
  return locate(bytes, text) != std::string_view::npos;
}

inline bool contains_any(std::string_view bytes, std::initializer_list<std::string_view> texts) {
  return std::ranges::any_of(texts, [&](std::string_view text) { return contains(bytes, text); });
}

/// The dotted number that starts the text: "4.1.4".
inline std::string_view leading_number(std::string_view text) {
  text = text.substr(0, 32);
  text = text.substr(0, text.find_first_not_of("0123456789."));
  return text.starts_with('.') ? "" : text.substr(0, text.find_last_not_of('.') + 1);
}

/// The first dotted number that follows the marker.
inline std::string_view number_after(std::string_view bytes, std::string_view marker) {
  for (auto at = locate(bytes, marker); at != std::string_view::npos; at = locate(bytes, marker, at + 1)) {
    if (const std::string_view number = leading_number(bytes.substr(at + marker.size())); !number.empty()) {
      return number;
    }
  }
  return {};
}

}  // namespace rankscope::probes::elf
