#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

/// Compares rankscope's declarations with a vendor's, at compile time.
namespace rankscope::test {

/// Whether the two are passed alike, and what they point to is laid out alike.
template <class Ours, class Theirs>
constexpr bool same_abi() {
  if constexpr (!std::is_pointer_v<Ours>) {
    return sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs) &&
           std::is_class_v<Ours> == std::is_class_v<Theirs> && !std::is_pointer_v<Theirs> &&
           !std::is_floating_point_v<Theirs>;
  } else if constexpr (std::is_void_v<std::remove_pointer_t<Ours>>) {
    return std::is_pointer_v<Theirs> || std::is_same_v<Theirs, unsigned long long>;  // CUDA's device address
  } else if constexpr (std::is_pointer_v<Theirs>) {
    return same_abi<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return false;
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_call(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  return same_abi<OurResult, TheirResult>() && (same_abi<Ours, Theirs>() && ...);
}

template <class Signature>
constexpr Signature* declared = nullptr;

static_assert(!same_call(declared<int(int*)>, declared<int(std::size_t*)>));
static_assert(!same_call(declared<int(void*)>, declared<int(int)>));

}  // namespace rankscope::test

#define CHECK_FIELD(Ours, ours, Theirs, theirs)                     \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours::ours) == sizeof(std::declval<Theirs>().theirs))

#define AFTER_MACROS(symbol) #symbol

/// A row of a table of calls. A header that renames the symbol by a macro has a newer version of it.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CHECK_CALL(member, symbol, parameters)                                                  \
  static_assert(rankscope::test::same_call(rankscope::test::declared<int parameters>, symbol)); \
  static_assert(std::string_view(#symbol) == AFTER_MACROS(symbol));
// NOLINTEND(bugprone-macro-parentheses)
