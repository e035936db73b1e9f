// The search for slow nodes. One rank stands for each GPU and NIC, and these ranks form rings across the nodes. The
// first rounds let each send to the next and receive from the one before. Ranks that no fast figure has cleared then
// meet cleared partners in further rounds.
#include <algorithm>
#include <map>

#include "analysis/wiring.hpp"
#include "plan/schedule.hpp"

namespace rankscope::plan {
namespace {

using Ring = std::vector<int>;

/// The first gateway of every node, then the second, and so on; like nodes stand side by side.
std::vector<Ring> rings_of(const Snapshot& snapshot, const Analysis& analysis) {
  std::vector<Ring> rings;
  for (const NodeClass& like : analysis.classes) {
    const std::vector<int> locals = analysis::gateways(like);
    rings.resize(std::max(rings.size(), locals.size()));
    for (std::size_t ring = 0; ring < locals.size(); ++ring) {
      for (const int node : like.nodes) {
        rings[ring].push_back(snapshot.nodes[node].ranks.at(locals[ring]));
      }
    }
  }
  return rings;
}

/// In two rounds each rank sends to the next, but for the last of an odd ring, which does so in a third. If every
/// second node were slow, all those pairs would be alike, so the third round also pairs next neighbours but one.
void add_first_pairs(const Ring& ring, int round, bool look_further, std::vector<Pair>& pairs) {
  const std::size_t size = ring.size();
  const std::size_t odd = size % 2;
  for (std::size_t first = round; round < 2 && first + odd < size; first += 2) {
    pairs.push_back({ring[first], ring[(first + 1) % size]});
  }
  if (round == 2 && odd == 1 && size > 1) {
    pairs.push_back({ring.back(), ring.front()});
  }
  for (std::size_t first = odd; round == 2 && look_further && first + 4 + odd <= size; first += 4) {
    pairs.push_back({ring[first], ring[first + 2]});
    pairs.push_back({ring[first + 1], ring[first + 3]});
  }
}

/// Whether the ports' rating, the site or the baseline shows that the usual speed so far is a sound one.
bool usual_is_sound(const Links& links) {
  const auto between = [](const Quantity& one) {
    return one.test == LinkTest::round && one.scope == Scope::inter_node;
  };
  return std::ranges::any_of(links.summaries,
                             [&](const LinkSummary& one) { return between(one.quantity) && one.share >= 0.7; }) ||
         std::ranges::any_of(links.peers, [&](const Peers& peers) {
           return between(peers.quantity) && peers.expected &&
                  peers.expected->source != Expected::Source::reference_pair &&
                  peers.usual >= 0.9 * peers.expected->value;
         });
}

/// Finds each rank that is in doubt a partner on another node.
class Retest {
 public:
  Retest(const Snapshot& snapshot, const Analysis& analysis, const std::vector<Ring>& rings)
      : analysis_(analysis),
        links_(analysis.links),
        uplinks_(analysis::uplinks(snapshot, analysis.classes)),
        busy_(analysis.ranks.size()) {
    // Chance makes two slow figures in a row somewhere in a large job, but not three.
    for (const Suspect& suspect : links_.suspects) {
      busy_[suspect.rank] = busy_[suspect.rank] || (suspect.to_blame && suspect.confirmations >= 3);
    }
    for (const Ring& ring : rings) {
      std::ranges::for_each(ring, [&](int rank) { offer(rank); });
    }
  }

  PlannedRound plan(const std::vector<Ring>& rings) && {
    // Those that are sound in another aspect go first: they are the likeliest to become partners for the rest.
    std::vector<Suspect> suspects = links_.suspects;
    std::ranges::stable_sort(suspects, std::greater(), [&](const Suspect& one) {
      return std::pair(links_.sound[one.rank][sending] || links_.sound[one.rank][receiving], one.confirmations);
    });
    std::ranges::for_each(suspects,
                          [&](const Suspect& suspect) { match(suspect, pools_[design(suspect.partners.front())]); });
    round_.retest = !round_.pairs.empty();
    for (const Ring& ring : rings) {
      for (const Aspect aspect : {sending, receiving}) {
        if (ring.size() == 1 && !links_.sound[ring[0]][aspect] &&
            std::ranges::count(suspects, ring[0], &Suspect::rank) == 0) {
          std::ranges::for_each(pools_, [&](auto& pools) { match({.rank = ring[0], .aspect = aspect}, pools.second); });
        }
      }
    }
    return std::move(round_);
  }

 private:
  /// Ranks with one design of uplink: those that are sound in each aspect, then all.
  using Pools = std::array<std::vector<int>, aspects + 1>;

  int node_of(int rank) const { return analysis_.find(rank)->node; }
  const std::string& design(int rank) const {
    return uplinks_[analysis_.find(rank)->node_class][analysis_.find(rank)->local_rank].design;
  }

  void offer(int rank) {
    Pools& pools = pools_[design(rank)];
    for (int aspect = 0; aspect <= aspects; ++aspect) {
      if (aspect == aspects || links_.sound[rank][aspect]) {
        pools.at(aspect).push_back(rank);
      }
    }
  }

  /// Pairs the suspect with the last free rank of the pool that it has not `met`, unless it has a partner already.
  void take(const Suspect& suspect, std::vector<int>& pool, const auto& met) {
    while (!pool.empty() && busy_[pool.back()]) {
      pool.pop_back();
    }
    for (auto other = pool.rbegin(); !busy_[suspect.rank] && other != pool.rend(); ++other) {
      if (!busy_[*other] && node_of(*other) != node_of(suspect.rank) &&
          std::ranges::none_of(suspect.partners, [&](int partner) { return met(partner, *other); })) {
        busy_[suspect.rank] = busy_[*other] = true;
        round_.pairs.push_back(suspect.aspect == receiving ? Pair{*other, suspect.rank} : Pair{suspect.rank, *other});
      }
    }
  }

  /// The best partner is sound and on a new node. Where none is known to be sound, a few others are tried.
  void match(const Suspect& suspect, Pools& pools) {
    constexpr int most_tries = 4;
    const auto same_rank = std::equal_to();
    const auto never = [](int, int) { return false; };
    std::vector<int>& sound = pools.at(counterpart(suspect.aspect));
    take(suspect, sound, [&](int one, int other) { return node_of(one) == node_of(other); });
    take(suspect, sound, same_rank);
    if (suspect.to_blame) {
      take(suspect, sound, never);
    }
    take(suspect, pools.at(suspect.aspect), same_rank);
    if (std::ssize(suspect.partners) < most_tries) {
      take(suspect, pools.back(), same_rank);
      take(suspect, pools.back(), never);
    }
  }

  const Analysis& analysis_;
  const Links& links_;
  std::vector<std::vector<analysis::Uplink>> uplinks_;
  std::vector<bool> busy_;  ///< by rank: it has a partner, or its case is settled
  std::map<std::string, Pools> pools_;
  PlannedRound round_;
};

}  // namespace

PlannedRound next_round_between_nodes(const Snapshot& snapshot, const Analysis& analysis) {
  const auto done = std::ranges::count(snapshot.transfers.rounds, Scope::inter_node, &Round::scope);
  const std::vector<Ring> rings = rings_of(snapshot, analysis);
  PlannedRound round;
  if (done >= most_rounds_between_nodes || snapshot.nodes.size() < 2) {
    return round;
  }
  const bool look_further = !usual_is_sound(analysis.links);
  for (std::size_t ring = 0; done < 3 && ring < rings.size(); ++ring) {
    add_first_pairs(rings[ring], static_cast<int>(done), look_further, round.pairs);
  }
  return round.pairs.empty() ? Retest(snapshot, analysis, rings).plan(rings) : round;
}

}  // namespace rankscope::plan
