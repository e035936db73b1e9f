#include "plan/edits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "analysis/settings.hpp"
#include "knowledge/launchers.hpp"
#include "knowledge/mpis.hpp"

namespace rankscope::plan {
namespace {

using knowledge::OptionKind;
constexpr std::string_view threads_variable = "OMP_NUM_THREADS";

bool any_rank(const Snapshot& snapshot, const auto& test) {
  return std::ranges::any_of(snapshot.layouts, [&](const Fact<Layout>& layout) {
    for (int rank = 0; layout && rank < std::ssize(layout->ranks); ++rank) {
      if (test(*layout, rank)) {
        return true;
      }
    }
    return false;
  });
}

/// A variable's value before the wrappers ran.
std::optional<std::string> launched_value(const Layout& layout, int rank, const std::string& name) {
  const std::optional<AsLaunched>& launched = layout.ranks[rank].launched;
  const std::optional<std::string> before = launched ? lookup(launched->env, name) : std::nullopt;
  if (!before) {
    return lookup(layout, rank, name);
  }
  return before->empty() ? std::nullopt : before;
}

/// What undoes the wrappers' masks. Nothing if no one value does so on every rank; a report holds no whole UUID.
std::optional<Settings> restored_masks(const Snapshot& snapshot, const Advice& advice) {
  Settings settings;
  for (const std::string& name : advice.command.variables) {
    const std::optional<std::string> value = launched_value(advice.layout, 0, name);
    const auto differs = [&](const Layout& layout, int rank) { return launched_value(layout, rank, name) != value; };
    if (is_mask(name)) {
      if (any_rank(snapshot, differs) || value.value_or("").find("...") != std::string::npos) {
        return std::nullopt;
      }
      settings.push_back({name, value});
    }
  }
  return settings;
}

/// Only on whole, like nodes whose cores divide is it certain which cores the plain options give.
bool can_bind_cores(const Snapshot& snapshot, const Advice& advice) {
  const LaunchSpec& spec = advice.spec;
  const auto is_odd = [&](const Layout& layout, int rank) {
    return layout.ranks.size() != advice.plan.size() ||
           lookup(layout, rank, "SLURM_DISTRIBUTION").value_or("").find("fcyclic") != std::string::npos;
  };
  return knowledge::options_of(spec.launcher) != nullptr &&
         knowledge::row_of(spec.mpi).own_launcher.launcher != spec.launcher && spec.like_nodes && !spec.without_smt &&
         advice.resources.exact && advice.resources.cpus == advice.topology.cpus && !advice.topology.cores.empty() &&
         advice.topology.cores.size() % advice.plan.size() == 0 && !any_rank(snapshot, is_odd);
}

/// Which GPUs Slurm gives a task depends on its cores, and in which order it deals out cores depends on the site.
bool suits_launcher(const Advice& advice, const Edit& edit) {
  const LaunchSpec& spec = advice.spec;
  const bool slurm_gpus = spec.launcher == Launcher::slurm && spec.slurm_gpus > 0;
  const bool bound = !analysis::slurm_gpu_binding(advice.layout).empty() ||
                     std::ranges::any_of(advice.layout.ranks, [&](const RankFacts& rank) {
                       return !advice.command.changes_masks() &&
                              rank.visible.value_or({}) != advice.layout.ranks.front().visible.value_or({});
                     });
  const bool keeps_gpus = spec.keeps_node || !spec.gpu_select.empty();
  if (keeps_gpus && edit.exec != Exec::none) {
    return false;
  }
  if (edit.frees_gpus && (!slurm_gpus || (edit.exec == Exec::none && !keeps_gpus) || !edit.sets_all)) {
    return false;
  }
  if (edit.binds_cores && spec.launcher == Launcher::slurm && !advice.resources.gpus.empty() &&
      (edit.exec == Exec::none || (bound && !edit.frees_gpus))) {
    return false;
  }
  // Ranks that see different GPUs would make different plans.
  if (edit.exec == Exec::bind && bound && !edit.frees_gpus) {
    return false;
  }
  if (spec.launcher != Launcher::none && spec.user.program.empty()) {
    return spec.launcher == Launcher::slurm && edit.binds_cores && edit.sets_all && edit.frees_gpus == slurm_gpus &&
           edit.exec != Exec::bind;
  }
  return keeps_placement(spec.user) || (!edit.binds_cores && !edit.frees_gpus);
}

/// What a wrapper would make of other CPUs or masks than it had is not known.
bool suits_wrappers(const Snapshot& snapshot, const Advice& advice, const Edit& edit) {
  const UserCommand& command = advice.command;
  const bool places = command.changes_cpus || command.changes_masks();
  const bool relaunched = edit.binds_cores || edit.frees_gpus;
  const bool changes = places || command.changes_memory || !command.variables.empty();
  switch (edit.position) {
    case Position::before_wrappers:
      return !places || (!relaunched && edit.exec == Exec::none);
    case Position::after_wrappers:
      return changes && !command.wrappers.empty() && restored_masks(snapshot, advice) &&
             !(command.changes_masks() && edit.frees_gpus) && !(command.changes_cpus && edit.binds_cores) &&
             (!names_cpus(advice, edit) || (advice.resources.exact && advice.spec.like_nodes));
    case Position::without_wrappers:
      return changes && !command.program.empty();
  }
  return false;
}

/// A script may do other work, so it goes last; `taskset` and its like go first.
auto size_of(const Advice& advice, const Edit& edit) {
  const bool drops = edit.position == Position::without_wrappers;
  const bool only_places = advice.command.only_places();
  const int changes = 2 * static_cast<int>(edit.binds_cores) + 2 * static_cast<int>(edit.frees_gpus) +
                      static_cast<int>(edit.exec != Exec::none) + static_cast<int>(edit.exec == Exec::bind) * 3;
  return std::tuple(drops && !only_places, edit.position == Position::after_wrappers && only_places, changes,
                    edit.sets_all, edit.position);
}

std::string bind_cores(const Advice& advice) {
  const LaunchSpec& spec = advice.spec;
  const std::size_t ranks = advice.plan.size();
  const bool oversubscribes = std::ranges::any_of(spec.user.options, [](const knowledge::LaunchOption& option) {
    return option.kind == OptionKind::cpus &&
           lower_case(option.words.back()).find(":oversubscribe") != std::string::npos;
  });
  return fmt::format(
      fmt::runtime(knowledge::options_of(spec.launcher)->bind_cores), fmt::arg("per_node", ranks),
      fmt::arg("cores", advice.topology.cores.size() / ranks), fmt::arg("cpus", advice.topology.cpus.size() / ranks),
      fmt::arg("oversubscribe", oversubscribes ? knowledge::row_of(spec.launcher).line.oversubscribe : ""));
}

std::string edited_launcher(const Advice& advice, const Edit& edit, const Settings& settings) {
  const LaunchSpec& spec = advice.spec;
  if (spec.user.program.empty()) {
    return launcher_part(advice.topology, advice.resources, advice.plan, spec, false);
  }
  std::vector<OptionKind> dropped;
  std::vector<std::string> added;
  const auto replace = [&](OptionKind kind, std::string words) {
    dropped.push_back(kind);
    added.push_back(std::move(words));
  };
  // An option that goes may be what set the number of tasks.
  if ((edit.binds_cores || edit.frees_gpus) &&
      std::ranges::count(spec.user.options, OptionKind::tasks, &knowledge::LaunchOption::kind) == 0) {
    added.push_back(fmt::format("-n {}", spec.tasks));
  }
  if (edit.binds_cores) {
    replace(OptionKind::cpus, bind_cores(advice));
  }
  if (edit.frees_gpus) {
    replace(OptionKind::gpus, slurm_gpu_options(spec));
  }
  if (edit.sets_all && spec.slurm_unbinds_memory) {
    replace(OptionKind::memory, "--mem-bind=none");
  }
  return join_parts({shell_quote(spec.user.program), options_without(spec.user, dropped, settings), join(added, " "),
                     quote_words(spec.user.wrapper)});
}

std::string exec_words(const Advice& advice, const Edit& edit) {
  return edit.exec == Exec::none
             ? ""
             : join_parts({"rankscope exec", edit.exec == Exec::bind ? "--bind" : "",
                           names_cpus(advice, edit) ? "--cpus " + advice.resources.cpus.str() : "", "--"});
}

}  // namespace

std::vector<Edit> possible_edits(const Snapshot& snapshot, const Advice& advice) {
  std::vector<Edit> edits;
  for (const Position position : {Position::before_wrappers, Position::after_wrappers, Position::without_wrappers}) {
    for (const Exec exec : {Exec::none, Exec::gpu, Exec::bind}) {
      for (unsigned bits = 0; bits < 8; ++bits) {
        edits.push_back({(bits & 1U) != 0, (bits & 2U) != 0, (bits & 4U) != 0, exec, position});
      }
    }
  }
  const bool cores = can_bind_cores(snapshot, advice);
  std::erase_if(edits, [&](const Edit& edit) {
    return (edit.binds_cores && !cores) || !suits_launcher(advice, edit) || !suits_wrappers(snapshot, advice, edit);
  });
  std::ranges::stable_sort(edits, {}, [&](const Edit& edit) { return size_of(advice, edit); });
  return edits;
}

Settings settings_of(const Snapshot& snapshot, const Advice& advice, const Edit& edit) {
  const bool after = edit.position == Position::after_wrappers;
  Settings settings = after ? restored_masks(snapshot, advice).value_or(Settings()) : Settings();
  for (const Setting& setting : advice.spec.env) {
    // No rule sees that unbound ranks have too many threads between them, so their number is always lowered.
    const auto has_more = [&](const Layout& layout, int rank) {
      const auto value = after ? lookup(layout, rank, setting.name) : launched_value(layout, rank, setting.name);
      return parse_integer(value.value_or("")) > parse_integer(setting.value.value_or(""));
    };
    if (edit.sets_all || (setting.name == threads_variable && any_rank(snapshot, has_more))) {
      settings.push_back(setting);
    }
  }
  return settings;
}

bool names_cpus(const Advice& advice, const Edit& edit) {
  return edit.exec == Exec::bind && edit.position == Position::after_wrappers && advice.command.changes_cpus;
}

std::string edited_line(const Snapshot& snapshot, const Advice& advice, const Edit& edit) {
  const UserCommand& command = advice.command;
  const Settings settings = settings_of(snapshot, advice, edit);
  return join_parts(
      {edited_launcher(advice, edit, settings),
       edit.position == Position::after_wrappers ? wrappers_with(command.wrappers, settings) : env_words(settings),
       exec_words(advice, edit),
       quote_words(edit.position == Position::before_wrappers ? command.whole : command.program)});
}

}  // namespace rankscope::plan
