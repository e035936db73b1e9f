#include "reports/diff.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "reports/flatten.hpp"
#include "reports/phrases.hpp"

namespace rankscope::reports {
namespace {

constexpr std::size_t most_values = 4;

/// What the nodes of one run say, by name and value. Like nodes are entered together.
class Survey {
 public:
  explicit Survey(const Snapshot& snapshot) : snapshot_(&snapshot) {}

  void add(const FlatFacts& facts, const std::vector<int>& nodes = {}) {
    groups_.push_back(nodes);
    for (const auto& [name, value] : facts) {
      values_[name][value].push_back(groups_.size() - 1);
    }
  }

  /// Each entry of one of the snapshot's lists.
  template <class T, class FactsOf>
  void add_pool(const std::vector<Fact<T>>& pool, int Node::* index, std::string_view name, FactsOf facts_of) {
    for (const analysis::NodeGroup& group : analysis::group_nodes(*snapshot_, index)) {
      const Fact<T>& entry = pool.at(group.index);
      add(entry ? facts_of(*entry) : FlatFacts{{std::string(name), "unknown: " + entry.reason()}}, group.nodes);
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  auto names() const { return values_ | std::views::keys; }

  /// Equal for two runs that have the same values, on whichever hosts.
  std::vector<std::string> values_of(const std::string& name) const {
    std::vector<std::string> values;
    std::size_t covered = 0;
    for (const auto& [value, groups] : find(name)) {
      values.push_back(value);
      std::ranges::for_each(groups, [&](std::size_t group) { covered += groups_[group].size(); });
    }
    if (covered > 0 && covered < snapshot_->nodes.size()) {
      values.emplace_back();
    }
    return values;
  }

  /// The value; with its hosts where the nodes disagree.
  std::optional<std::string> describe(const std::string& name) const {
    const std::vector<std::string> values = values_of(name);
    if (values.size() <= 1) {
      return values.empty() ? std::nullopt : std::optional(values.front());
    }
    std::vector<std::string> parts;
    for (const auto& [value, groups] : find(name) | std::views::take(most_values)) {
      std::vector<int> nodes;
      std::ranges::for_each(groups,
                            [&](std::size_t group) { std::ranges::copy(groups_[group], std::back_inserter(nodes)); });
      parts.push_back(fmt::format("{} on {}", value, describe_hosts(analysis::hosts_of(*snapshot_, nodes), 40)));
    }
    return join(parts, "; ") + (find(name).size() > most_values ? "; ..." : "");
  }

 private:
  using Values = std::map<std::string, std::vector<std::size_t>>;

  const Values& find(const std::string& name) const {
    static const Values none;
    const auto found = values_.find(name);
    return found == values_.end() ? none : found->second;
  }

  const Snapshot* snapshot_;
  std::vector<std::vector<int>> groups_;
  std::map<std::string, Values> values_;
};

void survey_job(const Report& report, Survey& survey) {
  const Snapshot& snapshot = report.snapshot;
  const Run& run = snapshot.run;
  FlatFacts facts{{"verdict", std::string(name_of(report.verdict))},
                  {"command", fmt::format("{} --level {}", name_of(run.origin), name_of(run.level))},
                  {"launcher", std::string(name_of(run.job.launcher))},
                  {"nodes", std::to_string(snapshot.nodes.size())},
                  {"tasks", std::to_string(run.job.tasks)}};
  flatten(run.app, "program", facts);
  flatten(run.version, "rankscope", facts);
  flatten(describe_stop(snapshot), "end", facts);
  flatten(report.ignored, "ignored rules", facts);
  survey.add(facts);
}

void survey_placement(const Report& report, Survey& survey) {
  for (const NodeClass& like : report.analysis.classes) {
    FlatFacts facts;
    for (const RankPlace& rank : like.ranks) {
      const std::string seen =
          rank.visible && rank.visible->size() > 1 ? fmt::format(" of {} visible", rank.visible->size()) : "";
      facts.emplace_back(fmt::format("local rank {:>3}", facts.size()),
                         fmt::format("CPUs {} (NUMA {}), GPU {}{}{}", rank.cpus.str(), rank.numa.str(),
                                     describe_selected(rank), seen, rank.far ? ", far" : ""));
    }
    survey.add(facts, like.nodes);
  }
}

/// A variable that differs among a node's ranks reads "0 | 1 | unset".
FlatFacts variables_of(const Layout& layout) {
  FlatFacts facts = flatten(layout.env);
  std::map<std::string, std::vector<std::string>> by_rank;
  for (std::size_t local = 0; local < layout.ranks.size(); ++local) {
    for (const auto& [name, value] : layout.ranks[local].env) {
      by_rank.try_emplace(name, layout.ranks.size(), "unset").first->second[local] = value;
    }
  }
  for (const auto& [name, values] : by_rank) {
    facts.emplace_back(name, join(values, " | "));
  }
  return facts;
}

void survey_settings(const Report& report, Survey& survey) {
  const Snapshot& snapshot = report.snapshot;
  survey.add_pool(snapshot.layouts, &Node::layout, "environment", variables_of);
  FlatFacts facts;
  flatten(snapshot.mpi, "MPI", facts);
  std::erase_if(facts, [](const auto& fact) { return fact.first == "MPI.world_size"; });
  std::map<Scope, std::map<Access, std::set<std::string>>> operations;
  for (const Awareness& tried : snapshot.transfers.awareness) {
    operations[tried.scope][tried.access].emplace(name_of(tried.operation));
  }
  for (const auto& [scope, by_access] : operations) {
    std::vector<std::string> parts;
    for (const auto& [access, names] : by_access) {
      parts.push_back(fmt::format("{} ({})", name_of(access), join({names.begin(), names.end()}, ", ")));
    }
    facts.emplace_back(fmt::format("MPI's access to GPU buffers {}", label(scope)), join(parts, "; "));
  }
  survey.add(facts);
}

FlatFacts files_of(const Libraries& libraries) {
  std::map<std::string, std::string> files;
  for (const Library& library : libraries.objects) {
    std::string text =
        library.path ? fmt::format("{} (build {:.12})", library.real_path, library.fingerprint) : "not found";
    std::ranges::for_each(library.components,
                          [&](const Component& component) { text += ", " + product_name(component); });
    std::ranges::for_each(library.device_code, [&](const DeviceCode& code) { text += ", " + code.target; });
    files.emplace(library.name, std::move(text));
  }
  FlatFacts facts(files.begin(), files.end());
  flatten(libraries.env, "environment", facts);
  if (libraries.app_failure) {
    facts.emplace_back("libraries", "unknown: " + libraries.app_failure->text);
  }
  return facts;
}

void survey_libraries(const Report& report, Survey& survey) {
  for (const LibraryGroup& group : group_by_libraries(report.snapshot)) {
    const Fact<Libraries>& entry = report.snapshot.libraries.at(group.index);
    FlatFacts facts = entry ? files_of(*entry) : FlatFacts{{"libraries", "unknown: " + entry.reason()}};
    for (auto& [name, value] : facts) {
      name += group.whole_nodes || group.local_ranks.contains(0) ? "" : " of local ranks " + group.local_ranks.str();
    }
    survey.add(facts, group.nodes);
  }
}

void survey_drivers(const Report& report, Survey& survey) {
  survey.add_pool(report.snapshot.systems, &Node::system, "system",
                  [](const System& system) { return flatten(system); });
}

void survey_hardware(const Report& report, Survey& survey) {
  survey.add_pool(report.snapshot.healths, &Node::health, "health",
                  [](const Health& health) { return flatten(health); });
  survey.add_pool(report.snapshot.topologies, &Node::topology, "topology", [](const Topology& topology) {
    FlatFacts facts{{"node", describe_node(topology)}, {"CPU", topology.cpu_model}};
    for (const Gpu& gpu : topology.gpus.value_or({})) {
      facts.emplace_back("GPU " + gpu.pci.str(), fmt::format("{}, NUMA {}", gpu.model, gpu.numa.str()));
    }
    for (const Nic& nic : topology.nics.value_or({})) {
      facts.emplace_back("NIC " + nic.pci.str(), fmt::format("{}, NUMA {}", join(nic.names, " "), nic.numa.str()));
    }
    return facts;
  });
}

void compare_area(Area area, void (*take)(const Report&, Survey&), const Report& before, const Report& after,
                  std::vector<Change>& changes) {
  Survey first(before.snapshot);
  Survey second(after.snapshot);
  take(before, first);
  take(after, second);
  std::vector<std::string> names;
  std::ranges::set_union(first.names(), second.names(), std::back_inserter(names));
  // A value that changed says more than the many that come or go with a device or a program.
  std::ranges::stable_partition(names, [&](const std::string& name) { return first.has(name) && second.has(name); });
  for (const std::string& name : names) {
    if (first.values_of(name) != second.values_of(name)) {
      changes.push_back({area, name, first.describe(name), second.describe(name)});
    }
  }
}

/// Findings are the same if `--accept` would take them to be, whatever their counts and hosts.
void compare_findings(const Report& before, const Report& after, std::vector<Change>& changes) {
  std::map<std::tuple<Severity, std::string, std::string>, Change, std::greater<>> by_cause;
  for (const auto& [report, side] : {std::pair{&before, &Change::before}, {&after, &Change::after}}) {
    for (const Finding& finding : report->findings) {
      Change& change = by_cause[{finding.severity, finding.rule, finding.cause}];
      change.area = Area::findings;
      change.name = label(finding.severity, finding.rule);
      change.*side = finding.message;
    }
  }
  std::ranges::copy_if(by_cause | std::views::values, std::back_inserter(changes),
                       [](const Change& change) { return !change.before || !change.after; });
}

}  // namespace

Difference compare_runs(const Report& before, const Report& after) {
  Difference difference;
  compare_findings(before, after, difference.changes);
  for (const auto& [area, take] : {std::pair{Area::job, &survey_job},
                                   {Area::placement, &survey_placement},
                                   {Area::settings, &survey_settings},
                                   {Area::libraries, &survey_libraries},
                                   {Area::drivers, &survey_drivers},
                                   {Area::hardware, &survey_hardware}}) {
    compare_area(area, take, before, after, difference.changes);
  }
  std::ranges::move(speed_changes(before.analysis.links, after.analysis.links), std::back_inserter(difference.changes));
  return difference;
}

}  // namespace rankscope::reports
