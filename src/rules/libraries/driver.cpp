// Whether the GPU driver is new enough for the application.
#include <fmt/format.h>

#include <algorithm>

#include "rules/libraries/fit.hpp"

namespace rankscope::rules::libraries {
namespace {

/// The newest CUDA version that the driver which the application would open supports; empty if that is not known.
std::string cuda_driver_version(const Process& process) {
  for (const RuntimeTrial& trial : process.libraries.trials) {
    if (trial.vendor == Vendor::nvidia && !trial.driver_version.empty()) {
      return trial.driver_version;
    }
  }
  const Runtime* const driver = process.runtime(Vendor::nvidia);
  const bool ready = driver != nullptr && driver->state == RuntimeState::ready;
  return process.libraries.cuda_driver_version.empty() && ready ? driver->version
                                                                : process.libraries.cuda_driver_version;
}

/// `driver` is its CUDA version; empty for AMD's.
void report_old_driver(const Process& process, Outcome& outcome, const std::string& driver, const std::string& cause,
                       std::string message, std::string evidence) {
  process.finding(outcome, cause)
      .say(std::move(message))
      .example(std::move(evidence))
      .help(driver.empty() ? "rebuild with a toolkit that the driver supports, or ask for a newer driver"
                           : fmt::format("rebuild for this GPU with CUDA {} or earlier, or ask for a newer driver or a "
                                         "cuda-compat package",
                                         driver));
}

/// True if a runtime is too new, which says all that its PTX could add.
bool check_cuda_runtimes(const Process& process, Outcome& outcome, const std::string& driver) {
  bool too_new = false;
  for (const Part& runtime : process.parts(Role::cuda_runtime)) {
    const auto trial = std::ranges::find(process.libraries.trials, runtime.library->real_path, &RuntimeTrial::library);
    const bool started = trial != process.libraries.trials.end() && trial->status.value_or(1) == 0;
    const int major = release_of(runtime.component->version).first;
    if (major == 0 && !started) {
      outcome.not_checked(fmt::format("{} does not state its CUDA version", runtime.library->name), process.nodes);
    } else if (!started && major > release_of(driver).first) {
      too_new = true;
      report_old_driver(
          process, outcome, driver, fmt::format("CUDA {}", major),
          fmt::format("the application needs CUDA {}, but the driver supports only CUDA {}", major, driver),
          process.describe(runtime));
    }
  }
  return too_new;
}

bool has_ptx_after(const Process& process, const std::string& driver) {
  return std::ranges::any_of(process.closure.loads, [&](const Load& load) {
    return std::ranges::any_of(process.libraries.objects[load.object].device_code, [&](const DeviceCode& code) {
      return release_of(code.needs_cuda) > release_of(driver);
    });
  });
}

void check_ptx(const Process& process, Outcome& outcome, const std::string& driver) {
  if (has_ptx_after(process, driver)) {
    need_gpus(process, outcome);
  }
  for (const Architecture& gpu : process.gpus()) {
    for (int load = 0; load < process.size(); ++load) {
      const Fit fit = fit_of(process.libraries.env, process.library(load), gpu);
      if (!fit.native && fit.jit != nullptr && release_of(fit.jit->needs_cuda) > release_of(driver)) {
        report_old_driver(
            process, outcome, driver, "PTX of " + process.short_name(load),
            fmt::format("{} has only PTX for {}, and the driver (CUDA {}) is too old to compile it",
                        process.library(load).name, gpu.name, driver),
            fmt::format("its {} needs CUDA {}: {}", fit.jit->target, fit.jit->needs_cuda, process.chain(load)));
      }
    }
  }
}

/// True if it has found a runtime too new.
bool check_cuda(const Process& process, Outcome& outcome, const std::string& driver) {
  const std::optional<int>& opened = process.closure.cuda_driver;
  if (process.libraries.trials.empty() && opened &&
      process.libraries.objects[*opened].real_path.find("compat/") != std::string::npos) {
    outcome.not_checked("the application brings a forward-compatibility package, which only `check` tries",
                        process.nodes);
  } else if (driver.empty()) {
    outcome.not_checked(process.runs_here() ? "no CUDA driver answered"
                                            : "the CUDA driver's version is not known; give it with --cuda-driver",
                        process.nodes);
  } else if (check_cuda_runtimes(process, outcome, driver)) {
    return true;
  } else {
    check_ptx(process, outcome, driver);
  }
  return false;
}

void check_driver(const Process& process, Outcome& outcome) {
  const bool uses_cuda = !process.parts(Role::cuda_runtime).empty() || has_ptx_after(process, "0");
  const bool uses_hip = !process.parts(Role::hip_runtime).empty();
  const std::string driver = cuda_driver_version(process);
  if (!outcome.applies(uses_cuda || uses_hip) || (uses_cuda && check_cuda(process, outcome, driver))) {
    return;
  }
  outcome.examined();
  const auto hip_answered = [](const RuntimeTrial& trial) { return trial.vendor == Vendor::amd && trial.status; };
  if (uses_hip && std::ranges::none_of(process.libraries.trials, hip_answered)) {
    outcome.not_checked("only a HIP runtime that `check` has started can tell whether it accepts the driver",
                        process.nodes);
  }
  for (const RuntimeTrial& trial : process.libraries.trials) {
    // The CUDA runtime gives this answer also where there is no driver at all.
    const bool has_driver = trial.vendor == Vendor::amd || !driver.empty();
    if (has_driver && trial.status.value_or(0) == status_insufficient_driver) {
      report_old_driver(process, outcome, trial.vendor == Vendor::nvidia ? driver : "", trial.library,
                        fmt::format("{} refuses the driver as too old", trial.library), trial.detail);
    }
  }
}

}  // namespace

Rules driver_rules() {
  return {
      {.id = "driver-too-old",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::libs},
       .summary = "the GPU driver is older than the application needs",
       .fires = "The application's CUDA runtime has a newer major version than the driver supports. The rule also "
                "fires if the only code for the GPU is PTX from a toolkit that is newer than the driver, or if the "
                "application's CUDA or HIP runtime refuses the driver when `check` starts it.",
       .silent = "Only the minor CUDA version is newer and there is machine code for the GPU, or a "
                 "forward-compatibility package bridges the gap. `libs` starts no runtime, so it cannot judge HIP or "
                 "such a package. On a machine without a GPU, give it the driver's CUDA version with `--cuda-driver`.",
       .fix = "Rebuild with an older toolkit and for exactly this GPU, put a `cuda-compat` package first on "
              "`LD_LIBRARY_PATH`, or ask for a newer driver.",
       .check = each_process<check_driver>},
  };
}

}  // namespace rankscope::rules::libraries
