#include "probes/mpi/timing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "probes/measure/sampling.hpp"
#include "probes/mpi/introspection.hpp"
#include "probes/mpi/parent.hpp"

namespace rankscope::probes {
namespace {

using parent::must;

constexpr int full_window = 64;  // as osu_bw
constexpr int latency_bytes = 8;

struct Effort {
  double shortest_sample = 0;  ///< seconds: repeats are added until a sample takes this long
  double longest_window = 0;   ///< a slow link gets a narrower window, so that it takes no longer than this
  double budget = 0;
};

constexpr Effort streaming{.shortest_sample = 0.002, .longest_window = 0.01, .budget = 0.03};
constexpr Effort ping_pong{.shortest_sample = 0.003, .longest_window = 0, .budget = 0.01};
constexpr Effort brief_ping_pong{.shortest_sample = 0.0001, .longest_window = 0, .budget = 0};

/// Messages of one size over one path.
class Stream {
 public:
  Stream(const PairRole& role, Path path, int bytes, std::string_view test)
      : role_(role),
        staged_(path == Path::staged),
        ccl_(path == Path::ccl ? &role.workspace.ccl.value() : nullptr),
        bytes_(bytes),
        ends_(role.workspace.buffers(path == Path::host ? MemoryKind::host : MemoryKind::device)),
        wire_(staged_ ? role.workspace.buffers(MemoryKind::pinned) : ends_),
        activity_(role.activity(fmt::format("{}, {} path", test, name_of(path)), wire_.in.kind(), bytes, path)),
        announcement_(activity_) {
    must(ends_.out.write_pattern(seed(role.rank)));
  }

  /// Windows of nonblocking messages, each acknowledged from the same memory, as osu_bw and osu_bibw send them.
  void stream(int messages, bool both_ways) {
    for (int first = 0; first < messages; first += full_window) {
      window(first, std::min(first + full_window, messages), role_.sends() || both_ways, !role_.sends() || both_ways);
      acknowledge();
    }
  }

  /// Round trips of blocking messages, as osu_latency sends them.
  void bounce(int trips) {
    for (int leg = 0; leg < 2 * trips; ++leg) {
      const std::size_t at = place(leg / 2);
      const bool sends = role_.sends() == (leg % 2 == 0);
      if (ccl_ != nullptr) {
        window(leg / 2, leg / 2 + 1, sends, !sends);
      } else if (sends) {
        stage_out(at);
        role_.comm.send(wire_.out.data() + at, bytes_, role_.peer(), payload_tag);
      } else {
        role_.comm.receive(wire_.in.data() + at, bytes_, role_.peer(), payload_tag);
        stage_in(at);
        settle();
      }
    }
  }

  /// Samples `rate(count, seconds)` of `work(count)`. The sender decides how often, and with what count.
  Figure sample(const Effort& effort, bool both_receive, const std::function<void(int)>& work,
                const std::function<double(int, double)>& rate) {
    const bool receives = both_receive || !role_.sends();
    if (!role_.sends()) {
      for (int count = 0; (count = agree(0)) > 0;) {
        trial(work, count, receives);
      }
      return {};
    }
    trial(work, agree(1), receives);  // opens the connection
    int count = 1;
    double seconds = trial(work, agree(count), receives);
    while (next_count(effort, count, seconds) >= 2 * count) {
      count = next_count(effort, count, seconds);
      seconds = trial(work, agree(count), receives);
    }
    Sampler sampler(effort.budget - seconds);
    for (sampler.add(rate(count, seconds)); !sampler.done();) {
      sampler.add(rate(count, trial(work, agree(count), receives)));
    }
    agree(0);
    return sampler.figure();
  }

  /// One nonblocking message and one blocking round trip, for their content alone.
  void verify() {
    trial([this](int messages) { stream(messages, false); }, 1, !role_.sends());
    trial([this](int trips) { bounce(trips); }, 1, true);
  }

  std::uint64_t bytes_sent() const { return bytes_sent_; }

 private:
  static int next_count(const Effort& effort, int count, double seconds) {
    const double each = std::max(seconds / count, 1e-8);
    if (effort.longest_window == 0) {
      return static_cast<int>(effort.shortest_sample / each);
    }
    if (count < full_window) {
      const double fitting = effort.longest_window / each;
      return fitting * 2 > full_window ? full_window : std::min(static_cast<int>(fitting), full_window / 2);
    }
    return full_window * static_cast<int>(effort.shortest_sample / each / full_window);
  }

  std::uint64_t seed(int sender) const {
    return (static_cast<std::uint64_t>(sender) << 32) + bytes_ + (staged_ ? 1 : 0);
  }

  /// Sent twice, since a damaged count would pass for a hang.
  int agree(int count) {
    std::array<int, 2> counts{count, ~count};
    role_.sends() ? role_.comm.send(counts.data(), sizeof counts, role_.peer(), control_tag)
                  : role_.comm.receive(counts.data(), sizeof counts, role_.peer(), control_tag);
    if (counts[0] != ~counts[1]) {
      parent::fail_and_sleep(parent::damaged_message);
    }
    return counts[0];
  }

  /// The sender waits for word from the receiver.
  void meet() {
    char token = 0;
    role_.sends() ? role_.comm.receive(&token, 1, role_.peer(), control_tag)
                  : role_.comm.send(&token, 1, role_.peer(), control_tag);
  }

  void acknowledge() {
    if (ccl_ != nullptr) {
      return meet();
    }
    role_.sends() ? role_.comm.receive(wire_.in.data(), 1, role_.peer(), control_tag)
                  : role_.comm.send(wire_.out.data(), 1, role_.peer(), control_tag);
  }

  /// Clearing and verifying lie outside the time that is returned.
  double trial(const std::function<void(int)>& work, int count, bool receives) {
    const std::size_t filled = std::min(static_cast<std::size_t>(count) * bytes_, large_message_bytes);
    if (receives) {
      must(ends_.in.clear(0, filled));
    }
    if (receives && staged_) {
      must(wire_.in.clear(0, filled));
    }
    meet();
    const Clock::time_point start = Clock::now();
    work(count);
    const double seconds = seconds_since(start);
    if (receives) {
      blame(role_.results, activity_, must(ends_.in.check_pattern(seed(role_.peer()), 0, filled)));
    }
    return seconds;
  }

  /// Messages lie side by side until the buffer is full, so that one does not hide another's damage.
  std::size_t place(int message) const { return static_cast<std::size_t>(message) * bytes_ % large_message_bytes; }

  void window(int first, int end, bool sends, bool receives) {
    ccl_ != nullptr ? ccl_window(first, end, sends, receives) : mpi_window(first, end, sends, receives);
  }

  void ccl_window(int first, int end, bool sends, bool receives) {
    for (int message = first; message < end; ++message) {
      ccl_->start_exchange(sends ? wire_.out.data() + place(message) : nullptr,
                           receives ? wire_.in.data() + place(message) : nullptr, bytes_, role_.peer());
    }
    must(role_.workspace.gpu()->finish());
  }

  void mpi_window(int first, int end, bool sends, bool receives) {
    for (int message = first; receives && message < end; ++message) {
      role_.comm.start_receive(wire_.in.data() + place(message), bytes_, role_.peer(), payload_tag);
    }
    for (int message = first; sends && message < end; ++message) {
      stage_out(place(message));
      role_.comm.start_send(wire_.out.data() + place(message), bytes_, role_.peer(), payload_tag);
      bytes_sent_ += bytes_;
    }
    for (int message = first; receives && staged_ && message < end; ++message) {
      role_.comm.wait(message - first);
      stage_in(place(message));
    }
    role_.comm.wait_all();
    settle();
  }

  void stage_out(std::size_t at) {
    if (staged_) {
      must(role_.workspace.gpu()->copy(wire_.out.data() + at, ends_.out.data() + at, bytes_));
    }
  }
  void stage_in(std::size_t at) {
    if (staged_) {
      must(role_.workspace.gpu()->start_copy(ends_.in.data() + at, wire_.in.data() + at, bytes_));
    }
  }
  void settle() {
    if (staged_) {
      must(role_.workspace.gpu()->finish());
    }
  }

  const PairRole& role_;
  bool staged_;
  CclSession* ccl_;  ///< null on MPI's paths
  int bytes_;
  BufferPair& ends_;  ///< where the data start and end
  BufferPair& wire_;  ///< what the library is given
  Activity activity_;
  parent::Announcement announcement_;
  std::uint64_t bytes_sent_ = 0;
};

Figure bandwidth(const PairRole& role, Path path, int bytes, bool both_ways, Traffic* traffic = nullptr) {
  Stream stream(role, path, bytes, both_ways ? "bandwidth both ways" : "bandwidth");
  const std::uint64_t tcp_before = traffic != nullptr ? tcp_bytes_sent() : 0;
  const Figure figure = stream.sample(
      streaming, both_ways, [&](int messages) { stream.stream(messages, both_ways); },
      [&](int messages, double seconds) { return (both_ways ? 2e-9 : 1e-9) * messages * bytes / seconds; });
  if (traffic != nullptr) {
    *traffic = {.payload_bytes = stream.bytes_sent(), .tcp_bytes = tcp_bytes_sent() - tcp_before};
  }
  return figure;
}

Figure latency(const PairRole& role, Path path, const Effort& effort) {
  Stream stream(role, path, latency_bytes, "latency");
  return stream.sample(
      effort, true, [&](int trips) { stream.bounce(trips); },
      [](int trips, double seconds) { return 1e6 * seconds / trips / 2; });
}

void keep(std::vector<Measurement>& list, const PairRole& role, Path path, std::uint64_t bytes, bool both_ways,
          Figure figure) {
  if (role.sends()) {
    list.push_back({path, role.scope, role.pair.sender, role.pair.receiver, bytes, both_ways, figure});
  }
}

}  // namespace

void measure_path(const PairRole& role, Path path) {
  Traffic* const traffic =
      role.sends() && path == Path::host && role.scope == Scope::inter_node ? &role.results.traffic.emplace() : nullptr;
  keep(role.results.latencies, role, path, latency_bytes, false, latency(role, path, ping_pong));
  keep(role.results.bandwidths, role, path, large_message_bytes, false,
       bandwidth(role, path, large_message_bytes, false, traffic));
  if (path != Path::staged) {
    PairRole reversed = role;  // large messages may fail in one direction only
    std::swap(reversed.pair.sender, reversed.pair.receiver);
    Stream(reversed, path, large_message_bytes, "the way back").verify();
  }
}

void sweep_path(const PairRole& role, Path path) {
  for (std::uint64_t bytes = 16; bytes < large_message_bytes; bytes *= 4) {
    keep(role.results.bandwidths, role, path, bytes, false, bandwidth(role, path, static_cast<int>(bytes), false));
  }
  keep(role.results.bandwidths, role, path, large_message_bytes, true,
       bandwidth(role, path, large_message_bytes, true));
}

std::optional<PairSpeed> measure_pair(const PairRole& role, Path path) {
  const Figure figure = bandwidth(role, path, large_message_bytes, false);
  const double microseconds = role.scope == Scope::inter_node ? latency(role, path, brief_ping_pong).median : 0;
  return role.sends() ? std::optional(
                            PairSpeed{role.pair.sender, role.pair.receiver, figure.median, figure.spread, microseconds})
                      : std::nullopt;
}

}  // namespace rankscope::probes
