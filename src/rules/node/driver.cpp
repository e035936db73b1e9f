#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "rankscope/stages.hpp"
#include "rankscope/text.hpp"
#include "rules/monitor/earlier_gpus.hpp"
#include "rules/node/lost_gpus.hpp"
#include "rules/node/stack.hpp"

namespace rankscope::rules::node {
namespace {

bool is_installed(const Runtime& runtime) {
  return runtime.state != RuntimeState::absent && runtime.state != RuntimeState::stub;
}

/// CUDA loads its kernel module on first use, so a GPU that works was only read too early.
bool lacks_driver(const GpuHealth& gpu, const Stack& stack) {
  const bool unbound = gpu.kernel_driver == "" || only_draws(gpu);
  const bool works = stack.offered.contains(gpu.pci) || gpu.permitted == true;
  return unbound && !works && (!gpu.display || is_installed(stack.runtime));
}

bool judge_modules(const Stack& stack, Outcome& outcome) {
  bool found = false;
  for (const GpuHealth* gpu : stack.gpus) {
    if (lacks_driver(*gpu, stack)) {
      found = true;
      outcome.finding(fmt::format("{} module", stack.row.maker))
          .blame(stack.group.nodes, gpu->pci.str())
          .exclude()
          .say(gpus_that(*gpu, "has no kernel driver that can compute", "have no kernel driver that can compute"))
          .example(fmt::format("{}{} ({}) is on the bus, bound to {}", stack.group.prefix, label(*gpu), gpu->model,
                               only_draws(*gpu) ? *gpu->kernel_driver : "no driver"))
          .help(module_help(stack, *gpu));
    }
  }
  return found;
}

std::string describe_faults(const Stack& stack) {
  std::vector<std::string> texts;
  if (stack.runtime_fault) {
    texts.push_back(fmt::format("{}: {}", stack.row.runtime, stack.runtime_fault->text));
  }
  if (stack.driver.fault) {
    texts.push_back("management interface: " + stack.driver.fault->text);
  }
  return texts.empty() ? "NVML says that the GPUs have not joined the fabric" : join(texts, "; ");
}

Draft& blame_stack(const Stack& stack, const StackFault& fault, Outcome& outcome) {
  const std::string driver = fmt::format("an {} driver that {}", stack.row.maker, fault.state);
  return outcome.finding(fmt::format("{} {}", stack.row.maker, fault.key))
      .blame(stack.group.nodes)
      .exclude()
      .say(nodes_that("the node has " + driver, "have " + driver))
      .example(stack.group.prefix + describe_faults(stack))
      .help(fault.help);
}

void blame_gpu(const Stack& stack, const GpuHealth& gpu, const std::string& evidence, Outcome& outcome) {
  outcome.finding(fmt::format("{} GPU", stack.row.maker))
      .blame(stack.group.nodes, gpu.pci.str())
      .exclude()
      .say(gpus_that(gpu, "is on the bus but cannot be used", "are on the bus but cannot be used"))
      .example(stack.group.prefix + evidence)
      .help("drain the node, read `dmesg` for the driver's errors, then reset the GPU or power-cycle the node");
}

void judge_gpu(const Stack& stack, const GpuHealth& gpu, const Subject& subject, Outcome& outcome) {
  const Runtime& runtime = stack.runtime;
  const std::string detail = runtime.detail.text.empty() ? "" : ": " + runtime.detail.text;
  const bool offers_all = runtime.unmasked && is_installed(runtime) && runtime.state != RuntimeState::failed &&
                          std::ranges::none_of(stack.gpus, &GpuHealth::partitioned);
  if (gpu.fault && has_left_the_bus(stack.group, gpu)) {
    blame_missing(stack.group, gpu.pci.str(), "its driver", outcome);
  } else if (gpu.fault) {
    blame_gpu(stack, gpu, fmt::format("{}: {}", label(gpu), gpu.fault->text), outcome);
  } else if (offers_all && gpu.permitted == true && !gpu.display && !stack.offered.contains(gpu.pci)) {
    blame_gpu(stack, gpu,
              fmt::format("{} may be opened, but {} does not offer {}{}", gpu.device_file, stack.row.runtime,
                          label(gpu), detail),
              outcome);
  } else if (gpu.unlisted && gpu.permitted != false && !stack.driver.fault && !witness(stack, gpu, subject).empty()) {
    blame_gpu(stack, gpu,
              fmt::format("NVML does not list {}, although {} does", label(gpu), witness(stack, gpu, subject)),
              outcome);
  } else if (runtime.state != RuntimeState::ready) {
    outcome.not_checked(fmt::format("{} offers no GPU here{}", stack.row.runtime, detail), stack.group.nodes);
  } else if (!gpu.permitted.value_or(is_inspected(gpu))) {
    outcome.not_checked("some GPUs are hidden from the process that inspected the node", stack.group.nodes);
  } else {
    outcome.examined();
  }
}

void judge_with_gpus(const Stack& stack, const Subject& subject, Outcome& outcome) {
  if (judge_modules(stack, outcome)) {
    return;
  }
  // A lost GPU can take the runtime down with it, and is then the better answer.
  const bool has_lost = std::ranges::any_of(stack.gpus, [](const GpuHealth* gpu) { return gpu->fault.has_value(); });
  if (!has_lost && std::ranges::all_of(stack.gpus, [](const GpuHealth* gpu) { return gpu->permitted == false; })) {
    outcome.not_checked(fmt::format("this process may open none of the {} GPUs", stack.row.maker), stack.group.nodes);
  } else if (const std::optional<StackFault> fault = fault_of(stack); fault && !has_lost) {
    blame_stack(stack, *fault, outcome);
    if (stack.driver.fault) {
      outcome.not_checked("whether a GPU is lost cannot be told while its driver fails", stack.group.nodes);
    }
  } else {
    std::ranges::for_each(stack.gpus, [&](const GpuHealth* gpu) { judge_gpu(stack, *gpu, subject, outcome); });
  }
}

/// By vendor, the processors of the nodes that have its GPUs.
using GpuNodeTypes = std::map<Vendor, std::set<std::string>>;

/// Why the vendor's runtime should work although the bus shows none of its GPUs; empty if nothing says so.
std::string_view reason_to_work(const Stack& stack, const GpuNodeTypes& types) {
  const LikeNodes& group = stack.group;
  if (stack.on_bus) {
    return {};
  }
  if (stack.has_driver) {
    return "its driver is present";
  }
  if (group.allocated_gpus && group.system->devices.empty() &&
      std::ranges::all_of(group.health->gpus, &GpuHealth::display)) {
    return "the job was allocated GPUs there";
  }
  const auto same = types.find(stack.row.vendor);
  return same != types.end() && same->second.contains(processor_of(group)) ? "other ranks have one" : "";
}

/// Without a GPU an error is to be expected, but a crash or a hang would strike the application too.
void judge_without_gpus(const Stack& stack, const GpuNodeTypes& types, Outcome& outcome) {
  const std::optional<StackFault> fault = fault_of(stack);
  if (const std::string_view reason = reason_to_work(stack, types); fault && !reason.empty()) {
    blame_stack(stack, *fault, outcome)
        .note(fmt::format("the PCI bus shows no {} GPU, but {}", stack.row.maker, reason));
  } else if (is_kind(stack.runtime_fault, FailureKind::crashed) || is_kind(stack.runtime_fault, FailureKind::hung)) {
    blame_stack(stack, fault.value(), outcome);
  } else if (outcome.applies(stack.runtime.state == RuntimeState::failed && types.contains(stack.row.vendor))) {
    outcome.not_checked(fmt::format("{} fails on a node that may not be meant to have GPUs: {}", stack.row.runtime,
                                    stack.runtime.detail.text),
                        stack.group.nodes);
  }
}

/// The copies run without MPI, and only on a snapshot's single node.
void judge_copies(const Snapshot& snapshot, Outcome& outcome) {
  const auto fault = std::ranges::find(snapshot.faults, stage::copies, &Fault::stage);
  if (fault != snapshot.faults.end() && !snapshot.nodes.empty()) {
    outcome.finding("copies")
        .blame(0)
        .say("the node has a GPU runtime that fails under load")
        .example(fault->detail)
        .help("drain the node and read `dmesg` for the driver's errors");
  }
}

void check_driver(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  if (std::ranges::find(snapshot.faults, FaultKind::interrupted, &Fault::kind) != snapshot.faults.end()) {
    outcome.not_checked("the run was interrupted, perhaps while a driver was starting");
    return;
  }
  const std::vector<LikeNodes> groups = surveyed_nodes(snapshot, outcome);
  std::vector<Stack> stacks;
  GpuNodeTypes types;
  for (const LikeNodes& group : groups) {
    has_gpus(group, outcome);
    judge_missing_gpus(group, subject, outcome);
    if (!outcome.known(group.system, group.nodes)) {
      continue;
    }
    for (const knowledge::VendorRow& row : knowledge::vendors()) {
      if (const Stack& stack = stacks.emplace_back(stack_of(group, row));
          !stack.gpus.empty() || !stack.offered.empty()) {
        types[row.vendor].insert(processor_of(group));
      }
    }
  }
  for (const Stack& stack : stacks) {
    stack.gpus.empty() ? judge_without_gpus(stack, types, outcome) : judge_with_gpus(stack, subject, outcome);
  }
  monitor::judge_earlier_gpus(snapshot, groups, outcome);
  judge_copies(snapshot, outcome);
}

}  // namespace

Rules driver_rules() {
  return {
      {.id = "driver-broken",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::node},
       .summary = "a GPU is lost, or its driver or runtime does not work",
       .fires = "A GPU that is meant for computing has no kernel driver, or only one that cannot compute, such as "
                "nouveau. The runtime (CUDA, HIP or Level Zero) or the management library fails, crashes, outlasts "
                "`--timeout` or does not match the kernel module. GPUs behind NVSwitches wait for the fabric manager. "
                "The copies of `node --level full` crash or hang. The rule also fires for a lost GPU: one that has "
                "fallen off the PCI bus, that its driver calls lost or in need of a reset, or that its driver omits "
                "although this process may open it or the runtime lists it. A GPU that the bus omits is lost if "
                "NVIDIA's kernel module or gres.conf still lists it. Under `node`, so is one that NVML omits and "
                "gres.conf or the baseline lists, and under the daemon one that answered an earlier check. Where the "
                "bus shows no GPU at all, a runtime that returns an error counts only if its kernel driver is "
                "present, the job was allocated GPUs there, or nodes with the same processors have that vendor's "
                "GPUs.",
       .silent = "The GPUs are set aside for virtual machines, the chip only drives a display, or a node without GPUs "
                 "merely has a GPU runtime installed. A gres.conf line that lists twice the node's GPUs or more is "
                 "taken to be meant for larger nodes, and is left to `gres-conf-wrong`. A GPU that is missing from "
                 "the bus, but that the baseline or the other nodes have, is left to `node-differs`. The rule is not "
                 "checked where the device cgroup or a container hides a GPU, or where no runtime is installed. While "
                 "the management library fails, that is the finding, and lost GPUs cannot be told.",
       .fix = "Reboot after a driver update, rebuild the kernel module after a kernel update, and start "
              "`nvidia-fabricmanager` on systems with NVSwitches. Otherwise drain the node and read the driver's "
              "errors in `dmesg`.",
       .check = check_driver},
  };
}

}  // namespace rankscope::rules::node
