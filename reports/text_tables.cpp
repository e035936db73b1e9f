#include "reports/text_tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/gpu_use.hpp"
#include "analysis/speeds.hpp"
#include "rankscope/text.hpp"
#include "reports/library_tree.hpp"
#include "reports/phrases.hpp"
#include "reports/terminal.hpp"

namespace rankscope::reports {
namespace {

Row gpu_cells(const RankPlace& rank, const Fact<Topology>& topology) {
  std::string closest = rank.closest.empty() ? "-" : rank.closest.front().str();
  if (rank.closest.size() > 1) {
    closest += fmt::format(" +{}", rank.closest.size() - 1);
  }
  return {describe_selected(rank), describe_gpu_numa(rank, topology), closest, rank.far ? "far" : ""};
}

/// In order; where not all fit, the far ones are kept.
std::vector<std::size_t> ranks_to_show(const NodeClass& like, std::size_t most_ranks) {
  std::vector<std::size_t> locals(like.ranks.size());
  std::iota(locals.begin(), locals.end(), 0);
  std::ranges::stable_partition(locals, [&](std::size_t local) { return like.ranks[local].far; });
  locals.resize(std::min(locals.size(), most_ranks));
  std::ranges::sort(locals);
  return locals;
}

std::string rank_rows(const NodeClass& like, const Snapshot& snapshot, std::size_t most_ranks) {
  const bool gpus =
      std::ranges::any_of(like.ranks, [](const RankPlace& rank) { return rank.selected || !rank.closest.empty(); });
  std::vector<Row> rows{gpus ? Row{"rank", "CPUs", "NUMA", "GPU", "GPU NUMA", "closest"} : Row{"rank", "CPUs", "NUMA"}};
  const std::vector<std::size_t> locals = ranks_to_show(like, most_ranks);
  const std::size_t shown = locals.size();
  for (const std::size_t local : locals) {
    const RankPlace& rank = like.ranks[local];
    Row row{fmt::format("{:>4}", snapshot.nodes.at(like.nodes.at(0)).ranks.at(local)),
            shorten(rank.cpus.str(), std::max<std::size_t>(most_ranks, 30)), rank.numa.str()};
    if (gpus) {
      std::ranges::move(gpu_cells(rank, snapshot.topologies.at(like.topology)), std::back_inserter(row));
    }
    rows.push_back(std::move(row));
  }
  Row remarks;
  if (shown < like.ranks.size()) {
    remarks.push_back(fmt::format("... and {} on this host", counted(like.ranks.size() - shown, "more rank")));
  }
  if (like.nodes.size() > 1) {
    remarks.push_back(fmt::format("the same on {}", counted(like.nodes.size() - 1, "more host")));
  }
  if (std::ranges::any_of(like.ranks, &RankPlace::assumed)) {
    remarks.push_back(fmt::format("* several are visible; assumed --gpu-select {}", snapshot.run.gpu_select));
  }
  return format_table(rows) + (remarks.empty() ? "" : fmt::format("      {}\n", printable(join(remarks, "; "))));
}

std::string describe_awareness(const Transfers& transfers) {
  const auto any = [&](Access access) {
    return std::ranges::count(transfers.awareness, access, &Awareness::access) > 0;
  };
  if (any(Access::cpu) || any(Access::one_sided)) {
    return any(Access::aware) ? ", only partly GPU-aware" : ", not GPU-aware";
  }
  if (any(Access::cpu_accessible)) {
    return ", GPU buffers work (the CPU can read them)";
  }
  return any(Access::aware) ? ", GPU-aware" : "";
}

/// " (87% of PCIe)", or nothing.
std::string share_remark(const LinkSummary* summary) {
  const std::string share = describe_share(summary);
  return share.empty() ? "" : " (" + share + ")";
}

std::string speed_cell(const Report& report, Path path, Scope scope) {
  const Transfers& transfers = report.snapshot.transfers;
  Row parts;
  if (const Measurement* const bandwidth = analysis::find_bandwidth(transfers, path, scope)) {
    parts.push_back(format_figure(bandwidth->figure.median) + " GB/s" +
                    share_remark(report.analysis.links.summary(analysis::bandwidth_quantity(*bandwidth))));
  }
  if (const auto latencies = analysis::series_of(transfers.latencies, path, scope); !latencies.empty()) {
    parts.push_back(format_figure(latencies.front().figure.median) + " us");
  }
  return parts.empty() ? "-" : join(parts, ", ");
}

std::string speed_rows(const Report& report) {
  const Transfers& transfers = report.snapshot.transfers;
  const auto has = [&](Path path) { return std::ranges::count(transfers.bandwidths, path, &Measurement::path) > 0; };
  std::vector<Path> paths;
  std::ranges::copy_if(all_paths, std::back_inserter(paths), [&](Path path) {
    return has(path) || (path != Path::ccl && (has(Path::staged) || has(Path::gpu_aware)));
  });
  std::vector<Row> rows{{paths == std::vector{Path::host} ? "rank to rank" : "GPU to GPU"}};
  for (const Path path : paths) {
    rows.front().emplace_back(path == Path::ccl ? analysis::ccl_product(report.snapshot) : label(path));
  }
  for (const Scope scope : all_scopes) {
    Row row{std::string(label(scope))};
    for (const Path path : paths) {
      row.push_back(speed_cell(report, path, scope));
    }
    if (const auto bytes = analysis::crossover_bytes(transfers, scope)) {
      row.push_back("GPU-aware leads from " + format_bytes(*bytes));
    }
    if (std::ranges::count(transfers.bandwidths, scope, &Measurement::scope) > 0) {
      rows.push_back(std::move(row));
    }
  }
  return rows.size() > 1 ? format_table(rows) : "";
}

/// Only where a rating gives the figure a meaning.
std::string rounds_line(const Links& links) {
  for (const LinkSummary& all : links.summaries) {
    if (all.quantity.test == LinkTest::round && all.quantity.scope == Scope::inter_node && all.share) {
      return fmt::format("all nodes at once: {} GB/s for each pair{}\n", format_figure(all.figure.median),
                         share_remark(&all));
    }
  }
  return {};
}

std::string copy_line(const Links& links) {
  const auto both = [&](LinkTest there, LinkTest back) {
    const LinkSummary* const in = links.summary({there});
    const LinkSummary* const out = links.summary({back});
    return in == nullptr ? ""
                         : fmt::format("{} GB/s to the GPU{}, {} back{}", format_figure(in->figure.median),
                                       share_remark(in), format_figure(out->figure.median), share_remark(out));
  };
  const LinkSummary* const copies = links.summary({LinkTest::to_device});
  const std::string best = both(LinkTest::best_to_device, LinkTest::best_to_host);
  return copies == nullptr ? ""
                           : fmt::format("host copies: {}{}{}\n", both(LinkTest::to_device, LinkTest::to_host),
                                         copies->summed ? ", summed over its ranks" : "",
                                         best.empty() ? "" : "; with the best binding: " + best);
}

}  // namespace

std::vector<std::string> ccl_lines(const Snapshot& snapshot) {
  std::vector<std::string> lines;
  for (const Scope scope : all_scopes) {
    Row transports;
    for (const CclRoute& route : snapshot.transfers.ccl_routes) {
      if (route.scope == scope) {
        transports.push_back(analysis::describe(route.transport));
      }
    }
    Row parts(transports.empty() ? 0 : 1, "over " + join(transports, " and "));
    const std::vector<Allreduce>& sums = snapshot.transfers.allreduces;
    if (const auto sum = std::ranges::find(sums, scope, &Allreduce::scope); sum != sums.end()) {
      parts.push_back(fmt::format("allreduce of {} on {}: {} GB/s of bus bandwidth", format_bytes(sum->bytes),
                                  counted(sum->size, "rank"), format_figure(sum->bus_gb_per_s.median)));
    }
    if (!parts.empty()) {
      lines.push_back(fmt::format("{} {}: {}", analysis::ccl_product(snapshot), label(scope), join(parts, "; ")));
    }
  }
  return lines;
}

std::string placement_table(const Report& report, std::size_t most_classes, std::size_t most_ranks) {
  std::string text;
  std::size_t other_hosts = 0;
  const std::vector<const NodeClass*> classes = classes_by_interest(report);
  for (std::size_t index = 0; index < classes.size(); ++index) {
    const NodeClass& like = *classes[index];
    if (index >= most_classes) {
      other_hosts += like.nodes.size();
      continue;
    }
    const std::string hosts =
        describe_hosts(analysis::hosts_of(report.snapshot, like.nodes), std::max<std::size_t>(most_classes, 40));
    text += printable(hosts + ": " + describe_node(report.snapshot.topologies.at(like.topology))) + '\n';
    text += like.ranks.empty() || most_ranks == 0 ? "" : rank_rows(like, report.snapshot, most_ranks);
  }
  if (other_hosts > 0) {
    text += fmt::format("... and {} of {}\n", counted(other_hosts, "host"),
                        counted(classes.size() - most_classes, "other kind"));
  }
  return text;
}

std::string live_table(const Snapshot& snapshot, std::size_t most_ranks) {
  std::vector<Row> rows = live_rows(snapshot);
  if (rows.size() < 2 || most_ranks == 0) {
    return {};
  }
  rows.resize(1 + std::min(rows.size() - 1, most_ranks));
  for (Row& row : rows) {
    row.front() = fmt::format("{:>4}", row.front());
    std::ranges::transform(row, row.begin(), [&](const std::string& cell) {
      return shorten(cell, std::max<std::size_t>(most_ranks, 44));
    });
  }
  return format_table(rows);
}

std::string software_line(const Snapshot& snapshot) {
  std::vector<Component> components;
  for (const Fact<Libraries>& libraries : snapshot.libraries) {
    for (std::size_t object = 0; libraries && object < libraries->objects.size(); ++object) {
      std::ranges::copy(libraries->objects[object].components, std::back_inserter(components));
    }
  }
  std::set<std::string> products;
  std::ranges::transform(without_private_runtimes(std::move(components)), std::inserter(products, products.end()),
                         product_name);
  const bool wanted = snapshot.run.origin != Origin::libs && !products.empty();
  return wanted ? printable(shorten("the program loads: " + join({products.begin(), products.end()}, ", "), 230)) + '\n'
                : "";
}

std::string transfer_table(const Report& report) {
  const Snapshot& snapshot = report.snapshot;
  const Transfers& transfers = snapshot.transfers;
  const std::string mpi =
      snapshot.mpi ? printable("MPI: " + describe_mpi(*snapshot.mpi) + describe_awareness(transfers)) + '\n' : "";
  std::string ccl;
  for (const std::string& line : ccl_lines(snapshot)) {
    ccl += printable(line) + '\n';
  }
  return mpi + speed_rows(report) + ccl + rounds_line(report.analysis.links) + copy_line(report.analysis.links);
}

}  // namespace rankscope::reports
