#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/nodes.hpp"
#include "analysis/settings.hpp"
#include "knowledge/launchers.hpp"
#include "knowledge/variables.hpp"
#include "knowledge/vendors.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/libraries/compare.hpp"
#include "rules/placement/like_nodes.hpp"

namespace rankscope::rules::placement {
namespace {

/// A scheduler's name for a node need not be its host name, so the hosts are counted, and named only if the names fit.
void find_empty_hosts(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  const Job& job = snapshot.run.job;
  const std::vector<std::string> empty = analysis::absent_hosts(snapshot);
  const std::size_t count = job.allocated_hosts.size() - snapshot.nodes.size();
  Draft& draft = outcome.finding("empty hosts")
                     .on(IdSet::range(0, std::ssize(snapshot.nodes) - 1).ids())
                     .say(fmt::format("{} of the job's {} hosts {} no rank", count, job.allocated_hosts.size(),
                                      count == 1 ? "has" : "have"))
                     .note(empty.size() == count ? "nothing runs on " + format_hosts(empty) : "");
  if (const knowledge::SchedulerRow& scheduler = *knowledge::scheduler_of(job);
      snapshot.nodes.size() == 1 && !scheduler.host_file.empty() &&
      !knowledge::row_of(job.launcher).line.host_file.empty()) {
    draft.note(
        fmt::format("an MPI that was built without support for {} starts every rank on the first host, unless "
                    "it is given ${}",
                    scheduler.name, scheduler.host_file));
  }
  suggest(subject, draft, "start ranks on every host, or ask for fewer hosts");
}

void find_idle_gpus(const Subject& subject, const std::vector<LikeNodes>& groups, Outcome& outcome) {
  int most = 0;
  for (const LikeNodes& group : groups) {
    most = std::max(most, group.size());
  }
  for (const LikeNodes& group : groups) {
    const std::size_t gpus = group.size() < most ? std::max<std::size_t>(group.resources.gpus.size(),
                                                                         group.layout.allocation.gpu_count.value_or(0))
                                                 : 0;
    if (std::cmp_less(group.size(), gpus)) {
      Draft& draft = outcome.finding("idle GPUs")
                         .on(group.nodes, IdSet::range(0, group.size() - 1))
                         .say("the ranks are shared unequally among the hosts, which leaves GPUs idle")
                         .example(fmt::format("{} has {} for {}, while another host has {}", group.first_node().host,
                                              counted(group.size(), "rank"), counted(gpus, "GPU"), most));
      suggest(subject, draft, "start the same number of ranks on every host");
    } else if (group.size() < most) {
      std::ranges::for_each(group.places, [&](const RankPlace& place) { outcome.known(place.visible, group.nodes); });
    }
  }
}

/// What the scheduler or the launcher's daemons set for each node, and what names a node's own devices or CPUs.
bool differs_by_design(std::string_view name) {
  const auto among = [&](const auto& names) { return std::ranges::find(names, name) != std::ranges::end(names); };
  constexpr std::array<std::string_view, 6> own{
      "NVIDIA_VISIBLE_DEVICES", "CUDA_MPS_PIPE_DIRECTORY", "OMP_PLACES", "GOMP_CPU_AFFINITY",
      "KMP_AFFINITY",           "ONEAPI_DEVICE_SELECTOR"};
  static const knowledge::Names of_daemons = knowledge::all_variables(&knowledge::Variables::of_daemons);
  return name.starts_with("SLURM") || name.starts_with("SRUN") || knowledge::starts_with_any(name, of_daemons) ||
         among(knowledge::mask_variables()) || among(knowledge::nic_variables()) || among(own);
}

std::optional<std::string> effective_value(const Snapshot& snapshot, const NodeClass& like, const std::string& name) {
  const std::optional<std::string> value = lookup(snapshot.layouts.at(like.layout)->env, name);
  return value && name == "LD_LIBRARY_PATH" ? analysis::users_library_path(snapshot, *value) : value;
}

/// A variable that differs among the ranks of one node is set by rank, on purpose.
std::set<std::string> shared_variables(const Subject& subject) {
  std::set<std::string> names;
  std::set<std::string> by_rank;
  for (const NodeClass& like : subject.analysis.classes) {
    const Layout& layout = *subject.snapshot.layouts.at(like.layout);
    std::ranges::for_each(layout.env, [&](const auto& variable) { names.insert(variable.first); });
    for (const RankFacts& rank : layout.ranks) {
      std::ranges::for_each(rank.env, [&](const auto& variable) { by_rank.insert(variable.first); });
    }
  }
  std::erase_if(names, [&](const std::string& name) { return by_rank.contains(name) || differs_by_design(name); });
  return names;
}

struct Holders {
  std::optional<std::string> value;
  std::vector<int> nodes;
};

/// The nodes with each value of a variable, the commonest first.
std::vector<Holders> group_by_value(const Subject& subject, const std::string& name) {
  std::vector<Holders> groups;
  std::map<std::optional<std::string>, std::size_t> indexes;
  for (const NodeClass& like : subject.analysis.classes) {
    const auto [entry, fresh] = indexes.try_emplace(effective_value(subject.snapshot, like, name), groups.size());
    if (fresh) {
      groups.push_back({entry->first});
    }
    std::vector<int>& nodes = groups[entry->second].nodes;
    nodes.insert(nodes.end(), like.nodes.begin(), like.nodes.end());
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Holders& group) { return group.nodes.size(); });
  return groups;
}

void check_launch_uneven(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  const Job& job = snapshot.run.job;
  const bool has_empty_hosts = job.launcher != Launcher::none && job.allocated_hosts.size() > snapshot.nodes.size();
  const std::vector<LikeNodes> groups = like_nodes(subject, outcome);
  if (!outcome.applies(has_empty_hosts || snapshot.nodes.size() > 1)) {
    return;
  }
  outcome.examined();
  if (has_empty_hosts && outcome.missing().empty()) {
    find_empty_hosts(subject, outcome);
  }
  find_idle_gpus(subject, groups, outcome);
}

void compare_variables(const Subject& subject, Outcome& outcome) {
  constexpr std::size_t most_variables = 1000;  // keeps the cost linear for any saved report
  const auto describe = [&](const Holders& group) {
    return fmt::format("{} on {}", group.value ? shell_quote(*group.value) : "unset",
                       subject.snapshot.nodes[group.nodes.front()].host);
  };
  std::vector<std::string> differing;
  for (const std::string& name : shared_variables(subject)) {
    const std::vector<Holders> groups =
        differing.size() < most_variables ? group_by_value(subject, name) : std::vector<Holders>();
    if (groups.size() > 1) {
      Draft& draft = outcome.finding("variables");
      std::for_each(groups.begin() + 1, groups.end(), [&](const Holders& group) { draft.on(group.nodes); });
      draft.example(fmt::format("{} is {}, but {}", name, describe(groups[0]), describe(groups[1])));
      differing.push_back(name);
    }
  }
  if (!differing.empty()) {
    const knowledge::LauncherRow& launcher = knowledge::row_of(subject.snapshot.run.job.launcher);
    const std::string option = fmt::format(" {} ", launcher.forward);
    outcome.finding("variables")
        .say(differing.size() == 1 ? differing.front() + " differs between hosts"
                                   : fmt::format("{} variables differ between hosts", differing.size()))
        .help(!launcher.forward.empty() ? fmt::format("pass the same values to every host: {}{}{}", launcher.command,
                                                      option, join(differing, option))
                                        : "set them before the launcher, not in a log-in script or a host's own files");
  }
}

void check_launch_env_differs(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  for (const analysis::NodeGroup& group : analysis::group_nodes(snapshot, &Node::layout)) {
    outcome.known(snapshot.layouts.at(group.index), group.nodes);
  }
  if (outcome.applies(snapshot.nodes.size() > 1 || (subject.analysis.ranks.size() > 1 && !snapshot.run.app.empty()))) {
    outcome.examined();
    compare_variables(subject, outcome);
    libraries::compare_libraries(subject, outcome);
  }
}

}  // namespace

Rules launch_rules() {
  return {
      {.id = "launch-uneven",
       .origins = launched,
       .summary = "hosts without ranks, or unequal shares that leave GPUs idle",
       .fires = "A host that the scheduler gave the job has no rank. The job's hosts are read from "
                "`SLURM_JOB_NODELIST`, the file `$PBS_NODEFILE`, or `LSB_MCPU_HOSTS` or `LSB_HOSTS`. The rule also "
                "fires if a host has fewer ranks than another host, and too few to use all of the job's GPUs there.",
       .silent = "The program was started without a launcher, or the hosts have unequal numbers of ranks but no GPU "
                 "is left over. Under PBS and LSF, a first host with one slot is taken for a launch node and may stay "
                 "empty, if all other hosts have more slots and rank 0 runs elsewhere.",
       .fix = "Run the suggested line. It spreads the ranks over all hosts, and rounds their number up if GPUs would "
              "otherwise idle. If several steps share the job on purpose, pass `--ignore launch-uneven`.",
       .check = check_launch_uneven},
      {.id = "launch-env-differs",
       .origins = launched,
       .summary = "a setting or a library differs between hosts",
       .fires = "A variable that steers MPI, UCX, libfabric, NCCL, OpenMP, a GPU runtime or the loader has different "
                "values on different hosts, or is set only on some. The rule also fires if the program, or a library "
                "that it loads, differs between hosts or between ranks.",
       .silent = "The variable is meant to differ. That holds for what Slurm or the launcher sets, for GPU masks, NIC "
                 "names and CPU lists, and for any variable that also differs among the ranks of one host.",
       .fix = "Set the variable once, before the launcher, and have the launcher pass it on. Open MPI's `mpirun` "
              "needs `-x NAME` for that. For a library, load the same modules on every host.",
       .check = check_launch_env_differs},
  };
}

}  // namespace rankscope::rules::placement
