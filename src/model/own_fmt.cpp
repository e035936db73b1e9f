// Distributions ship fmt only as a shared library, which would bring the shared C++ library with it. This compiles the
// functions of it that its headers leave out.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include <cstdint>

namespace rankscope {

[[gnu::used]] std::string (*const own_vformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
[[gnu::used]] bool (*const own_is_printable)(std::uint32_t) = &fmt::detail::is_printable;
[[gnu::used]] const auto own_decimal_point = &fmt::detail::decimal_point_impl<char>;
[[gnu::used]] const auto own_thousands_separator = &fmt::detail::thousands_sep_impl<char>;

}  // namespace rankscope
