#pragma once

#include <array>
#include <charconv>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reports/reflection.hpp"

namespace rankscope::reports::json {

/// Writes the model as it walks it, so that a report of 100,000 nodes needs no tree in memory.
class Writer {
 public:
  void put(bool value) { text += value ? "true" : "false"; }
  /// JSON has no infinity and no NaN: they become null.
  void put(double value);
  /// Bytes that are not printable UTF-8 are spelled out, as in "\xff".
  void put(std::string_view value);
  template <std::integral T>
  void put(T value) {
    std::array<char, 24> digits;
    text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  }
  template <Spelled T>
  void put(T value) {
    put(name_of(value));
  }
  template <wire::Textual T>
  void put(const T& value) {
    put(value.str());
  }
  template <Record T>
  void put(const T& record) {
    open('{');
    for_each_field(record, [this](std::string_view name, const auto& member) {
      separate(depth_ == 1);
      text.append(1, '"').append(name).append("\":");
      this->put(member);
    });
    close('}');
  }
  template <class T>
  void put(const T* value) {
    value ? put(*value) : void(text += "null");
  }
  template <class T>
  void put(const std::shared_ptr<T>& value) {
    put(value.get());
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value ? &*value : nullptr);
  }
  template <class T>
  void put(const Fact<T>& fact) {
    fact ? put(*fact) : put(Gap{fact.reason()});
  }
  template <class T>
  void put(const std::vector<T>& values) {
    open('[');
    for (const T& value : values) {
      separate(Record<T> && depth_ <= 3);
      put(value);
    }
    close(']');
  }
  template <class Key, class T, class Less>
  void put(const std::map<Key, T, Less>& values) {
    open('{');
    for (const auto& [key, value] : values) {
      separate(false);
      put(key_text(key));
      text += ':';
      put(value);
    }
    close('}');
  }

  std::string text;

 private:
  void open(char bracket) {
    text += bracket;
    ++depth_;
  }
  void close(char bracket) {
    text += bracket;
    --depth_;
  }
  /// The outer levels get a line for each entry, which suits `grep` and a pager.
  void separate(bool new_line) {
    if (text.back() != '{' && text.back() != '[') {
      text += ',';
    }
    if (new_line) {
      text.append(1, '\n').append(depth_, ' ');
    }
  }

  int depth_ = 0;
};

/// Any value of the model as a JSON document.
template <class T>
std::string write(const T& value, std::size_t expected_bytes = 0) {
  Writer writer;
  writer.text.reserve(expected_bytes);
  writer.put(value);
  writer.text += '\n';
  return std::move(writer.text);
}

}  // namespace rankscope::reports::json
