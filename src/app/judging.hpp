#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "app/exit.hpp"
#include "rankscope/report.hpp"
#include "rankscope/result.hpp"

/// What every command that judges has in common: its options, its outputs and its exit status.
namespace rankscope::app {

struct JudgingOptions {
  std::optional<std::string> json;
  std::optional<std::string> html;
  std::optional<std::string> junit;
  std::optional<std::string> fail_on;
  std::vector<std::string> ignore;
  std::vector<std::string> require;
  std::optional<std::string> accept;
  std::optional<std::string> baseline;
  std::optional<std::string> site;
  std::string directory;  ///< for reports that are not named; empty for the working directory
  bool redact = false;
  bool long_text = false;
  std::vector<std::string> inputs;  ///< the command's own, which no output may replace
};

JudgingOptions without_outputs(JudgingOptions options);

/// Adds to the inputs whatever file the words of a command line may name, as seen from the working directory: each
/// word, and its parts, as in `--in=a.dat,b.dat` or a script for `sh -c`.
void add_inputs(JudgingOptions& options, const std::vector<std::string>& words);

class Judging {
 public:
  /// Reads the site file and any earlier report, and refuses unknown rules and unwritable outputs. Call it before
  /// probing.
  static Result<Judging> prepare(const JudgingOptions& options);

  /// The same for a saved run, starting from the policy that it was judged by. The reader's own site file, which
  /// describes another machine, plays no part unless `--site` names it.
  static Result<Judging> resume(const JudgingOptions& options, const std::string& input, Policy saved);

  /// Text of a command's own, such as a library tree, which is printed before the summary.
  using Preface = std::function<std::string(const Report&)>;

  /// Judges, writes the files, prints the text, and gives the exit status.
  Result<Exit> conclude(Snapshot snapshot, const Preface& preface = {}) const;

  /// Judges and writes the files only: a report ahead of a risky stage.
  Result<> save(Snapshot snapshot) const;

  /// Only judges, after redacting if that was asked for.
  Report report_of(Snapshot snapshot) const;

  const Policy& policy() const { return policy_; }

 private:
  static Result<Judging> build(const JudgingOptions& options, const std::optional<std::string>& input, Policy policy);

  JudgingOptions options_;
  Policy policy_;
};

/// A run that starts now, with what the options require.
Run start_run(Origin origin, const JudgingOptions& options);

}  // namespace rankscope::app
