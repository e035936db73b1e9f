#include "app/run/node_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "app/check/fault_notes.hpp"
#include "app/check/interim_report.hpp"
#include "app/run/node_merge.hpp"
#include "probes/process/descriptor.hpp"
#include "probes/process/files.hpp"
#include "probes/process/self.hpp"
#include "probes/process/wait.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::app {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view announcement_file = "report";
constexpr std::string_view node_prefix = "node-";
/// A node that started a little earlier may have saved already.
constexpr std::chrono::seconds stale_age{3};
constexpr double first_pause_seconds = 0.002;
constexpr double longest_pause_seconds = 0.5;

/// From a name such as "node-8-4-running": the first task, their number and their state.
struct NodeName {
  int first = 0;
  int count = 0;
  bool has_ended = false;
  std::string name;
};

/// By their first tasks. A node that is just renaming its file counts once.
std::map<int, NodeName> list_nodes(const std::string& folder) {
  std::map<int, NodeName> nodes;
  for (const std::string& name : probes::list_directory(folder)) {
    if (const std::vector<std::string_view> words = split(name, '-');
        name.starts_with(node_prefix) && words.size() == 4) {
      const NodeName node{parse_integer(words[1]).value_or(0), parse_integer(words[2]).value_or(0), words[3] == "ended",
                          name};
      NodeName& known = nodes[node.first];
      known = known.has_ended ? known : node;
    }
  }
  return nodes;
}

}  // namespace

std::string launch_name(const probes::Launch& launch, const Environment& environment) {
  std::string name =
      launch.job.tasks == 1 ? "" : std::string(file_name(agreed_notes_directory("", launch.job, environment)));
  if (name.empty()) {
    name = launch.job.tasks == 1 ? fmt::format("{} {} {}", probes::host_name(), ::getpid(), probes::timestamp())
                                 : fmt::format("{} {}", probes::host_name(), ::getppid());
  }
  return fmt::format("{:x}", std::hash<std::string>()(name));
}

NodeFiles::NodeFiles(const JudgingOptions& options, const std::string& launch_name, std::function<void()> keep_alive)
    : folder_(fs::path(report_directory(options)) / (".rankscope-nodes-" + launch_name)),
      keep_alive_(std::move(keep_alive)) {}

std::string NodeFiles::name() const { return std::string(file_name(folder_)); }

std::string NodeFiles::path_of(std::string_view name) const { return fmt::format("{}/{}", folder_, name); }

Result<> NodeFiles::announce(const std::string& content) {
  ::mkdir(folder_.c_str(), S_IRWXU);
  Result<> written = probes::write_file(path_of(announcement_file), content);
  std::error_code gone;
  const auto now = fs::last_write_time(path_of(announcement_file), gone);  // by the file server's clock
  for (const std::string& name : written ? probes::list_directory(folder_) : std::vector<std::string>()) {
    const bool is_mark = !name.starts_with(node_prefix) && !name.starts_with('.') && name != announcement_file;
    if (is_mark || fs::last_write_time(path_of(name), gone) + stale_age < now) {
      ::unlink(path_of(name).c_str());
    }
  }
  return written;
}

std::optional<std::string> NodeFiles::announcement() const {
  Result<std::string> content = probes::read_file(path_of(announcement_file));
  return content ? std::optional(std::move(*content)) : std::nullopt;
}

Result<> NodeFiles::save(const Snapshot* node, Tasks tasks, bool has_ended) {
  if (own_file_.empty()) {
    ::mkdir(folder_.c_str(), S_IRWXU);
  }
  const std::string path =
      path_of(fmt::format("{}{}-{}-{}", node_prefix, tasks.first, tasks.count, has_ended ? "ended" : "running"));
  return probes::write_file(path, node != nullptr ? encode_node(*node) : "").map([&] {
    if (const std::string before = std::exchange(own_file_, path); !before.empty() && before != path) {
      ::unlink(before.c_str());
    }
  });
}

NodeFiles::Progress NodeFiles::progress() const {
  Progress progress;
  for (const auto& [first, node] : list_nodes(folder_)) {
    progress.ended_tasks += node.has_ended ? node.count : 0;
    progress.running_nodes += node.has_ended ? 0 : 1;
  }
  return progress;
}

bool NodeFiles::await(const std::function<bool()>& has_happened, probes::Deadline deadline) const {
  const auto ask = [&] {
    keep_alive_();
    return has_happened();
  };
  return has_happened() || probes::poll_until(ask, first_pause_seconds, deadline, -1, longest_pause_seconds) ||
         has_happened();
}

bool NodeFiles::await_end(int tasks, probes::Deadline deadline) const {
  return await([&] { return have_ended(tasks); }, deadline);
}

std::optional<Snapshot> NodeFiles::merge(Run run, const Snapshot* own) const {
  NodeMerge merge(std::move(run));
  std::optional<std::string> own_node = own != nullptr ? std::optional(encode_node(*own)) : std::nullopt;
  for (const auto& [first, node] : list_nodes(folder_)) {
    if (const std::string path = path_of(node.name); path == own_file_ && own_node) {
      merge.add(*std::exchange(own_node, std::nullopt));
    } else {
      // Its node may have ended since the listing.
      const std::string ended = path_of(fmt::format("{}{}-{}-ended", node_prefix, node.first, node.count));
      merge.add(probes::read_file(path).or_else([&](const Failure&) { return probes::read_file(ended); }).value_or(""));
    }
  }
  if (own_node) {
    merge.add(*own_node);
  }
  return merge.take();
}

bool NodeFiles::set_mark(std::string_view mark) const { return probes::create_new(path_of(mark)); }

bool NodeFiles::has_mark(std::string_view mark) const {
  // Opening the folder makes NFS ask again for a name that was not there.
  const probes::Descriptor folder(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return ::faccessat(folder.get(), std::string(mark).c_str(), F_OK, 0) == 0;
}

bool NodeFiles::take_mark(std::string_view mark) const {
  return has_mark(mark) && ::unlink(path_of(mark).c_str()) == 0;
}

void NodeFiles::withdraw() {
  ::unlink(own_file_.c_str());
  ::rmdir(folder_.c_str());
}

void NodeFiles::remove_all() const {
  std::error_code busy;
  fs::remove_all(folder_, busy);
}

}  // namespace rankscope::app
