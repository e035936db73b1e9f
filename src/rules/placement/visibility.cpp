#include <fmt/format.h>

#include <algorithm>

#include "analysis/gpu_use.hpp"
#include "knowledge/launchers.hpp"
#include "knowledge/masks.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/cpu_job.hpp"
#include "rules/placement/like_nodes.hpp"

namespace rankscope::rules::placement {
namespace {

/// A rank computes on one vendor's GPUs. What the same mask would do to another's card is beside the point.
std::vector<GpuId> of_ranks_vendor(const LikeNodes& group, int rank, std::vector<GpuId> gpus) {
  if (const auto& visible = group.places[rank].visible; visible && !visible->empty()) {
    const Vendor vendor = knowledge::vendor_of(group.topology, visible->front());
    std::erase_if(gpus, [&](const GpuId& gpu) { return knowledge::vendor_of(group.topology, gpu) != vendor; });
  }
  return gpus;
}

/// Where the device cgroup is not known, every GPU of the node is taken to be there, so that no entry is wrongly
/// called out of range.
knowledge::Masked read_masks(const LikeNodes& group, int rank) {
  const RankFacts& facts = group.layout.ranks[rank];
  return knowledge::apply_masks(
      group.topology, of_ranks_vendor(group, rank, facts.openable ? *facts.openable : devices_of(group.topology)),
      environment_of(group.layout, rank));
}

std::string spell(const knowledge::MaskLayer& layer) {
  return fmt::format("{}={}", layer.variable, shell_quote(layer.value));
}

/// The runtime of the node's GPUs, if it could not say what there is.
const Runtime* broken_runtime(const LikeNodes& group) {
  const Fact<System>& system = group.snapshot.systems.at(group.first_node().system);
  const Runtime* broken = nullptr;
  if (system && group.topology.gpus) {
    for (const Runtime& runtime : system->runtimes) {
      if (std::ranges::find(*group.topology.gpus, runtime.vendor, &Gpu::vendor) == group.topology.gpus->end()) {
        continue;
      }
      if (runtime.state == RuntimeState::ready || runtime.state == RuntimeState::no_device) {
        return nullptr;
      }
      broken = &runtime;
    }
  }
  return broken;
}

struct Hider {
  std::string layer;
  std::string evidence;
  std::string help = {};  ///< where no launch line can help
  plan::Reach reach = plan::Reach::held;
};

Hider find_hider(const LikeNodes& group, int rank) {
  if (group.topology.gpus && group.topology.gpus->empty()) {
    return {"its node has none", "the job holds GPUs, but none is on this node's PCI bus",
            "ask for nodes with GPUs; if this one should have some, run `rankscope node` there"};
  }
  if (const Runtime* const runtime = broken_runtime(group)) {
    return {"the runtime does not load",
            fmt::format("the {} runtime is {}: {}", name_of(runtime->vendor), name_of(runtime->state),
                        runtime->detail.text),
            "load the module or start the container option that provides the GPU driver's libraries, then run "
            "`rankscope node`"};
  }
  const knowledge::Masked masked = read_masks(group, rank);
  const auto empty = std::ranges::find(masked.layers, 0, &knowledge::MaskLayer::left);
  if (empty != masked.layers.end() && knowledge::means_no_gpu(group.snapshot.run.job, empty->value)) {
    return {"the job did not ask for any", "the scheduler granted none, and so set " + spell(*empty)};
  }
  if (empty != masked.layers.end()) {
    return {empty->variable + " hides them", fmt::format("{} has {}", group.name(rank), spell(*empty))};
  }
  if (!group.snapshot.run.job.id.empty() && group.layout.allocation.gpu_count <= 0 && masked.layers.empty()) {
    return {"the job did not ask for any",
            "the scheduler granted none, and the device cgroup hides the others",
            {},
            plan::Reach::whole_nodes};
  }
  if (!masked.layers.empty()) {
    return {masked.layers.back().variable + " names none that the device cgroup leaves",
            fmt::format("{} has {}; a mask counts from 0 among the GPUs that the process may open", group.name(rank),
                        spell(masked.layers.back()))};
  }
  return {"the device cgroup or the container hides them",
          fmt::format("{} has no mask, yet may open no GPU", group.name(rank)),
          {},
          plan::Reach::whole_nodes};
}

/// A list that runs on past all that the mask below it left, as Slurm's does over a wrapper's one GPU, loses nothing.
/// Nor does the mask of a job that has no GPU.
void excuse_harmless_layers(const Job& job, std::vector<knowledge::MaskLayer>& layers) {
  int left = 0;
  for (knowledge::MaskLayer& layer : layers) {
    if ((layer.stacked && layer.left == left) || knowledge::means_no_gpu(job, layer.value)) {
      layer.fault.clear();
    }
    left = layer.left;
  }
}

/// The runtime's answer outranks the model's: a mask that leaves more than predicted was counting other devices,
/// such as MIG slices, and one that leaves fewer met a device cgroup. `watch` has no such answer: it may know of
/// no other GPUs than those in use.
std::optional<knowledge::MaskLayer> faulty_mask(const LikeNodes& group, int rank, knowledge::Masked masked) {
  const Fact<std::vector<GpuId>>& visible = group.places[rank].visible;
  const std::size_t seen = visible ? of_ranks_vendor(group, rank, *visible).size() : masked.visible.size();
  if (seen > masked.visible.size()) {
    return std::nullopt;
  }
  excuse_harmless_layers(group.snapshot.run.job, masked.layers);
  const auto faulty =
      std::ranges::find_if(masked.layers, [](const knowledge::MaskLayer& layer) { return !layer.fault.empty(); });
  if (faulty != masked.layers.end()) {
    return *faulty;
  }
  knowledge::MaskLayer& top = masked.layers.back();
  if (!group.snapshot.live && std::cmp_less(seen, top.left) && broken_runtime(group) == nullptr) {
    top.fault = fmt::format("it names {}, but the runtime finds {} of them", counted(top.left, "device"), seen);
    return top;
  }
  return std::nullopt;
}

void add_cpu_nodes(const LikeNodes& group, Outcome& outcome) {
  if (outcome.applies(!group.snapshot.live)) {
    outcome.finding("no GPU")
        .on(group.nodes)
        .severity(Severity::note)
        .say(
            [](const Extent& extent) { return extent.nodes == 1 ? "this node has no GPU" : "these nodes have no GPU"; })
        .help("nothing, for a CPU job; otherwise ask for nodes with GPUs");
  }
}

void check_gpu_none_visible(const Subject& subject, Outcome& outcome) {
  const std::vector<LikeNodes> groups = like_nodes(subject, outcome);
  const bool gpu_job = job_has_gpus(groups);
  const bool cpu_job = is_cpu_job(subject);
  for (const LikeNodes& group : groups) {
    if (!gpu_job && !outcome.known(group.topology.gpus, group.nodes)) {
      continue;
    }
    if (!gpu_job && group.topology.gpus->empty()) {
      add_cpu_nodes(group, outcome);
      continue;
    }
    if (outcome.applies(!cpu_job || gpu_job)) {
      outcome.examined();
    }
    for (int rank = 0; rank < group.size(); ++rank) {
      const RankPlace& place = group.places[rank];
      if (!place.selected && outcome.known(place.visible, group.nodes) && place.visible->empty() && !cpu_job) {
        const Hider hider = find_hider(group, rank);
        Draft& draft = outcome.finding(hider.layer).on(group.nodes, {rank}).example(hider.evidence).help(hider.help);
        draft.say(ranks_that("sees no GPU: " + hider.layer, "see no GPU: " + hider.layer));
        suggest(subject, draft, "give the job access to the node's GPUs", hider.reach);
      }
    }
  }
}

void add_faulty_mask(const Subject& subject, const LikeNodes& group, int rank, const knowledge::MaskLayer& layer,
                     Outcome& outcome) {
  const std::string what = layer.stacked
                               ? fmt::format("GPUs because {} is stacked on ROCR_VISIBLE_DEVICES", layer.variable)
                               : fmt::format("GPUs to a bad entry in {}", layer.variable);
  const bool from_slurm =
      layer.stacked && layer.variable == "CUDA_VISIBLE_DEVICES" && group.layout.allocation.gpu_count;
  Draft& draft = outcome.finding(layer.variable)
                     .on(group.nodes, {rank})
                     .say(ranks_that("loses " + what, "lose " + what))
                     .example([&] { return fmt::format("{} has {}: {}", group.name(rank), spell(layer), layer.fault); })
                     .note(from_slurm ? "Slurm sets both unless gres.conf has Flags=amd_gpu_env" : "");
  suggest(subject, draft, "correct or unset the mask");
}

void check_gpu_mask_invalid(const Subject& subject, Outcome& outcome) {
  const bool cpu_job = is_cpu_job(subject);
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    for (int rank = 0; rank < group.size(); ++rank) {
      const auto is_set = [&](std::string_view variable) { return lookup(group.layout, rank, variable).has_value(); };
      if (!outcome.applies(std::ranges::any_of(knowledge::mask_variables(), is_set)) ||
          (!group.layout.ranks[rank].openable && !outcome.known(group.topology.gpus, group.nodes))) {
        continue;
      }
      knowledge::Masked masked = read_masks(group, rank);
      if (!outcome.applies(!masked.layers.empty())) {
        continue;
      }
      if (const auto layer = faulty_mask(group, rank, std::move(masked))) {
        if (outcome.applies(!cpu_job)) {
          add_faulty_mask(subject, group, rank, *layer, outcome);
        }
      } else if (outcome.known(group.places[rank].visible, group.nodes)) {
        outcome.examined();
      }
    }
  }
}

/// The highest device number that the rank or its workers would open.
std::optional<int> highest_gpu(const Run& run, int rank, int visible) {
  std::optional<int> highest;
  for (int worker = 0; worker < std::clamp(run.workers.value_or(1), 1, visible + 1); ++worker) {
    highest = std::max(highest, wanted_gpu(run.gpu_select, run.workers ? worker : rank, visible));
  }
  return highest;
}

void add_missing_device(const Subject& subject, const LikeNodes& group, int rank, int wanted, Outcome& outcome) {
  const Run& run = subject.snapshot.run;
  const int needed = std::max(run.workers.value_or(0), wanted + 1);
  const int held =
      std::max(static_cast<int>(group.resources.gpus.size()), group.layout.allocation.gpu_count.value_or(0));
  Draft& draft = outcome.finding(needed > held ? "too few GPUs" : "hidden GPUs").on(group.nodes, {rank});
  draft.say(ranks_that("would open a GPU that it does not have", "would open GPUs that they do not have"))
      .example([&] {
        return fmt::format("{} sees {}, and {} would open device {}", group.name(rank),
                           counted(group.places[rank].visible->size(), "GPU"),
                           run.workers ? "a worker of its torchrun" : "its program", wanted);
      })
      .note(fmt::format("this assumes --gpu-select {}; pass local-rank if the program takes a modulo", run.gpu_select));
  if (needed > held) {
    draft.help(fmt::format("the job has {} on such a node: start no more processes there, or ask for more GPUs",
                           counted(held, "GPU")));
  }
  suggest(subject, draft, "let every rank see all of the job's GPUs on its node");
}

void check_gpu_select_invalid(const Subject& subject, Outcome& outcome) {
  const Run& run = subject.snapshot.run;
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    for (int rank = 0; rank < group.size() && outcome.applies(analysis::opens_by_number(run)); ++rank) {
      const Fact<std::vector<GpuId>>& visible = group.places[rank].visible;
      if (!outcome.known(visible, group.nodes) || !outcome.applies(!visible->empty())) {
        continue;
      }
      outcome.examined();
      if (const auto wanted = highest_gpu(run, rank, static_cast<int>(visible->size()));
          wanted >= std::ssize(*visible)) {
        add_missing_device(subject, group, rank, *wanted, outcome);
      }
    }
  }
}

}  // namespace

Rules visibility_rules() {
  return {
      {.id = "gpu-none-visible",
       .severity = Severity::error,
       .origins = placed,
       .summary = "a rank sees no GPU",
       .fires = "A rank sees no GPU, although its node or its job has some. The finding says what hid them: the "
                "scheduler, the device cgroup, a mask such as `CUDA_VISIBLE_DEVICES`, or a GPU runtime that does not "
                "load.",
       .silent = "The program is a compiled one that loads no GPU runtime. If the nodes have no GPU at all, there is "
                 "only a note.",
       .fix = "Ask the scheduler for GPUs, unset the mask or load the driver's libraries, as the finding says. For a "
              "CPU job on a GPU node, give its command after `--`, or pass `--ignore gpu-none-visible`.",
       .check = check_gpu_none_visible},
      {.id = "gpu-mask-invalid",
       .severity = Severity::error,
       .origins = placed,
       .summary = "a visibility mask loses GPUs",
       .fires = "A mask such as `CUDA_VISIBLE_DEVICES` has an entry that the runtime rejects, or names more GPUs than "
                "the runtime then finds. CUDA, ROCr and HIP drop everything from a bad entry on, while Level Zero "
                "skips only that entry. A GPU that is named twice makes CUDA hide all GPUs, and ends the list for "
                "ROCr. `ZE_AFFINITY_MASK` counts tiles, unless `ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE` is set. A mask "
                "counts from 0 among the GPUs that the device cgroup leaves. On AMD GPUs two masks can be stacked: "
                "`HIP_VISIBLE_DEVICES`, or else `CUDA_VISIBLE_DEVICES`, counts from 0 among the GPUs that "
                "`ROCR_VISIBLE_DEVICES` leaves.",
       .silent = "The variable is for another vendor's GPUs, or the program loads no GPU runtime. A stacked mask may "
                 "list too many GPUs, as long as it keeps all that the first mask leaves.",
       .fix = "Run the suggested line: `rankscope exec` sets one mask and clears the others.",
       .check = check_gpu_mask_invalid},
      {.id = "gpu-select-invalid",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::what_if},
       .summary = "a rank would open a device number that it does not have",
       .fires = "A rank, or a worker that it starts through torchrun, would open a device number beyond the GPUs that "
                "it sees. The number is the local rank under `--gpu-select local-rank-exact`, which is the default "
                "for PyTorch and JAX scripts, or else comes from a list given to that option. The usual causes are "
                "`--gpus-per-task=1` and a mask that leaves each rank one GPU.",
       .silent = "The program takes its local rank modulo the number of GPUs, as `--gpu-select local-rank` assumes. "
                 "That is also assumed of a script whose text takes such a modulo, opens only device 0 or the default "
                 "device, or sets a mask itself.",
       .fix = "Run the suggested line, which lets every rank see all of the job's GPUs on its node. Start no more "
              "ranks on a node than the job has GPUs there.",
       .check = check_gpu_select_invalid},
  };
}

}  // namespace rankscope::rules::placement
