#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "rankscope/result.hpp"
#include "rankscope/text.hpp"
#include "reports/reflection.hpp"

/// Reads JSON straight into the model, without a tree in between. A missing member keeps its default
/// and an unknown one is skipped, so that a report opens in later and earlier releases.
namespace rankscope::reports::json {

constexpr std::size_t deepest_nesting = 32;
/// Of what is read, lest a short file of empty objects fill the memory. Lists and strings have no limit of their own,
/// since those of a report grow with the job.
constexpr std::size_t most_memory_per_byte = 16;

/// One step of the parser. `element` and `member` ask an open array or object where its next value goes.
struct Token {
  enum class Kind { null, boolean, integer, natural, real, text, array, object, element, member };
  Kind kind = Kind::null;
  std::int64_t integer = 0;   ///< a negative number, or a boolean
  std::uint64_t natural = 0;  ///< any other whole number
  double real = 0;            ///< any number
  std::string_view text;      ///< a string, or a member's name
};

struct Slot;
/// The slot of the next value, where the token asked for one; else what was expected instead of the token.
using Step = Result<Slot>;

/// Where a value goes. An empty slot skips it.
struct Slot {
  void* target = nullptr;
  Step (*take)(void* target, const Token&) = nullptr;
  std::size_t bytes = 0;
};

template <class T>
Step take(T& value, const Token& token);

template <class T>
Slot slot_of(T& value) {
  return {&value, [](void* target, const Token& token) { return take(*static_cast<T*>(target), token); }, sizeof(T)};
}

template <class T>
std::optional<T> from_text(std::string_view text) {
  if constexpr (Spelled<T>) {
    return from_name<T>(text);
  } else if constexpr (wire::Textual<T>) {
    return T::parse(text);
  } else if constexpr (std::integral<T>) {
    return parse_integer<T>(text);
  } else {
    return T(text);
  }
}

template <class T>
std::optional<T> scalar_of(const Token& token) {
  using enum Token::Kind;
  if constexpr (std::same_as<T, bool>) {
    return token.kind == boolean ? std::optional(token.integer != 0) : std::nullopt;
  } else if constexpr (std::integral<T>) {
    if (token.kind == natural && std::in_range<T>(token.natural)) {
      return static_cast<T>(token.natural);
    }
    return token.kind == integer && std::in_range<T>(token.integer) ? std::optional<T>(token.integer) : std::nullopt;
  } else if constexpr (std::floating_point<T>) {
    const bool number = token.kind == real || token.kind == natural || token.kind == integer || token.kind == null;
    return number ? std::optional<T>(token.real) : std::nullopt;
  } else {
    return token.kind == text ? from_text<T>(token.text) : std::nullopt;
  }
}

template <class T>
std::string describe_scalar() {
  if constexpr (std::same_as<T, bool>) {
    return "true or false";
  } else if constexpr (std::integral<T>) {
    return "a whole number from " + std::to_string(std::numeric_limits<T>::min()) + " to " +
           std::to_string(std::numeric_limits<T>::max());
  } else if constexpr (std::floating_point<T>) {
    return "a number";
  } else if constexpr (Spelled<T>) {
    return "one of " + std::string(spellings(T{}));
  } else if constexpr (wire::Textual<T>) {
    return T::parse("") ? "a range such as \"0-3,8\"" : "a PCI address such as \"0000:c1:00.0\"";
  } else {
    return "a string";
  }
}

inline Step expect(const Token& token, Token::Kind kind) {
  return token.kind == kind ? Step() : failure(kind == Token::Kind::array ? "an array" : "an object");
}

/// Today's name of a key that an earlier `schema_version` spelt differently.
constexpr std::string_view current_key(std::string_view key) { return key == "grant" ? "allocation" : key; }

template <Record T>
Step take_member(T& record, const Token& token) {
  Slot slot;
  for_each_field(record, [&](std::string_view name, auto& member) {
    if (name == current_key(token.text)) {
      slot = slot_of(member);
    }
  });
  return slot;
}

template <class Key, class T, class Less>
Step take_member(std::map<Key, T, Less>& values, const Token& token) {
  const std::optional<Key> key = from_text<Key>(token.text);
  return key ? Step(slot_of(values[*key])) : failure("a key that is " + describe_scalar<Key>());
}

template <class T>
Step take_fact(Fact<T>& fact, const Token& token) {
  const auto take_reason = [](void* target, const Token& reason) -> Step {
    *static_cast<Fact<T>*>(target) = Unknown{std::string(reason.text)};
    return reason.kind == Token::Kind::text ? Step() : failure("a string");
  };
  if (token.kind == Token::Kind::object) {
    return {};  // its first member tells a value from a gap
  }
  if (token.kind == Token::Kind::member && token.text == "unknown") {
    return Slot{&fact, take_reason};
  }
  if (!fact) {
    fact = T{};
  }
  return take(*fact, token);
}

template <class T>
Step take(T& value, const Token& token) {
  using enum Token::Kind;
  if constexpr (std::same_as<T, Failure>) {
    if (token.kind == text) {
      return take(value.text, token);  // all that version 1 saved
    }
  }
  if constexpr (Record<T> || is_a<T, std::map>) {
    return token.kind == member ? take_member(value, token) : expect(token, object);
  } else if constexpr (is_a<T, std::vector>) {
    return token.kind == element ? slot_of(value.emplace_back()) : expect(token, array);
  } else if constexpr (is_a<T, Fact>) {
    return take_fact(value, token);
  } else if constexpr (is_a<T, std::optional>) {
    return token.kind == null ? Step() : take(value ? *value : value.emplace(), token);
  } else if constexpr (is_a<T, std::shared_ptr>) {
    using Value = std::remove_const_t<typename T::element_type>;
    if (token.kind != null && !value) {
      value = std::make_shared<Value>();
    }
    return value ? take(const_cast<Value&>(*value), token) : Step();
  } else {
    std::optional<T> scalar = scalar_of<T>(token);
    if (!scalar) {
      return failure(describe_scalar<T>());
    }
    value = std::move(*scalar);
    return {};
  }
}

/// An error gives the path of the value at fault, as `jq` spells it. What was read before it stays.
Result<> read_into(std::string_view text, Slot root);

template <class T>
Result<T> read(std::string_view text) {
  T value{};
  return read_into(text, slot_of(value)).map([&] { return std::move(value); });
}

}  // namespace rankscope::reports::json
