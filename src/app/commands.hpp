#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/judging.hpp"
#include "app/selection.hpp"

/// Each command's options, and the function that carries it out. A failure is bad usage or input.
namespace rankscope::app {

/// `--timeout` for the launch that this process is part of.
double default_timeout_seconds();

struct CheckOptions {
  std::vector<std::string> command;
  bool run_wrappers = false;
  std::optional<std::string> app;
  std::string level = "quick";
  std::optional<std::string> mpi;
  double timeout_seconds = default_timeout_seconds();
  SelectionOptions selection;
  JudgingOptions judging;
};
Result<Exit> run_check(const CheckOptions& options);

struct RunOptions {
  std::vector<std::string> command;
  double stall_seconds = 300;
  bool kill_after_stall = false;
  bool no_trace = false;
  JudgingOptions judging;
};
/// Unless it fails, it ends this process as the command ended.
Result<Exit> run_command(const RunOptions& options);

struct TopologyOptions {
  std::optional<std::string> topology;
  std::optional<std::string> json;
};
Result<Exit> run_topology(const TopologyOptions& options);

struct PlanOptions {
  std::optional<std::string> topology;
  int ranks_per_node = 0;
  int nodes = 1;
  std::string launcher = "slurm";
  std::string app = "./app";
  std::optional<std::string> cpus;
  std::optional<std::string> reserve;
  std::optional<std::string> gpus;
  std::optional<std::string> json;
};
Result<Exit> run_plan(const PlanOptions& options);

struct WhatIfOptions {
  std::string topology;
  std::string placement;
  std::string launcher = "slurm";
  std::string app;
  SelectionOptions selection;
  JudgingOptions judging;
};
Result<Exit> run_what_if(const WhatIfOptions& options);

struct ExecOptions {
  bool bind = false;
  std::optional<std::string> gpu_select;
  std::optional<int> ranks_per_node;
  std::optional<std::string> cpus;
  std::optional<std::string> gpus;
  std::vector<std::string> command;
};
Result<Exit> run_exec(ExecOptions& options);

struct LibsOptions {
  std::vector<std::string> files;
  std::optional<std::string> root;
  std::vector<std::string> gpu_arch;
  std::optional<std::string> cuda_driver;
  bool all = false;
  JudgingOptions judging;
};
Result<Exit> run_libs(const LibsOptions& options);

struct NodeOptions {
  std::string level = "passive";
  double timeout_seconds = 20;
  bool gres = false;
  JudgingOptions judging;
};
Result<Exit> run_node(const NodeOptions& options);

struct WatchOptions {
  std::optional<std::string> job;
  std::optional<int> pid;
  double seconds = 2;
  bool trace = false;
  double timeout_seconds = 30;
  JudgingOptions judging;
};
Result<Exit> run_watch(const WatchOptions& options);

struct DaemonOptions {
  std::string listen = "127.0.0.1:9746";
  std::optional<std::string> user;
  bool show_owners = false;
  double interval_seconds = 300;
  double timeout_seconds = 30;
  JudgingOptions judging;
};
Result<Exit> run_daemon(const DaemonOptions& options);

struct ReportOptions {
  std::optional<std::string> file;
  bool fresh = false;
  bool schema = false;
  JudgingOptions judging;
};
Result<Exit> run_report(const ReportOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  std::optional<std::string> json;
  bool long_text = false;
  bool redact = false;
  bool exit_code = false;
};
Result<Exit> run_diff(const DiffOptions& options);

struct ExplainOptions {
  std::optional<std::string> rule;
  bool markdown = false;
};
Result<Exit> run_explain(const ExplainOptions& options);

/// Bad usage that every rank of a job meets alike. Only each node's first rank says so.
Result<Exit> refuse_once_per_node(std::string cause);

/// Fails if the helper programs cannot be found: their silence would pass for a fault of the machine.
Result<> check_helpers();

/// "0.1.0".
std::string_view version_number();
std::string version_text();

}  // namespace rankscope::app
