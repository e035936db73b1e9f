#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "app/judging.hpp"
#include "probes/launcher/launcher.hpp"
#include "probes/process/deadline.hpp"

namespace rankscope::app {

/// A name on which all tasks of a launch agree, and that no other launch has.
std::string launch_name(const probes::Launch& launch, const Environment& environment);

/// How the nodes of a running job meet, since the application owns MPI: in a folder beside the report, where each keeps
/// one file. Other files there are marks, which one node sets for the others.
class NodeFiles {
 public:
  /// The tasks of one node, as its launcher counts them.
  struct Tasks {
    int first = 0;
    int count = 1;
  };

  explicit NodeFiles(std::string folder) : folder_(std::move(folder)) {}
  /// `keep_alive` is called now and then while this node waits for others.
  NodeFiles(const JudgingOptions& options, const std::string& launch_name, std::function<void()> keep_alive = [] {});

  std::string name() const;

  /// For the node of rank 0. It also clears what an earlier launch of the same name has left.
  Result<> announce(const std::string& content);
  /// What that node has announced. Nothing if it has not yet, or this node does not share its directory.
  std::optional<std::string> announcement() const;

  /// `node` is a snapshot of this node alone, or null if the job has no rank here.
  Result<> save(const Snapshot* node, Tasks tasks, bool has_ended);

  struct Progress {
    int ended_tasks = 0;
    int running_nodes = 0;
  };
  Progress progress() const;
  bool have_ended(int tasks) const { return progress().ended_tasks >= tasks; }

  /// Waits for what another node does in the folder. False if it has not happened in time.
  bool await(const std::function<bool()>& has_happened, probes::Deadline deadline) const;
  bool await_end(int tasks, probes::Deadline deadline) const;

  /// All nodes as they were last saved, and this one as `own` has it. Nothing if there is none.
  std::optional<Snapshot> merge(Run run, const Snapshot* own) const;

  /// True for the one node that was the first to set it.
  bool set_mark(std::string_view mark) const;
  bool has_mark(std::string_view mark) const;
  /// True for the one node that removed it.
  bool take_mark(std::string_view mark) const;

  /// Removes this node's file, and the folder if that leaves it empty.
  void withdraw();
  void remove_all() const;

 private:
  std::string path_of(std::string_view name) const;

  std::string folder_;
  std::function<void()> keep_alive_ = [] {};
  std::string own_file_;
};

}  // namespace rankscope::app
