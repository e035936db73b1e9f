#include "rules/node/gres.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "rankscope/names.hpp"
#include "rankscope/text.hpp"
#include "rules/node/like_nodes.hpp"
#include "rules/node/lost_gpus.hpp"

namespace rankscope::rules::node {
namespace {

/// The numbers that `Cores=` takes.
IdSet cores_of(const Topology& topology, const IdSet& cpus) {
  IdSet cores;
  for (int core = 0; core < std::ssize(topology.cores); ++core) {
    if (topology.cores[core].intersects(cpus)) {
      cores.add(core);
    }
  }
  return cores;
}

IdSet cpus_near(const Topology& topology, const GpuHealth& gpu) {
  const Gpu* const located = find_gpu(topology, gpu.pci);
  return located != nullptr ? located->cpus : topology.cpus;
}

/// A site may name fewer cores than hwloc, such as one L3 group. It may name more, as newer Slurm demands a whole
/// socket or the whole node.
bool cores_fit(const IdSet& stated, const Topology& topology, const GpuHealth& gpu) {
  const IdSet cpus = cpus_near(topology, gpu);
  const IdSet near = cores_of(topology, cpus);
  const bool coarser = stated.includes(near) && cores_of(topology, widen(cpus, topology.packages)).includes(stated);
  return near.includes(stated) || coarser || stated == cores_of(topology, topology.cpus);
}

/// A graphics card beside compute GPUs is there for the console.
std::vector<const GpuHealth*> schedulable(const Health& health) {
  const bool has_compute = !std::ranges::all_of(health.gpus, &GpuHealth::display);
  std::vector<const GpuHealth*> gpus;
  for (const GpuHealth& gpu : health.gpus) {
    if (!gpu.display || !has_compute) {
      gpus.push_back(&gpu);
    }
  }
  return gpus;
}

/// For a file that is no GPU's as far as is known: its cores must at least suit one.
std::string judge_stray(const GresEntry& entry, const LikeNodes& group, Outcome& outcome) {
  const Health& health = *group.health;
  const bool all_known = std::ranges::none_of(schedulable(health), &std::string::empty, &GpuHealth::device_file);
  if (all_known && !entry.exists && std::ranges::none_of(health.gpus, &GpuHealth::partitioned)) {
    return fmt::format("File={} is no GPU of the node", entry.file);
  }
  if (entry.cores && std::ranges::none_of(health.gpus, [&](const GpuHealth& gpu) {
        return cores_fit(*entry.cores, *group.topology, gpu);
      })) {
    return fmt::format("File={} has Cores={}, which are no GPU's own", entry.file, entry.cores->str());
  }
  outcome.not_checked(fmt::format("no driver says which GPU gres.conf's {} is", entry.file), group.nodes);
  return {};
}

std::vector<std::string> mistakes(const LikeNodes& group, Outcome& outcome) {
  const Topology& topology = *group.topology;
  const Health& health = *group.health;
  std::vector<std::string> found;
  std::set<std::string> listed;
  bool strays = false;
  for (const GresEntry& entry : health.gres->gpus) {
    listed.insert(entry.file);
    const auto gpu = std::ranges::find(health.gpus, entry.file, &GpuHealth::device_file);
    if (gpu == health.gpus.end()) {
      strays = strays || entry.exists;
      found.push_back(judge_stray(entry, group, outcome));
    } else if (entry.cores && !cores_fit(*entry.cores, topology, *gpu)) {
      found.push_back(fmt::format("File={} has Cores={}, but it is {}, beside cores {}", entry.file, entry.cores->str(),
                                  label(*gpu), cores_of(topology, cpus_near(topology, *gpu)).str()));
    }
  }
  // A stray file may be another name for a GPU.
  if (!strays && !health.gres->autodetect) {
    for (const GpuHealth* gpu : schedulable(health)) {
      if (gpu->device_file.empty()) {
        outcome.not_checked("no driver names the device file of every GPU", group.nodes);
      } else if (!listed.contains(gpu->device_file)) {
        found.push_back(fmt::format("{}, which is {}, has no line", gpu->device_file, label(*gpu)));
      }
    }
  }
  std::erase(found, "");
  return found;
}

std::string type_of(const GpuHealth& gpu, const Health& health) {
  std::string type;
  for (const GresEntry& entry : health.gres ? health.gres->gpus : std::vector<GresEntry>()) {
    type = type.empty() || entry.file == gpu.device_file ? entry.type : type;
  }
  return type.empty() ? "" : " Type=" + type;
}

bool can_be_judged(const LikeNodes& group, Outcome& outcome) {
  const Fact<GresConf>& gres = group.health->gres;
  if (!outcome.known(gres, group.nodes) || !outcome.known(group.topology, group.nodes) ||
      !outcome.known(group.topology->gpus, group.nodes)) {
    return false;
  }
  if (gres->gpus.empty()) {
    gres->autodetect ? outcome.not_applicable()
                     : outcome.not_checked("gres.conf names no device file of the node's GPUs", group.nodes);
    return false;
  }
  if (std::max(group.health->gpus.size(), gres->gpus.size()) > most_gpus) {
    outcome.not_checked(fmt::format("a node has more than {} GPUs", most_gpus), group.nodes);
    return false;
  }
  return true;
}

std::string remedy(const Snapshot& snapshot, const LikeNodes& example, const IdSet& nodes) {
  std::vector<std::string> names;
  for (const int node : nodes.ids()) {
    const std::string& alias = snapshot.healths.at(snapshot.nodes[node].health)->gres->host;
    names.push_back(alias.empty() ? short_host_name(snapshot.nodes[node].host) : alias);
  }
  return fmt::format("in {}, describe the GPUs with these lines, and restart slurmd:\n{}", example.health->gres->path,
                     join(gres_lines(*example.topology, *example.health, format_hosts(names)), "\n"));
}

void check_gres(const Subject& subject, Outcome& outcome) {
  std::map<std::string, LikeNodes> examples;
  for (const LikeNodes& group : nodes_with_gpus(subject.snapshot, outcome)) {
    if (!can_be_judged(group, outcome)) {
      continue;
    }
    if (!files_without_gpu(*group.health).empty()) {
      outcome.not_checked("a GPU of gres.conf is missing, and the node is more likely at fault than the file",
                          group.nodes);
      continue;
    }
    outcome.examined();
    if (const std::vector<std::string> found = mistakes(group, outcome); !found.empty()) {
      // Nodes that need the same lines share a finding.
      const std::string lines = join(gres_lines(*group.topology, *group.health, "NODES"), "\n");
      Draft& draft = outcome.finding(lines).on(group.nodes).say("gres.conf disagrees with the hardware");
      std::ranges::for_each(found, [&](const std::string& mistake) { draft.example(mistake); });
      examples.try_emplace(lines, group);
    }
  }
  for (const auto& [lines, example] : examples) {
    Draft& draft = outcome.finding(lines);
    draft.help(remedy(subject.snapshot, example, draft.nodes()));
  }
}

}  // namespace

std::vector<std::string> gres_lines(const Topology& topology, const Health& health, const std::string& node_names) {
  std::vector<const GpuHealth*> gpus = schedulable(health);
  // Slurm wants the files in ascending order.
  std::ranges::stable_sort(gpus, {},
                           [](const GpuHealth* gpu) { return std::pair(gpu->device_file.size(), gpu->device_file); });
  std::vector<std::string> lines;
  bool splits_socket = false;
  for (const GpuHealth* gpu : gpus) {
    const IdSet cpus = cpus_near(topology, *gpu);
    const std::string cores = cpus.includes(topology.cpus) ? "" : " Cores=" + cores_of(topology, cpus).str();
    splits_socket = splits_socket || (!cores.empty() && !cpus.includes(widen(cpus, topology.packages)));
    if (gpu->partitioned) {
      lines.push_back(fmt::format("# {} is partitioned: let AutoDetect= describe it", label(*gpu)));
    } else if (gpu->device_file.empty()) {
      lines.push_back(fmt::format("# no driver names the device file of {}{}", label(*gpu), cores));
    } else {
      lines.push_back(fmt::format("NodeName={} Name=gpu{} File={}{} Flags={}_gpu_env", node_names,
                                  type_of(*gpu, health), gpu->device_file, cores, name_of(gpu->vendor)));
    }
  }
  if (splits_socket) {
    lines.emplace_back("# Slurm 24.11 and later take these Cores= only with SlurmdParameters=numa_node_as_socket");
  }
  return lines;
}

Rules gres_rules() {
  return {
      {.id = "gres-conf-wrong",
       .origins = {Origin::check, Origin::node},
       .summary = "Slurm's gres.conf disagrees with the hardware",
       .fires = "In gres.conf, a `File=` is no GPU of the node, a GPU has no line, or `Cores=` names cores that are "
                "not beside that file's GPU. Slurm then binds tasks to cores that are far from their GPUs. Two "
                "mistakes are common: device files need not be numbered in PCI order, and `Cores=` counts hwloc's "
                "logical cores, not CPU numbers. The rule reads the gres.conf beside `$SLURM_CONF`, or else the first "
                "in `/etc/slurm`, `/etc/slurm-llnl`, `/usr/local/etc` and `/run/slurm/conf`. It takes the lines for "
                "`$SLURMD_NODENAME`, or else for the short host name.",
       .silent = "`Cores=` names only some of the cores beside the GPU, or widens them to the GPU's socket or to the "
                 "whole node. The rule does not apply where gres.conf leaves the GPUs to `AutoDetect=`, or on a node "
                 "without GPUs. It is not checked if there is no gres.conf, if that has neither `AutoDetect=` nor a "
                 "`File=` for the node, or if it exceeds 16 MiB, 64 files or 1,024 GPUs. A listed GPU that seems to "
                 "have been lost is left to `driver-broken`.",
       .fix = "Put the lines from the finding into gres.conf, and restart slurmd. `rankscope node --gres` prints them "
              "too. Since the cause is a file, `--accept` of this finding holds for every host.",
       .check = check_gres},
  };
}

}  // namespace rankscope::rules::node
