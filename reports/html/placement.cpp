#include <algorithm>
#include <ranges>

#include "rankscope/text.hpp"
#include "reports/html/node.hpp"
#include "reports/html/parts.hpp"
#include "reports/phrases.hpp"

namespace rankscope::reports::html {
namespace {

constexpr std::size_t most_classes = 16;
constexpr std::size_t unfolded_classes = 3;
constexpr std::size_t most_drawn = 2048;  ///< cores, ranks or devices of one node

std::vector<DrawnRank> drawn_ranks(const NodeClass& like) {
  std::vector<DrawnRank> ranks;
  ranks.reserve(like.ranks.size());
  for (const RankPlace& rank : like.ranks) {
    ranks.push_back({rank.cpus, rank.selected ? std::vector{*rank.selected} : std::vector<GpuId>(), rank.far});
  }
  return ranks;
}

std::vector<DrawnRank> drawn_ranks(const Plan& plan) {
  std::vector<DrawnRank> ranks;
  ranks.reserve(plan.ranks.size());
  for (const PlannedRank& rank : plan.ranks) {
    ranks.push_back({rank.cpus, rank.gpus});
  }
  return ranks;
}

/// What the picture shows, in words; the findings say whether it matters.
std::string caption_of(const Topology& topology, const std::vector<DrawnRank>& ranks) {
  IdSet used;
  bool overlap = false;
  std::vector<GpuId> gpus;
  for (const DrawnRank& drawn : ranks) {
    overlap = overlap || used.intersects(drawn.cpus);
    used |= drawn.cpus;
    std::ranges::copy(drawn.gpus, std::back_inserter(gpus));
  }
  std::ranges::sort(gpus);
  const std::size_t distinct = gpus.size() - std::ranges::unique(gpus).size();
  const auto cores = std::ranges::count_if(topology.cores, [&](const IdSet& core) { return core.intersects(used); });
  std::string caption = fmt::format("{} on {}", counted(ranks.size(), "rank"), counted(cores, "core"));
  caption += overlap ? " (shared)" : "";
  return distinct > 0 ? caption + " and " + counted(distinct, "GPU") : caption;
}

Markup figure(std::string_view title, const Topology& topology, const std::vector<DrawnRank>& ranks) {
  const std::string caption = ranks.empty() ? topology.cpu_model : caption_of(topology, ranks);
  const auto far = std::ranges::count(ranks, true, &DrawnRank::far);
  const std::string alarm = far > 0 ? counted(far, "rank far from its GPU", "ranks far from their GPU") : "";
  return markup(
      "<figure><figcaption><b>{}</b> <span class='bad'>{}</span><div class='aside'>{}</div></figcaption>{}</figure>",
      title, alarm, caption, draw_node(topology, ranks, fmt::format("{}: {}. {}", title, caption, alarm)));
}

bool drawable(const Topology& topology, std::size_t ranks) {
  std::size_t devices = topology.nics ? topology.nics->size() : 0;
  for (const Gpu& gpu : topology.gpus.value_or({})) {
    devices += gpu.parts;
  }
  return std::max({topology.cores.size(), topology.domains.size() * 8, topology.l3_groups.size(), ranks, devices}) <=
         most_drawn;
}

/// Like nodes share a drawing, so it cannot have the numbers that findings use.
Markup numbering(const Snapshot& snapshot, const NodeClass& like) {
  constexpr std::size_t most_bytes = 60;
  const Node& node = snapshot.nodes.at(like.nodes.back());
  const IdSet local = IdSet::range(0, static_cast<int>(node.ranks.size()) - 1);
  const IdSet world = IdSet::of(node.ranks);
  return world == local ? Markup()
                        : markup(
                              "<p class='aside'>The drawing numbers the ranks within a node, and findings number them "
                              "within the job. On {}, local {} {} {} of the job.</p>",
                              node.host, describe_ranks(local), local.size() == 1 ? "is" : "are",
                              describe_ranks(world, most_bytes));
}

Markup drawings(const NodeClass& like, const Report& report) {
  const Snapshot& snapshot = report.snapshot;
  const Fact<Topology>& topology = snapshot.topologies.at(like.topology);
  if (!topology || !drawable(*topology, like.ranks.size())) {
    return markup("<p class='aside'>Not drawn: {}.</p>", topology ? "the node is too large" : topology.reason());
  }
  Markup figures =
      figure(snapshot.run.origin == Origin::what_if ? "As described" : "As launched", *topology, drawn_ranks(like));
  Markup remarks = numbering(snapshot, like);
  if (std::ranges::any_of(like.ranks, &RankPlace::assumed)) {
    remarks += markup("<p class='aside'>Ranks see several GPUs, so the lines assume <code>--gpu-select {}</code>.</p>",
                      snapshot.run.gpu_select);
  }
  if (like.suggestion && drawn_ranks(*like.suggestion) == drawn_ranks(like)) {
    figures += markup("<p><b>Suggested</b><br><span class='good'>✓ The same: there is nothing to change.</span></p>");
  } else if (like.suggestion) {
    const bool advised = std::ranges::any_of(report.findings, &Finding::help_is_command);
    figures += figure(advised ? "Suggested" : "Suggested, though no finding calls for it", *topology,
                      drawn_ranks(*like.suggestion));
    const std::string& command = like.suggestion->command;
    if (!command.empty() && std::ranges::count(report.findings, command, &Finding::help) == 0) {
      remarks += folded("The launch line that gives the suggested placement", command_box(command));
    }
  } else {
    remarks += markup("<p class='aside'>No suggestion: {}.</p>", like.suggestion.reason());
  }
  return markup("<div class='pair'>{}</div>{}", figures, remarks);
}

Markup bare_node(const Snapshot& snapshot) {
  const Fact<Topology>& topology = snapshot.topologies.at(snapshot.nodes.at(0).topology);
  if (!topology || !drawable(*topology, 0)) {
    return {};
  }
  return card(describe_node(topology), markup("<div class='pair'>{}</div>", figure("CPU", *topology, {})));
}

Markup legend(const Report& report) {
  const auto any_rank = [&](auto test) {
    return std::ranges::any_of(report.analysis.classes,
                               [&](const NodeClass& like) { return std::ranges::any_of(like.ranks, test); });
  };
  const auto line = [](std::string_view style, std::string_view meaning) {
    return markup("<li><svg viewBox='0 0 28 10' aria-hidden='true'><path class='{}' d='M1 5H27'/></svg>{}</li>", style,
                  meaning);
  };
  Markup keys = markup(
      "<li><i class='r0'>0</i>core of local rank 0</li><li><i class='shared'>+</i>of several ranks</li>"
      "<li><i class='idle'></i>of none</li><li><i class='l3'></i>shared L3 cache</li>");
  if (any_rank([](const RankPlace& rank) { return rank.selected.has_value(); })) {
    keys += line("wire near", "rank to its GPU") + line("wire far", "far GPU");
  }
  if (any_rank([](const RankPlace& rank) { return rank.selected && rank.numa.size() > 1; })) {
    keys += line("wire roams", "rank may move between domains");
  }
  if (std::ranges::any_of(report.snapshot.topologies,
                          [](const Fact<Topology>& one) { return one && !one->links.empty(); })) {
    keys += line("link", "GPU link");
  }
  return markup("<ul class='legend'>{}</ul>", keys);
}

}  // namespace

Markup placement_section(const Report& report) {
  if (report.snapshot.run.origin == Origin::node) {
    return bare_node(report.snapshot);
  }
  if (report.analysis.classes.empty()) {
    return {};
  }
  Markup body = markup(
      "<p class='intro'>A node is built of neighbourhoods, called NUMA domains, each with its own cores, memory "
      "and devices. Data that stays in its neighbourhood moves fastest, so a rank (one process "
      "of the job) belongs in the same grey box as its memory and its GPU.</p>{}",
      legend(report));
  std::size_t drawn = 0;
  for (const NodeClass* like : classes_by_interest(report) | std::views::take(most_classes)) {
    const std::string hosts = describe_hosts(analysis::hosts_of(report.snapshot, like->nodes), 80);
    const std::string kind = describe_node(report.snapshot.topologies.at(like->topology));
    body += markup(
        "<details class='card' {}><summary><h3>{}</h3> <span class='aside'>{}: {}</span></summary>{}</details>\n",
        drawn++ < unfolded_classes ? "open" : "", hosts, counted(like->nodes.size(), "node"), kind,
        drawings(*like, report));
  }
  return body + left_out(report.analysis.classes.size(), most_classes, "kinds of node");
}

}  // namespace rankscope::reports::html
