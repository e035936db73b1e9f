#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "rankscope/text.hpp"
#include "rules/node/norms.hpp"
#include "rules/node/traits.hpp"

namespace rankscope::rules::node {
namespace {

/// Nodes with other processors are of another type, and are not held to each other's traits.
std::string type_of(const Traits& traits) {
  const auto found = traits.find(trait::processors);
  return found != traits.end() ? found->second.text : "";
}

/// How often each value of one trait occurs.
struct Norm {
  Tally<Trait> tally;
  const LikeNodes* example = nullptr;  ///< with the usual value
};

/// The norm of each trait, over all nodes and within each type. It refers to the groups.
class TraitNorms {
 public:
  explicit TraitNorms(const std::vector<LikeNodes>& groups) {
    for (const LikeNodes& group : groups) {
      const Traits traits = traits_of(group);
      for (const auto& [name, value] : traits) {
        for (Norm* norm : {&norms_[{type_of(traits), name}], &norms_[{std::nullopt, name}]}) {
          norm->tally.add(value, group.nodes.size());
          norm->example = norm->tally.usual() == value ? &group : norm->example;
        }
      }
    }
  }

  /// Without a type, over all nodes. Null if none has the trait.
  const Norm* find(const std::string& name, const std::optional<std::string>& type = {}) const {
    const auto found = norms_.find({type, name});
    return found != norms_.end() ? &found->second : nullptr;
  }

 private:
  std::map<std::pair<std::optional<std::string>, std::string>, Norm> norms_;
};

bool counts_devices(std::string_view name) { return name == trait::gpu_count || name == trait::nic_count; }

/// Firmware and the kernel keep a little memory for themselves, and not the same on every boot.
bool differs(std::string_view name, const Trait& value, const Trait& usual) {
  constexpr double memory_tolerance = 0.02;
  const double gap = std::abs(static_cast<double>(value.number) - usual.number);
  return name == trait::memory ? gap > std::max(1.0, memory_tolerance * usual.number) : value != usual;
}

/// The addresses at which the example has a GPU or fabric NIC and the odd node has none.
std::vector<std::string> missing_devices(std::string_view name, const Topology& odd, const Topology& example) {
  const auto addresses = [&](const Topology& topology) {
    std::set<std::string> found;
    const auto collect = [&](const auto& devices) {
      std::ranges::for_each(devices, [&](const auto& device) { found.insert(device.pci.str()); });
    };
    name == trait::gpu_count ? collect(topology.gpus.value_or({})) : collect(fabric_nics(topology));
    return found;
  };
  std::vector<std::string> missing;
  std::ranges::set_difference(addresses(example), addresses(odd), std::back_inserter(missing));
  return missing;
}

/// What most likely sets the node apart, and how to undo it.
std::string remedy(std::string_view name, const Trait& value, const Trait& usual) {
  if (name == trait::memory && value.number < usual.number) {
    return "a memory module has probably failed: read the BMC's log, and compare `dmidecode -t memory`";
  }
  if (name == trait::cpu_layout) {
    return "compare the BIOS settings for SMT and for NUMA domains per socket, and look for offline CPUs with `lscpu`";
  }
  if (name == trait::ecc) {
    return "set the mode as root with `nvidia-smi -e 0` or `-e 1`, and reset the GPUs";
  }
  if (name == trait::kernel || name.ends_with(trait::driver_version)) {
    return fmt::format("install and boot {}, or leave the node out of the job", usual.text);
  }
  std::vector<std::string> missing;
  std::ranges::transform(split(name == trait::modules ? std::string_view(usual.text) : std::string_view(), ' '),
                         std::back_inserter(missing), shell_quote);
  std::erase_if(missing, [&](const std::string& module) {
    return usual.number == 0 || std::ranges::count(split(value.text, ' '), module) > 0;
  });
  return missing.empty() ? "bring the node in line, or leave it out of the job"
                         : fmt::format("load what it lacks, as root: `modprobe -a {}`", join(missing, " "));
}

void report(const LikeNodes& group, const std::string& name, const Trait& value, const Norm& norm, bool of_baseline,
            Outcome& outcome) {
  const Trait& usual = norm.tally.usual();
  const std::string evidence = fmt::format("{}{}: {}; {}: {}", group.prefix, name, value.text,
                                           of_baseline ? "baseline" : "other nodes", usual.text);
  if (!counts_devices(name) || value.number >= usual.number) {
    Draft& draft =
        outcome.finding(name)
            .blame(group.nodes)
            .say(nodes_that("one node differs in its " + name, "differ in their " + name))
            .example(evidence)
            .help(remedy(name, value, usual) + (of_baseline ? "; if the change is intended, save a new baseline" : ""));
    if (!of_baseline && norm.tally.has_majority()) {
      draft.exclude();
    }
    return;
  }
  const std::string device = name == trait::gpu_count ? "a GPU" : "a fabric NIC";
  const std::vector<std::string> missing = missing_devices(name, *group.topology, *norm.example->topology);
  Draft& draft =
      outcome.finding("missing " + device)
          .on(group.nodes)
          .severity(Severity::error)
          .say(nodes_that("one node lacks " + device, "lack " + device))
          .example(fmt::format("{}; missing: {}", evidence, join(missing, " ")))
          .help("drain the node and power-cycle it; if the device stays off the bus, have it reseated or replaced");
  std::ranges::for_each(missing, [&](const std::string& address) { draft.blame(group.nodes, address); });
  if (!of_baseline) {
    draft.exclude();
  }
}

/// The baseline's nodes of the same type; failing those, all of them, for the traits that matter most.
const Norm* baseline_norm(const TraitNorms& baseline, const std::string& name, const std::string& type) {
  const Norm* const norm = baseline.find(name, type);
  return norm == nullptr && (name == trait::processors || counts_devices(name)) ? baseline.find(name) : norm;
}

/// Returns whether there was anything to compare with.
bool compare(const LikeNodes& group, const TraitNorms& run, const TraitNorms& baseline, Outcome& outcome) {
  const Traits traits = traits_of(group);
  const std::string type = type_of(traits);
  bool compared = false;
  for (const auto& [name, value] : traits) {
    const Norm* const saved = baseline_norm(baseline, name, type);
    const Norm* const others = name == trait::processors ? run.find(name) : run.find(name, type);
    const Norm& norm = saved != nullptr ? *saved : *others;
    compared = compared || saved != nullptr || others->tally.total() > 1;
    if (differs(name, value, norm.tally.usual())) {
      report(group, name, value, norm, saved != nullptr, outcome);
    }
  }
  return compared;
}

void check_differences(const Subject& subject, Outcome& outcome) {
  const std::shared_ptr<const Snapshot>& saved = subject.policy.baseline;
  const std::vector<LikeNodes> groups = group_like_nodes(subject.snapshot);
  const std::vector<LikeNodes> earlier = saved ? group_like_nodes(*saved) : std::vector<LikeNodes>();
  const TraitNorms run(groups);
  const TraitNorms baseline(earlier);
  if (groups.empty()) {
    outcome.not_checked("no node was surveyed");
  }
  if (saved && std::ranges::none_of(
                   earlier, [](const LikeNodes& group) { return group.topology && group.system && group.health; })) {
    outcome.not_checked("the baseline describes no node in full");
  }
  for (const LikeNodes& group : groups) {
    if (!outcome.applies(saved || subject.snapshot.nodes.size() > 1)) {
      outcome.known(group.topology, group.nodes);
      continue;
    }
    note_missing_traits(group, outcome);
    if (compare(group, run, baseline, outcome)) {
      outcome.examined();
    } else {
      outcome.not_checked("no other node is known to compare with", group.nodes);
    }
  }
}

}  // namespace

Rules difference_rules() {
  return {
      {.id = "node-differs",
       .origins = {Origin::check, Origin::node},
       .summary = "a node's hardware, driver, kernel or modules differ from the other nodes' or the baseline's",
       .fires = "A node differs from the baseline or, without one, from most nodes with the same processors. The rule "
                "compares the processors, the amount of memory, the number, model and firmware of the GPUs and fabric "
                "NICs, the GPUs' ECC mode and partitioning, the kernel, and the GPU and fabric kernel modules with "
                "their versions. In a tie, the node that has less is reported. A missing GPU or NIC is an error. "
                "Nodes with other processors give one warning, and are then compared among themselves.",
       .silent = "Only host names, serial numbers or addresses differ, or the memory differs by at most 2% or 1 GiB. "
                 "The rule does not apply to a single node without a baseline. It is not checked where the device "
                 "cgroup hides some of a node's GPUs, whose firmware and settings cannot then be read.",
       .fix = "Make the node like the others, or leave it out of the job. After an intended change, save a new "
              "baseline.",
       .check = check_differences},
  };
}

}  // namespace rankscope::rules::node
