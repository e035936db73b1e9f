#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/gpu_use.hpp"
#include "analysis/resources.hpp"
#include "analysis/settings.hpp"
#include "knowledge/ccls.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/cpu_job.hpp"
#include "rules/placement/like_nodes.hpp"

namespace rankscope::rules::placement {
namespace {

/// The local ranks on each GPU. Seen from outside, a rank counts only once it holds one.
std::map<GpuId, std::vector<int>> ranks_by_gpu(const LikeNodes& group) {
  std::map<GpuId, std::vector<int>> ranks;
  for (int rank = 0; rank < group.size(); ++rank) {
    const std::optional<GpuId>& selected = group.places[rank].selected;
    if (selected && (!group.snapshot.live || !group.layout.ranks[rank].in_use.empty())) {
      ranks[*selected].push_back(rank);
    }
  }
  return ranks;
}

std::string describe_sharing(const LikeNodes& group, const GpuId& gpu, const std::vector<int>& ranks) {
  std::vector<int> world;
  std::ranges::transform(ranks, std::back_inserter(world), [&](int rank) { return group.first_node().ranks.at(rank); });
  const bool assumed = group.places[ranks.front()].assumed;
  return fmt::format("ranks {} {} {}", IdSet::of(world).str(), assumed ? "are assumed to pick" : "use", gpu.str());
}

/// Empty if every GPU of the job has a rank.
std::string describe_idle(const LikeNodes& group) {
  std::vector<GpuId> idle = group.resources.gpus;
  const int known = analysis::slurm_gpu_count(group.topology, idle);
  for (int rank = 0; rank < group.size(); ++rank) {
    std::vector<GpuId> used = group.layout.ranks[rank].in_use;
    if (const auto& selected = group.places[rank].selected) {
      used.push_back(*selected);
    }
    for (const GpuId& gpu : used) {
      std::erase_if(idle, [&](const GpuId& other) { return overlap(gpu, other); });
    }
  }
  if (!idle.empty()) {
    return "no rank uses " + list_gpus(idle);
  }
  const int granted = group.layout.allocation.gpu_count.value_or(0);
  return granted > known ? fmt::format("the step holds {}, and its ranks see {}", counted(granted, "GPU"), known) : "";
}

bool may_hold_more_gpus(const LikeNodes& group) {
  const Allocation& allocation = group.layout.allocation;
  return !allocation.gpus && !allocation.gpu_count &&
         (!group.topology.gpus || devices_of(group.topology).size() > group.resources.gpus.size());
}

const Device* find_device(const Snapshot& snapshot, const Node& node, const GpuId& gpu) {
  const Fact<System>& system = snapshot.systems.at(node.system);
  if (!system) {
    return nullptr;
  }
  const auto found = std::ranges::find(system->devices, gpu, &Device::id);
  return found == system->devices.end() ? nullptr : &*found;
}

const GpuUser* find_user(const Node& node, const GpuId& gpu, GpuUserKind kind) {
  if (!node.gpu_users) {
    return nullptr;
  }
  const auto found = std::ranges::find_if(
      *node.gpu_users, [&](const GpuUser& user) { return user.kind == kind && overlap(user.gpu, gpu); });
  return found == node.gpu_users->end() ? nullptr : &*found;
}

/// One GPU of one node, and the local ranks that use it.
struct UsedGpu {
  const LikeNodes& group;
  int index = 0;  ///< of the node
  const Node& node;
  const GpuId& gpu;
  const std::vector<int>& ranks;
};

/// For the facts that like nodes do not share.
void for_each_used_gpu(const Subject& subject, Outcome& outcome, const std::invocable<UsedGpu> auto& judge) {
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    const auto sharers = ranks_by_gpu(group);
    if (sharers.empty()) {
      outcome.not_checked("no rank uses a GPU yet", group.nodes);
    }
    for (const int node : group.nodes) {
      for (const auto& [gpu, ranks] : sharers) {
        outcome.examined();
        judge({group, node, subject.snapshot.nodes[node], gpu, ranks});
      }
    }
  }
}

void check_gpu_shared_while_idle(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_gpu_nodes(subject, outcome)) {
    if (!outcome.applies(group.size() > 1)) {
      continue;
    }
    outcome.examined();
    for (const auto& sharers : ranks_by_gpu(group)) {
      if (const std::string idle = sharers.second.size() > 1 ? describe_idle(group) : ""; !idle.empty()) {
        Draft& draft =
            outcome.finding()
                .on(group.nodes, IdSet::of(sharers.second))
                .say(ranks_that("shares a GPU while another idles", "share GPUs while others of the job idle"))
                .example([&] { return describe_sharing(group, sharers.first, sharers.second); })
                .note(idle)
                .note(analysis::slurm_gpu_binding(group.layout) == "closest"
                          ? "--gpu-bind=closest follows the cores, and does not balance"
                          : "");
        suggest(subject, draft, "give each rank a GPU of its own");
      } else if (sharers.second.size() > 1 && may_hold_more_gpus(group)) {
        outcome.not_checked("the job's GPUs are not known", group.nodes);
      }
    }
  }
}

/// NCCL takes ranks whose `NCCL_HOSTID` differ for those of different hosts.
const Ccl* refusing_ccl(const UsedGpu& used) {
  std::set<int> hosts;
  for (const int rank : used.ranks) {
    const Ccl* const ccl = analysis::ccl_of(used.node, rank);
    if (ccl != nullptr && !knowledge::is_on(ccl->settings, "NCCL_MULTI_RANK_GPU_ENABLE") &&
        !hosts.insert(ccl->host_id).second) {
      return ccl;
    }
  }
  return nullptr;
}

void add_refusal(const Subject& subject, const UsedGpu& used, const Ccl& ccl, Outcome& outcome) {
  const std::string_view product = knowledge::ccl_of(ccl.vendor).product;
  Draft& draft = outcome.finding("ccl").on(used.index, IdSet::of(used.ranks));
  draft
      .say(ranks_that(fmt::format("shares a GPU, which {} refuses", product),
                      fmt::format("share GPUs, which {} refuses", product)))
      .example([&] { return describe_sharing(used.group, used.gpu, used.ranks); });
  if (describe_idle(used.group).empty()) {
    draft.help("start no more ranks on a node than the job has GPUs there");
  }
  suggest(subject, draft, "give each rank a GPU of its own");
}

void check_gpu_exclusive_shared(const Subject& subject, Outcome& outcome) {
  const bool cpu_job = is_cpu_job(subject);
  for_each_used_gpu(subject, outcome, [&](const UsedGpu& used) {
    if (const Ccl* const ccl = refusing_ccl(used)) {
      return add_refusal(subject, used, *ccl, outcome);
    }
    if (used.ranks.size() < 2 || !outcome.known(subject.snapshot.systems.at(used.node.system), used.index)) {
      return;
    }
    const Device* const device = find_device(subject.snapshot, used.node, used.gpu);
    const bool mps = find_user(used.node, used.gpu, GpuUserKind::mps_server) != nullptr ||
                     lookup(used.group.layout, used.ranks.front(), "CUDA_MPS_PIPE_DIRECTORY");
    if (device == nullptr) {
      outcome.not_checked("the compute mode of a shared GPU is not known", used.index);
    } else if (device->exclusive && !mps && !cpu_job) {
      Draft& draft =
          outcome.finding()
              .on(used.index, IdSet::of(used.ranks))
              .say(ranks_that("shares a GPU that admits one process", "share GPUs that admit one process each"))
              .example(
                  [&] { return describe_sharing(used.group, used.gpu, used.ranks) + ", which is in exclusive mode"; });
      if (used.group.size() > std::ssize(used.group.resources.gpus)) {
        draft.help("start MPS (nvidia-cuda-mps-control -d) on each node, or run one rank for each GPU");
      }
      suggest(subject, draft, "give each rank a GPU of its own");
    }
  });
}

void check_gpu_busy(const Subject& subject, Outcome& outcome) {
  for_each_used_gpu(subject, outcome, [&](const UsedGpu& used) {
    const GpuUser* const user = find_user(used.node, used.gpu, GpuUserKind::foreign);
    if (outcome.known(used.node.gpu_users, used.index) && user != nullptr) {
      const std::string memory = user->used_bytes > 0 ? format_bytes(user->used_bytes) + " of " : "";
      outcome.finding()
          .blame(used.index, used.gpu.str(), IdSet::of(used.ranks))
          .say(ranks_that("has a GPU that a process outside the job uses",
                          "have GPUs that processes outside the job use"))
          .example(fmt::format("process {} on {} holds {}{}", user->pid, used.node.host, memory, used.gpu.str()))
          .help(
              "end that process if it is yours; otherwise use other GPUs, or ask the administrators to clear the node");
    }
  });
}

void check_gpu_memory_short(const Subject& subject, Outcome& outcome) {
  const std::uint64_t need = subject.snapshot.run.gpu_memory_bytes.value_or(0);
  if (need == 0) {
    if (!like_gpu_nodes(subject, outcome).empty()) {
      outcome.not_checked("--gpu-memory does not say how much a rank needs");
    }
    return;
  }
  for_each_used_gpu(subject, outcome, [&](const UsedGpu& used) {
    const auto instance = std::ranges::find(used.node.gpus, used.gpu, &DeviceInstance::id);
    const Device* const device = find_device(subject.snapshot, used.node, used.gpu);
    const auto free = instance == used.node.gpus.end() ? std::nullopt : instance->free_bytes;
    const auto most = free || device == nullptr ? free : device->memory_bytes;
    if (most && *most / used.ranks.size() < need) {
      Draft& draft = outcome.finding().on(used.index, IdSet::of(used.ranks));
      draft.say(ranks_that("needs more GPU memory than is free", "need more GPU memory than is free")).example([&] {
        return fmt::format("{} on {} has {} {}, for {} of {} each", used.gpu.str(), used.node.host, format_bytes(*most),
                           free ? "free" : "in all", counted(used.ranks.size(), "rank"), format_bytes(need));
      });
      if (!draft.has_help() && (used.ranks.size() < 2 || *most < need || describe_idle(used.group).empty())) {
        draft.help("put fewer ranks on each GPU, use more nodes, or free the memory that other processes hold");
      }
      suggest(subject, draft, "put fewer ranks on each GPU");
    } else if (!free) {
      outcome.not_checked("the GPUs' free memory is not known", used.index);
    }
  });
}

}  // namespace

Rules sharing_rules() {
  return {
      {.id = "gpu-shared-while-idle",
       .origins = placed,
       .summary = "ranks share a GPU while another of the job has none",
       .fires = "Two or more ranks use the same GPU, while the job holds another GPU on that node which no rank uses.",
       .silent = "Every GPU of the job has a rank. GPUs are told apart by their PCI address, so ranks that each call "
                 "their own GPU device 0 do not count as sharing.",
       .fix = "Run the suggested line, which spreads the ranks over the GPUs. `--gpu-bind=closest` does not do that: "
              "it gives ranks on neighbouring cores the same GPU.",
       .check = check_gpu_shared_while_idle},
      {.id = "gpu-exclusive-shared",
       .severity = Severity::error,
       .origins = launched,
       .summary = "ranks share a GPU that admits one process",
       .fires = "Two ranks use a GPU that is in exclusive compute mode, so the second cannot create its context. The "
                "rule also fires in any compute mode if their program uses NCCL or RCCL, which refuse two ranks on "
                "one GPU.",
       .silent = "Exclusive mode does no harm if an MPS server holds the GPU, `CUDA_MPS_PIPE_DIRECTORY` is set, or "
                 "the program loads no GPU runtime. NCCL accepts ranks whose `NCCL_HOSTID` differ, or for which "
                 "`NCCL_MULTI_RANK_GPU_ENABLE` is on.",
       .fix = "Give each rank its own GPU. If exclusive mode is the cause, you can also start NVIDIA's Multi-Process "
              "Service (MPS) on each node.",
       .check = check_gpu_exclusive_shared},
      {.id = "gpu-busy",
       .origins = {Origin::check, Origin::watch},
       .summary = "a process outside the job uses its GPU",
       .fires = "The GPU driver lists a process that does not belong to the job on a GPU that one of the ranks uses.",
       .silent = "The process is an MPS server or drives a display, or it runs on a GPU that no rank uses.",
       .fix = "End the process if it is yours. Otherwise use other GPUs, or tell the administrators.",
       .check = check_gpu_busy},
      {.id = "gpu-memory-short",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::what_if},
       .summary = "the ranks of a GPU need more memory than is free",
       .fires = "The memory that `--gpu-memory` states for each rank, times the number of ranks on a GPU, is more "
                "than that GPU has free.",
       .silent = "Every GPU has enough free memory for its ranks. Without `--gpu-memory`, the rule is not checked.",
       .fix = "Put fewer ranks on each GPU, use more nodes, or free the memory that other processes hold.",
       .check = check_gpu_memory_short},
  };
}

}  // namespace rankscope::rules::placement
