#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analysis/gpu_use.hpp"
#include "analysis/nearness.hpp"
#include "analysis/resources.hpp"
#include "analysis/settings.hpp"
#include "rules/catalog.hpp"
#include "rules/placement/like_nodes.hpp"
#include "rules/placement/one_core.hpp"

namespace rankscope::rules::placement {
namespace {

IdSet allowed_cpus(const LikeNodes& group) { return group.layout.allocation.cpus.value_or(group.topology.cpus); }

bool is_unbound(const LikeNodes& group, int rank) {
  return analysis::covers(group.topology, group.places[rank].cpus, allowed_cpus(group));
}

std::optional<int> threads_of(const LikeNodes& group, int rank) {
  const std::optional<int> busy = group.layout.ranks[rank].busy_threads;
  return busy ? busy : analysis::openmp_threads(group.layout, rank);
}

/// The kernel spreads ranks that all have the same whole domain, with room for them all. Masks that merely overlap
/// are a mistake, however large. Those of unbound ranks are empty.
bool shares_a_domain(const LikeNodes& group, int rank, const std::vector<IdSet>& masks,
                     const std::vector<IdSet>& cores) {
  long long threads = 0;
  for (int other = 0; other < group.size(); ++other) {
    if (masks[other] == masks[rank]) {
      threads += std::max(1, threads_of(group, other).value_or(1));
    } else if (cores[other].intersects(cores[rank])) {
      return false;
    }
  }
  const IdSet allowed = allowed_cpus(group);
  return threads <= masks[rank].size() && std::ranges::any_of(group.topology.domains, [&](const Domain& domain) {
           return analysis::covers(group.topology, masks[rank], domain.cpus & allowed);
         });
}

/// What at least two of the sets hold.
IdSet contested(const std::vector<IdSet>& sets) {
  IdSet once;
  IdSet twice;
  for (const IdSet& set : sets) {
    twice |= once & set;
    once |= set;
  }
  return twice;
}

template <class Rank>
std::vector<IdSet> masks_of(const std::vector<Rank>& ranks) {
  std::vector<IdSet> masks;
  std::ranges::transform(ranks, std::back_inserter(masks), &Rank::cpus);
  return masks;
}

std::vector<IdSet> cores_of(const Topology& topology, std::vector<IdSet> masks) {
  std::ranges::for_each(masks, [&](IdSet& mask) { mask = widen(mask, topology.cores); });
  return masks;
}

void find_overlaps(const Subject& subject, const LikeNodes& group, Outcome& outcome) {
  std::vector<IdSet> masks = masks_of(group.places);
  std::vector<IdSet> cores = cores_of(group.topology, masks);
  if (contested(cores).empty()) {
    return;
  }
  const auto excuse = [&](auto is_free) {
    std::vector<int> ranks = IdSet::range(0, group.size() - 1).ids();
    std::erase_if(ranks, std::not_fn(is_free));
    std::ranges::for_each(ranks, [&](int rank) { masks[rank] = cores[rank] = {}; });
  };
  excuse([&](int rank) { return analysis::covers(group.topology, masks[rank], group.topology.cpus); });
  excuse([&](int rank) { return shares_a_domain(group, rank, masks, cores); });
  const IdSet shared_cpus = contested(masks);
  const Fact<Plan>& best = group.suggestion;
  const bool cores_suffice = best && contested(cores_of(group.topology, masks_of(best->ranks))).empty();
  const IdSet shared_cores = cores_suffice ? contested(cores) : IdSet();
  const auto pair = [&](int rank, const std::vector<IdSet>& sets) {
    const auto other =
        std::ranges::find_if(sets, [&](const IdSet& set) { return &set != &sets[rank] && set.intersects(sets[rank]); });
    const int second = static_cast<int>(other - sets.begin());
    return fmt::format("{}; {}", group.describe(std::min(rank, second)), group.describe(std::max(rank, second)));
  };
  for (int rank = 0; rank < group.size(); ++rank) {
    const bool shares_cpu = masks[rank].intersects(shared_cpus);
    if (shares_cpu || cores[rank].intersects(shared_cores)) {
      Draft& draft = outcome.finding(shares_cpu ? "cpu" : "core").on(group.nodes, {rank});
      draft.say(shares_cpu ? ranks_that("shares a CPU with another", "are bound to the same CPUs as others")
                           : ranks_that("shares a core while other cores idle", "share cores while other cores idle"));
      draft.example([&] { return pair(rank, shares_cpu ? masks : cores); });
      suggest(subject, draft, "start no more ranks on a node than the job has CPUs there");
    }
  }
}

/// A rank that sees every GPU of the job owns only the one that it picks.
bool gpus_span_domains(const LikeNodes& group, int rank) {
  const RankPlace& place = group.places[rank];
  std::vector<GpuId> own = group.layout.ranks[rank].in_use;
  if (own.empty() && place.selected) {
    const bool narrowed = group.size() == 1 || std::ranges::any_of(group.resources.gpus, [&](const GpuId& held) {
                            return !overlaps_any(held, *place.visible);
                          });
    own = narrowed ? *place.visible : std::vector{*place.selected};
  }
  IdSet near;
  for (const GpuId& gpu : own) {
    near |= analysis::locality_of(group.topology, gpu);
  }
  return domains_of(group.topology, near).cpus.includes(place.cpus);
}

bool would_fit_one_domain(const LikeNodes& group, int rank) {
  const int cores = count_cores(group.topology, group.places[rank].cpus);
  return std::ranges::any_of(group.topology.domains, [&](const Domain& domain) {
    return count_cores(group.topology, domain.cpus & group.resources.cpus) >= cores;
  });
}

void check_cpu_overlap(const Subject& subject, Outcome& outcome) {
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    if (outcome.applies(group.size() > 1)) {
      outcome.examined();
      find_overlaps(subject, group, outcome);
    }
  }
}

/// Finds the ranks that have CPUs in several domains and for which `is_wrong` holds.
void find_wide_ranks(const Subject& subject, Outcome& outcome, const Wording& wording,
                     bool (*is_wrong)(const LikeNodes&, int)) {
  for (const LikeNodes& group : like_nodes(subject, outcome)) {
    outcome.examined();
    for (int rank = 0; rank < group.size(); ++rank) {
      if (group.spans_domains(rank) && is_wrong(group, rank)) {
        Draft& draft =
            outcome.finding().on(group.nodes, {rank}).say(wording).example([&] { return group.describe(rank); });
        suggest(subject, draft, "bind each rank to the cores of one NUMA domain");
      }
    }
  }
}

void check_cpu_unbound(const Subject& subject, Outcome& outcome) {
  find_wide_ranks(
      subject, outcome,
      ranks_that("is not bound and may move between NUMA domains", "are not bound and may move between NUMA domains"),
      [](const LikeNodes& group, int rank) {
        return is_unbound(group, rank) && analysis::gpus_driven(group.snapshot.run, group.layout, rank) < 2;
      });
}

void check_cpu_spans_numa(const Subject& subject, Outcome& outcome) {
  find_wide_ranks(
      subject, outcome,
      ranks_that("spans NUMA domains although it would fit in one", "span NUMA domains although each would fit in one"),
      [](const LikeNodes& group, int rank) {
        return !is_unbound(group, rank) && would_fit_one_domain(group, rank) && !gpus_span_domains(group, rank);
      });
}

}  // namespace

Rules cpu_rules() {
  return {
      {.id = "cpu-overlap",
       .origins = placed,
       .summary = "bound ranks share a CPU or a core",
       .fires = "Two bound ranks may run on the same CPU. The rule also fires if two ranks have different hardware "
                "threads of one core, although the job has enough cores to give each rank its own.",
       .silent = "The ranks are not bound at all. Ranks may also share a whole NUMA domain, if they all have the same "
                 "CPUs and there is a CPU for each of their threads. The kernel then spreads them out.",
       .fix = "Run the suggested line, which gives each rank cores of its own.",
       .check = check_cpu_overlap},
      {.id = "cpu-unbound",
       .severity = Severity::note,
       .origins = placed,
       .summary = "ranks may move between NUMA domains",
       .fires = "A rank may run on all or nearly all of the job's cores on its node, and those lie in several NUMA "
                "domains. The kernel can then move the rank away from its memory and its GPU.",
       .silent = "The job's cores lie in one NUMA domain, or the rank drives several GPUs.",
       .fix = "Run the suggested line, which binds each rank.",
       .check = check_cpu_unbound},
      {.id = "cpu-spans-numa",
       .origins = placed,
       .summary = "a rank spans NUMA domains although it would fit in one",
       .fires = "A bound rank has cores in several NUMA domains, although the job holds that many cores within one "
                "domain. This usually happens when the number of cores in a domain is not a multiple of the number "
                "for each rank.",
       .silent = "The rank uses several GPUs, which lie in those same domains, or it has more cores than the job "
                 "holds in any one domain.",
       .fix = "Run the suggested line. It may leave a few cores idle, which costs less than remote memory.",
       .check = check_cpu_spans_numa},
      one_core_rule(),
  };
}

}  // namespace rankscope::rules::placement
