#include "probes/measure/copies.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "probes/measure/buffer.hpp"
#include "probes/measure/sampling.hpp"

namespace rankscope::probes {
namespace {

constexpr std::size_t peer_copy_bytes = 64 << 20;
constexpr double budget_seconds = 0.02;
constexpr double sample_seconds = 0.001;  // starting and ending a batch then costs under 1%
constexpr double longest_batch = 16;
constexpr double retest_below = 0.8;

Result<double> time_batch(GpuContext& context, Buffer& to, const Buffer& from, int copies) {
  const Clock::time_point start = Clock::now();
  Result<> queued;
  for (int copy = 0; queued && copy < copies; ++copy) {
    queued = context.start_copy(to.data(), from.data(), from.size());
  }
  const Result<> finished = context.finish();
  return (queued ? finished : queued).map([&] { return seconds_since(start); });
}

/// In GB/s. The first copy warms up, and shows how many make a sample.
Result<Figure> time_copies(GpuContext& context, Buffer& to, const Buffer& from) {
  Result<double> seconds = time_batch(context, to, from, 1);
  const auto copies = static_cast<int>(std::min(std::ceil(sample_seconds / seconds.value_or(1)), longest_batch));
  Sampler sampler(budget_seconds);
  while (seconds && !sampler.done()) {
    seconds = time_batch(context, to, from, copies);
    sampler.add(static_cast<double>(copies * from.size()) / seconds.value_or(1) / 1e9);
  }
  return seconds.map([&](double /*last*/) { return sampler.figure(); });
}

Corruption corruption(std::string test, int rank, std::size_t bytes, const Mismatch& mismatch) {
  const Activity activity{
      .test = std::move(test), .memory = MemoryKind::device, .bytes = bytes, .sender = rank, .receiver = rank};
  return {activity, mismatch.wrong_bytes, mismatch.first_offset};
}

/// One look at the host's buffer verifies both directions; the device's is read only to assign the blame.
/// That read is another copy to the host, so only damage that shows again in the same bytes lies on the device.
Result<> verify_round_trip(Buffer& host, Buffer& device, std::uint64_t seed, HostCopyResult& result) {
  return host.check_pattern(seed).and_then([&](const std::optional<Mismatch>& returned) -> Result<> {
    if (!returned) {
      return {};
    }
    return device.check_pattern(seed).map([&](const std::optional<Mismatch>& arrived) {
      result.corruptions.push_back(
          corruption(arrived == returned ? "copy from host to device" : "copy from device to host", *result.speeds.rank,
                     host.size(), *returned));
    });
  });
}

struct PeerBuffers {
  const OpenGpu* gpu;
  std::uint64_t seed;
  Buffer source;
  Buffer target;
};

Result<PeerBuffers> prepare_peer(const OpenGpu& gpu, std::uint64_t seed) {
  const auto allocate = [&] { return Buffer::allocate(gpu.context.get(), MemoryKind::device, peer_copy_bytes); };
  return allocate().and_then([&](Buffer source) {
    return source.write_pattern(seed).and_then(allocate).map(
        [&](Buffer target) { return PeerBuffers{&gpu, seed, std::move(source), std::move(target)}; });
  });
}

void measure_pair(PeerBuffers& from, PeerBuffers& to, int rank, PeerCopyResults& results) {
  GpuContext& context = *from.gpu->context;
  const std::string test = fmt::format("copy from {} to {}", from.gpu->id.str(), to.gpu->id.str());
  const bool direct = context.enable_peer_access(*to.gpu->context);
  Result<Figure> figure = to.target.clear().and_then([&] { return time_copies(context, to.target, from.source); });
  // Nothing tests these links later, so one that may be slow by chance gets its second try now.
  const auto is_faster = [&](const PeerCopy& other) { return figure->median < retest_below * other.gb_per_s.median; };
  if (figure && (results.copies.empty() || std::ranges::any_of(results.copies, is_faster))) {
    figure = time_copies(context, to.target, from.source).map([&](const Figure& again) {
      return std::ranges::max(*figure, again, {}, &Figure::median);
    });
  }
  const auto mismatch = figure.and_then([&](const Figure& /*timed*/) { return to.target.check_pattern(from.seed); });
  if (!mismatch) {
    results.omissions.push_back({test, mismatch.error().text});
    return;
  }
  results.copies.push_back({.from = from.gpu->id, .to = to.gpu->id, .direct = direct, .gb_per_s = *figure});
  if (*mismatch) {
    results.corruptions.push_back(corruption(test, rank, peer_copy_bytes, **mismatch));
  }
}

}  // namespace

Result<HostCopyResult> measure_host_copies(GpuContext& context, int rank, const Meeting& meet) {
  const auto seed = static_cast<std::uint64_t>(rank);
  HostCopyResult result{{.rank = rank}};
  Result<Buffer> device = Buffer::allocate(&context, MemoryKind::device, host_copy_bytes);
  Result<Buffer> host =
      device ? Buffer::allocate(&context, MemoryKind::pinned, host_copy_bytes) : failure(device.error());
  Result<> progress = host.and_then([&](Buffer& buffer) { return buffer.write_pattern(seed); });

  const auto measure = [&](Result<Buffer>& to, const Result<Buffer>& from, Figure& figure) {
    progress = progress.and_then([&] { return to->clear(); });
    meet(nullptr);
    progress =
        progress.and_then([&] { return time_copies(context, *to, *from); }).map([&](Figure timed) { figure = timed; });
    // A rank that stopped early would leave a shared link to the others, and flatter them.
    meet(
        [&] { progress = progress.and_then([&] { return context.copy(to->data(), from->data(), host_copy_bytes); }); });
  };
  measure(device, host, result.speeds.to_device);
  measure(host, device, result.speeds.to_host);
  return progress.and_then([&] { return verify_round_trip(*host, *device, seed, result); }).map([&] { return result; });
}

PeerCopyResults measure_peer_copies(const std::vector<OpenGpu>& gpus, int rank) {
  PeerCopyResults results;
  if (gpus.size() < 2) {
    return results;
  }
  std::vector<PeerBuffers> peers;
  for (const OpenGpu& gpu : gpus) {
    if (Result<PeerBuffers> peer = prepare_peer(gpu, peers.size())) {
      peers.push_back(std::move(*peer));
    } else {
      results.omissions.push_back({"copies between " + gpu.id.str() + " and its peers", peer.error().text});
    }
  }
  for (PeerBuffers& from : peers) {
    for (PeerBuffers& to : peers) {
      if (&from != &to) {
        measure_pair(from, to, rank, results);
      }
    }
  }
  return results;
}

}  // namespace rankscope::probes
