#include "probes/wrappers/steps.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "knowledge/interpreters.hpp"
#include "knowledge/variables.hpp"
#include "probes/elf/bytes.hpp"
#include "probes/elf/inspect.hpp"
#include "probes/elf/parallel.hpp"
#include "probes/elf/reach.hpp"
#include "probes/process/files.hpp"
#include "rankscope/names.hpp"

namespace rankscope::probes {
namespace {

using knowledge::Language;
using knowledge::Names;

const Names containers{"apptainer", "singularity", "shifter", "podman", "podman-hpc",
                       "docker",    "enroot",      "ch-run",  "sarus"};
/// They have a daemon start the program, or trace or emulate it themselves.
const Names out_of_reach{"srun", "mpirun", "mpiexec", "orterun", "prterun",  "jsrun",  "aprun",  "sbatch", "qsub",
                         "bsub", "ssh",    "sudo",    "gdb",     "cuda-gdb", "rocgdb", "strace", "ltrace", "valgrind"};
/// Beside the shells.
const Names wrappers{"numactl", "taskset",    "nice",    "ionice",  "chrt",      "time",  "timeout",    "stdbuf",
                     "nohup",   "setsid",     "setarch", "prlimit", "flock",     "xargs", "mpibind",    "conda",
                     "mamba",   "micromamba", "pixi",    "uv",      "rankscope", "spack", "hwloc-bind", "likwid-pin"};
/// They may link MPI or a GPU runtime, or be Python scripts, and only answer a question.
const Names tools{"nvidia-smi", "rocm-smi", "amd-smi",    "xpu-smi",    "rocminfo",     "clinfo",
                  "sycl-ls",    "lstopo",   "hwloc-calc", "hwloc-info", "hwloc-ls",     "lstopo-no-graphics",
                  "ompi_info",  "ucx_info", "fi_info",    "mpiname",    "mpichversion", "nvidia-cuda-mps-control",
                  "pip",        "venv"};

bool is_among(const Names& names, std::string_view path) {
  return std::ranges::count(names, knowledge::program_stem(path)) > 0;
}

bool is_python_or_julia(Language language) {
  return language == Language::python || language == Language::pypy || language == Language::julia;
}

Step classify_script(const elf::Script& script, bool is_last) {
  if (is_among(wrappers, script.name)) {
    return Step::wrapper;
  }
  if (is_last || elf::contains_any(script.code, {"mpi4py", "using MPI"})) {
    return Step::program;
  }
  if (script.name.empty() || is_among(tools, script.name)) {
    return Step::wrapper;
  }
  std::error_code missing;
  const std::string text =
      std::filesystem::is_regular_file(script.name, missing) ? read_file(script.name).value_or("") : "";
  return elf::contains_any(text, {"mpi4py", "torch", "jax", "cupy", "tensorflow", "using MPI", "using CUDA"})
             ? Step::program
             : Step::program_unless_captured;
}

/// A wrapper that is not known by name shows itself by having a program among its arguments.
bool is_given_a_program(const Execution& execution) {
  return std::ranges::any_of(execution.arguments, [&](const std::string& word) {
    const std::string path = find_program(word, execution.env);
    return ::access(path.c_str(), X_OK) == 0 &&
           (is_python_or_julia(knowledge::language_of(path)) || needs_mpi_or_gpu(path, execution.env));
  });
}

}  // namespace

Step classify(const Execution& execution, bool is_last) {
  const bool asks_version = execution.arguments == Words{"--version"};
  if (!asks_version && is_among(containers, execution.file)) {
    return Step::container;
  }
  const bool is_loader = is_last && file_name(execution.file).starts_with("ld-");
  if (!asks_version && (is_loader || is_among(out_of_reach, execution.file))) {
    return Step::out_of_reach;
  }
  const Language language = knowledge::language_of(execution.program);
  if (is_python_or_julia(language)) {
    const auto script_of = language == Language::julia ? elf::julia_script : elf::python_script;
    return classify_script(script_of(execution.arguments), is_last);
  }
  if (language == Language::shell || is_among(wrappers, execution.program) ||
      (!is_last && is_among(tools, execution.program))) {
    return Step::wrapper;
  }
  const bool is_program =
      needs_mpi_or_gpu(execution.program, execution.env) || (is_last && !is_given_a_program(execution));
  return is_program ? Step::program : Step::wrapper;
}

bool ends_in(const Words& words, const Execution& execution) {
  if (words.size() <= execution.arguments.size()) {
    return false;
  }
  const auto first = words.end() - std::ssize(execution.arguments);
  return file_name(first[-1]) == file_name(execution.program) &&
         std::equal(first, words.end(), execution.arguments.begin());
}

}  // namespace rankscope::probes
