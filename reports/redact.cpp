#include "reports/redact.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "knowledge/launch_options.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"
#include "reports/addresses.hpp"
#include "reports/command_words.hpp"
#include "reports/pseudonyms.hpp"
#include "reports/reflection.hpp"
#include "rules/catalog.hpp"

namespace rankscope::reports {
namespace {

bool among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool holds_host(std::string_view member) { return among(member, {"host", "allocated_hosts"}); }

bool holds_paths(std::string_view member) {
  return among(member, {"app", "path", "real_path", "library", "mpi_library", "root", "shadows", "LD_LIBRARY_PATH",
                        "CUDA_MPS_PIPE_DIRECTORY"});
}

/// Rules read these words, so a host that happens to be called "map" or "nvidia" must not change them.
bool holds_terms(std::string_view member) {
  return member.ends_with("version") ||
         among(member, {"architecture", "firmware", "gpu_select", "kernel", "kernel_driver", "key", "link_layer",
                        "model", "modules", "product", "required", "stage", "started", "target", "test"});
}

template <class Each>
void for_each_text(Snapshot& snapshot, Each each) {
  for_each_field(snapshot, [&](std::string_view section, auto& member) {
    const auto visit = [&]<class Leaf>(std::string_view name, Leaf& leaf) {
      if constexpr (std::same_as<Leaf, std::string>) {
        each(section == "stages" ? "stage" : name, leaf);
      } else if constexpr (std::same_as<Leaf, MapKey>) {
        each("key", leaf.text);
      }
    };
    for_each_leaf(member, visit, section);
  });
}

/// The names that follow "/home/", "~" and their like. One letter is a level of the tree, as in /home/a/alice.
std::vector<std::string> owners_of_homes(std::string_view text) {
  const auto in_name = [](char letter) { return in_word(letter) || letter == '_' || letter == '-' || letter == '.'; };
  std::vector<std::string> users;
  for (const std::string_view home : {"/home/", "/homes/", "/users/", "/u/", "~"}) {
    for (auto at = text.find(home); at != std::string_view::npos; at = text.find(home, at + 1)) {
      std::string_view rest = text.substr(at + home.size());
      rest.remove_prefix(rest.find('/') == 1 ? 2 : 0);
      const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, in_name));
      const bool is_home = home != "~" || at == 0 || !in_word(text[at - 1]);
      if (is_home && !name.empty() && is_letter(name.front())) {
        users.emplace_back(name.substr(0, name.find_last_not_of('.') + 1));
      }
    }
  }
  return users;
}

class Redactor {
 public:
  explicit Redactor(const Redaction& redaction) : keep_hosts_(redaction.keep_hosts) { learn_user(redaction.user); }

  void learn_names(Snapshot& snapshot) {
    for (const Node& node : snapshot.nodes) {
      learn_host(node.host, false);
      std::ranges::for_each(node.gpus,
                            [this](const DeviceInstance& gpu) { names_.hide(gpu.uuid, replaced("uuid", gpu.uuid)); });
    }
    for_each_text(snapshot, [this](std::string_view member, const std::string& text) {
      if (holds_host(member)) {
        learn_host(text, true);
      }
      std::ranges::for_each(owners_of_homes(text), [this](const std::string& user) { learn_user(user); });
    });
  }

  /// In free text, a path that is relative or has blanks could not be told from the words around it.
  void learn_paths(Snapshot& snapshot) {
    const auto learn = [this](std::string_view path) {
      if (!path.starts_with('/') || path.find_first_of(" ;,='\"()[]<>") != std::string_view::npos) {
        names_.hide(std::string(path), names_.path(path));
      }
    };
    for_each_text(snapshot, [&](std::string_view member, const std::string& text) {
      if (holds_paths(member)) {
        std::ranges::for_each(split(text, ':'), learn);
      }
    });
    const auto learn_program = [&](std::string_view path) {
      learn(path);
      learn(file_name(path));
    };
    learn_program(snapshot.run.app);
    for (const Fact<Layout>& layout : snapshot.layouts) {
      for (const RankFacts& rank : layout ? std::span(layout->ranks) : std::span<const RankFacts>()) {
        learn(rank.stopped && rank.stopped->reason == StopReason::destroys_file ? rank.stopped->detail : "");
      }
    }
    for (const Fact<Libraries>& libraries : snapshot.libraries) {
      if (libraries) {
        learn_program(libraries->app);
        std::ranges::for_each(libraries->closures, learn_program, &Closure::name);
        std::ranges::for_each(libraries->objects, learn_program, &Library::name);
      }
    }
  }

  void apply(Snapshot& snapshot) {
    // A launcher's options may name anything: accounts, job names, files, further hosts.
    std::erase_if(snapshot.run.job.line, [](const std::string& word) { return word != knowledge::program_separator; });
    for_each_text(snapshot, [this](std::string_view member, std::string& text) {
      if (!text.empty()) {
        text = replaced(member, text);
      }
    });
    snapshot.run.redacted = true;
  }

  void apply(Policy& policy) {
    for (Finding& finding : policy.accepted) {
      finding = {.rule = finding.rule,
                 .severity = finding.severity,
                 .cause = names_.text(finding.cause),
                 .hardware = renamed(finding.hardware)};
    }
  }

 private:
  /// A host that no snapshot names has no pseudonym, and no finding to excuse.
  std::vector<Hardware> renamed(const std::vector<Hardware>& hardware) {
    std::vector<Hardware> kept;
    for (const auto& [host, device] : hardware) {
      if (keep_hosts_ || hosts_.contains(host)) {
        kept.push_back({replaced("host", host), names_.text(device)});
      }
    }
    return kept;
  }

  void learn_user(const std::string& user) {
    if (user.size() > 1 && user != "root") {
      names_.hide_user(user);
    }
  }

  /// The scheduler and the kernel may differ on whether a host's name includes its domain.
  void learn_host(const std::string& host, bool may_be_alias) {
    if (keep_hosts_) {
      names_.hide(host, host);
    }
    if (keep_hosts_ || host.empty() || hosts_.contains(host)) {
      return;
    }
    const std::string bare = parse_integer(short_host_name(host)) ? host : short_host_name(host);
    const std::string known = may_be_alias ? names_.replacement_of(bare) : "";
    const std::string name = known.empty() ? fmt::format("host{:04}", ++host_count_) : known;
    hosts_[host] = name;
    names_.hide(host, name);
    names_.hide(bare, name);
  }

  std::string replaced(std::string_view member, const std::string& text) {
    if (holds_host(member)) {
      return keep_hosts_ ? text : hosts_.at(text);
    }
    if (member == "uuid" || member == "serial") {
      const std::size_t prefix = text.starts_with("GPU-") || text.starts_with("MIG-") ? 4 : 0;
      return text.substr(0, prefix) + names_.of("uuid", std::string_view(text).substr(prefix));
    }
    if (among(member, {"command", "arguments", "wrapper"})) {
      return redact_word(text, names_);
    }
    if (holds_terms(member)) {
      return rules::find_rule(text) != nullptr ? text : names_.term(text);
    }
    if (!holds_paths(member)) {
      return names_.text(text);
    }
    std::vector<std::string> paths;
    std::ranges::transform(split(text, ':'), std::back_inserter(paths),
                           [this](std::string_view path) { return names_.path(path); });
    return join(paths, ":");
  }

  bool keep_hosts_;
  int host_count_ = 0;
  std::unordered_map<std::string, std::string> hosts_;
  Pseudonyms names_;
};

}  // namespace

void redact(const std::vector<Unjudged>& runs, const Redaction& redaction) {
  std::vector<Snapshot*> snapshots;
  std::vector<Policy*> policies;
  for (const auto& [snapshot, policy] : runs) {
    snapshots.push_back(snapshot);
    if (policy != nullptr) {
      policies.push_back(policy);
    }
    if (policy != nullptr && policy->baseline) {
      const auto copy = std::make_shared<Snapshot>(*policy->baseline);
      policy->baseline = copy;
      snapshots.push_back(copy.get());
    }
  }
  Redactor redactor(redaction);
  std::ranges::for_each(snapshots, [&](Snapshot* snapshot) { redactor.learn_names(*snapshot); });
  std::ranges::for_each(snapshots, [&](Snapshot* snapshot) { redactor.learn_paths(*snapshot); });
  std::ranges::for_each(snapshots, [&](Snapshot* snapshot) { redactor.apply(*snapshot); });
  std::ranges::for_each(policies, [&](Policy* policy) { redactor.apply(*policy); });
}

}  // namespace rankscope::reports
