#include <fmt/format.h>

#include <algorithm>

#include "rankscope/text.hpp"
#include "rules/node/like_nodes.hpp"
#include "rules/node/norms.hpp"

namespace rankscope::rules::node {
namespace {

/// A card's second port or function is often uncabled, or on another network, so it is of another kind.
Reading reading_of(const FabricPort& port) {
  return {fmt::format("{}/{}/{}/{}", port.board, port.link_layer, port.pci.function, port.number), port.device,
          port.gbit_per_s};
}

std::vector<Reading> port_rates(const Health& health) {
  std::vector<Reading> readings;
  for (const FabricPort& port : health.ports.value_or({})) {
    readings.push_back(reading_of(port));
  }
  return readings;
}

/// On one node alone, a dead port looks like an uncabled one, unless it has worked or most of its like do.
int rate_of_peers(const FabricPort& port, const Tally<int>& peers) {
  const bool meant_to_work = port.was_up || port.state == PortState::unconfigured;
  if (port.state == PortState::up || meant_to_work) {
    return peers.usual() > 0 ? peers.usual() : peers.greatest();
  }
  return port.state == PortState::down && peers.total() > 2 * peers.count(0) ? peers.greatest() : 0;
}

std::string_view describe_state(const FabricPort& port) {
  if (port.state == PortState::unconfigured) {
    return "has a signal, but no subnet manager has activated it";
  }
  if (port.state == PortState::disabled) {
    return "is disabled";
  }
  return port.was_up ? "went down since boot" : "is down";
}

/// The cause and its remedy.
std::pair<std::string, std::string> cure(const FabricPort& port) {
  if (port.state == PortState::unconfigured) {
    return {"unconfigured",
            "the cable works: have the subnet manager started or checked; `sminfo` says whether one runs"};
  }
  if (port.state == PortState::disabled) {
    return {"disabled", "the port was switched off on this node: find out why, and enable it as root"};
  }
  return {"down", fmt::format("have the cable and the switch port checked; `{} {}` shows the port",
                              port.link_layer == "Slingshot" ? "cxi_stat -d" : "ibstat", shell_quote(port.device))};
}

void judge_port(const LikeNodes& group, const FabricPort& port, const Tally<int>& peers, const Norms& norms,
                Outcome& outcome) {
  const std::optional<Expectation> elsewhere = norms.elsewhere(reading_of(port));
  const Expectation expected = elsewhere.value_or(Expectation{rate_of_peers(port, peers), by_peers});
  const std::string name = fmt::format("port {} of {}", port.number, port.device);
  const auto blame = [&](const std::string& cause, std::string_view state) -> Draft& {
    return outcome.finding(cause)
        .blame(group.nodes, port.name())
        .exclude()
        .example(fmt::format("{}{} ({}) {}; {} {} Gbit/s", group.prefix, name, port.pci.str(), state, expected.source,
                             expected.value));
  };
  if (port.state != PortState::up && expected.value > 0) {
    const auto [cause, help] = cure(port);
    blame(cause, describe_state(port)).say(cases_that(name + " is down", "fabric ports are down")).help(help);
  } else if (port.gbit_per_s > 0 && port.gbit_per_s < expected.value) {
    blame("slow", fmt::format("runs at {} Gbit/s", port.gbit_per_s))
        .say(cases_that(name + " is slower than its like", "fabric ports are slower than their like"))
        .help("have the cable reseated or replaced and the switch port's speed checked");
  } else if (port.state != PortState::up && port.was_up && !elsewhere) {
    outcome.not_checked(name + " went down since boot, and there is no like port or baseline to judge it by",
                        group.nodes);
  } else if (outcome.applies(port.state == PortState::up)) {
    outcome.examined();
  }
}

void check_ports(const Subject& subject, Outcome& outcome) {
  const Norms norms(subject, port_rates);
  for (const LikeNodes& group : surveyed_nodes(subject.snapshot, outcome)) {
    if (!outcome.known(group.health->ports, group.nodes)) {
      continue;
    }
    if (group.health->ports->empty() && outcome.known(group.topology, group.nodes) &&
        outcome.known(group.topology->nics, group.nodes) &&
        outcome.applies(std::ranges::any_of(*group.topology->nics, &Nic::fabric))) {
      outcome.not_checked("sysfs lists no port of the fabric NICs", group.nodes);
    }
    const auto peers = tally_by_kind(port_rates(*group.health));
    for (const FabricPort& port : *group.health->ports) {
      judge_port(group, port, peers.at(reading_of(port).kind), norms, outcome);
    }
  }
}

}  // namespace

Rules port_rules() {
  return {
      {.id = "nic-degraded",
       .origins = {Origin::check, Origin::node},
       .summary = "a fabric port is down, or slower than comparable ports",
       .fires = "An RDMA or Slingshot port is down or slow, while the same port in the baseline, or else on most "
                "other nodes, is up or faster. On a single node without a baseline, the port is compared with the "
                "same port of the node's other cards of that kind. There, a port that is down counts only if it has "
                "carried traffic since boot, if it has a signal but no subnet manager has activated it, or if most of "
                "those ports are up.",
       .silent = "The port appears to be unused: it is down in the baseline or on the other nodes too, or, on a "
                 "single node, it is disabled or fits none of the cases above. The rule does not apply where no port "
                 "is in use. A port that went down since boot is not checked if there is nothing to compare it with.",
       .fix = "Have the cable, the switch port and the subnet manager checked.",
       .check = check_ports},
  };
}

}  // namespace rankscope::rules::node
