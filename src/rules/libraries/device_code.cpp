// Whether the application holds code that these GPUs can run.
#include <fmt/format.h>

#include <algorithm>

#include "knowledge/remedy.hpp"
#include "rankscope/text.hpp"
#include "rules/libraries/fit.hpp"

namespace rankscope::rules::libraries {
namespace {

const knowledge::Names jit_switches{"CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT"};

std::string rebuild_advice(const Library& library, const Architecture& gpu) {
  const OffloadModel model = library.device_code.front().model;
  std::string flags = fmt::format("--offload-arch={}", gpu.name);
  if (gpu.vendor == Vendor::intel) {
    flags = "a SYCL or OpenMP compiler for Intel GPUs";
  } else if (model != OffloadModel::openmp && gpu.vendor == Vendor::nvidia) {
    flags = fmt::format(
        "nvcc -arch=sm_{0}, or add -gencode arch=compute_{0},code=sm_{0} (CMake: -DCMAKE_CUDA_ARCHITECTURES={0})",
        gpu.capability);
  } else if (model != OffloadModel::openmp) {
    flags = fmt::format("hipcc --offload-arch={0} (CMake: -DCMAKE_HIP_ARCHITECTURES={0})", gpu.name);
  }
  return fmt::format("{} {}",
                     library.use == Use::given ? "rebuild with" : "use a build of it for this GPU, or rebuild it with",
                     flags);
}

/// The setting that would put the GPU into the other XNACK mode, if the file has code for that one.
std::string xnack_setting(const Library& library, Architecture gpu) {
  const auto mode = std::ranges::find_if(gpu.features, [](const std::string& one) { return one.starts_with("xnack"); });
  if (mode == gpu.features.end()) {
    return {};
  }
  const bool was_on = mode->ends_with('+');
  mode->back() = was_on ? '-' : '+';
  return fit_of({}, library, gpu).native ? fmt::format("HSA_XNACK={}", was_on ? 0 : 1) : "";
}

/// Makes the file run as it is. Empty if no variable does.
std::string switch_advice(const Process& process, const Library& library, const Architecture& gpu, const Fit& fit) {
  const Environment& env = process.libraries.env;
  if (const std::string setting = xnack_setting(library, gpu); !setting.empty()) {
    return knowledge::Remedy{.set = {setting}}.words(env);
  }
  const Fit plain = fit_of({}, library, gpu);
  const bool gains = plain.native || (plain.jit != nullptr && fit.jit == nullptr);
  return gains ? knowledge::Remedy{.unset = jit_switches}.words(env) : "";
}

void report_misfit(const Process& process, Outcome& outcome, int load, const Architecture& gpu, const Fit& fit) {
  const Library& library = process.library(load);
  Draft& draft =
      process.finding(outcome, process.short_name(load) + " on " + gpu.name + (fit.jit != nullptr ? " by JIT" : ""));
  if (draft.has_help()) {
    return;
  }
  if (fit.jit != nullptr) {
    draft.severity(Severity::warning)
        .say(fmt::format("{} runs on {} only after the driver has compiled its PTX, which delays the start",
                         library.name, gpu.name));
  } else {
    draft.say(fmt::format("{} has no device code that runs on {}{}{}", library.name, gpu.name,
                          gpu.features.empty() ? "" : ":", join(gpu.features, ":")));
  }
  std::vector<std::string> targets;
  std::ranges::transform(library.device_code, std::back_inserter(targets), &DeviceCode::target);
  const std::string setting = switch_advice(process, library, gpu, fit);
  draft.note(fmt::format("{} holds code for {}", library.real_path, some_of(targets, 24)))
      .note(process.closure.loads[load].parent ? process.chain(load) : "")
      .note(setting.empty() && !xnack_setting(library, gpu).empty()
                ? "HSA_XNACK asks for the mode that the code needs, but this GPU or its kernel driver keeps the other"
                : "")
      .help((setting.empty() ? "" : setting + ", which needs no rebuild; or ") + rebuild_advice(library, gpu));
  for (const std::string_view variable : jit_switches) {
    if (gpu.vendor == Vendor::nvidia && process.is_set(variable)) {
      draft.note(fmt::format("{} is set", variable));
    }
  }
}

/// Whether code for another vendor is a fault: nothing in the process is for this GPU's vendor, and the node has no
/// other GPU that it is meant for.
bool is_for_other_vendor(const Process& process, const Architecture& gpu, const std::vector<Architecture>& gpus) {
  const std::vector<Architecture> choices = process.libraries.gpu_architectures.empty() ? gpus : std::vector{gpu};
  for (int load = 0; load < process.size(); ++load) {
    const auto served = [&](const Architecture& choice) {
      return fit_of(process.libraries.env, process.library(load), choice).same_vendor;
    };
    if (has_own_kernels(process.library(load)) && std::ranges::any_of(choices, served)) {
      return false;
    }
  }
  return true;
}

void check_fit(const Process& process, Outcome& outcome, int load, const std::vector<Architecture>& gpus) {
  const Library& library = process.library(load);
  for (const Architecture& gpu : gpus) {
    const Fit fit = fit_of(process.libraries.env, library, gpu);
    if (fit.native) {
      continue;
    }
    if (fit.unknown && fit.jit == nullptr) {
      outcome.not_checked(fmt::format("the targets of the device code in {} cannot be read", library.name),
                          process.nodes);
    } else if (fit.same_vendor || (has_own_kernels(library) && is_for_other_vendor(process, gpu, gpus))) {
      report_misfit(process, outcome, load, gpu, fit);
    }
  }
}

void check_architectures(const Process& process, Outcome& outcome) {
  const std::vector<Architecture> gpus = process.gpus();
  for (int load = 0; load < process.size(); ++load) {
    if (outcome.applies(has_own_kernels(process.library(load)))) {
      outcome.examined();
      need_gpus(process, outcome);
    }
    check_fit(process, outcome, load, gpus);
  }
}

void check_offload(const Process& process, Outcome& outcome) {
  const Parts runtimes = process.parts(Role::offload);
  // The runtime on its own, or with a plug-in of its own, is no application.
  if (!outcome.applies(!runtimes.empty() && process.closure.kind != ClosureKind::plugin &&
                       !process.short_name(0).starts_with("libomptarget"))) {
    return;
  }
  for (int load = 0; load < process.size(); ++load) {
    if (has_own_kernels(process.library(load))) {
      return outcome.examined();
    }
  }
  const std::string policy = lower_case(trim(lookup(process.libraries.env, "OMP_TARGET_OFFLOAD").value_or("")));
  if (!outcome.applies(policy != "mandatory") || !process.libraries.unreadable.empty()) {
    return;
  }
  const std::vector<Architecture> gpus = process.gpus();
  process.finding(outcome, process.short_name(0))
      .say(fmt::format("{} uses OpenMP offload but holds no device code, so it would run on the CPU",
                       process.closure.name))
      .example(process.describe(runtimes.front()))
      .help(
          fmt::format("compile and link with --offload-arch={} (GCC: -foffload=), and set OMP_TARGET_OFFLOAD=mandatory",
                      gpus.empty() ? "ARCH" : gpus.front().name));
}

}  // namespace

Rules device_code_rules() {
  return {
      {.id = "lib-gpu-arch",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::libs, Origin::watch},
       .summary = "device code was not compiled for this GPU",
       .fires =
           "The program or one of its libraries holds CUDA, HIP or OpenMP device code, and none of that file's code "
           "runs on the node's GPUs, or on those that `--gpu-arch` names. NVIDIA's machine code, such as `sm_80`, runs "
           "on GPUs of the same major version and the same or a later minor version. PTX, such as `compute_80`, runs "
           "on that GPU and all later ones. The suffix `a` restricts code to exactly one architecture, and `f` to one "
           "major version. AMD's code needs the same processor, and `xnack` and `sramecc` must agree where both sides "
           "state them. If only PTX suits, the finding is a warning, because the driver must compile it first.",
       .silent = "Some of the file's code suits the GPU, even if other parts were compiled for another. A generic AMD "
                 "target, such as `gfx11-generic`, suits its whole family. The targets of SYCL, SPIR-V, LTO code and "
                 "GCC's offload images cannot be read, so the rule is then not checked. The PTX in `libcufile` is "
                 "ignored, since few programs run it. The rule does not apply to a build without device code, so "
                 "`--require lib-gpu-arch` fails there.",
       .fix = "Rebuild that file with the flag in the finding: `-arch=sm_90` for nvcc, `--offload-arch=gfx90a` for HIP "
              "and OpenMP. Several architectures can be given at once. If `HSA_XNACK`, `CUDA_DISABLE_PTX_JIT` or "
              "`CUDA_FORCE_PTX_JIT` is all that is in the way, the finding says how to change it.",
       .check = each_process<check_architectures>},
      {.id = "lib-no-device-code",
       .severity = Severity::warning,
       .origins = {Origin::check, Origin::libs},
       .summary = "an OpenMP offload program would run on the CPU",
       .fires = "The program links LLVM's OpenMP offload runtime, or has target regions that GCC compiled, but none of "
                "its files holds device code. OpenMP then runs the target regions on the CPU, without a warning.",
       .silent = "`OMP_TARGET_OFFLOAD=mandatory` is set, which makes the runtime stop instead.",
       .fix =
           "Give `--offload-arch=ARCH` (Clang) or `-foffload=` (GCC) both when compiling and when linking. On a Cray, "
           "load the GPU's `craype-accel-*` module first.",
       .check = each_process<check_offload>},
  };
}

}  // namespace rankscope::rules::libraries
