#include <fmt/format.h>

#include <algorithm>

#include "knowledge/gpu_messages.hpp"
#include "rules/catalog.hpp"
#include "rules/node/like_nodes.hpp"

namespace rankscope::rules::monitor {
namespace {

constexpr int only_node = 0;

/// Null for a GPU that has left the bus.
const GpuHealth* health_of(const Snapshot& snapshot, const PciAddress& pci) {
  const Fact<Health>& health = snapshot.healths.at(snapshot.nodes.at(only_node).health);
  if (!health) {
    return nullptr;
  }
  const auto gpu = std::ranges::find(health->gpus, pci, &GpuHealth::pci);
  return gpu != health->gpus.end() ? &*gpu : nullptr;
}

std::string remedy_for(const GpuHealth* gpu) {
  if (gpu == nullptr) {
    return "drain the node and power-cycle it; have the GPU replaced if the error returns";
  }
  const bool resets_silently = gpu->vendor == Vendor::nvidia && !gpu->needs_recovery;
  return fmt::format("drain the node and {} or reboot; have the GPU replaced if the error returns",
                     resets_silently
                         ? "reload the driver"
                         : fmt::format("reset the GPU (`{}`)", knowledge::row_of(gpu->vendor).reset_command));
}

Draft& draft_for(const PciAddress& pci, GpuErrorKind kind, const GpuHealth* gpu, Outcome& outcome) {
  const std::string address = pci.str();
  Draft& draft = outcome.finding(fmt::format("{} {}", name_of(kind), address)).blame(only_node, address);
  if (kind == GpuErrorKind::hardware) {
    return draft.say(fmt::format("GPU {} has had a hardware error since its last reset", address))
        .help(remedy_for(gpu));
  }
  draft.severity(Severity::note);
  if (kind == GpuErrorKind::application) {
    return draft.say(fmt::format("programs have faulted on GPU {}, which says nothing against the GPU", address))
        .help("`dmesg` names the programs; suspect the GPU only if sound ones fail on it and not on others");
  }
  return draft.say(fmt::format("GPU {} has logged events that are not known to need a reset", address))
      .help("`dmesg` has the messages");
}

void judge(const GpuLog& log, const GpuHealth* gpu, Outcome& outcome) {
  // NVIDIA's driver does not log a reset, but it knows whether one is still due.
  const bool vouched_for = gpu != nullptr && gpu->needs_recovery == false;
  for (const LoggedError& error : log.errors) {
    if (error.since_reset > 0) {
      const bool is_over = vouched_for && error.kind == GpuErrorKind::hardware;
      draft_for(log.pci, is_over ? GpuErrorKind::other : error.kind, gpu, outcome)
          .note(knowledge::describe_error(error, error.since_reset) +
                (is_over ? "; the driver says that the GPU now needs no recovery" : ""));
    }
  }
  if (gpu != nullptr && (log.complete || vouched_for)) {
    outcome.examined();
  } else if (gpu != nullptr) {
    outcome.not_checked("the kernel has overwritten its older messages; only the newer ones were judged");
  }
}

void check_logged_errors(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  for (const GpuLog& log : snapshot.kernel_log.value_or({})) {
    judge(log, health_of(snapshot, log.pci), outcome);
  }
  for (const node::LikeNodes& group : node::nodes_with_gpus(snapshot, outcome)) {
    outcome.known(snapshot.kernel_log);
    for (const GpuHealth& gpu : group.health->gpus) {
      if (gpu.needs_recovery == true) {
        draft_for(gpu.pci, GpuErrorKind::hardware, &gpu, outcome).note("its driver asks for a reset or a reboot");
      }
    }
  }
}

}  // namespace

Rules logged_error_rules() {
  return {
      {.id = "gpu-logged-errors",
       .severity = Severity::error,
       .origins = {Origin::node},
       .summary = "the kernel's log has errors of a GPU since its last reset",
       .fires = "The kernel's log has a hardware error of a GPU since that GPU's last reset. For NVIDIA, these are "
                "the Xid messages for which its catalog asks for a reset, a reboot or a repair: 46, 48, 54, 62, 64, "
                "74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 144 to 150 unless they are non-fatal, 151, 154 to "
                "156, and 158. For AMD, they are an uncorrectable error, too many bad pages, a lost device and a "
                "failed reset; for Intel, a failed reset and a wedged device. The rule also fires while NVIDIA's "
                "driver (R565 or later) asks for a reset or a reboot. A program's own fault, such as Xid 13, 31 or "
                "43, a page fault or a hang, gives only a note. So do contained errors, resets that worked, unknown "
                "Xids, and any Xid once the driver says that the GPU needs no recovery.",
       .silent = "The errors happened before the GPU's last reset, or before its driver was last loaded. The rule is "
                 "not checked where `/dev/kmsg` cannot be read, which often takes root or `CAP_SYSLOG`. If the kernel "
                 "has overwritten some messages since that reset, the rest are judged, but the rule is not checked "
                 "unless the driver says that the GPU needs no recovery.",
       .fix = "Drain the node, then reset the GPU or reboot. NVIDIA's drivers before R565 leave no trace of a reset, "
              "so reload the driver instead, or the finding stays. Have the GPU replaced if the error returns.",
       .check = check_logged_errors},
  };
}

}  // namespace rankscope::rules::monitor
