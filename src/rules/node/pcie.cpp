#include <fmt/format.h>

#include <array>
#include <set>

#include "rankscope/text.hpp"
#include "rules/node/like_nodes.hpp"
#include "rules/node/norms.hpp"

namespace rankscope::rules::node {
namespace {

/// A link's width or its speed.
struct Aspect {
  std::string_view prefix;
  std::optional<int> PcieLink::* now;
  int PcieLink::* best;
};
constexpr std::array aspects{Aspect{"x", &PcieLink::lanes, &PcieLink::max_lanes},
                             Aspect{"generation ", &PcieLink::generation, &PcieLink::max_generation}};

Reading reading_of(const PcieLink& link, const Aspect& aspect) {
  return {fmt::format("{}{}/{}", aspect.prefix, link.max_lanes, link.max_generation), link.device.str(),
          (link.*aspect.now).value_or(0)};
}

/// Of links whose far end is hidden, so that only their like can tell what the slot allows.
std::vector<Reading> one_ended_links(const Health& health) {
  std::vector<Reading> readings;
  for (const PciePath& path : health.pcie) {
    for (const PcieLink& link : path.links) {
      for (const Aspect& aspect : aspects) {
        if (!link.both_ends && link.*aspect.now) {
          readings.push_back(reading_of(link, aspect));
        }
      }
    }
  }
  return readings;
}

/// How the link falls short, in words; empty if it does not, or if that cannot be told.
std::string shortfall(const PcieLink& link, const Norms& norms, Nodes nodes, Outcome& outcome) {
  std::vector<std::string> parts;
  for (const Aspect& aspect : aspects) {
    const std::optional<int> now = link.*aspect.now;
    if (!now) {
      outcome.not_checked("an idle GPU's link is in power saving; `rankscope node --level full` reads it under load",
                          nodes);
      continue;
    }
    const auto expected = link.both_ends ? Expectation{link.*aspect.best, "both ends support"}
                                         : norms.elsewhere(reading_of(link, aspect));
    if (expected && *now < expected->value) {
      parts.push_back(fmt::format("{0}{1} where {2} {0}{3}", aspect.prefix, *now, expected->source, expected->value));
    } else if (!expected && *now < link.*aspect.best) {
      outcome.not_checked("a link runs below its device's best, but the slot is hidden, as in a virtual machine",
                          nodes);
    } else {
      outcome.examined();
    }
  }
  return join(parts, ", and at ");
}

void judge_link(const LikeNodes& group, const PciePath& path, const PcieLink& link, const Norms& norms,
                Outcome& outcome) {
  const std::string words = shortfall(link, norms, group.nodes, outcome);
  if (words.empty()) {
    return;
  }
  const std::string name = "the PCIe link of " + link.device.str();
  const std::string behind = link.device == path.device ? "" : ", a switch above " + path.device.str() + ",";
  outcome.finding()
      .blame(group.nodes, link.device.str())
      .exclude()
      .say(cases_that(name + " runs narrower or slower than it should",
                      "PCIe links run narrower or slower than they should"))
      .example(fmt::format("{}{}{} runs at {}", group.prefix, name, behind, words))
      .help(link.lanes == link.max_lanes
                ? "all lanes work, so look for a limit on the slot's speed in the BIOS; failing that, power-cycle the "
                  "node and have the card, riser or cable reseated"
                : "power-cycle the node; if the link trains low again, have the card, riser or cable reseated and the "
                  "slot's BIOS settings checked");
}

void check_pcie(const Subject& subject, Outcome& outcome) {
  const Norms norms(subject, one_ended_links);
  for (const LikeNodes& group : surveyed_nodes(subject.snapshot, outcome)) {
    const bool has_ports = outcome.known(group.health->ports, group.nodes) && !group.health->ports->empty();
    if ((has_gpus(group, outcome) || has_ports) && group.health->pcie.empty()) {
      outcome.not_checked("the PCIe links were not read", group.nodes);
    }
    std::set<PciAddress> judged;  // a switch's link, or a card's, serves several functions
    for (const PciePath& path : group.health->pcie) {
      if (path.links.empty()) {
        outcome.not_checked("neither sysfs nor a driver states the PCIe link of " + path.device.str(), group.nodes);
      }
      for (const PcieLink& link : path.links) {
        if (judged.insert({link.device.domain, link.device.bus, link.device.device}).second) {
          judge_link(group, path, link, norms, outcome);
        }
      }
    }
  }
}

}  // namespace

Rules pcie_rules() {
  return {
      {.id = "pcie-degraded",
       .origins = {Origin::check, Origin::node},
       .summary = "a PCIe link to a GPU or fabric NIC runs below what both ends support",
       .fires = "A PCIe link between the CPU and a GPU or fabric NIC runs with fewer lanes, or at an older "
                "generation, than both of its ends support. Links to PCIe switches on the way count too. A virtual "
                "machine hides the slot's end of a link, so there the link is compared with the same link in the "
                "baseline, or else on the other nodes.",
       .silent = "The card is faster or wider than its slot, and runs at the slot's best. An idle GPU slows its link "
                 "to save power, so the speed of that link is not checked; `rankscope node --level full` reads it "
                 "under load. In a virtual machine, a link below its card's best is not checked unless there is a "
                 "baseline or another node to compare it with.",
       .fix = "Power-cycle the node. If the link comes up narrow or slow again, have the card, riser or cable "
              "reseated, and look for a limit on the slot in the BIOS.",
       .check = check_pcie},
  };
}

}  // namespace rankscope::rules::node
