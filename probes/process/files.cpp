#include "probes/process/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

#include "probes/process/descriptor.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

namespace fs = std::filesystem;

bool write_and_close(Descriptor file, std::string_view content) {
  while (file && !content.empty()) {
    const ssize_t written = ::write(file.get(), content.data(), content.size());
    if (written < 0 && errno != EINTR) {
      return false;
    }
    content.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return file && ::close(file.release()) == 0;  // NFS reports a full disk only here
}

bool is_special(const std::string& path) {
  std::error_code missing;
  return fs::exists(path, missing) && !fs::is_regular_file(path, missing);
}

/// A new file beside the one that it will replace; removed unless it has done so.
struct Replacement {
  explicit Replacement(const std::string& path) {
    std::error_code unresolved;
    const fs::path real = fs::weakly_canonical(path, unresolved);
    target = unresolved ? fs::path(path) : real;
    temporary = target.parent_path() / fmt::format(".rankscope-{:08x}.tmp", std::random_device()());
    file = Descriptor(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (struct stat old{}; file && ::stat(target.c_str(), &old) == 0) {
      ::fchmod(file.get(), old.st_mode & 0777);
    }
  }
  ~Replacement() { ::unlink(temporary.c_str()); }

  fs::path target;
  fs::path temporary;
  Descriptor file;
};

}  // namespace

tl::unexpected<Failure> system_failure(std::string_view action) {
  const int code = errno;
  return failure(FailureKind::system, fmt::format("{}: {}", action, std::strerror(code)), code);
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

Result<std::string> read_file(const std::string& path, std::size_t limit_bytes) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) {
    return system_failure("cannot read " + path);
  }
  // Only a hint: pipes and the files in /proc state no size, and those in /sys a page.
  const auto stated = static_cast<std::size_t>(status.st_size);
  std::string content;
  content.reserve(stated <= limit_bytes ? stated : 0);
  while (std::max(stated, content.size()) <= limit_bytes) {
    std::array<char, 1 << 16> buffer;
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) {
      return content;
    }
    if (count < 0 && errno != EINTR) {
      return system_failure("cannot read " + path);
    }
    content.append(buffer.data(), std::max<ssize_t>(count, 0));
  }
  return failure(fmt::format("{} is larger than the limit of {}", path, format_bytes(limit_bytes)));
}

Result<std::string> read_line(const std::string& path) {
  return read_file(path).map([](std::string_view text) { return std::string(trim(text.substr(0, text.find('\n')))); });
}

std::string link_target(const std::string& path) {
  std::error_code unreadable;
  return fs::read_symlink(path, unreadable);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator(); entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<int> open_descriptors() {
  std::vector<int> descriptors;
  for (const std::string& name : list_directory("/proc/self/fd")) {
    descriptors.push_back(parse_integer(name).value_or(-1));
  }
  return descriptors;
}

bool create_new(const std::string& path, mode_t mode) {
  return static_cast<bool>(Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)));
}

Result<> write_file(const std::string& path, std::string_view content) {
  if (is_special(path)) {
    const bool written = write_and_close(Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC)), content);
    return written ? Result<>() : system_failure("cannot write " + path);
  }
  Replacement replacement(path);
  if (!write_and_close(std::move(replacement.file), content) ||
      ::rename(replacement.temporary.c_str(), replacement.target.c_str()) != 0) {
    return system_failure("cannot write " + path);
  }
  return {};
}

Result<> check_writable(const std::string& path) {
  if (std::error_code missing; fs::is_directory(path, missing) || path.ends_with('/')) {
    return failure(fmt::format("cannot write {}: it is a directory", path));
  }
  const bool refused = ::access(path.c_str(), W_OK) != 0 && (errno != ENOENT || path.empty());
  if (refused) {
    return system_failure("cannot write " + path);
  }
  if (is_special(path)) {
    return {};
  }
  const Replacement trial(path);
  return trial.file ? Result<>() : system_failure("cannot write " + path);
}

}  // namespace rankscope::probes
