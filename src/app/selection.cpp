#include "app/selection.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "rankscope/text.hpp"

namespace rankscope::app {
namespace {

/// "40G", "40GiB" and "40GB" are all 40 × 2^30, as Slurm and nvidia-smi count. A bare number is bytes, as AMReX
/// takes it; one below 1 MiB has surely lost its unit.
std::optional<std::uint64_t> parse_size(std::string_view text) {
  constexpr double largest = 1e18;
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string unit = lower_case(trim(text.substr(rest - text.data())));
  if (error == std::errc() && unit.empty() && number >= 1 << 20 && number < largest) {
    return static_cast<std::uint64_t>(number);
  }
  const std::size_t power = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit.front());
  if (error != std::errc() || power == std::string::npos ||
      (unit.size() > 1 && unit.substr(1) != "b" && unit.substr(1) != "ib")) {
    return std::nullopt;
  }
  const double bytes = std::ldexp(number, 10 * static_cast<int>(power + 1));
  return bytes > 0 && bytes < largest ? std::optional(static_cast<std::uint64_t>(bytes)) : std::nullopt;
}

}  // namespace

Result<> apply_selection(const SelectionOptions& options, Run& run) {
  run.gpu_select = options.gpu_select.value_or(run.gpu_select);
  if (!wanted_gpu(run.gpu_select, 0, 1)) {
    return failure(fmt::format("--gpu-select: '{}' is not local-rank, local-rank-exact, first or a list of indexes",
                               run.gpu_select));
  }
  run.gpu_memory_bytes = options.gpu_memory ? parse_size(trim(*options.gpu_memory)) : std::nullopt;
  if (options.gpu_memory && !run.gpu_memory_bytes) {
    return failure(
        fmt::format("--gpu-memory: '{}' is not a size with a unit, such as 40G or 512M, nor 1 MiB or more in bytes",
                    *options.gpu_memory));
  }
  return {};
}

}  // namespace rankscope::app
