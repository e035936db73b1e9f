#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rankscope/links.hpp"

/// Finds and names measured speeds, for rules and renderers alike.
namespace rankscope::analysis {

/// "within a node", "between nodes".
std::string_view where(Scope scope);

/// The one-way bandwidth at the largest size that was measured, or at the given one; null if there is none.
const Measurement* find_bandwidth(const Transfers& transfers, Path path, Scope scope,
                                  std::optional<std::uint64_t> bytes = {});

/// The measurements of a path, by size.
std::vector<Measurement> series_of(const std::vector<Measurement>& all, Path path, Scope scope, bool both_ways = false);

/// The size from which the GPU-aware path stays ahead of staging, if a sweep found one.
std::optional<std::uint64_t> crossover_bytes(const Transfers& transfers, Scope scope);

/// For MPI's paths, whether most of the reference pair's payload left its node through TCP sockets. For NCCL's, whether
/// it chose sockets between any two nodes.
bool went_over_tcp(const Transfers& transfers, Path path);

Quantity bandwidth_quantity(const Measurement& bandwidth);

/// "gpu-aware/inter-node", as the site file has it.
std::string site_key(Path path, Scope scope);

/// 0 of nothing.
double median(std::vector<double> values);

}  // namespace rankscope::analysis
