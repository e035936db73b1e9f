#include "app/commands.hpp"

#include <algorithm>
#include <array>

#include "cli/command.hpp"

namespace rankscope::cli {
namespace {

Option json_option(const std::string& subject, std::optional<std::string>& file) {
  return {"--json", "FILE", "Write " + subject + " as JSON; with - as FILE, print it instead of the text", &file};
}

Option redact_option(bool& redact) {
  return {"--redact", "", "Replace host names, user names, paths and serial numbers", &redact};
}

Option topology_option(std::optional<std::string>& file) {
  return {"--topology", "XML", "Instead of this node, use one that was saved with `lstopo node.xml`", &file};
}

Option gpus_option(std::optional<std::string>& list) {
  return {"--gpus", "LIST", "Use only the GPUs at these PCI addresses", &list};
}

std::vector<Option> with_judging_options(std::vector<Option> own, app::JudgingOptions& options) {
  const std::vector<Option> common{
      json_option("the report", options.json),
      {"--html", "FILE", "Write the report as one self-contained web page", &options.html},
      {"--junit", "FILE", "Write the report as JUnit XML, for CI", &options.junit},
      {"--long", "", "Print every rank, finding and unchecked rule instead of a short summary", &options.long_text},
      redact_option(options.redact),
      {"--fail-on",
       "",
       "Exit with status 1 on a finding of this severity or worse (default: error)",
       &options.fail_on,
       {"error", "warning", "never"}},
      {"--ignore", "RULE", "Leave this rule out; repeat the option, or separate rules with commas", &options.ignore},
      {"--require", "RULE",
       "Fail unless this rule applies and could be checked. In place of a rule, gpu-aware demands a GPU-aware MPI, and "
       "ccl demands that NCCL or RCCL starts",
       &options.require},
      {"--accept", "JSON", "Do not fail on findings that this earlier report has too", &options.accept},
      {"--baseline", "JSON", "Compare hardware and speeds with this earlier report", &options.baseline},
      {"--site", "TOML", "Read ignored rules, thresholds and expected speeds from this file", &options.site},
  };
  own.insert(own.end(), common.begin(), common.end());
  return own;
}

std::vector<Option> with_selection_options(std::vector<Option> own, app::SelectionOptions& options) {
  own.push_back(
      {"--gpu-select", "POLICY",
       "Say how the program picks among the GPUs that it sees: local-rank (the local rank modulo their count; the "
       "default), local-rank-exact (no modulo; the default for PyTorch and JAX scripts), first, or one index for each "
       "local rank, such as 3,2,1,0",
       &options.gpu_select});
  own.push_back(
      {"--gpu-memory", "SIZE", "Check that each rank can get this much GPU memory, such as 40G", &options.gpu_memory});
  return own;
}

Option launcher_option(std::string& name) {
  Option option{"--launcher", "NAME", "Write the suggested line for this launcher (default: slurm)", &name};
  for (std::string_view names = spellings(Launcher()); !names.empty();) {
    option.choices.emplace_back(take_word(names));
  }
  return option;
}

Command check_command() {
  const auto options = std::make_shared<app::CheckOptions>();
  std::vector<Option> own{
      {"--run-wrappers", "", "Let the command's wrappers remove, rename and overwrite files", &options->run_wrappers},
      {"--app", "FILE", "Check this program instead of a command, so that no wrapper is run", &options->app},
      {"--level",
       "",
       "map only shows the placement, quick (the default) also tests transfers, and full adds more message sizes and "
       "corruption tests",
       &options->level,
       {"map", "quick", "full"}},
      {"--mpi", "FAMILY|FILE", "Test this MPI family or library instead of the program's or the launcher's",
       &options->mpi},
      {"--timeout", "SECONDS",
       "Give up on a stage after this long (default: 60, and 60 more for each doubling above 1,024 ranks). Mapping the "
       "ranks may take three times as long, and starting MPI behind wrappers twice",
       &options->timeout_seconds},
  };
  return {.name = "check",
          .summary = "Check the job that the command after -- would start, without running its program (the default)",
          .examples = {"srun -n8 -c16 --gpus-per-node=4 rankscope -- ./select_gpu.sh ./my_app input.dat",
                       "mpirun -n 4 rankscope -- python train.py --steps 100",
                       "mpirun -n 2 rankscope --require gpu-aware --json run.json"},
          .options = with_judging_options(with_selection_options(std::move(own), options->selection), options->judging),
          .run = [options] { return app::run_check(*options); },
          .rest = &options->command,
          .rest_needs_dashes = true,
          .needs_helpers = true};
}

Command run_command() {
  const auto options = std::make_shared<app::RunOptions>();
  std::vector<Option> all = with_judging_options(
      {{"--stall", "SECONDS", "Report a stall when no rank has moved for this long (default: 300)",
        &options->stall_seconds},
       {"--kill-after-stall", "", "End the job once it has stalled, so that it stops using its allocation",
        &options->kill_after_stall},
       {"--no-trace", "", "Read no stacks, only /proc, so that a debugger can attach", &options->no_trace}},
      options->judging);
  // The exit status is the command's. The option is kept in the report, for `rankscope report`.
  std::ranges::find(all, "--fail-on", &Option::name)->help =
      "Make `report` exit with status 1 on a finding of this severity or worse; `run` exits as the command does";
  return {.name = "run",
          .summary = "Run the command after --, and say where its time went and why it crashed, hung or crawled",
          .examples = {"srun -n8 -c32 rankscope run -- ./solver input.dat",
                       "mpirun -n 4 rankscope run --stall 120 --kill-after-stall -- python train.py",
                       "rankscope run -- torchrun --nproc-per-node 4 train.py"},
          .options = std::move(all),
          .run = [options] { return app::run_command(*options); },
          .rest = &options->command};
}

Command topology_command() {
  const auto options = std::make_shared<app::TopologyOptions>();
  return {.name = "topology",
          .summary = "Show the cores, NUMA domains, GPUs and NICs of this node or of a saved one",
          .examples = {"rankscope topology", "rankscope topology --topology node.xml --json -"},
          .options = {topology_option(options->topology), json_option("the topology", options->json)},
          .run = [options] { return app::run_topology(*options); }};
}

Command plan_command() {
  const auto options = std::make_shared<app::PlanOptions>();
  return {
      .name = "plan",
      .summary = "Work out the best placement of a node's ranks, and the launch line that gives it",
      .examples = {"rankscope plan --ranks-per-node 4",
                   "rankscope plan --topology node.xml --ranks-per-node 8 --nodes 16 --reserve 0,8 --launcher pals"},
      .options = {topology_option(options->topology),
                  {"--ranks-per-node", "N", "Place this many ranks on each node", &options->ranks_per_node, {}, true},
                  {"--nodes", "N", "Plan for this many nodes (default: 1)", &options->nodes},
                  launcher_option(options->launcher),
                  {"--app", "FILE", "Name this program in the suggested line", &options->app},
                  {"--cpus", "LIST", "Use only these CPUs", &options->cpus},
                  {"--reserve", "LIST", "Place no rank on the cores of these CPUs", &options->reserve},
                  gpus_option(options->gpus),
                  json_option("the placement, for `what-if`,", options->json)},
      .run = [options] { return app::run_plan(*options); }};
}

Command what_if_command() {
  const auto options = std::make_shared<app::WhatIfOptions>();
  std::vector<Option> own{
      {"--topology", "XML", "Use the node saved with `lstopo node.xml`", &options->topology, {}, true},
      {"--placement",
       "JSON",
       "Read each rank's CPUs, GPUs and variables from this file; - is standard input",
       &options->placement,
       {},
       true},
      launcher_option(options->launcher),
      {"--app", "FILE", "Name this program in suggested lines", &options->app}};
  return {.name = "what-if",
          .summary = "Judge a placement without an allocation",
          .examples = {"rankscope what-if --topology node.xml --placement ranks.json"},
          .options = with_judging_options(with_selection_options(std::move(own), options->selection), options->judging),
          .run = [options] { return app::run_what_if(*options); }};
}

Command exec_command() {
  const auto options = std::make_shared<app::ExecOptions>();
  return {
      .name = "exec",
      .summary = "Give this rank its closest GPU, then run the command",
      .examples = {"srun -n4 -c32 --cpu-bind=cores --gpu-bind=none rankscope exec -- ./app input.txt",
                   "mpirun -n 4 --bind-to none rankscope exec --bind -- ./app"},
      .options = {{"--bind", "", "Also move this rank to the cores that `plan` would give it", &options->bind},
                  {"--gpu-select", "POLICY",
                   "With --bind, hide no GPU, and move this rank beside the GPU that the program picks by this policy",
                   &options->gpu_select},
                  {"--ranks-per-node", "N", "Say how many ranks this node has, if the launcher does not",
                   &options->ranks_per_node},
                  {"--cpus", "LIST", "With --bind, share out these CPUs instead of those that the launcher gave",
                   &options->cpus},
                  gpus_option(options->gpus)},
      .run = [options] { return app::run_exec(*options); },
      .rest = &options->command};
}

Command libs_command() {
  const auto options = std::make_shared<app::LibsOptions>();
  return {.name = "libs",
          .summary = "Check libraries and device code, without running anything",
          .examples = {"rankscope libs ./app --gpu-arch sm_90", "rankscope libs ~/envs/train",
                       "rankscope libs --root rootfs /opt/app/bin/app --gpu-arch gfx90a --junit libs.xml"},
          .options = with_judging_options(
              {{.name = "FILE",
                .help = "Programs, libraries, or directories such as a Python environment",
                .target = &options->files,
                .required = true},
               {"--root", "DIR", "Look only inside this unpacked image", &options->root},
               {"--gpu-arch", "ARCH", "Judge for these GPUs instead of those present, such as sm_90,gfx90a",
                &options->gpu_arch},
               {"--cuda-driver", "VERSION", "Judge for a driver that supports this CUDA version, such as 12.4",
                &options->cuda_driver},
               {"--all", "", "Show ordinary system libraries too", &options->all}},
              options->judging),
          .run = [options] { return app::run_libs(*options); },
          .needs_helpers = true};
}

Command node_command() {
  const auto options = std::make_shared<app::NodeOptions>();
  return {
      .name = "node",
      .summary = "Validate this node's GPUs, drivers, links and fabric ports, without MPI or root",
      .examples = {"rankscope node", "rankscope node --level full --json good.json",
                   "rankscope node --baseline good.json --fail-on warning", "rankscope node --gres"},
      .options = with_judging_options(
          {{"--level",
            "",
            "passive (the default) only reads, and is safe beside jobs; full also copies data on every GPU. map and "
            "quick mean passive",
            &options->level,
            {"passive", "map", "quick", "full"}},
           {"--timeout", "SECONDS", "Give up on a driver after this long (default: 20)", &options->timeout_seconds},
           {"--gres", "", "Only print this node's lines for Slurm's gres.conf", &options->gres}},
          options->judging),
      .run = [options] { return app::run_node(*options); },
      .needs_helpers = true};
}

Command watch_command() {
  const auto options = std::make_shared<app::WatchOptions>();
  return {.name = "watch",
          .summary = "Judge a job that is already running, from outside",
          .examples = {"srun --jobid=4711 --overlap --ntasks-per-node=1 rankscope watch --job 4711 --trace",
                       "rankscope watch --pid 31337"},
          .options = with_judging_options(
              {{"--job", "ID",
                "Watch this Slurm job, job step or array task of your own, such as 4711, 4711.2 or 4711_3. Of several "
                "steps, take the one that holds GPUs, or else the busiest",
                &options->job},
               {"--pid", "PID", "Watch this process, such as an mpirun, and its descendants", &options->pid},
               {"--seconds", "SECONDS", "Sample for this long (default: 2)", &options->seconds},
               {"--trace", "", "Also read stacks, which stops each rank briefly", &options->trace},
               {"--timeout", "SECONDS", "Give up on a driver or the job after this long (default: 30)",
                &options->timeout_seconds}},
              options->judging),
          .run = [options] { return app::run_watch(*options); },
          .needs_helpers = true};
}

Command daemon_command() {
  const auto options = std::make_shared<app::DaemonOptions>();
  std::vector<Option> own{
      {"--listen", "HOST:PORT",
       "Serve on this address (default: 127.0.0.1:9746); 0.0.0.0 or [::] is every interface, and port 0 takes a free "
       "port",
       &options->listen},
      {"--interval", "SECONDS", "Wait this long between checks (default: 300)", &options->interval_seconds},
      {"--timeout", "SECONDS", "Give up on a driver or a job after this long (default: 30)", &options->timeout_seconds},
      {"--user", "NAME", "When started as root, run the HTTP server as this user (default: nobody)", &options->user},
      {"--show-owners", "", "Publish the user name of each job's owner", &options->show_owners}};
  // It writes no files and has no status to choose.
  constexpr std::array<std::string_view, 4> shared{"--ignore", "--accept", "--baseline", "--site"};
  std::ranges::copy_if(with_judging_options({}, options->judging), std::back_inserter(own),
                       [&](const Option& option) { return std::ranges::count(shared, option.name) > 0; });
  return {.name = "daemon",
          .summary = "Check this node and its jobs continuously, and serve metrics and reports",
          .examples = {"rankscope daemon", "rankscope daemon --listen 0.0.0.0:9746 --baseline good-node.json"},
          .options = std::move(own),
          .run = [options] { return app::run_daemon(*options); },
          .needs_helpers = true};
}

Command report_command() {
  const auto options = std::make_shared<app::ReportOptions>();
  return {
      .name = "report",
      .summary = "Judge a saved run again, and print or write its report",
      .examples = {"rankscope report rankscope-4711.0.json --long",
                   "rankscope report rankscope-4711.0.json --redact --html for-the-help-desk.html"},
      .options = with_judging_options(
          {{"JSON", "", "A saved report; - is standard input", &options->file},
           {"--fresh", "", "Forget the options and the site file by which the run was first judged", &options->fresh},
           {"--schema", "", "Print the JSON Schema of reports instead", &options->schema}},
          options->judging),
      .run = [options] { return app::run_report(*options); }};
}

Command diff_command() {
  const auto options = std::make_shared<app::DiffOptions>();
  return {.name = "diff",
          .summary = "Show what changed between two saved runs",
          .examples = {"rankscope diff good.json bad.json"},
          .options = {{"BEFORE", "", "The JSON report of the earlier, or good, run", &options->before, {}, true},
                      {"AFTER", "", "The JSON report of the later, or bad, run", &options->after, {}, true},
                      json_option("the changes", options->json),
                      {"--long", "", "Print every change, not the first few of each area", &options->long_text},
                      redact_option(options->redact),
                      {"--exit-code", "", "Exit with status 1 if anything changed", &options->exit_code}},
          .run = [options] { return app::run_diff(*options); }};
}

Command explain_command() {
  const auto options = std::make_shared<app::ExplainOptions>();
  return {.name = "explain",
          .summary = "Print the manual of a rule, or list the rules",
          .examples = {"rankscope explain", "rankscope explain gpu-remote"},
          .options = {{"RULE", "", "A rule's id, as a finding shows it", &options->rule},
                      {"--markdown", "", "Print Markdown; without a rule, the whole reference", &options->markdown}},
          .run = [options] { return app::run_explain(*options); }};
}

}  // namespace

std::vector<Command> commands() {
  return {check_command(),  run_command(),  topology_command(), plan_command(),  what_if_command(),
          exec_command(),   libs_command(), node_command(),     watch_command(), daemon_command(),
          report_command(), diff_command(), explain_command()};
}

}  // namespace rankscope::cli
