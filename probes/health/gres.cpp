#include "probes/health/gres.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "probes/launcher/slurm.hpp"
#include "probes/process/files.hpp"
#include "probes/process/self.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t limit_bytes = 16 << 20;
constexpr int limit_files = 64;
constexpr std::size_t limit_gpus = 1024;

/// One line's words by their keys, which Slurm reads in either case.
using Settings = Environment;

/// Drops comments, and joins lines that end in a backslash.
std::vector<std::string> logical_lines(std::string_view text) {
  text.remove_prefix(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  std::vector<std::string> lines(1);
  for (std::string_view line : split(text, '\n')) {
    line = trim(line.substr(0, line.find('#')));
    const bool continued = line.ends_with('\\');
    lines.back().append(line.substr(0, line.size() - (continued ? 1 : 0))).push_back(' ');
    if (!continued) {
      lines.emplace_back();
    }
  }
  return lines;
}

/// Removes the first word, which ends before one of `ends` unless it is in double quotes.
std::string take_token(std::string_view& text, std::string_view ends) {
  const bool quoted = text.starts_with('"');
  const std::size_t end = std::min(quoted ? text.find('"', 1) : text.find_first_of(ends), text.size());
  const std::string_view token = quoted ? text.substr(1, end - 1) : text.substr(0, end);
  text = trim(text.substr(std::min(end + (quoted ? 1 : 0), text.size())));
  return std::string(token);
}

/// Blanks may stand round each "=", and "Include FILE" has none.
Settings settings_of(std::string_view line) {
  const Environment older_names{{"cpus", "cores"}, {"files", "file"}};
  Settings settings;
  for (line = trim(line); !line.empty();) {
    const std::string key = lower_case(take_token(line, " \t="));
    line = line.starts_with('=') ? trim(line.substr(1)) : line;
    const std::string value = take_token(line, " \t");
    if (const auto newer = lookup(older_names, key)) {
      settings.try_emplace(*newer, value);
    } else {
      settings[key] = value;
    }
  }
  return settings;
}

class GresReader {
 public:
  explicit GresReader(std::string root) : root_(std::move(root)) {}

  Result<> read(const fs::path& path) {
    if (++files_ > limit_files) {
      return failure(fmt::format("gres.conf includes more than the limit of {} files", limit_files));
    }
    const Result<std::string> text = read_file(root_ + path.native(), limit_bytes);
    if (!text) {
      return failure(text.error());
    }
    for (const std::string& line : logical_lines(*text)) {
      const Settings settings = settings_of(line);
      const auto included = lookup(settings, "include");
      if (Result<> done = included ? read(path.parent_path() / *included) : add(settings, path); !done) {
        return done;
      }
    }
    return {};
  }

  GresConf conf;

 private:
  Result<> add(const Settings& settings, const fs::path& path) {
    const auto malformed = [&](std::string_view key) {
      return failure(fmt::format("{} has a {}= that cannot be read", path.native(), key));
    };
    if (const auto nodes = lookup(settings, "nodename")) {
      const std::vector<std::string> names = slurm::expand_hosts(*nodes);
      if (names.empty()) {
        return malformed("NodeName");
      }
      if (std::ranges::find(names, node_) == names.end()) {
        return {};
      }
    }
    if (const auto detection = lookup(settings, "autodetect")) {
      // A line for the node outranks the global one, wherever that stands.
      if (settings.contains("nodename") || !detects_by_node_) {
        conf.detection = lower_case(*detection);
        conf.autodetect = conf.detection != "off";
        detects_by_node_ = settings.contains("nodename");
      }
    }
    if (lower_case(lookup(settings, "name").value_or("")) != "gpu") {
      return {};
    }
    const std::string pattern = lookup(settings, "file").value_or(lookup(settings, "multiplefiles").value_or(""));
    const std::vector<std::string> files = slurm::expand_hosts(pattern);
    if (files.empty() != pattern.empty() || conf.gpus.size() + files.size() > limit_gpus) {
      return malformed("File");
    }
    std::optional<std::string> stated = lookup(settings, "cores");
    if (stated) {
      std::erase_if(*stated, [](char letter) { return letter == '[' || letter == ']'; });
    }
    const auto cores = stated ? IdSet::parse(*stated) : std::nullopt;
    if (stated && !cores) {
      return malformed("Cores");
    }
    for (const std::string& file : files) {
      const bool further = !settings.contains("file") && &file != files.data();
      conf.gpus.push_back({file, exists(root_ + file), lookup(settings, "type").value_or(""), cores, further});
    }
    return {};
  }

  std::string root_;
  std::string node_ = slurm_node_name();
  int files_ = 0;
  bool detects_by_node_ = false;
};

std::vector<fs::path> configuration_folders() {
  if (const auto named = lookup(capture_environment(), "SLURM_CONF")) {
    return {fs::path(*named).parent_path()};
  }
  return {"/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf"};
}

}  // namespace

std::string slurm_node_name() {
  return lookup(capture_environment(), "SLURMD_NODENAME").value_or(short_host_name(host_name()));
}

Fact<GresConf> read_gres_conf(const std::string& root) {
  for (const fs::path& folder : configuration_folders()) {
    const fs::path path = folder / "gres.conf";
    if (exists(root + path.native())) {
      GresReader reader(root);
      reader.conf.path = path;
      reader.conf.host = slurm_node_name() == short_host_name(host_name()) ? "" : slurm_node_name();
      return to_fact(reader.read(path).map([&] { return reader.conf; }));
    }
  }
  return Unknown{"no gres.conf was found; SLURM_CONF names the slurm.conf beside it"};
}

}  // namespace rankscope::probes
