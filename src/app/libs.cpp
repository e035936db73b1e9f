#include <fmt/format.h>

#include <algorithm>

#include "app/commands.hpp"
#include "app/judging.hpp"
#include "probes/elf/inspect.hpp"
#include "probes/elf/program_use.hpp"
#include "probes/gpu/survey.hpp"
#include "probes/health/ports.hpp"
#include "probes/process/self.hpp"
#include "probes/system/system.hpp"
#include "rankscope/text.hpp"
#include "reports/library_tree.hpp"
#include "rules/libraries/architecture.hpp"

namespace rankscope::app {
namespace {

constexpr double survey_seconds = 30;

Result<std::vector<std::string>> architectures_of(const LibsOptions& options) {
  std::vector<std::string> names;
  for (const std::string& list : options.gpu_arch) {
    for (const std::string_view word : list.empty() ? std::vector<std::string_view>{""} : split(list, ',')) {
      names.push_back(lower_case(trim(word)));
      if (!rules::libraries::parse_architecture(names.back())) {
        return failure(
            fmt::format("--gpu-arch: '{}' is no GPU architecture such as sm_90, gfx90a, gfx942:xnack- or pvc", word));
      }
    }
  }
  return names;
}

Result<> check_values(const LibsOptions& options) {
  const std::string version = options.cuda_driver.value_or("0.0");
  const std::vector<std::string_view> numbers = split(version, '.');
  const auto is_small = [](std::string_view number) { return parse_integer<unsigned>(number).value_or(100) < 100; };
  if (numbers.size() != 2 || !std::ranges::all_of(numbers, is_small)) {
    return failure(fmt::format(
        "--cuda-driver: '{}' is no CUDA version such as 12.4, which nvidia-smi prints at its top right", version));
  }
  return options.root == "" ? failure("--root: the directory's name is empty") : Result<>();
}

/// Starting a GPU runtime takes far longer than all the rest, so it is done only where a rule needs the answer.
Fact<System> gpus_present(const Libraries& libraries) {
  const auto concerns_gpus = [](const Library& library) {
    return !library.device_code.empty() || find_component(library, Role::cuda_runtime) != nullptr ||
           find_component(library, Role::gtl) != nullptr || find_component(library, Role::gromacs) != nullptr;
  };
  if (!libraries.gpu_architectures.empty() || std::ranges::none_of(libraries.objects, concerns_gpus)) {
    return Unknown{"this machine's GPUs were not looked at"};
  }
  probes::NodeGpus gpus = probes::merge_listings({probes::GpuSurvey().wait(probes::after(survey_seconds))});
  return System{.runtimes = std::move(gpus.runtimes), .devices = std::move(gpus.devices)};
}

/// If one of the files calls NCCL or RCCL, adds what that would meet on this machine.
void add_ccl_facts(const std::vector<std::string>& files, const std::string& root, NodeFacts& facts) {
  const Environment env = probes::capture_environment();
  for (const std::string& file : files) {
    if (std::optional<Ccl> ccl = probes::find_use({.program = file, .root = root}, env).ccl) {
      facts.node.ccls.push_back(std::move(*ccl));
    }
  }
  if (!facts.node.ccls.empty()) {
    facts.system = facts.system.value_or({});
    facts.system->rdma_devices = probes::probe_system().rdma_devices;
    facts.health = Health{.ports = probes::read_ports("")};
  }
}

}  // namespace

Result<Exit> run_libs(const LibsOptions& options) {
  const Result<std::vector<std::string>> architectures =
      check_values(options).and_then([&] { return architectures_of(options); });
  if (!architectures) {
    return failure(architectures.error());
  }
  JudgingOptions with_inputs = options.judging;
  for (const std::string& file : options.files) {
    with_inputs.inputs.insert(with_inputs.inputs.end(), {file, options.root.value_or(".") + '/' + file});
  }
  const Result<Judging> judging = Judging::prepare(with_inputs);
  if (!judging) {
    return failure(judging.error());
  }
  Result<Libraries> libraries =
      probes::inspect_libraries({options.files, options.root.value_or(""), probes::capture_environment()});
  if (!libraries) {
    return failure(libraries.error());
  }
  libraries->gpu_architectures = *architectures;
  libraries->cuda_driver_version = options.cuda_driver.value_or("");

  Run run = start_run(Origin::libs, options.judging);
  run.app = some_of(options.files, 1);
  NodeFacts facts{
      .node = {.host = probes::host_name()}, .system = gpus_present(*libraries), .libraries = std::move(*libraries)};
  add_ccl_facts(options.files, options.root.value_or(""), facts);
  return judging->conclude(make_snapshot(std::move(run), std::move(facts)), [&](const Report& report) {
    return reports::library_text(*report.snapshot.libraries.front(), options.all);
  });
}

}  // namespace rankscope::app
