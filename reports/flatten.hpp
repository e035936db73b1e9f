#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>
#include <vector>

#include "rankscope/text.hpp"
#include "reports/reflection.hpp"

namespace rankscope::reports {

/// Names and values, such as "runtimes[nvidia].version" and "13.0".
using FlatFacts = std::vector<std::pair<std::string, std::string>>;

template <class T>
concept Leaf = wire::Scalar<T> || wire::Textual<T> || std::same_as<T, std::string>;

template <Leaf T>
std::string leaf_text(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return fmt::format("{}", value);
  } else {
    return key_text(value);
  }
}

template <class T>
void flatten(const T& value, const std::string& name, FlatFacts& facts, bool skip_first = false);

/// A record in a list is named by its first member, so that its name survives a change of order.
template <class T>
void flatten_list(const std::vector<T>& values, const std::string& name, FlatFacts& facts) {
  std::map<std::string, int> uses;
  for (const T& element : values) {
    std::optional<std::string> key;
    if constexpr (Record<T>) {
      element.visit_fields([&]<class First>(std::string_view, const First& first, const auto&...) {
        if constexpr (Leaf<First>) {
          key = leaf_text(first);
        }
      });
    }
    const int use = uses[key.value_or("")]++;
    const std::string label = !key ? std::to_string(use) : use == 0 ? *key : fmt::format("{} #{}", *key, use + 1);
    flatten(element, fmt::format("{}[{}]", name, label), facts, key.has_value());
  }
}

/// Any part of the model as lines for people to read and compare. Empty values are left out.
template <class T>
void flatten(const T& value, const std::string& name, FlatFacts& facts, bool skip_first) {
  const auto within = [&](std::string_view member) {
    return fmt::format("{}{}{}", name, name.empty() ? "" : ".", member);
  };
  if constexpr (Leaf<T>) {
    if (std::string text = leaf_text(value); !text.empty()) {
      facts.emplace_back(name, std::move(text));
    }
  } else if constexpr (Record<T>) {
    for_each_field(value, [&](std::string_view own, const auto& member) {
      if (!std::exchange(skip_first, false)) {
        flatten(member, within(own), facts);
      }
    });
  } else if constexpr (is_a<T, std::map>) {
    for (const auto& [key, element] : value) {
      if constexpr (std::same_as<typename T::mapped_type, std::string>) {
        facts.emplace_back(within(key_text(key)), element.empty() ? "(empty)" : element);
      } else {
        flatten(element, within(key_text(key)), facts);
      }
    }
  } else if constexpr (is_a<T, std::optional> || is_a<T, Fact>) {
    if (value) {
      flatten(*value, name, facts);
    } else if constexpr (is_a<T, Fact>) {
      facts.emplace_back(name, "unknown: " + value.reason());
    }
  } else if constexpr (Leaf<typename T::value_type>) {
    std::vector<std::string> words;
    words.reserve(value.size());
    for (const auto& element : value) {
      words.push_back(leaf_text(element));
    }
    flatten(join(words, " "), name, facts);
  } else {
    flatten_list(value, name, facts);
  }
}

template <class T>
FlatFacts flatten(const T& value) {
  FlatFacts facts;
  flatten(value, {}, facts);
  return facts;
}

}  // namespace rankscope::reports
