#pragma once

#include <functional>
#include <optional>
#include <string>

#include "app/run/node_files.hpp"

namespace rankscope::app {

/// One node's part in the report of `run`. One node at a time has the duty to write it, at first that of rank 0. Since
/// a launcher may end a whole job as soon as one rank has died, the node of that rank writes it then.
class JobReport {
 public:
  /// `keep_alive` is called now and then while this node waits for others.
  JobReport(JudgingOptions options, const std::string& launch_name, Run run, std::function<void()> keep_alive);

  /// For the node of rank 0: puts the report on disk, marked incomplete.
  void open(const probes::Launch& launch);
  const Run& run() const { return run_; }

  void save(const Snapshot& node, NodeFiles::Tasks tasks, bool has_ended);

  /// After the first failure on this node has been saved.
  void report_failure(const Snapshot& node);

  /// For a node whose own ranks all wait. The first time that the whole job has stalled, it says so. True if the job is
  /// surely stuck.
  bool check_stall(const Snapshot& node);
  /// Tells the other nodes.
  void announce_end() const;
  void forget_stall() { has_said_stall_ = false; }

  /// After this node's last save.
  void conclude(const Snapshot& node);

 private:
  /// False if this node does not share the report's directory.
  bool join();
  const Judging& judging();
  bool take_on_summary() const;
  bool await_others(const Snapshot& node);
  Snapshot merged(const Snapshot& node) const;
  void write(Snapshot snapshot, bool prints);
  void say_once(const Result<>& outcome);

  JudgingOptions options_;
  NodeFiles files_;
  Run run_;
  std::function<void()> keep_alive_;
  std::optional<Judging> judging_;
  bool is_first_ = false;
  bool has_duty_ = false;
  bool has_joined_ = false;
  bool has_printed_ = false;
  bool has_said_stall_ = false;
  bool has_said_error_ = false;
};

/// If the snapshot is that of a `run` which did not end, replaces it by what its nodes last saved beside `report_file`.
void add_saved_nodes(Snapshot& snapshot, const std::string& report_file);

}  // namespace rankscope::app
