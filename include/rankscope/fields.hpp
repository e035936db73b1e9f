#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>

/// Lists a struct's members once, for the wire format, JSON and the schema. A visitor receives
/// the comma-separated names, then the members. The names are the keys of saved reports.
#define RANKSCOPE_FIELDS(...)                            \
  template <class Visitor>                               \
  decltype(auto) visit_fields(Visitor&& visitor) {       \
    return visitor(#__VA_ARGS__, __VA_ARGS__);           \
  }                                                      \
  template <class Visitor>                               \
  decltype(auto) visit_fields(Visitor&& visitor) const { \
    return visitor(#__VA_ARGS__, __VA_ARGS__);           \
  }                                                      \
  using IsRecord = void

namespace rankscope {

template <class T>
concept Record = requires { typename std::remove_cvref_t<T>::IsRecord; };

/// Removes the first word of a list such as "a, b, c" and returns it.
constexpr std::string_view take_word(std::string_view& list) {
  const std::size_t end = list.find(", ");
  const std::string_view word = list.substr(0, end);
  list.remove_prefix(end == std::string_view::npos ? list.size() : end + 2);
  return word;
}

/// Calls `each(name, member)` for every member, in order. Records come by the million, so the names are split only
/// once.
template <Record T, class Each>
void for_each_field(T& record, Each&& each) {
  record.visit_fields([&](std::string_view list, auto&... members) {
    static const auto names = std::array{(static_cast<void>(members), take_word(list))...};
    auto name = names.begin();
    (each(*name++, members), ...);
  });
}

/// An enum whose public spellings, in order, are returned by a `spellings` overload beside it.
template <class T>
concept Spelled = std::is_enum_v<T> && requires(T value) { spellings(value); };

template <Spelled T>
constexpr std::string_view name_of(T value) {
  std::string_view list = spellings(value);
  for (int skipped = 0; skipped < static_cast<int>(value); ++skipped) {
    take_word(list);
  }
  return take_word(list);
}

template <Spelled T>
constexpr std::optional<T> from_name(std::string_view name) {
  std::string_view list = spellings(T{});
  for (int index = 0; !list.empty(); ++index) {
    if (take_word(list) == name) {
      return static_cast<T>(index);
    }
  }
  return std::nullopt;
}

}  // namespace rankscope
