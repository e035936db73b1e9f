// Whether the application loads one MPI, the tested one, and what that needs for GPUs.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "knowledge/mpis.hpp"
#include "knowledge/vendors.hpp"
#include "rankscope/names.hpp"
#include "rules/libraries/process.hpp"

namespace rankscope::rules::libraries {
namespace {

constexpr std::string_view standard_abi_prefix = "libmpi_abi";

/// Leaves out a library that only passes calls on to another, as one for the standard ABI may.
Parts mpi_implementations(const Process& process) {
  Parts parts = process.parts(Role::mpi);
  const bool several = parts.size() > 1;
  std::erase_if(parts, [&](const Part& part) {
    const bool thin =
        part.component->family == MpiFamily::other || process.short_name(part.load).starts_with(standard_abi_prefix);
    const auto is_mpi = [&](int need) { return find_component(process.library(need), Role::mpi) != nullptr; };
    return thin && (process.closure.kind == ClosureKind::live
                        ? several
                        : std::ranges::any_of(process.closure.loads[part.load].needs, is_mpi));
  });
  return parts;
}

/// The first MPI gets all calls, so the file that asks for the second is the odd one.
std::string same_mpi_advice(const Process& process, const Parts& parts) {
  const int requester = process.closure.loads[parts[1].load].parent.value_or(0);
  if (requester == 0) {
    return "build the application and every library that uses MPI with the same MPI's compiler wrapper";
  }
  return fmt::format("{} brings {}: use a build of it for {}, or build it with that MPI's compiler wrapper",
                     process.short_name(requester), product_name(*parts[1].component),
                     product_name(*parts[0].component));
}

void check_two_mpis(const Process& process, Outcome& outcome) {
  const Parts parts = mpi_implementations(process);
  if (!outcome.applies(!parts.empty())) {
    return;
  }
  outcome.examined();
  if (parts.size() > 1) {
    report_mix(process, outcome, parts, fmt::format("{} MPI libraries", parts.size()))
        .help(same_mpi_advice(process, parts));
  }
}

void check_tested_mpi(const Process& process, Outcome& outcome) {
  const Parts parts = process.parts(Role::mpi);
  if (!outcome.applies(!parts.empty()) || !outcome.known(process.snapshot.mpi, process.nodes)) {
    return;
  }
  outcome.examined();
  const Mpi& tested = *process.snapshot.mpi;
  if (std::ranges::any_of(parts, [&](const Part& part) { return part.library->real_path == tested.library; })) {
    return;
  }
  process.finding(outcome, process.short_name(parts.front().load) + " is not " + tested.worker)
      .say("the application's MPI is not the one that was tested, so the MPI results may not hold for it")
      .example("the application loads " + process.describe(parts.front()))
      .note(fmt::format("the tested MPI is {} {} ({})", name_of(tested.family), tested.version, tested.library))
      .help(tested.not_borrowed.empty() ? "name the application and leave out --mpi, so that its own MPI is tested"
                                        : "its own could not be loaded: " + tested.not_borrowed);
}

/// The vendors whose GPUs the application will use: those present, or else those of its runtimes.
std::set<Vendor> vendors_in_use(const Process& process) {
  std::set<Vendor> vendors;
  for (const Architecture& gpu : process.gpus()) {
    vendors.insert(gpu.vendor);
  }
  if (vendors.empty()) {
    for (const auto& [role, vendor] :
         {std::pair{Role::cuda_runtime, Vendor::nvidia}, {Role::hip_runtime, Vendor::amd}}) {
      if (!process.parts(role).empty()) {
        vendors.insert(vendor);
      }
    }
  }
  return vendors;
}

std::string gtl_advice(const std::set<Vendor>& vendors) {
  if (vendors.size() != 1) {
    return "link again with the GPU's craype-accel-* module loaded, or preload libmpi_gtl_cuda.so (NVIDIA) or "
           "libmpi_gtl_hsa.so (AMD)";
  }
  return fmt::format(
      "link again with the GPU's craype-accel-* module loaded or with -l{0}, or set "
      "LD_PRELOAD=$CRAY_MPICH_ROOTDIR/gtl/lib/lib{0}.so",
      knowledge::row_of(*vendors.begin()).gtl.substr(3));
}

/// That is left to lib-not-found.
bool links_missing_gtl(const Process& process) {
  return std::ranges::any_of(process.closure.loads, [&](const Load& load) {
    const Library& library = process.libraries.objects[load.object];
    return !library.path && load.source != Source::preload &&
           std::ranges::any_of(knowledge::vendors(),
                               [&](const auto& vendor) { return file_name(library.name).starts_with(vendor.gtl); });
  });
}

void check_gtl(const Process& process, Outcome& outcome) {
  const Parts mpis = process.parts(Role::mpi);
  const auto cray =
      std::ranges::find_if(mpis, [](const Part& part) { return knowledge::needs_gtl(part.component->family); });
  const std::string_view gtl_switch =
      cray == mpis.end() ? "" : knowledge::row_of(*cray->component->family).gpu.switches.front().name;
  if (!outcome.applies(process.is_set(gtl_switch) && process.closure.kind != ClosureKind::plugin)) {
    return;
  }
  outcome.examined();
  const std::set<Vendor> vendors = vendors_in_use(process);
  const Parts linked = process.parts(Role::gtl);
  const auto fits = [&](const Part& gtl) {
    return vendors.empty() ||
           std::ranges::any_of(gtl.component->gpus, [&](Vendor vendor) { return vendors.contains(vendor); });
  };
  if (!linked.empty() && process.libraries.gpu_architectures.empty()) {
    outcome.known(process.system, process.nodes);
  }
  if (links_missing_gtl(process) || std::ranges::any_of(linked, fits)) {
    return;
  }
  Draft& draft = process.finding(outcome, process.short_name(0))
                     .say(fmt::format("{}=1 is set, but {} loads {}", gtl_switch, process.closure.name,
                                      linked.empty() ? "no GTL library, so MPI_Init will abort"
                                                     : "the GTL library of another GPU vendor"))
                     .note(process.describe(*cray))
                     .help(gtl_advice(vendors));
  for (const Part& gtl : linked) {
    draft.note(process.describe(gtl));
  }
}

}  // namespace

Rules mpi_rules() {
  return {
      {.id = "lib-two-mpis",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::libs, Origin::watch},
       .summary = "two MPI implementations would load",
       .fires = "One process loads two MPI libraries, usually because a dependency such as HDF5 was built with another "
                "MPI. All calls go to the first, with handles that were meant for the second.",
       .silent = "The second library is a language binding, a profiler, or a layer for the standard ABI.",
       .fix = "The notes show which file brings each MPI. Rebuild that file with the application's MPI, or load the "
              "module that was built for it.",
       .check = each_process<check_two_mpis>},
      {.id = "lib-mpi-differs",
       .severity = Severity::warning,
       .origins = {Origin::check},
       .summary = "the application's MPI is not the one that was tested",
       .fires = "The application loads another MPI library than the one that was tested. The measured transfers and "
                "GPU awareness then say little about the application.",
       .silent = "The application loads the file that was tested, or links no MPI. For an interpreter whose script "
                 "cannot be followed, the rule is not checked.",
       .fix = "Leave out `--mpi`: the application's own MPI is then tested, unless it cannot be loaded.",
       .check = each_process<check_tested_mpi>},
      {.id = "mpi-gtl-missing",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::libs, Origin::watch},
       .summary = "Cray MPICH's GPU support is on, but its GTL library is not loaded",
       .fires = "The application links Cray MPICH and `MPICH_GPU_SUPPORT_ENABLED=1` is set, but no GPU Transport Layer "
                "library (`libmpi_gtl_*`) for the vendor of these GPUs would load. Without one, `MPI_Init` aborts.",
       .silent = "The right GTL library is linked or preloaded. The rule does not apply to another MPI, or where the "
                 "variable is unset or 0.",
       .fix = "Load the GPU's `craype-accel-*` module and link again, or link with `-lmpi_gtl_cuda` or `-lmpi_gtl_hsa` "
              "yourself. You can also name the library in `LD_PRELOAD`, which works for Python too.",
       .check = each_process<check_gtl>},
  };
}

}  // namespace rankscope::rules::libraries
