#include "analysis/speeds.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "rankscope/text.hpp"
#include "reports/html/parts.hpp"
#include "reports/phrases.hpp"
#include "reports/text_tables.hpp"

namespace rankscope::reports::html {
namespace {

struct Bar {
  std::string name;
  std::string_view style;
  Figure figure;
  std::string share;
};

Markup bar_chart(const std::vector<Bar>& bars, std::string_view unit) {
  double longest = 1e-9;
  for (const Bar& bar : bars) {
    longest = std::max(longest, bar.figure.median);
  }
  Markup rows;
  for (const Bar& bar : bars) {
    const std::string spread = bar.figure.samples > 1 ? fmt::format("± {:.2f}", bar.figure.spread / 2) : "";
    rows += markup(
        "<span>{}</span><span><i class='{}' style='width:{:.1f}%'></i></span><span><b>{}</b> {} "
        "<small>{}{}</small></span>",
        bar.name, bar.style, 100 * bar.figure.median / longest, format_figure(bar.figure.median), unit, spread,
        spread.empty() || bar.share.empty() ? bar.share : ", " + bar.share);
  }
  return markup("<div class='bars'>{}</div>", rows);
}

/// Both axes are logarithmic: sizes span six orders of magnitude, and so do the figures.
struct Axes {
  static constexpr double left = 44, right = 440, top = 12, bottom = 190;
  double least_log2_bytes = 64, most_log2_bytes = 0, least_decade = 99, most_decade = -99;

  static double decade_of(double value) { return std::log10(std::clamp(value, 1e-6, 1e9)); }
  void include(const Measurement& point) {
    const double size = std::log2(std::max<double>(point.bytes, 1));
    least_log2_bytes = std::min(least_log2_bytes, size);
    most_log2_bytes = std::max(most_log2_bytes, size);
    least_decade = std::min(least_decade, std::floor(decade_of(point.figure.median)));
    most_decade = std::max(most_decade, std::floor(decade_of(point.figure.median)) + 1);
  }
  double x(double bytes) const {
    return std::lerp(
        left, right,
        (std::log2(std::max(bytes, 1.0)) - least_log2_bytes) / std::max(most_log2_bytes - least_log2_bytes, 1.0));
  }
  double y(double value) const {
    return std::lerp(bottom, top, (decade_of(value) - least_decade) / (most_decade - least_decade));
  }
};

Markup grid_of(const Axes& axes) {
  Markup grid;
  for (int decade = static_cast<int>(axes.least_decade); decade <= axes.most_decade; ++decade) {
    const double value = std::pow(10, decade);
    grid += markup("<path class='grid' d='M{0} {2:.1f}H{1}'/><text class='end' x='{3}' y='{2:.1f}' dy='4'>{4:g}</text>",
                   Axes::left, Axes::right, axes.y(value), Axes::left - 6, value);
  }
  const int step = 1 + static_cast<int>(axes.most_log2_bytes - axes.least_log2_bytes) / 6;
  for (int power = std::min(static_cast<int>(axes.most_log2_bytes), 63); power >= axes.least_log2_bytes;
       power -= step) {
    const std::uint64_t bytes = std::uint64_t{1} << power;
    grid += markup("<text x='{:.1f}' y='{}'>{}</text>", axes.x(bytes), Axes::bottom + 16, format_bytes(bytes));
  }
  return grid;
}

Markup curve_of(const std::vector<Measurement>& series, Path path, const Axes& axes, std::string_view unit) {
  std::string points;
  Markup dots;
  for (const Measurement& point : series) {
    const double x = axes.x(point.bytes);
    const double y = axes.y(point.figure.median);
    points += fmt::format("{:.1f},{:.1f} ", x, y);
    dots += markup("<circle cx='{:.1f}' cy='{:.1f}' r='2.5'><title>{}, {}: {} {}</title></circle>", x, y, label(path),
                   format_bytes(point.bytes), format_figure(point.figure.median), unit);
  }
  return markup("<g class='curve {}'><polyline points='{}'/>{}</g>", name_of(path), points, dots);
}

/// Empty unless some path was measured at several sizes.
Markup sweep_plot(const std::vector<Measurement>& all, Scope scope, std::string_view unit,
                  std::optional<std::uint64_t> crossover) {
  constexpr std::size_t fewest_sizes = 3;
  std::map<Path, std::vector<Measurement>> curves;
  Axes axes;
  for (const Path path : all_paths) {
    if (auto series = analysis::series_of(all, path, scope); series.size() >= fewest_sizes) {
      std::ranges::for_each(series, [&](const Measurement& point) { axes.include(point); });
      curves[path] = std::move(series);
    }
  }
  if (curves.empty()) {
    return {};
  }
  Markup plot = grid_of(axes);
  Markup keys = markup("<li>{} by message size:</li>", unit);
  for (const auto& [path, series] : curves) {
    plot += curve_of(series, path, axes, unit);
    keys += markup(
        "<li><svg viewBox='0 0 28 10' class='curve {}' aria-hidden='true'><polyline points='0,5 28,5'/></svg>{}</li>",
        name_of(path), label(path));
  }
  Markup remark;
  if (crossover) {
    plot += markup("<path class='marker' d='M{:.1f} {}V{}'/>", axes.x(*crossover), Axes::top, Axes::bottom);
    remark = markup("<p>GPU-aware is faster than staging from <b>{}</b> upwards (the upright line).</p>",
                    format_bytes(*crossover));
  }
  return markup(
      "<ul class='legend'>{}</ul><svg class='plot' viewBox='0 0 464 212' role='img' aria-label='{} by message size, "
      "{}'>{}</svg>{}",
      keys, unit, label(scope), plot, remark);
}

/// Two ranks on one GPU reach the speed of its memory, which could pass for that of a link.
Markup one_gpu_remark(const Links& links, Scope scope) {
  const auto on_one_gpu = [&](const LinkSeries& series) {
    return series.quantity.test == LinkTest::reference && series.quantity.scope == scope &&
           links.peers[series.figures.front().peers].one_gpu;
  };
  return std::ranges::any_of(links.series, on_one_gpu)
             ? markup("<p><b>Both ranks use the same GPU</b>, so no figure here is that of a link between GPUs.</p>")
             : Markup();
}

Markup bandwidth_card(const Report& report, Scope scope) {
  const Transfers& transfers = report.snapshot.transfers;
  const Links& links = report.analysis.links;
  const auto bar = [&](std::string name, const Measurement& measured) {
    return Bar{std::move(name), name_of(measured.path), measured.figure,
               describe_share(links.summary(analysis::bandwidth_quantity(measured)))};
  };
  std::vector<Bar> bars;
  std::vector<Bar> two_way;
  std::uint64_t bytes = 0;
  for (const Path path : all_paths) {
    if (const Measurement* const measured = analysis::find_bandwidth(transfers, path, scope)) {
      bars.push_back(bar(std::string(label(path)), *measured));
      bytes = measured->bytes;
    }
    if (const auto both = analysis::series_of(transfers.bandwidths, path, scope, true); !both.empty()) {
      two_way.push_back(bar(fmt::format("{}, both ways", label(path)), both.back()));
    }
  }
  bars.insert(bars.end(), two_way.begin(), two_way.end());
  if (bars.empty()) {
    return {};
  }
  return card(fmt::format("Bandwidth {}", label(scope)),
              markup("<p class='aside'>{} messages; longer is better</p>{}{}{}", format_bytes(bytes),
                     one_gpu_remark(links, scope), bar_chart(bars, "GB/s"),
                     sweep_plot(transfers.bandwidths, scope, "GB/s", analysis::crossover_bytes(transfers, scope))));
}

Markup ccl_card(const Snapshot& snapshot) {
  Markup lines;
  for (const std::string& line : ccl_lines(snapshot)) {
    lines += markup("<p>{}</p>", line);
  }
  return card("Collectives", lines);
}

Markup latency_card(const Report& report, Scope scope) {
  const Transfers& transfers = report.snapshot.transfers;
  std::vector<Bar> bars;
  std::uint64_t bytes = 0;
  for (const Path path : all_paths) {
    if (const auto series = analysis::series_of(transfers.latencies, path, scope); !series.empty()) {
      bars.push_back({std::string(label(path)), name_of(path), series.front().figure});
      bytes = series.front().bytes;
    }
  }
  if (bars.empty()) {
    return {};
  }
  return card(fmt::format("Latency {}", label(scope)),
              markup("<p class='aside'>{} messages, one way; shorter is better</p>{}{}{}", format_bytes(bytes),
                     one_gpu_remark(report.analysis.links, scope), bar_chart(bars, "µs"),
                     sweep_plot(transfers.latencies, scope, "µs", std::nullopt)));
}

Markup copy_card(const Links& links) {
  std::vector<Bar> bars;
  bool summed = false;
  for (const auto& [test, name, style] :
       {std::tuple{LinkTest::to_device, "to the GPU", "staged"},
        {LinkTest::best_to_device, "to the GPU, with the best binding", "gpu-aware"},
        {LinkTest::to_host, "to the host", "staged"},
        {LinkTest::best_to_host, "to the host, with the best binding", "gpu-aware"}}) {
    if (const LinkSummary* const copies = links.summary({test})) {
      bars.push_back({name, style, {copies->figure.median}, describe_share(copies)});
      summed |= copies->summed;
    }
  }
  if (bars.empty()) {
    return {};
  }
  return card("Copies between host and GPU",
              markup("<p class='aside'>The median over the GPUs in use{}</p>{}",
                     summed ? ", each summed over the ranks that share it" : "", bar_chart(bars, "GB/s")));
}

Markup access_cell(Access access) {
  constexpr std::array words{"✓ works", "✕ would crash", "✕ would crash on one side", "✓ works: the CPU can read it"};
  return markup("<td class='{}'>{}</td>", crashes(access) ? "bad" : "good", words.at(static_cast<std::size_t>(access)));
}

}  // namespace

Markup awareness_section(const Snapshot& snapshot) {
  std::map<std::pair<Scope, std::uint64_t>, std::map<Operation, Markup>> cases;
  std::map<Operation, std::string> operations;
  for (const Awareness& tried : snapshot.transfers.awareness) {
    cases[{tried.scope, tried.bytes}][tried.operation] = access_cell(tried.access);
    operations[tried.operation] = name_of(tried.operation);
  }
  // What happened to a real transfer outweighs what the probe saw before it.
  for (const Fault& fault : snapshot.faults) {
    const std::optional<Activity>& during = fault.activity;
    if (during && during->memory == MemoryKind::device && during->sender != during->receiver && during->test != "IPC" &&
        fault.kind != FaultKind::interrupted) {
      const bool within = analysis::node_of(snapshot, during->sender) == analysis::node_of(snapshot, during->receiver);
      cases[{within ? Scope::intra_node : Scope::inter_node, during->bytes}][during->operation] =
          markup("<td class='bad'>✕ {}</td>", fault.kind == FaultKind::error ? "failed" : name_of(fault.kind));
      operations[during->operation] = name_of(during->operation);
    }
  }
  if (cases.empty()) {
    return {};
  }
  Markup rows;
  for (const auto& [where, outcomes] : cases) {
    Markup row = cells({std::string(label(where.first)), format_bytes(where.second)}, "th");
    for (const auto& [operation, name] : operations) {
      row += outcomes.contains(operation) ? outcomes.at(operation) : cells({"not tried"});
    }
    rows += markup("<tr>{}</tr>", row);
  }
  std::vector<std::string> headings{"Where", "Size"};
  for (const auto& [operation, name] : operations) {
    headings.push_back(name);
  }
  return markup("<p class='intro'>What happens when a program hands MPI a buffer that lies in GPU memory.</p>") +
         card(table("GPU-awareness by operation", headings, rows));
}

Markup speed_section(const Report& report) {
  Markup cards;
  for (const auto draw : {bandwidth_card, latency_card}) {
    for (const Scope scope : all_scopes) {
      cards += draw(report, scope);
    }
  }
  cards += ccl_card(report.snapshot);
  cards += copy_card(report.analysis.links);
  if (cards.empty()) {
    return {};
  }
  const Markup terms = markup(
      "<p class='intro'><b>GPU-aware</b> hands GPU buffers to MPI; <b>staged</b> copies them through host memory "
      "first; <b>host</b> involves no GPU; <b>ccl</b> is the program's NCCL or RCCL. Figures are medians, ± half the "
      "interquartile range.</p>");
  return markup("{}<div class='pair'>{}</div>", report.snapshot.run.origin == Origin::node ? Markup() : terms, cards);
}

}  // namespace rankscope::reports::html
