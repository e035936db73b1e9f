// What the application's own runtimes answered when they were started.
#include <fmt/format.h>

#include <algorithm>

#include "rules/libraries/fit.hpp"

namespace rankscope::rules::libraries {
namespace {

/// A node's first rank starts the runtimes, under its own visibility mask.
bool first_rank_sees_no_gpu(const Snapshot& snapshot, int node) {
  const Fact<Layout>& layout = snapshot.layouts.at(snapshot.nodes.at(node).layout);
  return layout && !layout->ranks.empty() && layout->ranks.front().visible && layout->ranks.front().visible->empty();
}

bool starts_elsewhere(const Snapshot& snapshot, const RuntimeTrial& failed) {
  const auto started = [&](const RuntimeTrial& trial) {
    return trial.library == failed.library && trial.status.value_or(-1) == 0;
  };
  return std::ranges::any_of(snapshot.libraries, [&](const Fact<Libraries>& libraries) {
    return libraries && std::ranges::any_of(libraries->trials, started);
  });
}

/// Whether the nodes are known to have no GPU of this vendor.
bool lacks_gpus(const Process& process, Vendor vendor) {
  const Runtime* const own = process.runtime(vendor);
  return process.system &&
         (own == nullptr || own->state == RuntimeState::absent || own->state == RuntimeState::no_device);
}

void report_trial(const Process& process, Outcome& outcome, const RuntimeTrial& trial, int node,
                  const Runtime* working) {
  Draft& draft = outcome.finding(trial.library);
  if (!draft.has_help()) {
    draft
        .say(fmt::format("the application's {} does not start, although {}", trial.library,
                         working != nullptr ? "the node's GPUs work" : "it does for other ranks"))
        .note(trial.status ? trial.detail : trial.status.reason())
        .note(working != nullptr ? working->library + " starts and finds them" : "")
        .help(working != nullptr ? "use the site's GPU toolkit in place of the copy that the application brings, or "
                                   "one made for this driver"
                                 : "compare this host's driver and its copy of the library with the others'; "
                                   "`rankscope node` checks its GPUs");
  }
  draft.on(node, process.local_ranks);
}

void check_failed_trial(const Process& process, Outcome& outcome, const RuntimeTrial& trial) {
  const int status = trial.status.value_or(-1);
  const std::string answer =
      "the application's runtime did not start: " + (trial.status ? trial.detail : trial.status.reason());
  const Runtime* const own = process.runtime(trial.vendor);
  const Runtime* const working = own != nullptr && own->state == RuntimeState::ready ? own : nullptr;
  const bool elsewhere = starts_elsewhere(process.snapshot, trial);
  if (!outcome.applies(elsewhere || !lacks_gpus(process, trial.vendor))) {
    return;
  }
  const bool blames_driver = status == status_insufficient_driver || status == status_stub_library;
  if (blames_driver || (working == nullptr && (!elsewhere || status == status_no_device))) {
    return outcome.not_checked(answer, process.nodes);
  }
  for (const int node : process.nodes) {
    if (working != nullptr && first_rank_sees_no_gpu(process.snapshot, node)) {
      outcome.not_checked("the rank that started the application's runtime sees no GPU", node);
    } else {
      report_trial(process, outcome, trial, node, working);
    }
  }
}

/// A runtime that is linked in cannot be started apart from its file. Beside a shared one, it is a library's own.
void check_all_started(const Process& process, Outcome& outcome, Role role, Vendor vendor) {
  const Parts parts = process.parts(role);
  const bool all_built_in = std::ranges::all_of(parts, [](const Part& part) { return part.component->built_in; });
  if (!outcome.applies(!parts.empty() && !lacks_gpus(process, vendor))) {
    return;
  }
  outcome.examined();
  for (const Part& part : parts) {
    if (all_built_in) {
      outcome.not_checked("a GPU runtime that is linked into the application cannot be started alone", process.nodes);
    } else if (!part.component->built_in &&
               std::ranges::count(process.libraries.trials, part.library->real_path, &RuntimeTrial::library) == 0) {
      outcome.not_checked(part.library->name + " was not started", process.nodes);
    }
  }
}

void check_trials(const Process& process, Outcome& outcome) {
  for (const RuntimeTrial& trial : process.libraries.trials) {
    if (trial.status.value_or(-1) != 0) {
      check_failed_trial(process, outcome, trial);
    }
  }
  check_all_started(process, outcome, Role::cuda_runtime, Vendor::nvidia);
  check_all_started(process, outcome, Role::hip_runtime, Vendor::amd);
}

void check_opencl_devices(const Process& process, Outcome& outcome) {
  const Library* const loader = opencl_loader(process.libraries, process.closure);
  if (!outcome.applies(loader != nullptr) || !outcome.known(process.libraries.opencl, process.nodes)) {
    return;
  }
  outcome.examined();
  const std::vector<OpenClPlatform>& platforms = *process.libraries.opencl;
  if (std::ranges::any_of(platforms, [](const OpenClPlatform& platform) { return !platform.devices.empty(); })) {
    return;
  }
  Draft& draft =
      process.finding(outcome, process.short_name(0))
          .say(fmt::format("{} uses OpenCL, but no platform offers a device", process.closure.name))
          .note(platforms.empty() ? loader->real_path + " finds no platform" : "")
          .help("ask for a GPU, and see that its vendor's .icd file is in /etc/OpenCL/vendors or in $OCL_ICD_VENDORS");
  for (const OpenClPlatform& platform : platforms) {
    draft.note(fmt::format("the platform {} has no device", platform.name));
  }
}

/// The devices that OpenCL listed, or else those that the architectures imply.
std::vector<OpenClDevice> opencl_devices(const Process& process) {
  std::vector<OpenClDevice> devices;
  if (process.libraries.opencl) {
    for (const OpenClPlatform& platform : *process.libraries.opencl) {
      devices.insert(devices.end(), platform.devices.begin(), platform.devices.end());
    }
    return devices;
  }
  for (const Architecture& gpu : process.gpus()) {
    const bool rdna = gpu.name.starts_with("gfx1");
    devices.push_back({gpu.name, true, gpu.vendor, rdna ? 32 : 64, gpu.capability / 10});
  }
  return devices;
}

/// A SYCL, CUDA or HIP build may load OpenCL too, through its runtime or a maths library.
bool is_opencl_gromacs(const Process& process) {
  const Parts parts = process.parts(Role::gromacs);
  const auto has_kernels = [](const Part& part) { return !part.library->device_code.empty(); };
  return !parts.empty() && std::ranges::none_of(parts, has_kernels) && process.parts(Role::sycl).empty() &&
         opencl_loader(process.libraries, process.closure) != nullptr;
}

void check_gromacs(const Process& process, Outcome& outcome) {
  constexpr int volta = 7;
  if (!outcome.applies(is_opencl_gromacs(process))) {
    return;
  }
  const std::vector<OpenClDevice> devices = opencl_devices(process);
  if (!process.libraries.opencl) {
    need_gpus(process, outcome);
  }
  outcome.applies(!devices.empty());
  for (const OpenClDevice& device : devices) {
    outcome.examined();
    const bool nvidia = device.vendor == Vendor::nvidia && device.compute_capability_major >= volta;
    const bool amd = device.vendor == Vendor::amd && device.wavefront_width == 32 &&
                     !process.libraries.env.contains("GMX_OCL_FORCE_AMD_WAVEFRONT64");
    if (nvidia || amd) {
      process.finding(outcome, device.name)
          .say(fmt::format("the OpenCL build of GROMACS does not support {}", device.name))
          .note(nvidia ? "its kernels do not support NVIDIA GPUs from Volta on"
                       : "its kernels need 64-wide wavefronts, and this GPU's are 32 wide")
          .help(nvidia ? "use a build with -DGMX_GPU=CUDA"
                       : "use a build with -DGMX_GPU=SYCL or HIP, or try GMX_OCL_FORCE_AMD_WAVEFRONT64=1");
    }
  }
}

}  // namespace

Rules runtimes_rules() {
  return {
      {.id = "lib-runtime-fails",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "the application's own GPU runtime does not start",
       .fires = "`check` starts the CUDA or HIP runtime that the application would load, in a child process. The rule "
                "fires if that runtime crashes, hangs, returns an error or finds no device on a node where the "
                "system's runtime finds GPUs. It also fires if the runtime crashes, hangs or returns an error for some "
                "ranks and starts for others.",
       .silent = "The node has no working GPU of that vendor, or `driver-too-old` or `lib-stub-driver` names the "
                 "cause. A runtime that is linked statically cannot be started, so the rule is then not checked.",
       .fix = "Use the site's toolkit in place of the copy in the application's rpath, environment or image.",
       .check = each_process<check_trials>},
      {.id = "opencl-no-device",
       .severity = Severity::error,
       .origins = {Origin::check},
       .summary = "the application links OpenCL and no platform offers a device",
       .fires = "The application's OpenCL loader finds no platform, or only platforms without a device.",
       .silent = "A platform offers a device, even if that is only a CPU. The rule does not apply where only hwloc or "
                 "FFmpeg links OpenCL. `libs` lists the installed platforms, but does not start or judge them.",
       .fix = "Ask the scheduler for a GPU. Install the vendor's OpenCL driver, or make its `.icd` file visible in "
              "`/etc/OpenCL/vendors` or through `OCL_ICD_VENDORS`; containers and conda environments often lack it.",
       .check = each_process<check_opencl_devices>},
      {.id = "opencl-device-unsupported",
       .severity = Severity::warning,
       .origins = {Origin::check, Origin::libs},
       .summary = "GROMACS's OpenCL build cannot use this GPU",
       .fires = "The application is an OpenCL build of GROMACS, whose kernels do not support the GPU. That holds for "
                "NVIDIA GPUs from Volta on, and for AMD GPUs with 32-wide wavefronts (RDNA).",
       .silent =
           "GROMACS is built for CUDA, HIP or SYCL, or the GPU is AMD's and `GMX_OCL_FORCE_AMD_WAVEFRONT64` is set.",
       .fix = "Use a CUDA build on NVIDIA GPUs, and a SYCL or HIP build on AMD's.",
       .check = each_process<check_gromacs>},
  };
}

}  // namespace rankscope::rules::libraries
