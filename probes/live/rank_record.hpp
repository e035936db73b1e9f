#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "probes/live/frame_names.hpp"
#include "probes/live/reading.hpp"

namespace rankscope::probes {

/// All the readings of one rank, in a space that does not grow with their number.
class RankRecord {
 public:
  /// The reading's stacks must have been learnt.
  void add(const RankReading& reading, const FrameNames& names, double stall_seconds);

  /// How the rank's command ended. What the sampler saw of its program's failure says more, and stands.
  void finish(const RankEnd& last);

  LiveRank summary() const;
  /// The CPUs on which its threads worked for most of the time.
  const IdSet& cpus() const { return usual().first.cpus; }

  /// Of those that worked for the rank in turn, the longest that had MPI or a GPU runtime, or else the longest.
  RankProcess process;
  RankProcess latest;
  ProcessMemory memory{.policy = Unknown{"the rank's memory was not read"}};
  std::vector<int> pids;  ///< those that run, and the one that did the work
  std::optional<RankEnd> end;
  std::optional<Wait> wait;

 private:
  struct Binding {
    IdSet cpus;
    std::vector<ThreadGroup> threads;
    auto operator<=>(const Binding&) const = default;
  };

  void add_process(const RankReading& reading, double seconds);
  void add_death(const Death& death, const FrameNames& names);
  void add_threads(const std::vector<Thread>& threads, double seconds);
  void add_sample(const Sample& sample, Call call);
  const std::pair<const Binding, double>& usual() const;

  RankProfile profile_{.queued_seconds = Unknown{"the kernel does not say how long threads wait for a core"}};
  std::map<Binding, double> seconds_by_binding_;
  std::map<std::tuple<RankState, std::string, std::string>, double> seconds_by_call_;
  double process_seconds_ = 0;
  double latest_seconds_ = 0;
  Call last_call_;
  std::optional<Wait> ended_wait_;  ///< also one that is too short for `RankProfile::earlier_wait`
  std::optional<RankEnd> tentative_end_;
};

}  // namespace rankscope::probes
