#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <span>
#include <tuple>

#include "analysis/times.hpp"
#include "reports/html/parts.hpp"
#include "reports/phrases.hpp"

namespace rankscope::reports::html {
namespace {

constexpr std::size_t most_rows = 12;
constexpr std::size_t most_columns = 32;
constexpr std::size_t most_matrices = 3;

struct Cell {
  const LinkFigure* figure = nullptr;
  const Node* slowed_by = nullptr;  ///< the other end, where that one is the slow one
};

/// One cell for each row.
struct Column {
  std::string title;
  std::vector<Cell> cells;

  /// Keeps the figure that is furthest below its peers, or else the slowest. A node's own slowness comes first.
  void record(const Links& links, int node, Cell cell) {
    const auto badness = [&](const Cell& one) {
      return std::tuple(!one.figure->below_peers || one.slowed_by != nullptr, links.share_of_usual(*one.figure),
                        one.figure->value);
    };
    Cell& own = cells.at(node);
    own = own.figure == nullptr || badness(cell) < badness(own) ? cell : own;
  }
};

/// 0 is as usual, and 3 is below the share of that at which the rule calls a figure slow.
int level_of(const Links& links, const Cell& cell) {
  if (cell.figure == nullptr || cell.slowed_by != nullptr) {
    return 0;
  }
  const double lost = 1 - links.share_of_usual(*cell.figure);
  const double allowed = 1 - links.peers[cell.figure->peers].fraction;
  return lost > allowed ? 3 : lost > 0.7 * allowed ? 2 : lost > 0.4 * allowed ? 1 : 0;
}

Markup heat_cell(const Links& links, const Cell& cell) {
  constexpr std::array marks{"", "▽ ", "▼ ", "▼▼ "};
  const LinkFigure* const figure = cell.figure;
  if (figure == nullptr) {
    return markup("<td></td>");
  }
  const std::string value = format_figure(figure->value);
  if (cell.slowed_by != nullptr) {
    return markup("<td class='partner'>{}<small>with {}</small></td>", value, shorten(cell.slowed_by->host, 40));
  }
  if (links.peers[figure->peers].one_gpu) {
    return markup("<td class='no-link'>{}<small>within one GPU</small></td>", value);
  }
  const int level = level_of(links, cell);
  return markup("<td class='h{}'>{}{}{}</td>", level, marks.at(level), value,
                figure->share > 0 ? markup(" <small>{}</small>", analysis::percent(figure->share)) : Markup());
}

std::string heading_of(const GpuId& gpu) {
  std::string name = gpu.str();
  const std::size_t part = name.find('/');
  return part == std::string::npos ? name : name.replace(part, 1, "\npart ");
}

struct MapRow {
  std::string title;
  std::size_t index = 0;  ///< into each column's cells
};

/// A wide map continues in further tables, since paper does not scroll.
Markup heat_tables(const Links& links, std::string_view name, const std::string& corner,
                   const std::vector<MapRow>& rows, std::span<const Column> columns) {
  constexpr std::size_t most_across = 8;
  Markup tables;
  for (std::size_t left = (columns.size() + most_across - 1) / most_across; left > 0; --left) {
    const std::span<const Column> part = columns.first((columns.size() + left - 1) / left);
    columns = columns.subspan(part.size());
    std::vector<std::string> headings{corner};
    std::ranges::transform(part, std::back_inserter(headings), &Column::title);
    Markup body;
    for (const MapRow& row : rows) {
      Markup line = cells({row.title}, "th");
      std::ranges::for_each(part, [&](const Column& column) { line += heat_cell(links, column.cells[row.index]); });
      body += markup("<tr>{}</tr>", line);
    }
    tables += table(name, headings, body, "heat");
  }
  return tables;
}

bool is_to_blame(const Links& links, int rank, Aspect aspect) {
  return std::ranges::any_of(std::ranges::equal_range(links.suspects, rank, {}, &Suspect::rank),
                             [&](const Suspect& suspect) { return suspect.aspect == aspect && suspect.to_blame; });
}

/// Whether a slow figure is the other end's doing: this end was fast with others, or only the other is to blame.
bool is_excused(const Links& links, int rank, int partner, Aspect aspect) {
  return links.sound[rank][aspect] ||
         (is_to_blame(links, partner, counterpart(aspect)) && !is_to_blame(links, rank, aspect));
}

Column round_column(const Report& report, const LinkSeries& series, std::size_t number) {
  const Links& links = report.analysis.links;
  const std::vector<Node>& nodes = report.snapshot.nodes;
  Column column{fmt::format("{} {}\n{}", series.retest ? "retest" : "round", number, label(series.quantity.scope)),
                std::vector<Cell>(nodes.size())};
  for (const LinkFigure& figure : series.figures) {
    const bool is_slow = figure.below_peers && series.quantity.scope == Scope::inter_node;
    for (const auto& [own, other, aspect] :
         {std::tuple{figure.from, figure.to, sending}, std::tuple{figure.to, figure.from, receiving}}) {
      const bool excused = is_slow && is_excused(links, own.rank, other.rank, aspect);
      column.record(links, own.node, {&figure, excused ? &nodes[other.node] : nullptr});
    }
  }
  return column;
}

std::vector<Column> round_columns(const Report& report) {
  std::vector<Column> columns;
  for (const LinkSeries& series : report.analysis.links.series) {
    if (series.quantity.test == LinkTest::round && columns.size() < most_columns) {
      columns.push_back(round_column(report, series, columns.size() + 1));
    }
  }
  return columns;
}

std::vector<Column> copy_columns(const Links& links, std::size_t nodes, LinkTest test) {
  std::vector<Column> columns(std::min(links.gpus.size(), most_columns));
  for (const LinkSeries& series : links.series) {
    for (const LinkFigure& figure :
         series.figures | std::views::take(series.quantity.test == test ? series.figures.size() : 0)) {
      if (const int gpu = figure.from.gpu; gpu >= 0 && gpu < std::ssize(columns)) {
        if (columns[gpu].cells.empty()) {
          columns[gpu] = {heading_of(series.summed ? GpuId{links.gpus[gpu].pci} : links.gpus[gpu]),
                          std::vector<Cell>(nodes)};
        }
        columns[gpu].record(links, figure.from.node, {&figure});
      }
    }
  }
  std::erase_if(columns, [](const Column& column) { return column.cells.empty(); });
  return columns;
}

/// Every node as a square, in the job's order, so that a slow rack shows as a streak. In a very large job
/// a square stands for several nodes and shows the worst.
Markup overview(const std::vector<int>& levels) {
  constexpr std::size_t most_squares = 12'800;
  const std::size_t across = levels.size() > 1'000 ? 160 : 80;
  const std::size_t per_square = 1 + (levels.size() - 1) / most_squares;
  std::array<std::string, 4> paths;
  std::size_t square = 0;
  int previous = 0;
  for (std::size_t first = 0; first < levels.size(); first += per_square, ++square) {
    const int level =
        *std::max_element(levels.begin() + first, levels.begin() + std::min(first + per_square, levels.size()));
    // Like squares in a row are one dashed line.
    const bool continues = std::exchange(previous, level) == level && square % across != 0;
    std::string& path = paths.at(level);
    path.resize(continues ? path.rfind('H') : path.size());
    path += continues ? "" : fmt::format("M{} {}", square % across * 5, square / across * 5 + 2);
    path += fmt::format("H{}", square % across * 5 + 4);
  }
  Markup squares;
  for (std::size_t level = 0; level < paths.size(); ++level) {
    squares += markup("<path class='h{}' d='{}'/>", level, paths.at(level));
  }
  return markup(
      "<p class='aside'>All {} nodes in the job&#39;s order, {} to a square</p><svg class='overview' viewBox='0 0 {} "
      "{}' role='img' aria-label='Every node'>{}</svg>",
      levels.size(), per_square, across * 5, (square + across - 1) / across * 5, squares);
}

/// The nodes that lose most over all columns come first, and the partners that they slowed follow.
Markup node_map(std::string_view title, std::string_view meaning, const std::vector<Column>& columns,
                const Report& report) {
  const Snapshot& snapshot = report.snapshot;
  const Links& links = report.analysis.links;
  if (columns.empty() || snapshot.nodes.empty()) {
    return {};
  }
  std::vector<std::pair<double, int>> losses(snapshot.nodes.size());  // its own, and the cells that partners slowed
  std::vector<int> levels(snapshot.nodes.size());
  for (const Column& column : columns) {
    for (std::size_t node = 0; node < losses.size(); ++node) {
      const Cell& cell = column.cells[node];
      const int level = level_of(links, cell);
      losses[node].first += level > 0 ? 1 - links.share_of_usual(*cell.figure) : 0;
      losses[node].second += cell.slowed_by != nullptr ? 1 : 0;
      levels[node] = std::max(levels[node], level);
    }
  }
  std::vector<std::size_t> worst_first(losses.size());
  std::iota(worst_first.begin(), worst_first.end(), 0);
  std::ranges::stable_sort(worst_first, std::greater(), [&](std::size_t node) { return losses[node]; });
  std::vector<MapRow> rows;
  std::ranges::transform(worst_first | std::views::take(most_rows), std::back_inserter(rows),
                         [&](std::size_t node) { return MapRow{snapshot.nodes[node].host, node}; });
  return card(title, markup("<p class='aside'>{}</p>{}{}", meaning, heat_tables(links, title, "Host", rows, columns),
                            losses.size() > most_rows ? overview(levels) : Markup()));
}

Markup peer_matrix(const Links& links, const std::string& host, const std::vector<const LinkFigure*>& copies) {
  std::map<std::pair<GpuId, GpuId>, const LinkFigure*> figures;
  std::set<GpuId> gpus;
  for (const LinkFigure* copy : copies) {
    figures[{links.gpus[copy->from.gpu], links.gpus[copy->to.gpu]}] = copy;
    gpus.insert({links.gpus[copy->from.gpu], links.gpus[copy->to.gpu]});
  }
  std::vector<MapRow> rows;
  std::vector<Column> columns;
  for (const GpuId& to : gpus | std::views::take(most_columns * 2)) {
    rows.push_back({to.str(), rows.size()});
    Column& column = columns.emplace_back(Column{heading_of(to)});
    for (const GpuId& from : gpus | std::views::take(most_columns * 2)) {
      column.cells.push_back({figures[{from, to}]});
    }
  }
  return card("GPU to GPU on " + host, markup("<p class='aside'>Copies without MPI, in GB/s</p>{}",
                                              heat_tables(links, "GPU to GPU", "from \\ to", rows, columns)));
}

Markup peer_matrices(const Report& report) {
  struct Matrix {
    int level = 0;
    std::vector<const LinkFigure*> copies;
  };
  const Links& links = report.analysis.links;
  const auto series = std::ranges::find(links.series, Quantity{LinkTest::peer_copy}, &LinkSeries::quantity);
  if (series == links.series.end()) {
    return {};
  }
  std::vector<Matrix> matrices(report.snapshot.nodes.size());
  for (const LinkFigure& copy : series->figures) {
    Matrix& matrix = matrices.at(copy.from.node);
    matrix.level = std::max(matrix.level, level_of(links, {&copy}));
    matrix.copies.push_back(&copy);
  }
  std::erase_if(matrices, [](const Matrix& matrix) { return matrix.copies.empty(); });
  std::ranges::stable_sort(matrices, std::greater(), &Matrix::level);
  Markup cards;
  std::size_t shown = 0;
  for (const Matrix& matrix : matrices | std::views::take(most_matrices)) {
    if (shown == 0 || matrix.level > 0) {
      cards += peer_matrix(links, report.snapshot.nodes[matrix.copies.front()->from.node].host, matrix.copies);
      ++shown;
    }
  }
  return cards + left_out(matrices.size(), shown, "GPU matrices");
}

}  // namespace

Markup heat_section(const Report& report) {
  const Links& links = report.analysis.links;
  const std::size_t nodes = report.snapshot.nodes.size();
  const std::string sums = report.snapshot.run.origin == Origin::node ? "" : ", summed over a GPU's ranks";
  const Markup maps =
      node_map("Node by node", "Each node's slowest pair of ranks, in GB/s, while all pairs send at once",
               round_columns(report), report) +
      node_map("Host to GPU", "Copies from pinned memory, in GB/s" + sums,
               copy_columns(links, nodes, LinkTest::to_device), report) +
      node_map("GPU to host", "Copies to pinned memory, in GB/s" + sums, copy_columns(links, nodes, LinkTest::to_host),
               report) +
      peer_matrices(report);
  if (maps.empty()) {
    return {};
  }
  return markup(
      "<p class='intro'>Slowest first. Each figure is held against links of the same design. A marked cell is a fault "
      "only if a finding says so. A percentage is the share of the link&#39;s rating.</p>"
      "<ul class='legend'><li><i class='h0'></i>as usual</li><li><i class='h1'>▽</i>a little slower</li>"
      "<li><i class='h2'>▼</i>nearly slow</li><li><i class='h3'>▼▼</i>slow</li>"
      "{}</ul><div class='flow'>{}</div>",
      links.suspects.empty() ? Markup() : markup("<li><i class='partner'></i>slowed by its partner</li>"), maps);
}

}  // namespace rankscope::reports::html
