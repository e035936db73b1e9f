#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "rankscope/text.hpp"
#include "rules/node/like_nodes.hpp"
#include "rules/node/norms.hpp"

namespace rankscope::rules::node {
namespace {

constexpr double least_power_share = 0.95;

Reading reading_of(const GpuHealth& gpu, int value) { return {gpu.model, gpu.pci.str(), value}; }

std::vector<Reading> link_counts(const Health& health) {
  std::vector<Reading> readings;
  for (const GpuHealth& gpu : health.gpus) {
    if (gpu.links) {
      readings.push_back(reading_of(gpu, gpu.links->up));
    }
  }
  return readings;
}

std::vector<Reading> power_caps(const Health& health) {
  std::vector<Reading> readings;
  for (const GpuHealth& gpu : health.gpus) {
    if (gpu.power_cap_watts) {
      readings.push_back(reading_of(gpu, *gpu.power_cap_watts));
    }
  }
  return readings;
}

/// The baseline settles it, so that it can vouch for a difference by design. Else the higher demand holds.
Expectation expect(const Norms& norms, const Reading& reading, int of_peers) {
  const auto others = norms.other_nodes(reading);
  return norms.baseline(reading).value_or(others && others->value > of_peers ? *others
                                                                             : Expectation{of_peers, by_peers});
}

/// Like GPUs of a node can differ by design: a card without a bridge, the two dies of an MI250X, or a virtual
/// machine's share of a mesh.
int links_of_peers(const PeerLinks& links, const Tally<int>& peers, bool virtual_machine) {
  constexpr std::size_t more_than_a_bridged_pair = 3;
  if (links.up == 0) {
    const std::size_t linked = peers.total() - peers.count(0);
    return linked >= more_than_a_bridged_pair && linked > peers.count(0) ? peers.usual() : 0;
  }
  if (!links.down.empty() && (!virtual_machine || peers.count(links.up) == 1)) {
    return peers.greatest();
  }
  return peers.has_majority() ? peers.usual() : 0;
}

Draft& blame(const LikeNodes& group, const GpuHealth& gpu, const std::string& evidence, Draft& draft) {
  return draft.blame(group.nodes, gpu.pci.str()).example(fmt::format("{}{} {}", group.prefix, label(gpu), evidence));
}

void judge_links(const LikeNodes& group, const GpuHealth& gpu, const Tally<int>& peers, const Norms& norms,
                 Outcome& outcome) {
  const PeerLinks& links = *gpu.links;
  const Reading reading = reading_of(gpu, links.up);
  const Expectation expected = expect(norms, reading, links_of_peers(links, peers, group.health->virtual_machine));
  if (links.up < expected.value) {
    const knowledge::VendorRow& row = knowledge::row_of(gpu.vendor);
    const std::string evidence = fmt::format("has {} up, {} {}{}{}", counted(links.up, row.link), expected.source,
                                             expected.value, links.down.empty() ? "" : "; down: ", links.down.str());
    blame(group, gpu, evidence, outcome.finding())
        .exclude()
        .say(gpus_that(gpu, "has a GPU-to-GPU link down", "have a GPU-to-GPU link down"))
        .help(fmt::format("drain the node and reset its GPUs (`{}`) or reboot; if the link stays down, have the board "
                          "or bridge reseated",
                          row.reset_command));
  } else if (!links.degraded.empty()) {
    blame(group, gpu, "has these links degraded: " + links.degraded.str(), outcome.finding("degraded"))
        .severity(Severity::warning)
        .say(gpus_that(gpu, "has a GPU-to-GPU link that is slow or has many errors",
                       "have a GPU-to-GPU link that is slow or has many errors"))
        .help("reboot the node to train the link again; if it stays degraded, have the board or bridge reseated");
  } else if (links.cached && links.up > 0) {
    outcome.not_checked("all xGMI links were up when amdgpu started, but it does not say whether they still are",
                        group.nodes);
  } else if (!links.down.empty() && peers.count(links.up) == peers.total() && !norms.elsewhere(reading)) {
    outcome.not_checked(
        "all like GPUs have links down, and only other nodes or a --baseline can tell if that is by design",
        group.nodes);
  } else if (outcome.applies(links.up > 0)) {
    outcome.examined();
  }
}

void check_links(const Subject& subject, Outcome& outcome) {
  const Norms norms(subject, link_counts);
  for (const LikeNodes& group : nodes_with_gpus(subject.snapshot, outcome)) {
    const auto peers = tally_by_kind(link_counts(*group.health));
    for (const GpuHealth& gpu : group.health->gpus) {
      if (outcome.known(gpu.links, group.nodes)) {
        judge_links(group, gpu, peers.at(gpu.model), norms, outcome);
      }
    }
  }
}

Draft& memory_finding(const GpuHealth& gpu, Outcome& outcome) {
  const std::string reset =
      fmt::format("drain the node and reset the GPU (`{}`) or reboot", knowledge::row_of(gpu.vendor).reset_command);
  if (gpu.memory_errors->repair_failed) {
    return outcome.finding("repair failed")
        .say(gpus_that(gpu, "has bad memory that could not be remapped", "have bad memory that could not be remapped"))
        .help("drain the node and have the GPU replaced");
  }
  if (gpu.memory_errors->uncorrectable > 0) {
    return outcome.finding("uncorrectable")
        .say(gpus_that(gpu, "has new uncorrectable memory errors", "have new uncorrectable memory errors"))
        .help(reset + "; have it replaced if errors return");
  }
  return outcome.finding("repair pending")
      .say(gpus_that(gpu, "awaits a reset to remap bad memory", "await a reset to remap bad memory"))
      .help(reset);
}

void check_memory(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : nodes_with_gpus(subject.snapshot, outcome)) {
    for (const GpuHealth& gpu : group.health->gpus) {
      if (!outcome.known(gpu.memory_errors, group.nodes)) {
        continue;
      }
      outcome.examined();
      if (const MemoryErrors& errors = *gpu.memory_errors;
          errors.uncorrectable > 0 || errors.repair_pending || errors.repair_failed) {
        const std::string evidence = fmt::format(
            "has had {} since its driver was loaded{}{}", counted(errors.uncorrectable, "uncorrectable error"),
            errors.repair_pending ? "; a remap is pending" : "", errors.repair_failed ? "; a remap has failed" : "");
        blame(group, gpu, evidence, memory_finding(gpu, outcome)).exclude();
      }
    }
  }
}

std::string cap_help(const GpuHealth& gpu, int watts) {
  return fmt::format("as root, for each such GPU: `{}`",
                     fmt::format(fmt::runtime(knowledge::row_of(gpu.vendor).power_cap_command), gpu.pci.str(), watts));
}

/// One help serves all GPUs of the finding.
std::string slowdown_help(const Snapshot& snapshot) {
  std::set<std::string> causes;
  for (const Fact<Health>& health : snapshot.healths) {
    for (const GpuHealth& gpu : health ? std::span(health->gpus) : std::span<const GpuHealth>()) {
      const std::vector<std::string> own = gpu.slowdowns.value_or({});
      causes.insert(own.begin(), own.end());
    }
  }
  if (causes == std::set<std::string>{"thermal"}) {
    return "the GPU is too hot: have its fans or coolant flow and the seating of its heat sink checked";
  }
  return causes == std::set<std::string>{"power brake"}
             ? "the node's power supply asks the GPU to draw less: have the supplies and their feeds checked"
             : "have the node's cooling and power supplies checked";
}

void judge_power_cap(const LikeNodes& group, const GpuHealth& gpu, const Tally<int>& peers, const Norms& norms,
                     Outcome& outcome) {
  const int watts = gpu.power_cap_watts.value();
  const Expectation expected = expect(norms, reading_of(gpu, watts), peers.usual());
  const std::string evidence = fmt::format("is capped at {} W, {} {} W", watts, expected.source, expected.value);
  // Only a majority of its own node makes the higher cap the odd one.
  if (peers.has_majority() && least_power_share * watts > std::max(expected.value, peers.usual())) {
    blame(group, gpu, evidence, outcome.finding("raised power cap"))
        .say(gpus_that(gpu, "has a higher power cap than its like", "have a higher power cap than their like"))
        .help("give like GPUs one cap " + cap_help(gpu, std::max(expected.value, peers.usual())));
  } else if (watts < least_power_share * expected.value) {
    blame(group, gpu, evidence, outcome.finding("power cap"))
        .say(gpus_that(gpu, "has a lower power cap than its like", "have a lower power cap than their like"))
        .help("restore the cap " + cap_help(gpu, expected.value));
  }
}

void check_throttling(const Subject& subject, Outcome& outcome) {
  const Norms norms(subject, power_caps);
  const std::string help = slowdown_help(subject.snapshot);
  for (const LikeNodes& group : nodes_with_gpus(subject.snapshot, outcome)) {
    const auto peers = tally_by_kind(power_caps(*group.health));
    for (const GpuHealth& gpu : group.health->gpus) {
      if (outcome.known(gpu.slowdowns, group.nodes)) {
        outcome.examined();
      }
      if (gpu.slowdowns && !gpu.slowdowns->empty()) {
        blame(group, gpu, "reports a slowdown: " + join(*gpu.slowdowns, ", "), outcome.finding("slowdown"))
            .say(gpus_that(gpu, "is slowed down by its hardware", "are slowed down by their hardware"))
            .help(help);
      }
      if (gpu.power_cap_watts) {
        judge_power_cap(group, gpu, peers.at(gpu.model), norms, outcome);
      }
    }
  }
}

}  // namespace

Rules gpu_rules() {
  return {
      {.id = "gpu-link-down",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::node},
       .summary = "an NVLink, xGMI or Xe Link is down that the GPU's peers have",
       .fires = "A GPU has fewer GPU-to-GPU links up than it should. If the baseline has the same GPU, its number of "
                "links is expected. Otherwise the GPU is compared with its node's other GPUs of the same model, and "
                "with the GPU at the same address on the other nodes. Traffic then takes a slower way, and "
                "collectives wait for it. An Xe Link that is up but degraded gives a warning.",
       .silent = "The links differ by design, as for a card without a bridge, the two dies of an MI250X or a virtual "
                 "machine that has only some of a node's GPUs, or the baseline shows the same difference. The rule "
                 "does not apply to GPUs without such links. It is not checked under MIG, or where all GPUs of a "
                 "single node have the same number of links down and there is no baseline. Of AMD's GPUs, only an "
                 "MI300 or later with a recent driver tells the present state of its links. On the others, a link "
                 "that was missing when amdgpu started is found, but the rule never passes.",
       .fix = "Drain the node, and reset its GPUs or reboot. If the link stays down, have the board or bridge "
              "reseated.",
       .check = check_links},
      {.id = "gpu-memory-errors",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::node},
       .summary = "a GPU has new uncorrectable memory errors, or a remap is pending or has failed",
       .fires = "The GPU has counted an uncorrectable memory error since its driver was loaded. The rule also fires "
                "if the GPU needs a reset to replace a bad row or page of its memory with a spare one, which is "
                "called a remap, or if a remap has failed.",
       .silent = "The errors were corrected, or they happened before the last reset and the bad memory has been "
                 "replaced. The rule is not checked for a GPU that does not count errors, or that the device cgroup "
                 "hides. Under MIG, new errors are found, but the rule cannot pass, because NVML does not say whether "
                 "a remap is pending.",
       .fix = "Drain the node, and reset the GPU or reboot. Have the GPU replaced if a remap failed or the errors "
              "return.",
       .check = check_memory},
      {.id = "gpu-throttled",
       .origins = {Origin::check, Origin::node},
       .summary = "a GPU's hardware slows it down, or its power cap is unlike its peers'",
       .fires = "The GPU reports that its hardware holds its clocks down, because it is too hot, because the power "
                "supply asks for it (a power brake), or for another reason. The rule also fires if the GPU's power "
                "cap is more than 5% below the expected one. That is the baseline's cap for the same GPU, or else the "
                "usual cap of that model on its node and on the other nodes. A cap that is more than 5% above that of "
                "most such GPUs of the node counts too, unless the baseline or the other nodes have it.",
       .silent = "The clocks are low only because the GPU is idle or has reached its power cap, and all GPUs of one "
                 "model have the same cap. The power caps of Intel's GPUs are not read.",
       .fix = "Have the cooling and power supplies checked, or restore the cap as root.",
       .check = check_throttling},
  };
}

}  // namespace rankscope::rules::node
