#include <algorithm>
#include <ranges>
#include <set>

#include "rankscope/text.hpp"
#include "reports/flatten.hpp"
#include "reports/html/parts.hpp"
#include "reports/library_tree.hpp"
#include "reports/phrases.hpp"

namespace rankscope::reports::html {
namespace {

constexpr std::size_t most_variants = 4;
constexpr std::size_t most_facts = 400;
constexpr std::size_t most_tree_rows = 600;
constexpr std::size_t most_details = 30;

std::string ranks_of(const analysis::NodeGroup& /*group*/) { return {}; }
std::string ranks_of(const LibraryGroup& group) { return local_ranks_suffix(group); }

/// `draw(value, hosts)` for the commonest entries of one of the snapshot's lists.
template <class T, class Group, class Draw>
Markup each_variant(const Snapshot& snapshot, const std::vector<Fact<T>>& pool, std::vector<Group> groups, Draw draw) {
  std::erase_if(groups, [&](const Group& group) { return !pool.at(group.index); });
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.nodes.size(); });
  Markup drawn;
  for (const Group& group : groups | std::views::take(most_variants)) {
    drawn += draw(*pool[group.index], describe_hosts(analysis::hosts_of(snapshot, group.nodes), 60) + ranks_of(group));
  }
  return drawn + left_out(groups.size(), most_variants, "variants");
}

Markup fact_table(const std::string& title, const FlatFacts& facts) {
  Markup rows;
  for (const auto& [name, value] : facts | std::views::take(most_facts)) {
    rows += markup("<tr>{}</tr>", cells({shorten(name, 200), shorten(value, 1000)}));
  }
  return facts.empty() ? Markup()
                       : folded(title, table(title, {"Name", "Value"}, rows, "wrapping") +
                                           left_out(facts.size(), most_facts, "entries"));
}

/// Spends `rows_left`, as a directory of programs may have thousands of trees.
Markup tree_list(const LibraryTree& tree, std::size_t& rows_left) {
  Markup items;
  int depth = -1;
  const auto close_down_to = [&](int level) {
    for (; depth > level; --depth) {
      items += markup("</ul>");
    }
  };
  for (const LibraryRow& row : tree.rows | std::views::take(rows_left)) {
    close_down_to(row.depth);
    items +=
        markup("{}<li><b class='{}'>{}{}</b> {} <small>{}</small>",
               std::exchange(depth, row.depth) < row.depth ? markup("<ul>") : Markup(), row.missing ? "bad" : "",
               row.name, row.missing ? " ✕ not found" : "", row.path, row.source.empty() ? "" : "(" + row.source + ")");
    for (const std::string& detail : row.details | std::views::take(most_details)) {
      items += markup("<p>{}</p>", detail);
    }
  }
  close_down_to(-1);
  const std::size_t shown = std::min(rows_left, tree.rows.size());
  rows_left -= shown;
  return markup("<div class='tree'>{}</div>", items) + left_out(tree.rows.size(), shown, "libraries");
}

Markup libraries_card(const Libraries& libraries, const std::string& hosts) {
  const std::vector<LibraryTree> trees = library_trees(libraries, false);
  Markup body;
  std::size_t rows_left = most_tree_rows;
  std::size_t shown = 0;
  int hidden = 0;
  for (; shown < trees.size() && rows_left > 0; ++shown) {
    body += tree_list(trees[shown], rows_left);
    hidden += trees[shown].hidden;
  }
  for (const std::string& answer : runtime_answers(libraries)) {
    body += markup("<p>{}</p>", answer);
  }
  if (hidden > 0) {
    body += markup("<p class='aside'>Not shown: {}.</p>",
                   counted(hidden, "ordinary system library", "ordinary system libraries"));
  }
  return card("On " + hosts, body + left_out(trees.size(), shown, "programs"));
}

}  // namespace

Markup libraries_section(const Report& report) {
  return each_variant(report.snapshot, report.snapshot.libraries, group_by_libraries(report.snapshot), libraries_card);
}

Markup live_section(const Snapshot& snapshot) {
  const std::vector<Row> rows = live_rows(snapshot);
  if (rows.size() < 2) {
    return {};
  }
  return card(text_table("Processes", rows) +
              left_out(snapshot.live->ranks.size(), rows.size() - 1, "ranks, those of " + snapshot.nodes.front().host));
}

Markup coverage_section(const Report& report) {
  auto by_reason = unchecked_by_reason(report);
  for (const Omission& omission : report.snapshot.transfers.omissions) {
    by_reason[omission.reason].push_back(omission.test + " (not measured)");
  }
  Markup rows;
  for (const auto& [reason, names] : by_reason | std::views::take(most_facts)) {
    rows += markup("<tr><td>{}</td><td>{}</td></tr>", join(names, ", "), prose(shorten(reason, 1000)));
  }
  Markup body = rows.empty() ? markup("<p>Every rule that applies had its facts.</p>")
                             : table("Not checked", {"Not checked", "Why"}, rows, "wrapping");
  if (!report.ignored.empty()) {
    body += markup("<p>Ignored on request: <code>{}</code></p>", join(report.ignored, ", "));
  }
  std::set<std::string> patterns;
  std::ranges::transform(report.snapshot.transfers.patterns, std::inserter(patterns, patterns.end()),
                         &PatternRun::name);
  if (!patterns.empty()) {
    body += markup("<p>Corruption patterns that ran: {}.</p>", join({patterns.begin(), patterns.end()}, ", "));
  }
  if (!report.passed.empty()) {
    body += folded(counted(report.passed.size(), "check") + " passed",
                   markup("<p><code>{}</code></p>", join(report.passed, ", ")));
  }
  if (!report.not_applicable.empty()) {
    const Origin origin = report.snapshot.run.origin;
    body +=
        folded(origin == Origin::libs || origin == Origin::node ? "Not applicable here" : "Not applicable to this job",
               markup("<p><code>{}</code></p>", join(report.not_applicable, ", ")));
  }
  return card(body);
}

Markup details_section(const Report& report) {
  const Snapshot& snapshot = report.snapshot;
  FlatFacts stages;
  for (const Stage& stage : snapshot.stages) {
    stages.emplace_back(stage.name, fmt::format("{}, {:.2f} s", name_of(stage.state), stage.seconds));
  }
  const auto titled = [](std::string_view title) {
    return [title](const auto& value, const std::string& hosts) {
      return fact_table(fmt::format("{} of {}", title, hosts), flatten(value));
    };
  };
  Markup body = fact_table("Stages", stages) + fact_table("MPI", snapshot.mpi ? flatten(*snapshot.mpi) : FlatFacts());
  body += each_variant(
      snapshot, snapshot.layouts, analysis::group_nodes(snapshot, &Node::layout),
      [&](const Layout& layout, const std::string& hosts) { return titled("Environment")(layout.env, hosts); });
  body += each_variant(snapshot, snapshot.systems, analysis::group_nodes(snapshot, &Node::system),
                       titled("Drivers and limits"));
  body += each_variant(snapshot, snapshot.healths, analysis::group_nodes(snapshot, &Node::health), titled("Health"));
  return card(body);
}

}  // namespace rankscope::reports::html
