#include <fmt/format.h>

#include <algorithm>

#include "analysis/fabric.hpp"
#include "knowledge/transports.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/ccl/users.hpp"
#include "rules/faults.hpp"

namespace rankscope::rules::ccl {
namespace {

/// What keeps the library off the fabric.
struct Cause {
  std::string key;
  std::string text;
  std::string help;
};

Cause switched_off(const User& user, std::string_view variable) {
  return {std::string(variable), user.spell(variable) + " turns the fabric off",
          fmt::format("unset {}, also in {}", variable, user.row.configuration)};
}

std::optional<Cause> why_no_plugin(const User& user, std::string_view fabric) {
  const std::string providers = user.setting("FI_PROVIDER").value_or("");
  if (providers == "tcp" || providers == "sockets") {
    return switched_off(user, "FI_PROVIDER");
  }
  if (user.ccl.plugins.empty() || user.has_plugin()) {
    return user.has_plugin() ? std::nullopt : std::optional(switched_off(user, "NCCL_NET_PLUGIN"));
  }
  const CclPlugin& plugin = user.ccl.plugins.front();
  return Cause{"plug-in",
               plugin.path.empty()
                   ? fmt::format("{} needs the OFI plug-in, and the loader finds no {}", fabric, plugin.name)
                   : fmt::format("{} needs the OFI plug-in, and {} cannot load", fabric, plugin.path),
               fmt::format("load the site's module for {}, or put the folder of its {}.so and of libfabric on "
                           "LD_LIBRARY_PATH",
                           user.row.ofi_plugin, user.row.plugin)};
}

/// A plug-in may drive the cards by other means than the library's own.
std::optional<Cause> why_no_verbs(const User& user, const std::vector<FabricPort>& ports) {
  if (user.has_plugin()) {
    return std::nullopt;
  }
  if (parse_integer(user.setting("NCCL_IB_DISABLE").value_or("")).value_or(0) != 0) {
    return switched_off(user, "NCCL_IB_DISABLE");
  }
  const std::string cards = user.setting("NCCL_IB_HCA").value_or("");
  const knowledge::DeviceList list("NCCL_IB_HCA", cards);
  if (!ports.empty() &&
      std::ranges::none_of(ports, [&](const FabricPort& one) { return list.selects(one.device, one.number); })) {
    return switched_off(user, "NCCL_IB_HCA");
  }
  if (!user.ccl.has_verbs) {
    return Cause{"verbs", "the loader finds no libibverbs.so.1",
                 "install rdma-core where the program runs; in a container, in its image"};
  }
  return std::nullopt;
}

std::optional<Cause> find_cause(const User& user, const std::vector<std::string>& devices,
                                const std::vector<FabricPort>& ports) {
  if (lower_case(user.setting("NCCL_NET").value_or("")) == "socket") {
    return switched_off(user, "NCCL_NET");
  }
  const auto device = std::ranges::find_if(devices, knowledge::needs_ofi_plugin);
  return device != devices.end() ? why_no_plugin(user, knowledge::fabric_of(*device).name) : why_no_verbs(user, ports);
}

/// Whether these ranks were seen to reach another node in that way.
bool took(const User& user, CclTransportKind kind) {
  return std::ranges::any_of(user.snapshot.transfers.ccl_routes, [&](const CclRoute& route) {
    const auto is_listed = [&](int rank) { return route.ranks.contains(rank); };
    return route.scope == Scope::inter_node && route.transport.kind == kind &&
           std::ranges::any_of(user.node.ranks, is_listed);
  });
}

void check_user(const User& user, Outcome& outcome) {
  const Fact<std::vector<std::string>> devices = analysis::fabric_devices(user.snapshot, user.node);
  if (!outcome.known(devices, user.index) || !outcome.applies(!devices->empty())) {
    return;
  }
  const bool on_sockets = took(user, CclTransportKind::socket);
  if (!on_sockets && took(user, CclTransportKind::fabric)) {
    return outcome.examined();
  }
  const std::optional<Cause> cause =
      find_cause(user, *devices, active_ports(user, outcome).value_or(std::vector<FabricPort>()));
  if (cause || on_sockets) {
    user.finding(outcome, cause ? cause->key : "")
        .say(fmt::format("{} {} sockets although the nodes have a fabric", user.row.product,
                         on_sockets ? "uses" : "would use"))
        .example(cause ? cause->text : "")
        .example(fmt::format("{} has {}", user.node.host, join(*devices, ", ")))
        .help(cause ? cause->help
                    : "run the program with NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,NET: its NET lines say why");
  } else if (user.node.ranks.empty()) {
    outcome.not_checked("no setting or plug-in stands in the way, but only a check of two nodes shows the transport");
  } else if (stage_done(user.snapshot, stage::ccl, outcome)) {
    outcome.not_checked("the library's log names no transport", user.index);
  }
}

void check_socket_fallback(const Subject& subject, Outcome& outcome) {
  for_each_user(subject, outcome, [&](const User& user) {
    if (outcome.applies(may_span_nodes(subject))) {
      check_user(user, outcome);
    }
  });
}

}  // namespace

Rules network_rules() {
  return {
      {.id = "ccl-socket-fallback",
       .origins = {Origin::check, Origin::libs},
       .summary = "NCCL or RCCL uses sockets although there is a fabric",
       .fires =
           "The log of NCCL or RCCL shows that it sends over TCP sockets between nodes that have a faster fabric. "
           "Where no transfer shows the transport, as under `libs`, the rule fires for the known causes. Slingshot or "
           "EFA has no OFI plug-in that loads, InfiniBand or RoCE has no libibverbs, or the value of `NCCL_NET`, "
           "`NCCL_NET_PLUGIN`, `NCCL_IB_DISABLE`, `NCCL_IB_HCA` or `FI_PROVIDER` turns the fabric off.",
       .silent = "The log shows that the fabric is in use. The rule does not apply to a job of one node, to nodes "
                 "without a fabric, or to a program that does not use NCCL or RCCL. If no cause is found and no "
                 "transfer shows the transport, the rule is not checked.",
       .fix = "Unset the variable, or put the plug-in (`libnccl-net.so`, `librccl-net.so`) and its libfabric on "
              "`LD_LIBRARY_PATH`, as the finding says.",
       .check = check_socket_fallback},
  };
}

}  // namespace rankscope::rules::ccl
