#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rankscope/wire.hpp"

/// What JSON, its schema, validation and redaction need to know of the model's types. A member added
/// to a RANKSCOPE_FIELDS list reaches all of them from here.
namespace rankscope::reports {

/// How a fact without a value is saved.
struct Gap {
  std::string unknown;
  RANKSCOPE_FIELDS(unknown);
};

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

/// A map's key, which JSON can hold only as a string.
template <class Key>
std::string key_text(const Key& key) {
  if constexpr (Spelled<Key>) {
    return std::string(name_of(key));
  } else if constexpr (wire::Textual<Key>) {
    return key.str();
  } else if constexpr (std::integral<Key>) {
    return std::to_string(key);
  } else {
    return key;
  }
}

/// A leaf that is the key of a map of strings. It is offered only where it can be changed.
struct MapKey {
  std::string text;
};

template <class Map, class Each>
void for_each_key(Map& map, Each& each, std::string_view name) {
  if constexpr (!std::is_const_v<Map> && std::same_as<typename Map::key_type, std::string>) {
    Map renamed;
    for (auto& [text, element] : map) {
      MapKey key{text};
      each(name, key);
      renamed.emplace(std::move(key.text), std::move(element));
    }
    map = std::move(renamed);
  }
}

/// Calls `each(name, leaf)` for every number, string, set and address within a value, and for the reason
/// of every unknown fact. `name` is that of the nearest member, or the key of a map of strings.
template <class T, class Each>
void for_each_leaf(T& value, Each&& each, std::string_view name = {}) {
  using Plain = std::remove_const_t<T>;
  if constexpr (Record<Plain>) {
    for_each_field(value, [&](std::string_view own, auto& member) { for_each_leaf(member, each, own); });
  } else if constexpr (is_a<Plain, std::vector>) {
    for (auto& element : value) {
      for_each_leaf(element, each, name);
    }
  } else if constexpr (is_a<Plain, std::map>) {
    for (auto& [key, element] : value) {
      for_each_leaf(element, each, key_text(key));
    }
    for_each_key(value, each, name);
  } else if constexpr (is_a<Plain, std::optional> || is_a<Plain, Fact>) {
    if (value) {
      for_each_leaf(*value, each, name);
    } else if constexpr (is_a<T, Fact>) {
      std::string reason = value.reason();
      each(std::string_view("unknown"), reason);
      value = Unknown{std::move(reason)};
    }
  } else {
    each(name, value);
  }
}

}  // namespace rankscope::reports
