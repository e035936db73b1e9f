#include <fmt/format.h>

#include "analysis/fabric.hpp"
#include "analysis/speeds.hpp"
#include "rules/catalog.hpp"
#include "rules/faults.hpp"
#include "rules/transfers/switches.hpp"

namespace rankscope::rules::transfers {
namespace {

void check_tcp_fallback(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  const auto has_fabric = [&](int node) {
    const Fact<std::vector<std::string>> devices = analysis::fabric_devices(snapshot, snapshot.nodes[node]);
    return outcome.known(devices, node) && outcome.applies(!devices->empty());
  };
  if (!outcome.applies(snapshot.nodes.size() > 1 && snapshot.run.mpi_use == MpiUse::tested) || !has_fabric(0) ||
      !has_fabric(1) || !stage_done(snapshot, stage::host, outcome)) {
    return;
  }
  const std::optional<Traffic>& traffic = snapshot.transfers.traffic;
  if (!traffic) {
    return outcome.not_checked("no traffic between nodes was measured");
  }
  outcome.examined();
  if (analysis::went_over_tcp(snapshot.transfers, Path::host)) {
    outcome.finding()
        .on(std::vector{0, 1})
        .say("MPI sends over TCP although the nodes have a fabric")
        .note(fmt::format("while rank 0 sent {} to another node, {} left through its TCP sockets",
                          format_bytes(traffic->payload_bytes), format_bytes(traffic->tcp_bytes)))
        .help(fabric_switch(snapshot));
  }
}

}  // namespace

Rules tcp_fallback_rules() {
  return {
      {.id = "net-tcp-fallback",
       .origins = {Origin::check},
       .summary = "MPI uses TCP although there is a fabric",
       .fires = "The job's first two nodes each have an RDMA or Slingshot port that is up, and yet more than half of "
                "the data that MPI sent between them went through TCP sockets.",
       .silent = "MPI uses TCP only to start up. The rule does not apply on one node, or without a fabric. Ethernet "
                 "ports below 25 Gbit/s do not count as a fabric.",
       .fix = "Unset any setting that restricts MPI's choice of transport, such as `UCX_TLS`, `UCX_NET_DEVICES`, "
              "`FI_PROVIDER` or `--mca btl`. In a container, mount the host's fabric libraries.",
       .check = check_tcp_fallback},
  };
}

}  // namespace rankscope::rules::transfers
