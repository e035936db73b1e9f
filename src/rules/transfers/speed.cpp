#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/avoidance.hpp"
#include "analysis/nodes.hpp"
#include "analysis/speeds.hpp"
#include "analysis/times.hpp"
#include "rankscope/stages.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"
#include "rules/faults.hpp"

namespace rankscope::rules::transfers {
namespace {

using analysis::where;

/// Also those that `--level full` repeats from the cores beside each GPU. They meet only what is expected of them.
bool copies_with_host(const Quantity& quantity) {
  return quantity.is_host_copy() || quantity.test == LinkTest::best_to_device ||
         quantity.test == LinkTest::best_to_host;
}

class SlowLinks {
 public:
  SlowLinks(const Subject& subject, Outcome& outcome)
      : snapshot_(subject.snapshot), analysis_(subject.analysis), links_(subject.analysis.links), outcome_(outcome) {}

  /// A slow host explains the slow figures in which it takes part, so hosts come first.
  void judge() {
    std::ranges::for_each(links_.suspects, [&](const Suspect& suspect) { blame_on_network(suspect); });
    std::ranges::for_each(links_.suspects, [&](const Suspect& suspect) { report_undecided(suspect); });
    for_each(&LinkFigure::below_peers, &SlowLinks::count_slow_link);
    for_each(&LinkFigure::below_peers, &SlowLinks::blame_within_node);
    for_each(&LinkFigure::below_expected, &SlowLinks::report_below_expected);
    for_each(&LinkFigure::below_rating, &SlowLinks::report_below_rating);
    for (Draft* const draft : blaming_) {
      const std::vector<std::string> hosts = analysis::hosts_of(snapshot_, draft->excluded_nodes().ids());
      const analysis::Avoidance avoid = analysis::how_to_avoid(snapshot_, hosts);
      draft->help(hosts.empty()
                      ? "ask the site to look at the links; `rankscope node --level full` shows them under load"
                      : fmt::format("run {} {}, and ask the site to look at {}", avoid.is_option ? "with" : "without",
                                    avoid.words, hosts.size() == 1 ? "it" : "them"));
    }
  }

 private:
  void for_each(bool LinkFigure::* flag, void (SlowLinks::*each)(const Quantity&, const LinkFigure&)) {
    for (const LinkSeries& series : links_.series) {
      for (const LinkFigure& figure : series.figures) {
        if (figure.*flag) {
          (this->*each)(series.quantity, figure);
        }
      }
    }
  }

  const RankLocation& location(int rank) const { return *analysis_.find(rank); }
  std::string gpu_of(const LinkEnd& end) const { return end.gpu < 0 ? "" : links_.gpus[end.gpu].str(); }

  std::string name(int rank, Scope scope) const {
    const RankPlace& place = analysis_.place(location(rank));
    std::vector<std::string> parts;
    if (place.selected) {
      parts.push_back("GPU " + place.selected->str());
    }
    if (scope == Scope::inter_node && place.nearest_nic) {
      parts.push_back("nearest NIC " + place.nearest_nic->str());
    }
    return fmt::format("rank {} on {}{}", rank, snapshot_.nodes[location(rank).node].host,
                       parts.empty() ? "" : " (" + join(parts, ", ") + ")");
  }
  std::string name(const LinkEnd& end, Scope scope) const {
    return end.rank >= 0 ? name(end.rank, scope)
                         : fmt::format("GPU {} on {}", gpu_of(end), snapshot_.nodes[end.node].host);
  }

  std::string describe(const Quantity& quantity, const LinkFigure& figure) const {
    const std::string from = name(figure.from, quantity.scope);
    if (copies_with_host(quantity)) {
      return fmt::format("{}, {}: {:.3g} GB/s", from, name_of(quantity.test), figure.value);
    }
    const bool usual_size = quantity.is_latency() || quantity.bytes == large_message_bytes;
    return fmt::format(
        "{} to {}, {}{}: {:.3g} {}", from, name(figure.to, quantity.scope),
        quantity.test == LinkTest::peer_copy
            ? "without MPI"
            : fmt::format("{} path{}", name_of(quantity.path), usual_size ? "" : " at " + format_bytes(quantity.bytes)),
        quantity.both_ways ? ", both ways" : "", figure.value, quantity.is_latency() ? "us" : "GB/s");
  }

  /// A host copy stands for every rank on its card.
  Draft& on(Draft& draft, const Quantity& quantity, const LinkEnd& end) const {
    if (end.rank < 0 || end.gpu < 0 || !copies_with_host(quantity)) {
      return end.rank < 0 ? draft.on(end.node) : draft.on_rank(end.rank);
    }
    for (const int rank : snapshot_.nodes[end.node].ranks) {
      if (const auto& gpu = analysis_.place(location(rank)).selected; gpu && gpu->pci == links_.gpus[end.gpu].pci) {
        draft.on_rank(rank);
      }
    }
    return draft;
  }

  Draft& blame(const std::string& cause, int node, const std::string& device, Scope scope) {
    Draft& draft = outcome_.finding(cause).blame(node, device).exclude();
    blaming_.insert(&draft);
    blamed_.emplace(node, scope);
    return draft;
  }
  static Wording nodes_slow(std::string how) {
    return [how = std::move(how)](const Extent& extent) {
      return fmt::format("{} slow {}", counted(extent.nodes, "node is", "nodes are"), how);
    };
  }

  void blame_on_network(const Suspect& suspect) {
    if (!suspect.to_blame) {
      return;
    }
    constexpr std::array verbs{"sent", "received", "answered in"};
    const bool one_way = suspect.aspect != answering && links_.sound[suspect.rank][counterpart(suspect.aspect)];
    blame("inter-node", location(suspect.rank).node, {}, Scope::inter_node)
        .on_rank(suspect.rank)
        .say(nodes_slow("on the network, whoever the partner"))
        .example([&] {
          return fmt::format("{} {} {:.3g} {} at best with {}; like pairs reach {:.3g}{}",
                             name(suspect.rank, Scope::inter_node),
                             one_way || suspect.aspect == answering ? verbs.at(suspect.aspect) : "reached",
                             suspect.best, suspect.aspect == answering ? "us" : "GB/s",
                             counted(IdSet::of(suspect.partners).size(), "partner"), suspect.usual,
                             !one_way                    ? ""
                             : suspect.aspect == sending ? "; it receives at full speed"
                                                         : "; it sends at full speed");
        });
  }

  /// Two hosts alone cannot show which of them is at fault.
  void report_undecided(const Suspect& suspect) {
    const int node = location(suspect.rank).node;
    const auto is_blamed = [&](int rank) { return blamed_.contains({location(rank).node, Scope::inter_node}); };
    if (is_blamed(suspect.rank)) {
      return;
    }
    if (std::ranges::count_if(suspect.partners, std::not_fn(is_blamed)) < 2) {
      return outcome_.not_checked("a slow figure could not be tested again with a sound partner", node);
    }
    undecided_.insert(suspect.rank);
    outcome_.finding("inter-node, either end")
        .on_rank(suspect.rank)
        .say("transfers between some nodes are slow, and either end may be the cause")
        .example([&] {
          return fmt::format("{} reached {:.3g} {} at best {} rank {}; like pairs reach {:.3g}",
                             name(suspect.rank, Scope::inter_node), suspect.best,
                             suspect.aspect == answering ? "us" : "GB/s", suspect.aspect == receiving ? "from" : "to",
                             suspect.partners.back(), suspect.usual);
        })
        .help("run on these hosts and two more, which shows the one at fault");
  }

  void count_slow_link(const Quantity& quantity, const LinkFigure& figure) {
    if (quantity.scope == Scope::intra_node && !quantity.is_host_copy()) {
      slow_with_[{figure.from.node, figure.from.gpu}].insert(figure.to.gpu);
      slow_with_[{figure.to.node, figure.to.gpu}].insert(figure.from.gpu);
    }
  }

  /// Of a slow link's two GPUs, one that is slow with more neighbours is the cause. Otherwise both are named.
  void blame_within_node(const Quantity& quantity, const LinkFigure& figure) {
    if (quantity.scope != Scope::intra_node) {
      return;
    }
    const auto slow_links = [&](const LinkEnd& end) { return slow_with_[{end.node, end.gpu}].size(); };
    for (const LinkEnd& end : {figure.from, figure.to}) {
      if (slow_links(end) == std::max(slow_links(figure.from), slow_links(figure.to))) {
        on(blame(quantity.is_host_copy() ? "host copies" : "intra-node", end.node, gpu_of(end), Scope::intra_node),
           quantity, end)
            .say(nodes_slow(quantity.is_host_copy() ? "in copies between host and GPU" : "between GPUs"))
            .example([&] {
              return fmt::format("{}; like links reach {:.3g}", describe(quantity, figure),
                                 links_.peers[figure.peers].usual);
            });
      }
    }
  }

  bool is_explained(const Quantity& quantity, const LinkFigure& figure) const {
    const auto explains = [&](const LinkEnd& end) {
      return blamed_.contains({end.node, quantity.scope}) || (figure.below_peers && undecided_.contains(end.rank));
    };
    return quantity.is_host_copy() ? figure.below_peers : explains(figure.from) || explains(figure.to);
  }

  Draft& on_both(const std::string& cause, const Quantity& quantity, const LinkFigure& figure) {
    return on(on(outcome_.finding(cause), quantity, figure.from), quantity, figure.to);
  }

  void report_below_expected(const Quantity& quantity, const LinkFigure& figure) {
    if (is_explained(quantity, figure)) {
      return;
    }
    constexpr std::array sources{"the site expects", "the baseline has", "the reference pair alone gives it"};
    const Expected& expected = *links_.peers[figure.peers].expected;
    const bool copy = copies_with_host(quantity);
    Draft& draft =
        on_both(copy ? "host copies" : fmt::format("{} below expectation", name_of(quantity.scope)), quantity, figure);
    draft
        .say(copy ? "copies between host and GPU are slower than they should be"
                  : fmt::format("transfers {} are slower than they should be", where(quantity.scope)))
        .example([&] {
          return fmt::format("{}; {} {:.3g}", describe(quantity, figure),
                             sources.at(static_cast<std::size_t>(expected.source)), expected.value);
        });
    if (!blaming_.contains(&draft)) {
      draft.help(
          copy ? copy_help
               : "mend this report's other findings first; `rankscope diff` with a good run shows what has changed");
    }
  }

  void report_below_rating(const Quantity& quantity, const LinkFigure& figure) {
    if (is_explained(quantity, figure)) {
      return;
    }
    const bool copy = quantity.is_host_copy();
    on_both(copy ? "host copies below rating" : "inter-node below rating", quantity, figure)
        .say(copy ? "copies between host and GPU reach less than a quarter of what PCIe is rated for"
                  : "transfers between nodes reach less than a quarter of what the fabric port is rated for")
        .example([&] {
          return fmt::format("{}; its link carried {} of its rating", describe(quantity, figure),
                             analysis::percent(figure.share));
        })
        .help(copy ? copy_help
                   : "mend this report's other findings first; then check that the job uses each rank's nearest NIC");
  }

  static constexpr const char* copy_help =
      "mend any gpu-remote finding first; then `rankscope node --level full` shows the PCIe links under load";

  const Snapshot& snapshot_;
  const Analysis& analysis_;
  const Links& links_;
  Outcome& outcome_;
  std::set<Draft*> blaming_;
  std::set<std::pair<int, Scope>> blamed_;
  std::set<int> undecided_;
  std::map<std::pair<int, int>, std::set<int>> slow_with_;  ///< by node and GPU
};

/// Without these, a node's figures have no peers or no rating.
void require_facts(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  const bool copied = !snapshot.transfers.host_copies.empty();
  for (int index = 0; index < std::ssize(snapshot.nodes); ++index) {
    const Node& node = snapshot.nodes[index];
    const Fact<Health>& health = snapshot.healths[node.health];
    const Fact<Topology>& topology = snapshot.topologies[node.topology];
    if ((!node.ranks.empty() && !outcome.known(snapshot.layouts[node.layout], index)) ||
        (!copied && snapshot.nodes.size() == 1) || !outcome.known(health, index) || !outcome.known(topology, index)) {
      continue;
    }
    if (copied) {
      outcome.known(snapshot.systems[node.system], index);
    }
    if (snapshot.nodes.size() > 1 && outcome.known(health->ports, index) && !health->ports->empty()) {
      outcome.known(topology->nics, index);
    }
  }
}

bool is_one_rank_without_gpu(const Subject& subject) {
  const RankLocation* const only = subject.analysis.ranks.size() == 1 ? subject.analysis.find(0) : nullptr;
  return only != nullptr && subject.snapshot.nodes.size() == 1 && subject.analysis.place(*only).visible &&
         subject.analysis.place(*only).visible->empty();
}

void check_slow(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  const Links& links = subject.analysis.links;
  if (!outcome.applies(!is_one_rank_without_gpu(subject))) {
    return;
  }
  if (find_stage(snapshot, stage::rounds) != nullptr || snapshot.run.level == Level::map) {
    stage_done(snapshot, stage::rounds, outcome);
  }
  if (std::ranges::none_of(links.peers, [](const Peers& peers) { return peers.compared || peers.expected; }) &&
      std::ranges::none_of(links.summaries, [](const LinkSummary& one) {
        return one.share && (one.quantity.is_host_copy() || one.quantity.scope == Scope::inter_node);
      })) {
    return outcome.not_checked(
        "there are too few like pairs to compare, and no rating, baseline or expected bandwidth");
  }
  outcome.examined();
  require_facts(subject, outcome);
  SlowLinks(subject, outcome).judge();
}

}  // namespace

Rules slow_link_rules() {
  return {
      {.id = "transfer-slow",
       .origins = {Origin::check, Origin::node},
       .summary = "a node, GPU, NIC or link is much slower than it should be",
       .fires = "Each bandwidth and latency is compared with those of like links in the same job. Between nodes, a "
                "host is blamed if one of its ranks was never fast in sending, in receiving or in latency, and was "
                "slow with two partners that were each fast with another rank. Within a node, a host is blamed if a "
                "link between two GPUs, or a GPU's copies to or from the host, are slower than others that are wired "
                "alike. A bandwidth is slow if, with its own spread added, it is below a limit of 50% to 75% of the "
                "usual one; the closer the sound links agree, the higher the limit. A latency is slow above twice the "
                "usual one, plus 3 microseconds between nodes. `slow_fraction` in the site file replaces both "
                "factors. The rule also fires, but blames no host, if a figure falls as far short of `--baseline` or "
                "of the site file. So it does if a pair of nodes reaches less than a quarter of what one pair reached "
                "alone, or if host copies or transfers between nodes reach less than a quarter of what the PCIe link "
                "or the fabric port is rated for.",
       .silent =
           "The links differ by design, or a slow one was fast when it was tested again. Transfers through "
           "shared memory, or between two ranks on one GPU, are not compared with each other. Transfers of GPU buffers "
           "between two ranks on one GPU are not held to the site file. NVLink, xGMI and Xe Link have no rating here, "
           "nor do GPUs that PCIe does not feed, such as a GH200, MI250X or MI300A. Traffic over TCP is not compared "
           "with the fabric's rating; `net-tcp-fallback` reports it. If there are too few like "
           "links, and no rating, baseline or figure from the site file, the rule is not checked.",
       .fix = "Keep the job off the hosts that the report lists, as the finding's help says, and have the site check "
              "their cables, ports and PCIe links. Two hosts alone cannot show which of them is slow, so repeat such "
              "a run with two more.",
       .check = check_slow},
  };
}

}  // namespace rankscope::rules::transfers
