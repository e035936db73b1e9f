#include <set>

#include "analysis/nodes.hpp"
#include "analysis/speeds.hpp"
#include "reports/document.hpp"
#include "reports/json_writer.hpp"
#include "reports/render.hpp"

namespace rankscope::reports {
namespace {

ClassEntry entry_of(const NodeClass& like, const Snapshot& snapshot) {
  ClassEntry entry{.hosts = analysis::hosts_of(snapshot, like.nodes), .suggestion = &like.suggestion};
  for (const RankPlace& rank : like.ranks) {
    entry.ranks.push_back({.cpus = rank.cpus,
                           .numa = rank.numa.ids(),
                           .visible = rank.visible ? std::optional(*rank.visible) : std::nullopt,
                           .selected = rank.selected,
                           .closest = rank.closest,
                           .nearest_nic = rank.nearest_nic,
                           .assumed = rank.assumed,
                           .far = rank.far});
  }
  return entry;
}

template <class Entry>
Entry entry_of(const Measurement& measured) {
  const Figure& figure = measured.figure;
  return {measured.path, measured.scope, measured.bytes, figure.median, figure.spread, figure.samples};
}

/// Each library once, however many nodes load it.
std::vector<LibraryEntry> libraries_of(const Snapshot& snapshot) {
  std::vector<LibraryEntry> entries;
  std::set<std::pair<std::string_view, std::optional<std::string_view>>> seen;
  for (const Fact<Libraries>& libraries : snapshot.libraries) {
    if (!libraries) {
      continue;
    }
    for (const Library& library : libraries->objects) {
      if (library.use == Use::needed && seen.emplace(library.name, library.path).second) {
        entries.push_back({library.name, library.path});
      }
    }
  }
  return entries;
}

}  // namespace

std::string render_json(const Report& report) {
  const Snapshot& snapshot = report.snapshot;
  ReportDocument document{.verdict = report.verdict,
                          .findings = &report.findings,
                          .awareness = snapshot.transfers.awareness,
                          .libraries = libraries_of(snapshot),
                          .exclude = report.exclude,
                          .passed = report.passed,
                          .not_checked = report.not_checked,
                          .not_applicable = report.not_applicable,
                          .ignored = report.ignored,
                          .policy = &report.policy,
                          .snapshot = &snapshot};
  if (const Fact<Mpi>& mpi = snapshot.mpi) {
    document.mpi = {mpi->library, mpi->version, mpi->chosen_by};
  }
  for (const TimeGroup& group : report.analysis.times) {
    const auto& [compute, gpu, mpi, collectives, asleep, runnable] = group.shares;
    document.time.push_back({group.ranks, compute, gpu, mpi, collectives, asleep, runnable, group.traced});
  }
  for (const NodeClass& like : report.analysis.classes) {
    document.classes.push_back(entry_of(like, snapshot));
  }
  for (const Measurement& measured : snapshot.transfers.bandwidths) {
    const LinkSummary* const summary = report.analysis.links.summary(analysis::bandwidth_quantity(measured));
    auto& list = measured.both_ways ? document.two_way_transfers : document.transfers;
    list.emplace_back(entry_of<BandwidthEntry>(measured)).share_of_rating =
        summary != nullptr ? summary->share : std::nullopt;
  }
  for (const LinkSummary& summary : report.analysis.links.summaries) {
    if (const Quantity& what = summary.quantity; what.test != LinkTest::reference && !what.is_latency()) {
      document.link_speeds.push_back({what.test, what.test == LinkTest::round ? std::optional(what.path) : std::nullopt,
                                      what.scope, summary.from, summary.to, summary.figure.median, summary.share});
    }
  }
  for (const Measurement& measured : snapshot.transfers.latencies) {
    document.latencies.push_back(entry_of<LatencyEntry>(measured));
  }
  // Room for a large run from the start, since growing a text of that size costs as much as writing it.
  constexpr std::size_t bytes_per_copying_rank = 512;
  return json::write(document, snapshot.transfers.host_copies.size() * bytes_per_copying_rank);
}

}  // namespace rankscope::reports
