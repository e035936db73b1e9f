#include <fmt/format.h>

#include <algorithm>

#include "analysis/nearness.hpp"
#include "analysis/nic_policy.hpp"
#include "analysis/settings.hpp"
#include "analysis/times.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/like_nodes.hpp"

namespace rankscope::rules::placement {
namespace {

constexpr std::uint64_t least_judged_memory_bytes = 64 << 20;

/// Memory without CPUs, such as CXL's or a GPU's, is chosen on purpose.
bool in_other_domain(const Topology& topology, const IdSet& own, const IdSet& numa) {
  return !own.empty() && !numa.intersects(own) &&
         std::ranges::any_of(topology.domains, [&](const Domain& domain) { return domain.numa.intersects(numa); });
}

/// The share of a running rank's memory that lies in other domains, once there is enough to judge.
double remote_fraction(const LikeNodes& group, int rank) {
  double all = 0;
  double remote = 0;
  for (const ResidentMemory& part : group.layout.ranks[rank].resident) {
    all += static_cast<double>(part.bytes);
    remote +=
        in_other_domain(group.topology, group.places[rank].numa, {part.numa}) ? static_cast<double>(part.bytes) : 0;
  }
  return all < least_judged_memory_bytes ? 0 : remote / all;
}

/// Null if the rank's memory is where it should be.
Draft* find_remote_memory(const LikeNodes& group, int rank, const MemoryPolicy& policy, Outcome& outcome) {
  if (policy.mode == MemoryMode::interleave) {
    return nullptr;
  }
  if (policy.mode != MemoryMode::local && in_other_domain(group.topology, group.places[rank].numa, policy.numa)) {
    return &outcome.finding("policy")
                .say(ranks_that("takes its memory from another NUMA domain",
                                "take their memory from other NUMA domains"))
                .example([&] {
                  return fmt::format("{}, but its memory policy is {} {}", group.describe(rank), name_of(policy.mode),
                                     policy.numa.str());
                });
  }
  if (const double fraction = remote_fraction(group, rank); fraction > 0.75) {
    return &outcome.finding("pages")
                .say(ranks_that("has most of its memory in other NUMA domains",
                                "have most of their memory in other NUMA domains"))
                .example([&] {
                  return fmt::format("{}, but {} of its memory lies elsewhere", group.describe(rank),
                                     analysis::percent(fraction));
                });
  }
  return nullptr;
}

void check_memory_remote(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    outcome.examined();
    for (int rank = 0; rank < group.size() && group.topology.domains.size() > 1; ++rank) {
      const Fact<MemoryPolicy>& policy = group.layout.ranks[rank].memory_policy;
      if (Draft* const draft =
              outcome.known(policy, group.nodes) ? find_remote_memory(group, rank, *policy, outcome) : nullptr) {
        suggest(subject, draft->on(group.nodes, {rank}),
                "drop the memory binding, or bind the rank to the cores of that domain");
      }
    }
  }
}

std::string name_of(const Nic& nic) { return nic.names.empty() ? nic.pci.str() : nic.names.back(); }

/// Null unless all of the NICs are far, and one in the rank's own domain is up.
Draft* find_remote_nic(const LikeNodes& group, int rank, const std::vector<const Nic*>& used, const std::string& cause,
                       Outcome& outcome) {
  const auto far = [&](const Nic* nic) { return analysis::is_far(group.topology, group.places[rank].cpus, nic->cpus); };
  const std::vector<const Nic*> usable = analysis::data_nics(group.topology);
  const auto near = std::ranges::find_if(usable, [&](const Nic* nic) { return !nic->down && !far(nic); });
  if (near == usable.end() || !std::ranges::all_of(used, far)) {
    return nullptr;
  }
  return &outcome.finding(cause)
              .on(group.nodes, {rank})
              .say(ranks_that("uses a NIC in another NUMA domain", "use NICs in other NUMA domains"))
              .example([&] {
                return fmt::format("{} and is held to {} on NUMA {}; {} is in its own domain", group.describe(rank),
                                   name_of(*used.front()), used.front()->numa.str(), name_of(**near));
              });
}

/// Cray MPICH aborts under the policy NUMA if a rank spans domains.
void suggest_nic_policy(const LikeNodes& group, Draft& draft) {
  if (std::ranges::any_of(IdSet::range(0, group.size() - 1).ids(),
                          [&](int rank) { return group.spans_domains(rank); })) {
    draft.help(fmt::format("bind each rank within one NUMA domain, and set {}=NUMA", analysis::nic_policy_variable));
  }
  const bool limited = lookup(group.layout, 0, analysis::nic_count_variable).has_value();
  draft.command(fmt::format("{}export {}=NUMA", limited ? fmt::format("unset {}; ", analysis::nic_count_variable) : "",
                            analysis::nic_policy_variable));
}

void check_nic_policy(const LikeNodes& group, int rank, Outcome& outcome) {
  const bool is_stated = lookup(group.layout, rank, analysis::nic_policy_variable).has_value();
  const bool is_one_node = group.snapshot.nodes.size() == 1 && !group.snapshot.live;
  if (analysis::picks_near_nic(group.layout, rank) || (!is_stated && is_one_node)) {
    return;
  }
  const Nic* const nic = analysis::nic_by_policy(group.topology, group.layout, rank);
  if (nic == nullptr) {
    outcome.not_checked("it is not known which NIC Cray MPICH's policy gives a rank", group.nodes);
  } else if (Draft* const draft = find_remote_nic(group, rank, {nic}, "policy", outcome)) {
    draft->severity(is_stated ? Severity::warning : Severity::note)
        .note(is_stated ? "" : "Cray MPICH deals out the NICs by local rank, unless the site has changed its default");
    suggest_nic_policy(group, *draft);
  }
}

void check_nic_remote(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    const Topology& topology = group.topology;
    if (!outcome.applies(topology.domains.size() > 1) || !outcome.known(topology.nics, group.nodes) ||
        !outcome.applies(analysis::data_nics(topology).size() > 1)) {
      continue;
    }
    outcome.examined();
    for (int rank = 0; rank < group.size(); ++rank) {
      const std::vector<const Nic*> used = analysis::nics_in_use(topology, group.layout, rank);
      if (used.empty() && analysis::has_nic_policy(subject.snapshot, group.layout, rank)) {
        check_nic_policy(group, rank, outcome);
      } else if (used.empty()) {
        outcome.not_checked("no variable says which NIC a rank uses", group.nodes);
      } else if (Draft* const draft = find_remote_nic(group, rank, used, "", outcome)) {
        suggest(subject, *draft, "name each rank's own NIC, or leave the choice to the library");
      }
    }
  }
}

}  // namespace

Rules memory_and_nic_rules() {
  return {
      {.id = "memory-remote",
       .origins = placed,
       .summary = "a rank's memory is in another NUMA domain",
       .fires = "A rank's memory policy binds it to, or prefers, only NUMA domains in which the rank has no core. In "
                "a running job the rule also fires if a rank has at least 64 MiB of memory, and over three quarters "
                "of it lie in such domains.",
       .silent = "The policy interleaves the memory, or names memory that has no CPUs of its own, such as a GPU's.",
       .fix = "Drop `numactl --membind` or `--mem-bind`, as the suggested line does: by default memory comes from the "
              "rank's own domain.",
       .check = check_memory_remote},
      {.id = "nic-remote",
       .origins = placed,
       .summary = "a rank is held to a NIC in another NUMA domain",
       .fires = "A rank is told to use only NICs in other NUMA domains, although a fabric NIC in its own domain is "
                "up. The NICs are read from `UCX_NET_DEVICES` or `OMPI_MCA_btl_openib_if_include`. Under Cray MPICH "
                "they follow from `MPICH_OFI_NIC_POLICY`, `MPICH_OFI_NIC_MAPPING` and `MPICH_OFI_NUM_NICS`. If no "
                "policy is set there, the default `BLOCK` is assumed, and the finding is only a note.",
       .silent = "The node has only one NUMA domain or one fabric NIC, or the nearer port is a management port. If no "
                 "variable says which NIC a rank uses, the rule is not checked.",
       .fix = "Leave the choice to the library, as the suggested line does, or name each rank's own NIC; `rankscope "
              "plan` lists them. Under Cray MPICH, set `MPICH_OFI_NIC_POLICY=NUMA`.",
       .check = check_nic_remote},
  };
}

}  // namespace rankscope::rules::placement
