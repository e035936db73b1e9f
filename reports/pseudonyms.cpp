#include "reports/pseudonyms.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "rankscope/text.hpp"
#include "reports/addresses.hpp"

namespace rankscope::reports {
namespace {

constexpr std::string_view path_ends = " \t\r\n:;,='\"`()[]<>|";

/// Says nothing about a site or a person, with or without a version: "cuda-12.4".
bool is_standard(std::string_view name) {
  static const std::set<std::string_view> names{"",
                                                "~",
                                                "$ORIGIN",
                                                "${ORIGIN}",
                                                "$LIB",
                                                "${LIB}",
                                                "aarch64-linux-gnu",
                                                "bin",
                                                "compat",
                                                "cray",
                                                "cuda",
                                                "dev",
                                                "etc",
                                                "glibc-hwcaps",
                                                "gres.conf",
                                                "home",
                                                "intel",
                                                "ld.so.cache",
                                                "ld.so.preload",
                                                "lib",
                                                "libexec",
                                                "libfabric",
                                                "local",
                                                "mpi",
                                                "mpich",
                                                "nvidia",
                                                "oneapi",
                                                "openmpi",
                                                "opt",
                                                "powerpc64le-linux-gnu",
                                                "python",
                                                "rocm",
                                                "run",
                                                "sbin",
                                                "sbsa-linux",
                                                "share",
                                                "shm",
                                                "site-packages",
                                                "slurm",
                                                "stubs",
                                                "targets",
                                                "tmp",
                                                "ucx",
                                                "users",
                                                "usr",
                                                "var",
                                                "x86-64-v",
                                                "x86_64-linux",
                                                "x86_64-linux-gnu"};
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789.-") + 1);
  const bool number_only = stem.empty() && !name.empty() && name.find('.') == std::string_view::npos;
  const bool library =
      (name.starts_with("lib") || name.starts_with("ld") || name.starts_with("mca_")) && stem.ends_with(".so");
  return library || (names.contains(stem) && !number_only);
}

/// ".lab.example" after a host's name.
std::size_t domain_length(std::string_view text) {
  const auto in_name = [](char letter) { return in_word(letter) || letter == '-'; };
  std::size_t length = 0;
  while (length + 1 < text.size() && text[length] == '.' && is_letter(text[length + 1])) {
    length = std::find_if_not(text.begin() + length + 1, text.end(), in_name) - text.begin();
  }
  return length;
}

/// Machines and accounts are named after these, and they identify nobody.
bool is_common_word(std::string_view word) {
  static const std::set<std::string_view> words{
      "all",  "amd",  "amdgpu", "aware", "compute", "copies", "core",   "exact", "first",  "gdrdrv",  "gpu",
      "hip",  "host", "map",    "mlx",   "nccl",    "nodes",  "opencl", "pvc",   "rank",   "ranks",   "rccl",
      "size", "sm_",  "start",  "stop",  "sweep",   "test",   "xe",     "i",     "device", "generic", "spir"};
  return words.contains(word.substr(0, word.find_last_not_of("0123456789") + 1)) || word.starts_with("gfx") ||
         parse_integer(word) ||
         (is_standard(word) && !word.starts_with("lib") && word.find('.') == std::string_view::npos);
}

/// The kernel's own names. Below a process's root or directory lie ordinary files.
bool is_kernel_path(std::string_view path) {
  const auto holds = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  return (path.starts_with("/sys/") || path.starts_with("/proc/") || path.starts_with("/dev/")) &&
         std::ranges::none_of(std::array{" ", "/shm/", "/root/", "/cwd/", "/home/"}, holds);
}

/// "GB/s" and "0000:c1:00.0/1" have no path; "-L/opt", "$HOME/run" and "~alice/run" have.
bool starts_path(std::string_view text, std::string_view before) {
  const bool after_word = !before.empty() && in_word(before.back());
  if (text.front() == '~') {
    return !after_word && text.size() > 1 && is_letter(text[1]);
  }
  return text.front() == '/' &&
         (!after_word || before.ends_with("HOME") || before.ends_with("-L") || before.ends_with("-I"));
}

}  // namespace

std::string Pseudonyms::of(const std::string& kind, std::string_view name) {
  auto& numbers = numbers_[kind];
  return kind + std::to_string(numbers.try_emplace(std::string(name), numbers.size() + 1).first->second);
}

void Pseudonyms::hide(const std::string& secret, const std::string& replacement) {
  if (!secret.empty()) {
    secrets_.emplace(secret, replacement);
    secret_lengths_.insert(secret.size());
  }
}

void Pseudonyms::hide_user(const std::string& user) {
  hide(user, of("user", user));
  if (!is_common_word(user)) {
    users_.insert(lower_case(user));
  }
}

std::string Pseudonyms::replacement_of(const std::string& secret) const {
  const auto found = secrets_.find(secret);
  return found == secrets_.end() ? "" : found->second;
}

std::string Pseudonyms::path(std::string_view path) {
  const bool of_kernel = is_kernel_path(path);
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '/')) {
    const std::string known = of_kernel ? "" : replacement_of(std::string(part));
    const bool is_public = of_kernel || is_standard(part);
    parts.push_back(!known.empty() ? known : is_public ? replace_all(part, true) : of("path", part));
  }
  return join(parts, "/");
}

std::string Pseudonyms::term(std::string_view text) {
  constexpr int least_address = 100;  // no version of four numbers begins so high
  const bool is_version = text.find_first_not_of("0123456789.") == std::string_view::npos &&
                          parse_integer(text.substr(0, text.find('.'))) < least_address;
  return is_version && replacement_of(std::string(text)).empty() ? std::string(text) : replace_all(text, true);
}

std::string Pseudonyms::replace_all(std::string_view text, bool is_term) {
  std::string done;
  while (!text.empty()) {
    std::size_t length = replace_secret(text, is_term, done);
    length = length == 0 && starts_path(text, done) ? replace_path(text, done) : length;
    length = length == 0 ? replace_address(text, done) : length;
    text.remove_prefix(length == 0 ? replace_word(text, done) : length);
  }
  return done;
}

std::size_t Pseudonyms::replace_secret(std::string_view text, bool is_term, std::string& done) {
  for (const std::size_t length : secret_lengths_) {
    if (length > text.size() || (length < text.size() && in_word(text[length - 1]) && in_word(text[length]))) {
      continue;
    }
    const std::string_view secret = text.substr(0, length);
    if (const std::string known = replacement_of(std::string(secret));
        !known.empty() && !(is_term && is_common_word(secret))) {
      done += known;
      const std::string_view rest = text.substr(length);
      const std::size_t domain = known.starts_with("host") && !rest.starts_with(".so") ? domain_length(rest) : 0;
      return length + (rest.starts_with('/') ? replace_path(rest, done) : domain);
    }
  }
  return 0;
}

std::size_t Pseudonyms::replace_path(std::string_view text, std::string& done) {
  std::string_view found = text.substr(0, text.find_first_of(path_ends));
  found = found.substr(0, found.find_last_not_of('.') + 1);
  done += found.starts_with('~') ? '~' + path(found.substr(1)) : path(found);
  return found.size();
}

std::size_t Pseudonyms::replace_address(std::string_view text, std::string& done) {
  // Neither "libx.so.1.2.3.4" nor "std::bad" has an address.
  const bool is_rest = in_word(text.front()) ? done.ends_with('.') : !done.empty() && in_word(done.back());
  for (const auto& [kind, length] : {std::pair{"uuid", uuid_length(text)},
                                     {"address", is_rest ? 0 : address_length(text)},
                                     {"domain", domain_name_length(text)}}) {
    if (length > 0) {
      done += of(kind, text.substr(0, length));
      return length;
    }
  }
  return 0;
}

/// A word that holds a name goes whole, since its rest would give the name away.
std::size_t Pseudonyms::replace_word(std::string_view text, std::string& done) {
  constexpr std::size_t shortest_distinctive = 5;  // "tom" is in "libatomic"
  const std::size_t length = std::max<std::size_t>(std::ranges::find_if_not(text, in_word) - text.begin(), 1);
  const std::string word = lower_case(text.substr(0, length));
  const bool is_library = word.starts_with("lib");
  const auto is_within = [&](const std::string& user) {
    return user.size() >= shortest_distinctive ? word.find(user) != std::string::npos
                                               : is_library && word.substr(3).starts_with(user);
  };
  std::string unused;
  const std::size_t secret = is_library ? replace_secret(text.substr(3), true, unused) : 0;
  if (secret == 0 && std::ranges::none_of(users_, is_within)) {
    done += text.substr(0, length);
    return length;
  }
  const std::string_view found = text.substr(0, std::max(length, secret > 0 ? secret + 3 : 0));
  done += (is_library ? "lib" : "") + of("name", found);
  return found.size();
}

}  // namespace rankscope::reports
