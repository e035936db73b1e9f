#include "analysis/speeds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace rankscope::analysis {

std::string_view where(Scope scope) { return scope == Scope::intra_node ? "within a node" : "between nodes"; }

const Measurement* find_bandwidth(const Transfers& transfers, Path path, Scope scope,
                                  std::optional<std::uint64_t> bytes) {
  const Measurement* found = nullptr;
  for (const Measurement& entry : transfers.bandwidths) {
    const bool matches =
        entry.path == path && entry.scope == scope && !entry.both_ways && bytes.value_or(entry.bytes) == entry.bytes;
    found = matches && (found == nullptr || entry.bytes > found->bytes) ? &entry : found;
  }
  return found;
}

std::vector<Measurement> series_of(const std::vector<Measurement>& all, Path path, Scope scope, bool both_ways) {
  std::vector<Measurement> series;
  std::ranges::copy_if(all, std::back_inserter(series), [&](const Measurement& measured) {
    return measured.path == path && measured.scope == scope && measured.both_ways == both_ways;
  });
  std::ranges::stable_sort(series, {}, &Measurement::bytes);
  return series;
}

std::optional<std::uint64_t> crossover_bytes(const Transfers& transfers, Scope scope) {
  std::map<std::uint64_t, double> staged;
  for (const Measurement& measured : series_of(transfers.bandwidths, Path::staged, scope)) {
    staged[measured.bytes] = measured.figure.median;
  }
  std::optional<std::uint64_t> from;
  for (const Measurement& aware : series_of(transfers.bandwidths, Path::gpu_aware, scope)) {
    if (const auto other = staged.find(aware.bytes); other != staged.end()) {
      from = aware.figure.median > other->second ? std::optional(from.value_or(aware.bytes)) : std::nullopt;
    }
  }
  return staged.size() > 1 ? from : std::nullopt;
}

bool went_over_tcp(const Transfers& transfers, Path path) {
  if (path == Path::ccl) {
    return std::ranges::any_of(transfers.ccl_routes, [](const CclRoute& route) {
      return route.scope == Scope::inter_node && route.transport.kind == CclTransportKind::socket;
    });
  }
  return transfers.traffic && transfers.traffic->tcp_bytes > transfers.traffic->payload_bytes / 2;
}

Quantity bandwidth_quantity(const Measurement& bandwidth) {
  return {LinkTest::reference, bandwidth.path, bandwidth.scope, bandwidth.bytes, bandwidth.both_ways};
}

std::string site_key(Path path, Scope scope) { return fmt::format("{}/{}", name_of(path), name_of(scope)); }

double median(std::vector<double> values) {
  if (values.empty()) {
    return 0;
  }
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), upper, values.end());
  return values.size() % 2 == 1 ? *upper : (*upper + *std::max_element(values.begin(), upper)) / 2;
}

}  // namespace rankscope::analysis
