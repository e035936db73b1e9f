#include "analysis/yardsticks.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/link_figures.hpp"
#include "analysis/speeds.hpp"
#include "rankscope/stages.hpp"

namespace rankscope::analysis {
namespace {

constexpr double loosest = 0.5;
constexpr double strictest = 0.75;  // healthy links differ by a tenth or more however steady each is

/// Five deviations below the usual; the deviation is a share of the usual.
double fraction_for(double deviation) { return std::clamp(1 - 5 * deviation, loosest, strictest); }

/// Turns a latency into a speed and back, so that more is always better.
double as_speed(const Quantity& quantity, double value) {
  return quantity.is_latency() ? 1 / std::max(value, 1e-9) : value;
}

/// One speed for each member of a group, so that a suspect weighs no more for being retested. Between nodes a member
/// is a rank at its best, as a slow partner slows it too.
std::vector<std::vector<double>> speeds_by_group(Links& links, std::size_t ranks) {
  std::vector<std::vector<double>> speeds(links.peers.size());
  std::vector<std::vector<const LinkFigure*>> between(links.peers.size());
  for (const LinkSeries& series : links.series) {
    for (const LinkFigure& figure : series.figures) {
      if (series.quantity.scope == Scope::inter_node) {
        between[figure.peers].push_back(&figure);
      } else if (!series.retest) {
        speeds[figure.peers].push_back(as_speed(series.quantity, figure.value));
      }
    }
  }
  std::vector<double> best(ranks);
  for (std::size_t group = 0; group < speeds.size(); ++group) {
    Peers& peers = links.peers[group];
    peers.compared = peers.comparable && speeds[group].size() + between[group].size() > 1;
    for (const LinkFigure* figure : between[group]) {
      for (const int rank : {figure->from.rank, figure->to.rank}) {
        best[rank] = std::max(best[rank], as_speed(peers.quantity, figure->value));
      }
    }
    for (const LinkFigure* figure : between[group]) {
      for (const int rank : {figure->from.rank, figure->to.rank}) {
        if (best[rank] > 0) {
          speeds[group].push_back(std::exchange(best[rank], 0));
        }
      }
    }
  }
  return speeds;
}

/// Half may be slow, and slow their partners, so the sound ones are those near the fastest fifth.
void summarise(std::vector<double> speeds, Peers& peers) {
  constexpr std::size_t fewest_for_a_spread = 3;
  peers.fraction = loosest;
  if (speeds.empty()) {
    return;
  }
  const auto fast = speeds.begin() + std::ssize(speeds) * (peers.comparable ? 8 : 5) / 10;
  std::nth_element(speeds.begin(), fast, speeds.end());
  std::erase_if(speeds, [least = peers.comparable ? 0.7 * *fast : 0](double speed) { return speed < least; });
  const double usual = median(speeds);
  peers.usual = as_speed(peers.quantity, usual);
  if (speeds.size() >= fewest_for_a_spread && usual > 0 && peers.comparable && !peers.quantity.is_latency()) {
    std::ranges::for_each(speeds, [&](double& speed) { speed = std::abs(speed / usual - 1); });
    peers.fraction = fraction_for(median(std::move(speeds)));
  }
}

/// On one node of unknown wiring. A switch, a bridge or a socket parts the GPUs into sets, which makes two or more
/// links narrow, and a single link in place of a double one halves the speed. One link far below equal others is
/// neither.
void find_odd_link(Links& links, LinkTest test) {
  constexpr double by_design = 0.4;
  std::vector<Peers*> groups;
  for (Peers& peers : links.peers) {
    if (peers.quantity.test == test && peers.comparable && peers.design.starts_with(unknown_wiring)) {
      groups.push_back(&peers);
    }
  }
  std::ranges::sort(groups, {}, &Peers::usual);
  if (groups.size() >= 4 && groups[0]->usual < by_design * groups[1]->usual &&
      groups[1]->usual >= strictest * groups.back()->usual) {
    groups[0]->usual = groups[1]->usual;
    groups[0]->compared = true;
  }
}

bool spans_nodes(const Links& links, LinkTest test) {
  std::optional<int> first;
  return std::ranges::any_of(links.series, [&](const LinkSeries& series) {
    return series.quantity.test == test && series.quantity.scope == Scope::intra_node &&
           std::ranges::any_of(series.figures, [&](const LinkFigure& figure) {
             first = first.value_or(figure.from.node);
             return figure.from.node != first;
           });
  });
}

/// The same links in the baseline, else its slowest of the kind, else the pair that stood for them.
std::optional<double> in_baseline(const Peers& own, const Links& baseline) {
  const auto slowest = [&](const Quantity& quantity, bool same_design) {
    std::optional<double> found;
    for (const Peers& earlier : baseline.peers) {
      if (earlier.quantity == quantity && earlier.one_gpu == own.one_gpu &&
          (!same_design || earlier.design == own.design)) {
        found = std::min(found.value_or(HUGE_VAL), as_speed(quantity, earlier.usual * earlier.sharers));
      }
    }
    return found ? std::optional(as_speed(quantity, *found)) : found;
  };
  std::optional<double> found = slowest(own.quantity, true);
  found = found ? found : slowest(own.quantity, false);
  // Pairs within a node differ too much to stand for each other.
  if (!found && !own.site_key.empty() && own.site_key == site_key(own.quantity.path, own.quantity.scope) &&
      !own.quantity.is_latency()) {
    Quantity other = own.quantity;
    other.test = other.test == LinkTest::round ? LinkTest::reference : LinkTest::round;
    found = other.test == LinkTest::reference || other.scope == Scope::inter_node ? slowest(other, false) : found;
  }
  return found;
}

std::optional<double> in_site_file(const Peers& own, const Policy& policy) {
  const auto& stated = own.quantity.is_latency() ? policy.expected_microseconds : policy.expected_gb_per_s;
  const auto found = stated.find(own.site_key);
  return found == stated.end() ? std::nullopt : std::optional(found->second);
}

/// Over TCP the CPU limits pairs that run at once, so the reference pair counts for what it reached among them.
std::optional<double> of_reference_pair(const Quantity& quantity, const Transfers& transfers) {
  const Measurement* const alone = find_bandwidth(transfers, quantity.path, quantity.scope, quantity.bytes);
  if (alone == nullptr || quantity.test != LinkTest::round || quantity.scope != Scope::inter_node) {
    return std::nullopt;
  }
  if (!went_over_tcp(transfers, quantity.path)) {
    return alone->figure.median;
  }
  for (const Round& round : transfers.rounds) {
    const auto again = std::ranges::find_if(round.pairs, [&](const PairSpeed& pair) {
      return pair.sender == alone->sender && pair.receiver == alone->receiver;
    });
    if (round.path == quantity.path && again != round.pairs.end()) {
      return std::min(alone->figure.median, again->gb_per_s);
    }
  }
  return std::nullopt;
}

/// A lone figure has only its own samples for a spread. Those that the CPU or a small message paces vary from run to
/// run, however steady they are in one.
std::vector<double> fractions_of_expected(const Links& links) {
  std::vector<double> fractions(links.peers.size());
  std::ranges::transform(links.peers, fractions.begin(), &Peers::fraction);
  for (const LinkSeries& series : links.series) {
    const Quantity& quantity = series.quantity;
    const LinkFigure& first = series.figures.front();
    const bool steady =
        quantity.is_host_copy() || (quantity.bytes == large_message_bytes && quantity.path != Path::staged &&
                                    (quantity.scope == Scope::inter_node || is_direct(quantity.path)));
    if (series.figures.size() == 1 && steady && first.value > 0 && !links.peers[first.peers].one_gpu &&
        (quantity.test == LinkTest::reference || quantity.is_host_copy())) {
      fractions[first.peers] = fraction_for(first.spread / first.value);
    } else if (quantity.test == LinkTest::reference && quantity.bytes < large_message_bytes) {
      fractions[first.peers] = far_below;
    }
  }
  return fractions;
}

}  // namespace

void find_usual(Links& links, std::size_t ranks, const Policy& policy) {
  std::vector<std::vector<double>> speeds = speeds_by_group(links, ranks);
  for (std::size_t group = 0; group < speeds.size(); ++group) {
    Peers& peers = links.peers[group];
    summarise(std::move(speeds[group]), peers);
    peers.fraction = policy.thresholds.slow_fraction.value_or(peers.fraction);
  }
  for (const LinkTest test : {LinkTest::round, LinkTest::peer_copy}) {
    if (!spans_nodes(links, test)) {
      find_odd_link(links, test);
    }
  }
}

void find_expected(Links& links, const Links& baseline, const Transfers& transfers, const Policy& policy) {
  const std::vector<double> fractions = fractions_of_expected(links);
  for (std::size_t group = 0; group < links.peers.size(); ++group) {
    Peers& peers = links.peers[group];
    const auto limit = [&](const Expected& one) { return as_speed(peers.quantity, one.value) * one.fraction; };
    const auto offer = [&](Expected::Source source, std::optional<double> value, double fraction) {
      const Expected offered{source, value.value_or(0) / peers.sharers, fraction};
      if (offered.value > 0 && (!peers.expected || limit(offered) > limit(*peers.expected))) {
        peers.expected = offered;
      }
    };
    const double fraction = policy.thresholds.slow_fraction.value_or(fractions[group]);
    offer(Expected::Source::site, in_site_file(peers, policy), fraction);
    offer(Expected::Source::baseline, in_baseline(peers, baseline), fraction);
    offer(Expected::Source::reference_pair, of_reference_pair(peers.quantity, transfers),
          std::min(fraction, far_below));
  }
}

}  // namespace rankscope::analysis
