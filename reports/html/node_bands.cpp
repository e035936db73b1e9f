#include <algorithm>
#include <map>

#include "reports/html/node.hpp"

namespace rankscope::reports::html {
namespace {

constexpr std::size_t most_single_badges = 32;

int index_holding(const std::vector<IdSet>& sets, const IdSet& cpus) {
  const auto found = std::ranges::find_if(sets, [&](const IdSet& set) { return set.includes(cpus); });
  return cpus.empty() || found == sets.end() ? -1 : static_cast<int>(found - sets.begin());
}

/// A test of whether a band has cores among these CPUs.
auto has_cores_among(const IdSet& cpus) {
  return [&cpus](const Band& band) { return !band.l3_groups.empty() && band.cpus.intersects(cpus); };
}

Band domain_band(const Topology& topology, const Domain& domain, const std::vector<DrawnRank>& ranks) {
  std::map<int, std::vector<Core>> by_l3;
  for (const IdSet& cpus : topology.cores) {
    if (!domain.cpus.intersects(cpus)) {
      continue;
    }
    Core& core = by_l3[index_holding(topology.l3_groups, cpus)].emplace_back(Core{cpus});
    for (int rank = 0; rank < std::ssize(ranks); ++rank) {
      if (ranks[rank].cpus.intersects(cpus)) {
        core.ranks.add(rank);
      }
    }
  }
  Band band{"NUMA " + domain.numa.str(), domain.cpus, index_holding(topology.packages, domain.cpus)};
  for (auto& [index, cores] : by_l3) {
    band.l3_groups.push_back(std::move(cores));
  }
  return band;
}

/// The band of a device with this locality. One that spans domains gets its own, after the last of them.
Band& band_near(std::vector<Band>& bands, const Topology& topology, const IdSet& cpus, const IdSet& numa) {
  const auto touches = has_cores_among(cpus);
  if (std::ranges::count_if(bands, touches) == 1) {
    return *std::ranges::find_if(bands, touches);
  }
  if (const auto same = std::ranges::find(bands, cpus, &Band::cpus); same != bands.end()) {
    return *same;
  }
  const auto after = cpus.empty() ? bands.end() : std::find_if(bands.rbegin(), bands.rend(), touches).base();
  const std::string title = cpus.empty() ? "location unknown" : "equally near NUMA " + numa.str();
  return *bands.insert(after, {title, cpus, index_holding(topology.packages, cpus)});
}

void add_devices(std::vector<Band>& bands, const Topology& topology, const std::vector<DrawnRank>& ranks) {
  std::vector<Gpu> gpus = topology.gpus.value_or({});
  for (const DrawnRank& drawn : ranks) {
    for (const GpuId& id : drawn.gpus) {
      if (std::ranges::count(gpus, id.pci, &Gpu::pci) == 0) {
        gpus.push_back({.pci = id.pci});
      }
    }
  }
  // In the order of their cores, so that the lines of a good placement do not cross.
  std::ranges::stable_sort(gpus, {}, &Gpu::cpus);
  for (const Gpu& gpu : gpus) {
    band_near(bands, topology, gpu.cpus, gpu.numa).gpus.push_back(gpu);
  }
  for (const Nic& nic : topology.nics.value_or({})) {
    if (nic.fabric) {
      band_near(bands, topology, nic.cpus, nic.numa).nics.push_back(nic);
    }
  }
}

void add_badge(std::vector<Band>& bands, const std::vector<DrawnRank>& ranks, int rank) {
  const DrawnRank& drawn = ranks[rank];
  const auto holds_cores = has_cores_among(drawn.cpus);
  const auto holds_both = [&](const Band& band) {
    return holds_cores(band) && std::ranges::count(band.gpus, drawn.gpus.front().pci, &Gpu::pci) > 0;
  };
  auto home = std::ranges::find_if(bands, holds_both);
  home = home == bands.end() ? std::ranges::find_if(bands, holds_cores) : home;
  if (home == bands.end()) {
    return;
  }
  const bool roams = std::ranges::count_if(bands, holds_cores) > 1;
  const auto twin = std::ranges::find_if(home->badges, [&](const Badge& other) {
    return other.gpus == drawn.gpus && other.far == drawn.far && other.roams == roams;
  });
  if (ranks.size() > most_single_badges && twin != home->badges.end()) {
    twin->ranks.add(rank);
  } else {
    home->badges.push_back({{rank}, drawn.gpus, drawn.far, roams});
  }
}

}  // namespace

std::vector<Band> arrange_node(const Topology& topology, const std::vector<DrawnRank>& ranks) {
  std::vector<Band> bands;
  bands.reserve(topology.domains.size());
  for (const Domain& domain : topology.domains) {
    bands.push_back(domain_band(topology, domain, ranks));
  }
  std::ranges::stable_sort(bands, {}, &Band::package);
  add_devices(bands, topology, ranks);
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (!ranks[rank].gpus.empty()) {
      add_badge(bands, ranks, rank);
    }
  }
  for (Band& band : bands) {
    std::ranges::stable_sort(band.badges, {}, [&](const Badge& badge) { return ranks[badge.ranks.first()].cpus; });
  }
  return bands;
}

}  // namespace rankscope::reports::html
