#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "rankscope/monitor.hpp"

namespace rankscope::app {

/// A warning or an error that concerns no job.
bool is_node_fault(const Change& change);

/// The daemon's memory of faults: it compares each check with the one before. Notes and accepted findings play no part.
class History {
 public:
  /// Of the node's changes, and again of its jobs' and programs', so that those cannot push out a fault of the node.
  static constexpr std::size_t most_changes = 100;

  /// Fills in the checkup's history and counts. Returns what is new.
  std::vector<Change> record(Checkup& checkup);

 private:
  /// The job step, rule, device, cause and severity.
  using Key = std::tuple<std::string, std::string, std::string, std::string, Severity>;
  using Faults = std::map<Key, Change>;

  static Faults faults_of(const Checkup& checkup);
  void compare_log(const Snapshot& snapshot, std::vector<Change>& changes);
  void compare_faults(const Checkup& checkup, std::vector<Change>& changes);
  void remember(const Change& change);

  Faults open_;  // each with its last change: found, or not checked since
  std::map<std::tuple<PciAddress, std::string, GpuErrorKind>, std::uint64_t> logged_;
  std::vector<Change> changes_;
  FaultCounts by_rule_;
  FaultCounts by_device_;
};

}  // namespace rankscope::app
