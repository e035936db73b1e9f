#include "analysis/link_figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/speeds.hpp"
#include "analysis/wiring.hpp"
#include "rankscope/stages.hpp"

namespace rankscope::analysis {
namespace {

class Collector {
 public:
  Collector(const Snapshot& snapshot, const Analysis& analysis)
      : snapshot_(snapshot),
        analysis_(analysis),
        uplinks_(uplinks(snapshot, analysis.classes)),
        kinds_(snapshot.nodes.size()) {
    std::map<std::array<int, 4>, int> kinds;
    for (int index = 0; const Node& node : snapshot.nodes) {
      kinds_[index++] =
          kinds.try_emplace({node.topology, node.layout, node.system, node.health}, kinds.size()).first->second;
    }
    for (const NodeClass& like : analysis.classes) {
      std::ranges::transform(like.ranks, std::back_inserter(gpus_.emplace_back()),
                             [&](const RankPlace& place) { return place.selected ? number(*place.selected) : -1; });
    }
  }

  Links collect() && {
    const Transfers& transfers = snapshot_.transfers;
    for (const Measurement& measured : transfers.bandwidths) {
      add_reference(bandwidth_quantity(measured), measured);
    }
    for (const Measurement& measured : transfers.latencies) {
      add_reference({LinkTest::latency, measured.path, measured.scope, measured.bytes}, measured);
    }
    std::ranges::for_each(transfers.rounds, [&](const Round& round) { add_round(round); });
    add_host_copies(LinkTest::to_device, transfers.host_copies, &HostCopy::to_device);
    add_host_copies(LinkTest::to_host, transfers.host_copies, &HostCopy::to_host);
    add_host_copies(LinkTest::best_to_device, transfers.best_host_copies, &HostCopy::to_device);
    add_host_copies(LinkTest::best_to_host, transfers.best_host_copies, &HostCopy::to_host);
    begin({LinkTest::peer_copy});
    for (const PeerCopy& copy : transfers.peer_copies) {
      add({copy.node, -1, number(copy.from)}, {copy.node, -1, number(copy.to)}, copy.gb_per_s);
    }
    std::erase_if(links_.series, [](const LinkSeries& series) { return series.figures.empty(); });
    return std::move(links_);
  }

 private:
  /// What follows from a link's two ends alone.
  struct Link {
    int peers = 0;
    double rating = 0;
  };

  bool is_over_tcp(Path path) const { return went_over_tcp(snapshot_.transfers, path); }

  int number(const GpuId& gpu) {
    const auto [entry, fresh] = gpu_numbers_.try_emplace(gpu, links_.gpus.size());
    if (fresh) {
      links_.gpus.push_back(gpu);
    }
    return entry->second;
  }
  const RankLocation& location(const LinkEnd& end) const { return *analysis_.find(end.rank); }
  const Uplink& uplink(const LinkEnd& end) const {
    return uplinks_[location(end).node_class][location(end).local_rank];
  }
  std::optional<LinkEnd> end_of(int rank) const {
    const RankLocation* const at = analysis_.find(rank);
    return at != nullptr ? std::optional(LinkEnd{at->node, rank, gpus_[at->node_class][at->local_rank]}) : std::nullopt;
  }

  LinkSeries& begin(const Quantity& quantity, bool retest = false) {
    known_.clear();
    return links_.series.emplace_back(LinkSeries{.quantity = quantity, .retest = retest});
  }

  /// Like ends of like nodes are looked into once.
  void add(const LinkEnd& from, const LinkEnd& to, const Figure& figure) {
    const auto key = [&](const LinkEnd& end) {
      return std::int64_t{kinds_[end.node]} << 32 | (end.rank < 0 ? end.gpu : location(end).local_rank);
    };
    LinkSeries& series = links_.series.back();
    const auto [entry, fresh] = known_.try_emplace({key(from), key(to)});
    if (fresh) {
      entry->second = {number(peers_of(series.quantity, from, to)), rating_of(series.quantity, from, to)};
    }
    const auto [peers, rating] = entry->second;
    series.figures.push_back({from, to, peers, static_cast<float>(figure.median), static_cast<float>(figure.spread),
                              static_cast<float>(rating > 0 ? figure.median / rating : 0)});
  }
  void add(int sender, int receiver, const Figure& figure) {
    if (const auto from = end_of(sender), to = end_of(receiver); from && to) {
      add(*from, *to, figure);
    }
  }

  void add_reference(const Quantity& quantity, const Measurement& measured) {
    begin(quantity);
    add(measured.sender, measured.receiver, measured.figure);
  }

  void add_round(const Round& round) {
    begin({LinkTest::round, round.path, round.scope, round.bytes}, round.retest).figures.reserve(round.pairs.size());
    for (const PairSpeed& pair : round.pairs) {
      add(pair.sender, pair.receiver, {pair.gb_per_s, pair.spread});
      if (round.slower_direction) {
        add(pair.receiver, pair.sender, {pair.gb_per_s, pair.spread});
      }
    }
    if (round.scope == Scope::inter_node) {
      sum_shares_of_ports(links_.series.back().figures);
    }
    begin({LinkTest::round_latency, round.path, round.scope}, round.retest);
    for (const PairSpeed& pair : round.pairs) {
      if (pair.microseconds > 0) {
        add(pair.sender, pair.receiver, {pair.microseconds});
      }
    }
  }

  void sum_shares_of_ports(std::vector<LinkFigure>& figures) const {
    const auto port = [&](const LinkEnd& end) { return snapshot_.nodes[end.node].ranks[uplink(end).first]; };
    std::vector<float> sent(analysis_.ranks.size());
    std::vector<float> received(analysis_.ranks.size());
    for (const LinkFigure& figure : figures) {
      sent[port(figure.from)] += figure.share;
      received[port(figure.to)] += figure.share;
    }
    for (LinkFigure& figure : figures) {
      figure.share = figure.share > 0 ? std::max(sent[port(figure.from)], received[port(figure.to)]) : 0;
    }
  }

  /// Ranks copy at once, so those of one card add up. Without ranks, each device copies alone.
  void add_host_copies(LinkTest test, const std::vector<HostCopy>& copies, Figure HostCopy::* direction) {
    LinkSeries& series = begin({test});
    std::vector<std::pair<LinkEnd, Figure>> sums;
    std::vector<int> sum_of(analysis_.ranks.size(), -1);  // by the first rank on each card
    for (const HostCopy& copy : copies) {
      const Figure& figure = copy.*direction;
      if (copy.gpu) {
        sums.emplace_back(LinkEnd{.gpu = number(*copy.gpu)}, figure);
      } else if (const std::optional<LinkEnd> end = end_of(copy.rank.value_or(-1))) {
        int& index = sum_of[first_on_card(*end)];
        series.summed |= index >= 0;
        if (index < 0) {
          index = static_cast<int>(sums.size());
          sums.emplace_back(*end, Figure());
        }
        sums[index].second.median += figure.median;
        sums[index].second.spread += figure.spread;
      }
    }
    series.figures.reserve(sums.size());
    for (const auto& [end, sum] : sums) {
      add(end, end, sum);
    }
  }

  int first_on_card(const LinkEnd& end) const {
    const std::vector<int>& gpus = gpus_[location(end).node_class];
    const auto first = std::ranges::find_if(
        gpus, [&](int gpu) { return gpu >= 0 && end.gpu >= 0 && links_.gpus[gpu].pci == links_.gpus[end.gpu].pci; });
    return first == gpus.end() ? end.rank : snapshot_.nodes[end.node].ranks[first - gpus.begin()];
  }

  /// The GPUs that copy while this end does.
  std::vector<PciAddress> busy_gpus(const LinkEnd& end) const {
    std::vector<PciAddress> busy;
    for (const int gpu : end.rank >= 0 ? gpus_[location(end).node_class] : std::vector<int>()) {
      if (gpu >= 0 && std::ranges::count(busy, links_.gpus[gpu].pci) == 0) {
        busy.push_back(links_.gpus[gpu].pci);
      }
    }
    return busy;
  }

  double rating_of(const Quantity& quantity, const LinkEnd& from, const LinkEnd& to) const {
    const Node& node = snapshot_.nodes[from.node];
    const double directions = quantity.both_ways ? 2 : 1;
    if (quantity.is_latency()) {
      return 0;
    }
    if (quantity.scope == Scope::inter_node) {
      const auto rating = [&](const LinkEnd& end) {
        const std::optional<PciAddress>& nic = analysis_.place(location(end)).nearest_nic;
        return nic && !is_over_tcp(quantity.path) ? port_rating(snapshot_, snapshot_.nodes[end.node], *nic) : 0;
      };
      return directions * std::min(rating(from), rating(to));
    }
    if (from.gpu < 0 || to.gpu < 0) {
      return 0;
    }
    const PciAddress& one = links_.gpus[from.gpu].pci;
    const PciAddress& other = links_.gpus[to.gpu].pci;
    if (from == to) {
      return pcie_rating(snapshot_, node, one, busy_gpus(from));
    }
    const bool direct = is_direct(quantity.path) || quantity.test == LinkTest::peer_copy;
    const bool crosses = direct ? one != other && has_only_pcie(snapshot_, node, one) : quantity.path == Path::staged;
    return crosses ? directions * std::min(pcie_rating(snapshot_, node, one), pcie_rating(snapshot_, node, other)) : 0;
  }

  /// A rank that is not bound beside its GPU copies from wherever its memory happens to lie, and slows others.
  Peers host_copy_peers(const Quantity& quantity, const LinkEnd& end) const {
    Peers peers{.quantity = quantity, .site_key = std::string(name_of(quantity.test)), .comparable = false};
    if (end.gpu >= 0) {
      const Node& node = snapshot_.nodes[end.node];
      const GpuId& gpu = links_.gpus[end.gpu];
      peers.design = host_link_design(snapshot_, node, gpu.pci, busy_gpus(end));
      peers.comparable =
          !peers.design.empty() && quantity.is_host_copy() &&
          (end.rank < 0 ||
           find_gpu(*snapshot_.topologies[node.topology], gpu.pci)->cpus.includes(analysis_.place(location(end)).cpus));
      const auto far =
          end.rank < 0 ? 0
                       : std::ranges::count(analysis_.classes[location(end).node_class].ranks, true, &RankPlace::far);
      peers.design = peers.comparable ? fmt::format("{}, {} far ranks", peers.design, far) : gpu.str();
    }
    return peers;
  }

  std::string gpu_pair_design(const LinkEnd& from, const LinkEnd& to) const {
    const Node& node = snapshot_.nodes[from.node];
    const auto [one, other] = std::minmax(links_.gpus[from.gpu], links_.gpus[to.gpu]);
    const Fact<Topology>& topology = snapshot_.topologies[node.topology];
    const Gpu* const gpu = topology ? find_gpu(*topology, one.pci) : nullptr;
    const std::string design = peer_link_design(snapshot_, node, one, other);
    return fmt::format("{}, {}",
                       design.empty() ? fmt::format("{}{} and {}", unknown_wiring, one.str(), other.str()) : design,
                       gpu != nullptr ? gpu->model : "");
  }

  /// The site's figure for a path holds for links like the reference pair's; others may be narrower by design.
  bool is_like_reference(Path path, const std::string& design) const {
    const Measurement* const reference = find_bandwidth(snapshot_.transfers, path, Scope::intra_node);
    const auto from = reference != nullptr ? end_of(reference->sender) : std::nullopt;
    const auto to = reference != nullptr ? end_of(reference->receiver) : std::nullopt;
    return from && to && from->gpu >= 0 && to->gpu >= 0 && gpu_pair_design(*from, *to) == design;
  }

  Peers peers_of(Quantity quantity, const LinkEnd& from, const LinkEnd& to) const {
    if (from == to && quantity.test != LinkTest::reference && !quantity.is_latency() &&
        quantity.test != LinkTest::round) {
      return host_copy_peers(quantity, from);
    }
    const bool large = quantity.bytes == large_message_bytes && !quantity.both_ways;
    if (quantity.test == LinkTest::reference && large && analysis_.ranks.size() == 2 &&
        std::ranges::count(snapshot_.transfers.rounds, quantity.path, &Round::path) > 0) {
      quantity.test = LinkTest::round;  // the only pair has its way back for a peer
    }
    const bool in_round = quantity.test == LinkTest::round || quantity.test == LinkTest::round_latency;
    Peers peers{.quantity = quantity, .comparable = false};
    peers.site_key = large || quantity.is_latency() ? site_key(quantity.path, quantity.scope) : "";
    if (quantity.scope == Scope::inter_node && in_round) {
      const auto [one, other] = std::minmax(uplink(from).design, uplink(to).design);
      peers.design = one + "; " + other;
      peers.sharers = quantity.is_latency() ? 1 : std::max(uplink(from).sharers, uplink(to).sharers);
      peers.comparable =
          !quantity.is_latency() || !is_over_tcp(quantity.path);  // the kernel's scheduler decides TCP's latency
    } else if (quantity.scope == Scope::intra_node) {
      const bool on_gpus = from.gpu >= 0 && to.gpu >= 0 && (quantity.path != Path::host || from.rank < 0);
      peers.one_gpu = on_gpus && from.gpu == to.gpu;
      peers.comparable = on_gpus && !peers.one_gpu && (from.rank < 0 || (in_round && is_direct(quantity.path)));
      peers.design = peers.one_gpu ? "one GPU" : peers.comparable ? gpu_pair_design(from, to) : "";
      if (peers.comparable && (from.rank < 0 || !is_like_reference(quantity.path, peers.design))) {
        peers.site_key = name_of(LinkTest::peer_copy);
      } else if (peers.one_gpu || (in_round && !peers.comparable)) {
        peers.site_key.clear();  // pairs that run at once share the memory's bandwidth
      }
    }
    return peers;
  }

  int number(Peers peers) {
    const auto [entry, fresh] = peer_numbers_.try_emplace({peers.quantity, peers.design}, links_.peers.size());
    if (fresh) {
      links_.peers.push_back(std::move(peers));
    }
    return entry->second;
  }

  const Snapshot& snapshot_;
  const Analysis& analysis_;
  std::vector<std::vector<Uplink>> uplinks_;
  std::vector<std::vector<int>> gpus_;  ///< by class and local rank
  std::vector<int> kinds_;              ///< by node: equal where all facts are
  std::map<GpuId, int> gpu_numbers_;
  std::map<std::pair<Quantity, std::string>, int> peer_numbers_;
  std::map<std::pair<std::int64_t, std::int64_t>, Link> known_;  ///< within the present series
  Links links_;
};

}  // namespace

Links collect_figures(const Snapshot& snapshot, const Analysis& analysis) {
  return Collector(snapshot, analysis).collect();
}

}  // namespace rankscope::analysis
