#include <fmt/format.h>

#include <algorithm>

#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/ccl/users.hpp"

namespace rankscope::rules::ccl {
namespace {

/// An interface, or a card's port.
struct Named {
  std::string name;
  int port = 0;
};

/// What a variable makes of the interfaces or cards that a node has.
struct Selection {
  std::vector<std::string> chosen;
  std::vector<std::string> absent;  ///< its entries that name nothing
};

Selection select(const User& user, std::string_view variable, const std::vector<Named>& present) {
  const std::string value = user.setting(variable).value_or("");
  const knowledge::DeviceList list(variable, value);
  Selection selection;
  for (const auto& [name, port] : present) {
    if (list.selects(name, port)) {
      selection.chosen.push_back(name);
    }
  }
  for (const std::string_view entry : list.wanted()) {
    if (std::ranges::none_of(present, [&](const Named& one) { return list.names(entry, one.name, one.port); })) {
      selection.absent.emplace_back(entry);
    }
  }
  return selection;
}

Draft& add_list(const User& user, std::string_view variable, const std::vector<Named>& present, Outcome& outcome) {
  constexpr std::size_t most_names = 12;
  std::vector<std::string> names;
  std::ranges::transform(present, std::back_inserter(names), [](const Named& one) {
    return one.port == 0 ? one.name : fmt::format("{}:{}", one.name, one.port);
  });
  return user.finding(outcome, std::string(variable))
      .example(fmt::format("{}, and {} has {}", user.spell(variable), user.node.host,
                           names.empty() ? "none that is up" : some_of(names, most_names)))
      .help(fmt::format("unset {}, or name only what every host has", variable));
}

/// NCCL takes the first interface that it finds, so a list may well hold those of other machines. Gloo needs them all.
void check_interfaces(const Subject& subject, const User& user, std::string_view variable, Outcome& outcome) {
  std::vector<Named> present;
  std::ranges::transform(user.ccl.interfaces, std::back_inserter(present),
                         [](const auto& name) { return Named{name}; });
  const auto [chosen, absent] = select(user, variable, present);
  const bool is_gloo = variable.starts_with("GLOO_");
  if (chosen.empty() || (is_gloo && !absent.empty())) {
    add_list(user, variable, present, outcome)
        .severity(Severity::warning)
        .say(fmt::format("{} names no running interface{}, so {} cannot start", variable,
                         chosen.empty() ? "" : " in one of its entries", is_gloo ? "Gloo" : user.row.product));
  } else if (subject.snapshot.nodes.size() > 1 && chosen == std::vector<std::string>{"lo"}) {
    add_list(user, variable, present, outcome)
        .severity(Severity::warning)
        .say(fmt::format("{} leaves only the loopback interface, which reaches no other node", variable));
  } else if (!absent.empty()) {
    add_list(user, variable, present, outcome)
        .severity(Severity::note)
        .say(fmt::format("{} names {}, which is not there; {} serves", variable, absent.front(), chosen.front()));
  }
}

void check_cards(const User& user, Outcome& outcome) {
  constexpr std::string_view variable = "NCCL_IB_HCA";
  const auto ports = user.setting(variable) ? active_ports(user, outcome) : std::nullopt;
  if (!ports) {
    return;
  }
  std::vector<Named> present;
  std::ranges::transform(*ports, std::back_inserter(present),
                         [](const FabricPort& port) { return Named{port.device, port.number}; });
  if (const Selection selection = select(user, variable, present); !selection.absent.empty()) {
    add_list(user, variable, present, outcome)
        .say(fmt::format("{} names a card that is absent or down: {}", variable, join(selection.absent, ", ")));
  }
}

/// The library refuses to start without the network that `NCCL_NET` names. It has two of its own.
void check_network(const User& user, Outcome& outcome) {
  const std::string network = lower_case(user.setting("NCCL_NET").value_or("socket"));
  if (network == "socket" || user.has_plugin()) {
    return;
  }
  const auto ports = network == "ib" ? active_ports(user, outcome) : std::vector<FabricPort>();
  if (ports && ports->empty()) {
    user.finding(outcome, "NCCL_NET")
        .say(fmt::format("NCCL_NET names a network that is not there, so {} cannot start", user.row.product))
        .example(fmt::format("{}, and {} has {}", user.spell("NCCL_NET"), user.node.host,
                             network == "ib" ? "no such port that is up" : "no plug-in that loads"))
        .help(network == "ib"
                  ? "unset NCCL_NET"
                  : fmt::format("put the folder of {}.so on LD_LIBRARY_PATH, or unset NCCL_NET", user.row.plugin));
  }
}

void check_plugins(const User& user, Outcome& outcome) {
  for (const CclPlugin& plugin : user.ccl.plugins) {
    if (!plugin.obstacle.empty()) {
      user.finding(outcome, "plug-in")
          .say(fmt::format("{} finds the network plug-in {} and cannot load it", user.row.product, plugin.name))
          .example(fmt::format("{}: {}", plugin.path, plugin.obstacle))
          .note("it goes on without the plug-in, and does not warn")
          .help("put what the plug-in needs on LD_LIBRARY_PATH, or use one that was built for these libraries");
    } else if (plugin.path.empty() && user.setting("NCCL_NET_PLUGIN") && !user.has_plugin()) {
      user.finding(outcome, "NCCL_NET_PLUGIN")
          .say("NCCL_NET_PLUGIN names a plug-in that is not there")
          .example(fmt::format("{}, and the loader finds no {}", user.spell("NCCL_NET_PLUGIN"), plugin.name))
          .help("put the plug-in's folder on LD_LIBRARY_PATH, or unset NCCL_NET_PLUGIN");
    }
  }
}

void check_settings(const Subject& subject, Outcome& outcome) {
  for_each_user(subject, outcome, [&](const User& user) {
    outcome.examined();
    for (const std::string_view variable : knowledge::ccl_interface_variables()) {
      if (user.setting(variable)) {
        check_interfaces(subject, user, variable, outcome);
      }
    }
    check_cards(user, outcome);
    check_network(user, outcome);
    check_plugins(user, outcome);
  });
}

}  // namespace

Rules setting_rules() {
  return {
      {.id = "ccl-setting-suspect",
       .origins = {Origin::check, Origin::libs},
       .summary = "a setting or plug-in of NCCL or RCCL cannot work here",
       .fires = "`NCCL_SOCKET_IFNAME` or `GLOO_SOCKET_IFNAME` selects no running network interface, or selects only "
                "the loopback interface in a job of several nodes. The rule also fires if `NCCL_IB_HCA` names a card "
                "that is absent or down, if `NCCL_NET` or `NCCL_NET_PLUGIN` names a network or plug-in that is not "
                "there, or if a network plug-in is found and cannot load. Settings are read from the environment, from "
                "`~/.nccl.conf` or `NCCL_CONF_FILE`, and from `/etc/nccl.conf`; RCCL's files are named `rccl.conf`. "
                "`libs` judges them against the machine on which it runs.",
       .silent = "The program does not use NCCL or RCCL. If `NCCL_SOCKET_IFNAME` lists a running interface beside an "
                 "absent one, the finding is only a note. Gloo needs every interface in its list. Variables that a "
                 "script sets while it runs are not seen.",
       .fix = "Unset the variable, or give it names that every host has. The finding lists the interfaces or cards of "
              "the host.",
       .check = check_settings},
  };
}

}  // namespace rankscope::rules::ccl
