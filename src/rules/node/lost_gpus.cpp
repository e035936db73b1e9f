#include "rules/node/lost_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "rankscope/text.hpp"

namespace rankscope::rules::node {
namespace {

/// Whether a driver would give that name to one of so many GPUs. An MI300 takes eight render nodes.
bool is_likely_file(std::string_view file, int gpus) {
  const auto is_numbered = [&](std::string_view prefix, int first, int step) {
    const auto number = file.starts_with(prefix) ? parse_integer(file.substr(prefix.size())) : std::nullopt;
    return number >= first && number < first + step * gpus;
  };
  return is_numbered("/dev/nvidia", 0, 1) || is_numbered("/dev/dri/renderD", 128, 8);
}

bool lacks_file(const GpuHealth& gpu) { return gpu.device_file.empty() && !gpu.display; }

/// Of the baseline's nodes with the same processors, the commonest kind.
std::optional<LikeNodes> in_baseline(const LikeNodes& group, const Subject& subject) {
  std::optional<LikeNodes> commonest;
  for (LikeNodes& saved :
       subject.policy.baseline ? group_like_nodes(*subject.policy.baseline) : std::vector<LikeNodes>()) {
    if (saved.health && processor_of(saved) == processor_of(group) &&
        (!commonest || saved.nodes.size() > commonest->nodes.size())) {
      commonest.emplace(std::move(saved));
    }
  }
  return commonest;
}

/// Where the bus is hidden, as in some sandboxes, only the driver's list can be compared.
void compare_with_baseline(const LikeNodes& group, const Subject& subject, Outcome& outcome) {
  const Health& health = *group.health;
  const bool answers = std::ranges::any_of(health.gpus, is_inspected);
  const bool has_bus = !group.topology || !group.topology->gpus.value_or({}).empty();
  const auto saved =
      answers && !has_bus && subject.snapshot.run.origin == Origin::node ? in_baseline(group, subject) : std::nullopt;
  if (!saved || saved->health->gpus.size() <= health.gpus.size()) {
    return;
  }
  for (const GpuHealth& gpu : saved->health->gpus) {
    if (std::ranges::count(health.gpus, gpu.pci, &GpuHealth::pci) == 0) {
      blame_missing(group, gpu.pci.str(), "the baseline", outcome);
    }
  }
}

}  // namespace

std::vector<std::string> files_without_gpu(const Health& health) {
  const auto is_obscure = [](const GpuHealth& gpu) {
    return gpu.partitioned || (lacks_file(gpu) && (!gpu.unlisted || gpu.permitted == false));
  };
  if (!health.gres || std::max(health.gpus.size(), health.gres->gpus.size()) > most_gpus ||
      std::ranges::any_of(health.gpus, is_obscure)) {
    return {};
  }
  const std::vector<GresEntry>& entries = health.gres->gpus;
  const auto stated = static_cast<int>(std::ranges::count(entries, false, &GresEntry::further));
  std::set<std::string> files;
  bool left_behind = false;
  for (const GresEntry& entry : entries) {
    if (is_likely_file(entry.file, stated) &&
        std::ranges::count(health.gpus, entry.file, &GpuHealth::device_file) == 0) {
      files.insert(entry.file);
      left_behind = left_behind || entry.exists;
    }
  }
  // Slurm cuts a line down to the count in slurm.conf, so one line may serve nodes with eight GPUs and with four.
  const bool shared_line =
      2 * std::ssize(files) >= stated && !left_behind && std::ranges::none_of(health.gpus, lacks_file);
  const auto present =
      std::ranges::count_if(health.gpus, [](const GpuHealth& gpu) { return !gpu.device_file.empty(); });
  return stated > present && !shared_line ? std::vector(files.begin(), files.end()) : std::vector<std::string>();
}

std::string_view witness(const Stack& stack, const GpuHealth& gpu, const Subject& subject) {
  if (stack.offered.contains(gpu.pci)) {
    return stack.row.runtime;
  }
  // A job may have been given only some of the GPUs that these list.
  if (subject.snapshot.run.origin != Origin::node) {
    return {};
  }
  const Health& health = *stack.group.health;
  if (lacks_file(gpu) && std::ssize(files_without_gpu(health)) >= std::ranges::count_if(health.gpus, lacks_file)) {
    return "gres.conf";
  }
  const auto answered = [&](const GpuHealth& saved) { return saved.pci == gpu.pci && is_inspected(saved); };
  const std::optional<LikeNodes> saved = in_baseline(stack.group, subject);
  return saved && std::ranges::any_of(saved->health->gpus, answered) ? "the baseline" : "";
}

bool has_left_the_bus(const LikeNodes& group, const GpuHealth& gpu) {
  return gpu.unlisted && group.topology && !group.topology->gpus.value_or({}).empty() &&
         find_gpu(*group.topology, gpu.pci) == nullptr;
}

void blame_missing(const LikeNodes& group, const std::string& device, std::string_view lister, Outcome& outcome) {
  outcome.finding("missing GPU")
      .blame(group.nodes, device)
      .exclude()
      .say(cases_that(fmt::format("GPU {} is missing from the node", device), "GPUs are missing from their nodes"))
      .example(fmt::format("{}{} lists GPU {}, which is not on the bus", group.prefix, lister, device))
      .help(
          "drain the node and power-cycle it; if the GPU stays away, have it reseated or replaced; if the node is not "
          "meant to have it, correct what lists it");
}

void judge_missing_gpus(const LikeNodes& group, const Subject& subject, Outcome& outcome) {
  const Health& health = *group.health;
  if (has_failing_driver(health)) {
    return;
  }
  // A GPU without a device file is on the bus, and is named by its address.
  if (const std::vector<std::string> files = files_without_gpu(health); std::ranges::none_of(health.gpus, lacks_file)) {
    std::ranges::for_each(files, [&](const std::string& file) { blame_missing(group, file, "gres.conf", outcome); });
  }
  compare_with_baseline(group, subject, outcome);
}

}  // namespace rankscope::rules::node
