#include "probes/elf/parallel.hpp"

#include <algorithm>

#include "knowledge/variables.hpp"
#include "probes/elf/identify.hpp"
#include "probes/elf/inputs.hpp"
#include "probes/elf/process.hpp"

namespace rankscope::probes {
namespace {

bool is_parallel(const Component& component) {
  return component.role == Role::mpi || component.role == Role::opencl || drives_gpus(component.role);
}

bool is_parallel(elf::Store& store, const elf::Member& member) {
  if (member.file == nullptr) {
    return knowledge::starts_with_any(member.name, {"libmpi", "libnccl", "librccl", "libcuda", "libamdhip", "libze_"});
  }
  const Library library = elf::describe_file(store, member.path);
  return member.file->imports("MPI_Init") || member.file->imports("MPI_Init_thread") || !library.device_code.empty() ||
         std::ranges::any_of(library.components, [](const Component& component) { return is_parallel(component); });
}

}  // namespace

bool needs_mpi_or_gpu(const std::string& program, const Environment& env) {
  elf::Store store("");
  const Result<const elf::File*> file = elf::open_input(store, program);
  if (!file) {
    return false;
  }
  Environment without_preloads = env;
  without_preloads.erase("LD_PRELOAD");
  elf::Loaders loaders(store, without_preloads);
  const elf::Process process = loaders.start(program);
  return std::ranges::any_of(process.members(), [&](const elf::Member& member) {
    return member.load.source != Source::preload && is_parallel(store, member);
  });
}

}  // namespace rankscope::probes
