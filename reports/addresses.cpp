#include "reports/addresses.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <string>
#include <vector>

#include "rankscope/text.hpp"

namespace rankscope::reports {
namespace {

constexpr auto nowhere = std::string_view::npos;

/// Each x of the form stands for a hexadecimal digit.
std::size_t length_in_form(std::string_view text, std::string_view form) {
  const auto fits = [](char wanted, char letter) {
    return wanted == 'x' ? std::isxdigit(static_cast<unsigned char>(letter)) != 0 : letter == wanted;
  };
  return std::ranges::equal(form, text.substr(0, form.size()), fits) ? form.size() : 0;
}

bool is_address(int family, std::string_view text) {
  in6_addr parsed{};
  return ::inet_pton(family, std::string(text).c_str(), &parsed) == 1;
}

std::size_t ipv4_length(std::string_view text) {
  text = text.substr(0, text.find_first_not_of("0123456789."));
  text = text.substr(0, text.find_last_not_of('.') + 1);
  return is_address(AF_INET, text) ? text.size() : 0;
}

/// The longest that ends with a word, since a port or a full stop may follow.
std::size_t ipv6_length(std::string_view text) {
  const std::size_t most = std::min(text.find_first_not_of("0123456789abcdefABCDEF:."), text.size());
  for (std::size_t length = most; length > 2; --length) {
    if ((length == text.size() || !in_word(text[length])) && is_address(AF_INET6, text.substr(0, length))) {
      return length;
    }
  }
  return 0;
}

/// A site may invent its own top-level domain, so any ending counts that is no file's.
bool is_domain_name(const std::vector<std::string_view>& labels, bool within_library) {
  static const std::set<std::string_view> domains{"cloud",       "cluster", "com", "corp",     "edu", "example", "gov",
                                                  "home",        "hpc",     "int", "internal", "lan", "local",   "mil",
                                                  "localdomain", "net",     "org", "site",     "test"};
  static const std::set<std::string_view> extensions{
      "cache", "cc",  "conf", "cpp", "cu",   "cxx", "dat",  "err",     "exe", "gz",    "hip", "hpp",
      "html",  "icd", "in",   "jl",  "json", "ko",  "log",  "preload", "py",  "pyc",   "out", "sh",
      "sock",  "so",  "toml", "txt", "xml",  "xz",  "yaml", "yml",     "pth", "slice", "tmp", "scope"};
  const std::string_view last = labels.back();
  if (labels.size() < 2 || last.size() < 2 || !std::ranges::all_of(last, is_letter)) {
    return false;
  }
  const bool is_numbered = labels.front().find_first_of("0123456789") != nowhere;
  // India's names end as input files do: "login.iisc.ac.in", "lj.in".
  const bool is_file = extensions.contains(last) && (last != "in" || labels.size() < 4);
  return domains.contains(last) ||
         (!is_file && !within_library && (labels.size() > 2 || last.size() == 2 || is_numbered));
}

}  // namespace

bool is_letter(char letter) { return std::isalpha(static_cast<unsigned char>(letter)) != 0; }

bool in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

std::size_t uuid_length(std::string_view text) { return length_in_form(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"); }

std::size_t address_length(std::string_view text) {
  text = text.substr(0, INET6_ADDRSTRLEN + 1);
  return std::max({ipv4_length(text), ipv6_length(text), length_in_form(text, "xx:xx:xx:xx:xx:xx")});
}

std::size_t domain_name_length(std::string_view text) {
  constexpr std::size_t longest_name = 255;
  text = text.substr(0, longest_name);
  const auto in_name = [](char letter) { return in_word(letter) || letter == '-' || letter == '.' || letter == '@'; };
  const std::string name = lower_case({text.begin(), std::ranges::find_if_not(text, in_name)});
  if (name.empty() || !is_letter(name.front())) {
    return 0;
  }
  const bool within_library = (name + '.').find(".so.") != nowhere;
  // Other words may follow a dot or a hyphen.
  for (std::size_t length = name.size(); length != nowhere; length = name.find_last_of(".-", length - 1)) {
    const std::vector<std::string_view> labels = split(std::string_view(name).substr(0, length), '.');
    if (std::ranges::count(labels, "") == 0 && is_domain_name(labels, within_library)) {
      return length;
    }
  }
  return 0;
}

}  // namespace rankscope::reports
