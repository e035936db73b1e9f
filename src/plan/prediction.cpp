#include "plan/prediction.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/settings.hpp"
#include "knowledge/masks.hpp"
#include "knowledge/mpis.hpp"
#include "plan/choice.hpp"
#include "plan/planner.hpp"

namespace rankscope::plan {
namespace {

/// The ranks of one node, on their way from the launcher to the program.
class Ranks {
 public:
  /// As the launcher started them.
  Ranks(const Snapshot& snapshot, const NodeClass& like, const UserCommand& command)
      : snapshot_(snapshot),
        like_(like),
        command_(command),
        topology_(*snapshot.topologies.at(like.topology)),
        seen_(*snapshot.layouts.at(like.layout)),
        ranks_(seen_.ranks),
        gpus_bound_(!analysis::slurm_gpu_binding(seen_).empty()),
        listed_(snapshot.run.job.launcher == Launcher::slurm &&
                lookup(seen_.env, "SLURM_CPU_BIND_TYPE").value_or("").find("_cpu") != std::string::npos) {
    for (RankFacts& rank : ranks_) {
      rank.env.insert(seen_.env.begin(), seen_.env.end());
      undo_wrappers(rank);
      bindings_.push_back(rank.cpus);
    }
  }

  void bind_cores() {
    const std::size_t width = topology_.cores.size() / ranks_.size();
    std::ranges::fill(bindings_, IdSet());
    for (std::size_t core = 0; core < topology_.cores.size(); ++core) {
      bindings_.at(core / width) |= topology_.cores[core];
    }
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      ranks_[rank].cpus = bindings_[rank];
      ranks_[rank].env.erase("SLURM_CPUS_PER_TASK");
    }
    listed_ = snapshot_.run.job.launcher == Launcher::slurm;
  }

  void free_gpus() {
    gpus_bound_ = false;
    for (RankFacts& rank : ranks_) {
      std::erase_if(rank.env,
                    [](const auto& entry) { return entry.first == "SLURMD_TRES_BIND" || is_slurms_mask(entry.first); });
      read_masks(rank);
    }
  }

  void free_memory() {
    std::ranges::for_each(ranks_, [](RankFacts& rank) { rank.memory_policy = MemoryPolicy(); });
  }

  void set(const Settings& settings) {
    const knowledge::Names& keep_binding =
        knowledge::row_of(snapshot_.mpi ? snapshot_.mpi->family : MpiFamily()).keep_binding;
    for (const Setting& setting : settings) {
      unpinned_ |= std::ranges::count(keep_binding, setting.name + '=' + setting.value.value_or("")) > 0;
      std::ranges::for_each(ranks_, [&](RankFacts& rank) { set(rank, setting); });
    }
  }

  /// They do again what they were seen to do.
  void run_wrappers() {
    for (int index = 0; index < std::ssize(ranks_); ++index) {
      RankFacts& rank = ranks_[index];
      const RankFacts& seen = seen_.ranks[index];
      std::ranges::for_each(command_.variables,
                            [&](const auto& name) { set(rank, {name, lookup(seen_, index, name)}); });
      rank.cpus = command_.changes_cpus ? seen.cpus : rank.cpus;
      rank.visible = command_.changes_masks() ? seen.visible : rank.visible;
      rank.memory_policy = command_.changes_memory ? seen.memory_policy : rank.memory_policy;
    }
  }

  /// As `rankscope exec` does it. False if it would fail, or the GPUs are not those of the topology.
  bool exec(Exec exec, bool names_cpus) {
    const std::vector<GpuId> all = devices_of(topology_);
    const auto is_listed = [&](const GpuId& gpu) { return std::ranges::count(all, gpu) > 0; };
    for (int index = 0; exec != Exec::none && index < std::ssize(ranks_); ++index) {
      RankFacts& rank = ranks_[index];
      std::vector<GpuId> gpus = rank.visible.value_or({});
      if ((!rank.visible && !all.empty()) || !std::ranges::all_of(gpus, is_listed) ||
          (exec == Exec::bind && !bind(index, names_cpus, gpus))) {
        return false;
      }
      if (!gpus.empty()) {
        const GpuId gpu = choose_gpu(
            topology_, gpus, {rank.cpus, index, listed_ ? bindings_ : std::vector<IdSet>(), like_.resources.cpus});
        rank.env = knowledge::expose_gpu(topology_, all, gpu, std::move(rank.env));
        rank.visible = std::vector{gpu};
      }
    }
    return true;
  }

  /// Nothing if a rank's GPUs were known and no longer are. The job keeps the GPUs that no rank now sees.
  std::optional<Layout> finish() {
    for (std::size_t index = 0; index < ranks_.size(); ++index) {
      const RankFacts& seen = seen_.ranks[index];
      if (seen.visible && !ranks_[index].visible) {
        return std::nullopt;
      }
      if (unpinned_ || seen.cpus_after_init.value_or(seen.cpus) == seen.cpus) {
        ranks_[index].cpus_after_init = ranks_[index].cpus;
      }
    }
    Allocation allocation = seen_.allocation;
    allocation.gpus = like_.resources.gpus;
    return make_layout(std::move(ranks_), std::move(allocation));
  }

 private:
  void undo_wrappers(RankFacts& rank) const {
    if (const std::optional<AsLaunched> launched = std::exchange(rank.launched, {})) {
      rank.cpus = launched->cpus;
      for (const auto& [name, value] : launched->env) {
        set(rank, {name, value.empty() ? std::nullopt : std::optional(value)});
      }
    }
    rank.memory_policy = command_.changes_memory ? MemoryPolicy() : rank.memory_policy;
  }

  void set(RankFacts& rank, const Setting& setting) const {
    if (lookup(rank.env, setting.name) == setting.value) {
      return;
    }
    rank.env.erase(setting.name);
    if (setting.value) {
      rank.env.emplace(setting.name, *setting.value);
    }
    if (is_mask(setting.name)) {
      read_masks(rank);
    }
  }

  /// On a part of a node, a device cgroup may renumber the GPUs: only a mask that leaves the job all of its own is
  /// plain.
  void read_masks(RankFacts& rank) const {
    const std::vector<GpuId> all = devices_of(topology_);
    const std::vector<GpuId>& held = snapshot_.run.job.id.empty() ? all : like_.resources.gpus;
    const knowledge::Masked masked = knowledge::apply_masks(topology_, all, rank.env);
    if (gpus_bound_ || masked.unresolved || (held.size() < all.size() && masked.visible.size() < held.size())) {
      rank.visible = Unknown{"the masks cannot be followed"};
    } else {
      rank.visible = held.size() < all.size() ? held : masked.visible;
    }
  }

  bool bind(int index, bool names_cpus, std::vector<GpuId>& gpus) {
    const IdSet own = listed_ ? std::reduce(bindings_.begin(), bindings_.end(), ranks_[index].cpus, std::bit_or())
                              : ranks_[index].cpus;
    const IdSet cpus = names_cpus ? like_.resources.cpus : own & topology_.cpus;
    const auto [plan, fresh] = plans_.try_emplace({cpus, gpus});
    if (fresh) {
      plan->second = plan_ranks(topology_, cpus, gpus, static_cast<int>(ranks_.size()));
    }
    if (plan->second) {
      ranks_[index].cpus = plan->second->at(index).cpus;
      gpus = plan->second->at(index).gpus;
    }
    return plan->second.has_value();
  }

  const Snapshot& snapshot_;
  const NodeClass& like_;
  const UserCommand& command_;
  const Topology& topology_;
  const Layout& seen_;
  std::vector<RankFacts> ranks_;
  std::vector<IdSet> bindings_;  ///< the launcher's
  bool gpus_bound_;              ///< by Slurm, for each task
  bool listed_;                  ///< Slurm tells each rank the bindings of all
  bool unpinned_ = false;        ///< the MPI library leaves the binding alone
  std::map<std::pair<IdSet, std::vector<GpuId>>, Result<std::vector<PlannedRank>>> plans_;
};

void add_node(const Snapshot& snapshot, const NodeClass& like, Layout layout, Snapshot& predicted) {
  Node node = snapshot.nodes.at(like.nodes.front());
  predicted.topologies.push_back(snapshot.topologies.at(node.topology));
  predicted.systems.push_back(snapshot.systems.at(node.system));
  predicted.healths.push_back(snapshot.healths.at(node.health));
  predicted.libraries.push_back(snapshot.libraries.at(node.libraries));
  predicted.layouts.emplace_back(std::move(layout));
  node.topology = node.system = node.health = node.libraries = node.layout = static_cast<int>(predicted.nodes.size());
  node.other_libraries.clear();
  std::iota(node.ranks.begin(), node.ranks.end(), predicted.run.job.tasks);
  predicted.run.job.tasks += static_cast<int>(node.ranks.size());
  predicted.nodes.push_back(std::move(node));
}

std::optional<Snapshot> predict_each(const Snapshot& snapshot, const std::vector<NodeClass>& classes,
                                     const UserCommand& command, const auto& change) {
  const Run& run = snapshot.run;
  Snapshot predicted{.run = {.job = {.launcher = run.job.launcher, .tasks = 0, .id = run.job.id},
                             .app = run.app,
                             .gpu_select = run.gpu_select,
                             .gpu_memory_bytes = run.gpu_memory_bytes,
                             .required = run.required,
                             .workers = run.workers},
                     .mpi = snapshot.mpi};
  for (const NodeClass& like : classes) {
    if (!snapshot.topologies.at(like.topology)) {
      return std::nullopt;
    }
    Ranks ranks(snapshot, like, command);
    std::optional<Layout> layout = change(ranks) ? ranks.finish() : std::nullopt;
    if (!layout) {
      return std::nullopt;
    }
    add_node(snapshot, like, std::move(*layout), predicted);
  }
  return predicted;
}

}  // namespace

std::optional<Snapshot> predict(const Snapshot& snapshot, const std::vector<NodeClass>& classes, const Advice& advice,
                                const Edit& edit) {
  const Settings settings = settings_of(snapshot, advice, edit);
  return predict_each(snapshot, classes, advice.command, [&](Ranks& ranks) {
    if (edit.binds_cores) {
      ranks.bind_cores();
    }
    if (edit.frees_gpus) {
      ranks.free_gpus();
    }
    if (edit.sets_all && advice.spec.slurm_unbinds_memory) {
      ranks.free_memory();
    }
    if (edit.position == Position::after_wrappers) {
      ranks.run_wrappers();
    }
    ranks.set(settings);
    const bool started = ranks.exec(edit.exec, names_cpus(advice, edit));
    if (edit.position == Position::before_wrappers) {
      ranks.run_wrappers();
    }
    return started;
  });
}

std::optional<Snapshot> predict_as_launched(const Snapshot& snapshot, const std::vector<NodeClass>& classes,
                                            const UserCommand& command) {
  return predict_each(snapshot, classes, command, [](Ranks&) { return true; });
}

}  // namespace rankscope::plan
