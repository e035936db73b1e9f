// Whether the application's GPU and OpenMP libraries are real and belong together.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/nodes.hpp"
#include "rules/libraries/search_advice.hpp"

namespace rankscope::rules::libraries {
namespace {

void report_stub(Draft& draft, const std::string& path, std::string evidence) {
  draft.say(fmt::format("{} is a toolkit stub, not the GPU driver's library", path))
      .help("take its directory off LD_LIBRARY_PATH and out of the rpath: stubs are for linking only")
      .example(std::move(evidence));
}

void check_linked_stubs(const Process& process, Outcome& outcome) {
  const auto check = [&](const Library& library, std::optional<Source> source, const auto& evidence) {
    const bool of_driver =
        find_component(library, Role::cuda_driver) != nullptr || find_component(library, Role::nvml) != nullptr;
    if (!outcome.applies(of_driver && library.use != Use::given)) {
      return;
    }
    outcome.examined();
    if (std::ranges::any_of(library.components, &Component::stub)) {
      const std::string path = library.path.value_or("");
      Draft& draft = process.finding(outcome, library.real_path);
      report_stub(draft.help(source ? how_to_unload(path, *source) + ": stubs are for linking only" : ""), path,
                  evidence());
    }
  };
  for (int load = 0; load < process.size(); ++load) {
    check(process.library(load),
          process.closure.kind == ClosureKind::live ? std::nullopt : std::optional(process.closure.loads[load].source),
          [&] {
            return fmt::format("{}, found through {}", process.chain(load),
                               name_of(process.closure.loads[load].source));
          });
  }
  if (process.closure.cuda_driver) {
    check(process.libraries.objects[*process.closure.cuda_driver], std::nullopt,
          [&] { return fmt::format("the CUDA runtime of {} would open it as libcuda.so.1", process.closure.name); });
  }
}

/// The driver that rankscope itself opened tells of the job only where it took the ranks' place.
void check_opened_stubs(const Snapshot& snapshot, Outcome& outcome) {
  for (const analysis::NodeGroup& group : analysis::group_nodes(snapshot, &Node::system)) {
    const Fact<System>& system = snapshot.systems.at(group.index);
    if (snapshot.live || snapshot.nodes[group.nodes.front()].ranks.empty() || !outcome.known(system, group.nodes)) {
      continue;
    }
    for (const Runtime& runtime : system->runtimes) {
      if (runtime.state == RuntimeState::stub) {
        report_stub(outcome.finding(runtime.library).on(group.nodes), runtime.library, runtime.detail.text);
      }
    }
  }
}

void check_stubs(const Subject& subject, Outcome& outcome) {
  each_process<check_linked_stubs>(subject, outcome);
  check_opened_stubs(subject.snapshot, outcome);
}

template <class Key>
std::size_t kinds_among(const Parts& parts, Key key) {
  std::set<std::string> kinds;
  for (const Part& part : parts) {
    kinds.insert(key(*part.component));
  }
  kinds.erase("");
  return kinds.size();
}

void report_gpu_mix(const Process& process, Outcome& outcome, const Parts& parts, std::string_view what) {
  Draft& draft = report_mix(process, outcome, parts, what)
                     .help("build every part against one GPU toolkit, and load only that toolkit's module");
  if (const Parts gtl = process.parts(Role::gtl); !gtl.empty()) {
    draft.severity(Severity::error)
        .note("MPI handles GPU memory through only one of them: " + process.describe(gtl.front()));
  }
}

void check_runtime_mix(const Process& process, Outcome& outcome) {
  const Parts cuda = process.parts(Role::cuda_runtime);
  const Parts hip = process.parts(Role::hip_runtime);
  const Parts openmp = process.parts(Role::openmp);
  if (!outcome.applies(!cuda.empty() || !hip.empty() || !openmp.empty())) {
    return;
  }
  outcome.examined();
  // A runtime that is linked in is private to its file, as in NVIDIA's own libraries.
  const auto major = [](const Component& runtime) {
    return runtime.built_in ? "" : runtime.version.substr(0, runtime.version.find('.'));
  };
  if (!cuda.empty() && !hip.empty()) {
    report_gpu_mix(process, outcome, {cuda.front(), hip.front()}, "both the CUDA and the HIP runtime");
  }
  if (kinds_among(cuda, major) > 1) {
    report_gpu_mix(process, outcome, cuda, "different major versions of the CUDA runtime");
  }
  if (kinds_among(hip, major) > 1) {
    report_gpu_mix(process, outcome, hip, "different major versions of the HIP runtime");
  }
  if (kinds_among(openmp, [](const Component& runtime) { return runtime.product; }) > 1) {
    report_mix(process, outcome, openmp, "different OpenMP runtimes, each of which starts and binds its own threads")
        .help(
            "build every part with one compiler family, or link the library variants that match the application's "
            "compiler");
  }
}

}  // namespace

Rules gpu_stack_rules() {
  return {
      {.id = "lib-stub-driver",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::libs, Origin::watch},
       .summary = "the GPU driver's library resolves to a toolkit stub",
       .fires = "The `libcuda` or NVML library that would load is a stub from the CUDA toolkit. A stub exists only to "
                "link against, and fails every call. The rule also looks at the `libcuda.so.1` that the CUDA runtime "
                "opens by itself.",
       .silent = "The `stubs` directory is on the search path but has no file of the name that the loader wants, which "
                 "is usually `libcuda.so.1`.",
       .fix = "Remove the `stubs` directory from `LD_LIBRARY_PATH` and from the rpath, and delete copies of its files.",
       .check = check_stubs},
      {.id = "lib-runtime-mix",
       .severity = Severity::warning,
       .origins = {Origin::check, Origin::libs, Origin::watch},
       .summary = "GPU or OpenMP runtimes that do not belong together would load",
       .fires = "One process loads two major versions of the CUDA or HIP runtime, both CUDA and HIP, or two different "
                "OpenMP runtimes, such as GNU's and LLVM's. A mix of GPU runtimes is an error if Cray MPICH's GTL "
                "library is loaded too, because MPI then handles GPU memory through only one of them.",
       .silent = "The two names lead to one file, as where `libgomp` is a link to LLVM's runtime, or the other CUDA "
                 "version is linked statically.",
       .fix = "Build every part against one toolkit and one compiler family. On a Cray, load the CUDA or ROCm version "
              "that this Cray MPICH was built for.",
       .check = each_process<check_runtime_mix>},
  };
}

}  // namespace rankscope::rules::libraries
