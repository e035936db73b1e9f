#include "probes/elf/identify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "knowledge/mpis.hpp"
#include "knowledge/vendors.hpp"
#include "probes/elf/bytes.hpp"
#include "probes/elf/device_code.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

struct Known {
  std::string_view stem;
  Role role;
  std::string_view product;
  std::string_view version_marker = {};  ///< the text before its version; "so" if the file's name holds it
};

constexpr std::array known_libraries{
    Known{"libucp", Role::ucx, "UCX"},
    Known{"libfabric", Role::libfabric, "libfabric"},
    Known{"libcuda", Role::cuda_driver, "CUDA driver"},
    Known{"libnvidia-ml", Role::nvml, "NVML"},
    Known{"libcudart", Role::cuda_runtime, "CUDA runtime", "so"},
    Known{"libamdhip64", Role::hip_runtime, "HIP runtime", "so"},
    Known{"libze_loader", Role::level_zero, "Level Zero", "so"},
    Known{"libnccl", Role::collectives, "NCCL", "NCCL version "},
    Known{"librccl", Role::collectives, "RCCL", "RCCL version "},
    Known{"libgomp", Role::openmp, "GNU OpenMP"},
    Known{"libomp", Role::openmp, "LLVM OpenMP"},
    Known{"libiomp5", Role::openmp, "Intel OpenMP"},
    Known{"libnvomp", Role::openmp, "NVIDIA OpenMP"},
    Known{"libcraymp", Role::openmp, "Cray OpenMP"},
    Known{"libomptarget", Role::offload, "LLVM OpenMP offload"},
    Known{"libsycl", Role::sycl, "SYCL runtime"},
    Known{"libOpenCL", Role::opencl, "OpenCL loader"},
};

std::string_view own_name(const File& file, std::string_view path) {
  return file.elf()->soname.empty() ? file_name(path) : file.elf()->soname;
}

/// "libgomp" for libgomp.so.1, and for libgomp-a34b3233.so.1 or libgomp.a34b3233.so.1, as Python wheels rename it.
std::string_view stem_of(std::string_view name) {
  name = name.substr(0, name.find(".so"));
  const std::size_t mark = name.find_last_not_of("0123456789abcdef");
  const bool hashed =
      mark != std::string_view::npos && (name[mark] == '-' || name[mark] == '.') && name.size() - mark == 9;
  return hashed ? name.substr(0, mark) : name;
}

/// The first string constant that ends in a release number such as "1.17.0".
std::string_view bare_release(std::string_view constants) {
  for (auto at = constants.find('.', 1); at != std::string_view::npos; at = constants.find('.', at + 1)) {
    const std::string_view number = leading_number(constants.substr(at - 1));
    const bool whole = read_at<char>(constants, at - 1 + number.size()) == '\0' &&
                       leading_number(slice(constants, at - 2, 1)).empty() && read_at<char>(constants, at - 2) != '.';
    if (whole && std::ranges::count(number, '.') == 2) {
      return number;
    }
  }
  return {};
}

std::string_view version_of(const Known& known, const File& file, std::string_view real_path) {
  if (known.role == Role::ucx || known.role == Role::libfabric) {
    return bare_release(file.constants());
  }
  if (known.version_marker != "so") {
    return known.version_marker.empty() ? "" : number_after(file.constants(), known.version_marker);
  }
  const std::string_view in_soname = number_after(own_name(file, real_path), ".so.");
  const std::string_view in_file_name = number_after(file_name(real_path), ".so.");
  return in_file_name.starts_with(in_soname) ? in_file_name : in_soname;
}

bool is_stub(Role role, const File& file, std::string_view real_path) {
  // The stub's cuInit does nothing but return CUDA_ERROR_STUB_LIBRARY, 34: as x86-64 and as AArch64 code.
  using namespace std::string_view_literals;
  const std::string_view init = file.elf()->bytes_of("cuInit");
  const bool refuses = init.size() <= 16 && (contains(init, "\xb8\x22\0\0\0"sv) || contains(init, "\x40\x04\x80\x52"));
  return (role == Role::cuda_driver || role == Role::nvml) &&
         (refuses || file_name(directory_of(real_path)) == "stubs" ||
          (role == Role::nvml && contains(file.constants(), "Linked to libnvidia-ml library at wrong path")));
}

/// The names of the files in a directory, without their endings.
std::set<std::string> stems_in(Store& store, const std::string& directory) {
  std::set<std::string> stems;
  for (const std::string& name : store.root.list(directory)) {
    if (contains(name, ".so")) {
      stems.emplace(stem_of(name));
    }
  }
  return stems;
}

/// MPI, UCX and libfabric open their GPU and network modules from a folder beside them.
void add_gpu_support(Store& store, const File& file, std::string_view real_path, Component& component) {
  std::set<Vendor> vendors;
  const auto is_mentioned = [&](std::string_view call) {
    return contains(file.elf()->section(".dynstr").value_or(""), call) || contains(file.constants(), call);
  };
  for (const knowledge::VendorRow& row : knowledge::vendors()) {
    if (std::ranges::any_of(row.memory_calls, is_mentioned)) {
      vendors.insert(row.vendor);
    }
  }
  const knowledge::Names folders = component.family
                                       ? knowledge::row_of(knowledge::row_of(*component.family).base).module_folders
                                       : knowledge::Names{name_of(component.role)};
  for (const std::string_view folder : folders) {
    for (const std::string& stem : stems_in(store, join_path(directory_of(real_path), folder))) {
      bool notable = stem == "mca_pml_ucx" || stem == "mca_mtl_ofi" || stem.ends_with("-fi");
      for (const knowledge::VendorRow& row : knowledge::vendors()) {
        if (contains(stem, fmt::format("_{}", row.ucx_memory)) && !contains(stem, "perftest")) {
          vendors.insert(row.vendor);
          notable = true;
        }
      }
      if (notable) {
        component.plugins.push_back(stem);
      }
    }
  }
  component.gpus.assign(vendors.begin(), vendors.end());
}

std::vector<std::string> installed_opencl_platforms(Store& store) {
  const std::string folder = "/etc/OpenCL/vendors";
  std::vector<std::string> libraries;
  for (const std::string& name : store.root.list(folder)) {
    if (name.ends_with(".icd")) {
      libraries.emplace_back(trim(store.bytes_of(join_path(folder, name)).substr(0, 256)));
    }
  }
  return libraries;
}

std::optional<Component> identify_by_name(Store& store, const File& file, std::string_view real_path) {
  const std::string_view stem = stem_of(own_name(file, real_path));
  for (const knowledge::VendorRow& row : knowledge::vendors()) {
    if (stem == row.gtl) {
      return Component{.role = Role::gtl, .product = "Cray GTL", .gpus = {row.vendor}};
    }
  }
  const auto* const known = std::ranges::find(known_libraries, stem, &Known::stem);
  if (known == known_libraries.end()) {
    return identify_mpi(file, real_path);
  }
  return Component{
      .role = known->role,
      .product = std::string(known->product),
      .version = std::string(version_of(*known, file, real_path)),
      .plugins = known->role == Role::opencl ? installed_opencl_platforms(store) : std::vector<std::string>(),
      .stub = is_stub(known->role, file, real_path)};
}

bool is_gromacs(const File& file, std::string_view real_path) {
  const std::string_view name = own_name(file, real_path);
  const auto is_opencl = [](const Need& need) { return need.name.starts_with("libOpenCL"); };
  return name.starts_with("libgromacs") || name == "gmx" || name.starts_with("gmx_") ||
         (std::ranges::any_of(file.elf()->needs, is_opencl) && contains(file.constants(), "GMX_OCL_"));
}

void add_device_code(const File& file, Library& library) {
  const ElfFile& elf = *file.elf();
  Embedded embedded = read_device_code(elf.sections);
  // GCC and older Clang register images that lie among the other constants, where they cannot be told apart.
  if (file.imports("GOMP_offload_register_ver") ||
      (!elf.section(".llvm.offloading") && file.imports("__tgt_register_lib"))) {
    embedded.code.insert({.model = OffloadModel::openmp});
  }
  library.device_code.assign(embedded.code.begin(), embedded.code.end());
  if (file.imports("GOMP_target_ext")) {
    library.components.push_back({.role = Role::offload, .product = "GNU OpenMP target regions"});
  }
  if (elf.kind != FileKind::object && elf.section(".nvFatBinSegment") && !file.imports("__cudaRegisterFatBinary")) {
    library.components.push_back(
        {.role = Role::cuda_runtime, .product = "CUDA runtime", .version = embedded.cuda_toolkit, .built_in = true});
  }
}

std::string fingerprint_of(const File& file) {
  constexpr std::size_t note_header_size = 16;
  std::string id;
  for (const unsigned char byte : slice(file.elf()->section(".note.gnu.build-id").value_or(""), note_header_size, 20)) {
    id += fmt::format("{:02x}", byte);
  }
  return id.empty() ? fmt::format("{:016x}", std::hash<std::string_view>()(file.bytes().substr(0, 256 << 10)) +
                                                 file.bytes().size())
                    : id;
}

std::string_view mpi_version(const knowledge::Identity& identity, const File& file) {
  constexpr std::size_t reach = 16;
  const std::string_view constants = file.constants();
  std::string_view version =
      identity.version_symbol.empty() ? "" : leading_number(file.elf()->bytes_of(identity.version_symbol));
  for (const std::string_view marker : identity.before_version) {
    version = version.empty() ? number_after(constants, marker) : version;
  }
  return version.empty() && !identity.after_version.empty()
             ? bare_release(slice(constants, locate(constants, identity.after_version) - reach, reach))
             : version;
}

}  // namespace

std::optional<Component> identify_mpi(const File& file, std::string_view path) {
  const knowledge::MpiClues clues{.says = [&](std::string_view text) { return contains(file.constants(), text); },
                                  .defines = [&](std::string_view symbol) { return file.elf()->defines(symbol); },
                                  .soname = own_name(file, path),
                                  .stem = stem_of(own_name(file, path))};
  if (!knowledge::implements_mpi(clues)) {
    return std::nullopt;
  }
  const knowledge::MpiRow& mpi = knowledge::which_mpi(clues);
  return Component{.role = Role::mpi,
                   .product = std::string(mpi.product),
                   .version = std::string(mpi_version(mpi.identity, file)),
                   .family = mpi.family};
}

Library describe_file(Store& store, const std::string& path) {
  const Entry& entry = store.root.resolve(path);
  const File& file = store.open(entry);
  Library library{.path = path, .real_path = entry.real_path, .fingerprint = fingerprint_of(file)};
  if (std::optional<Component> component = identify_by_name(store, file, entry.real_path)) {
    if (component->role == Role::mpi || component->role == Role::ucx || component->role == Role::libfabric) {
      add_gpu_support(store, file, entry.real_path, *component);
    }
    library.components.push_back(std::move(*component));
  }
  if (is_gromacs(file, entry.real_path)) {
    library.components.push_back({.role = Role::gromacs, .product = "GROMACS"});
  }
  // PyTorch links cuFile, which has only PTX for new GPUs. Only a program that reads files through it runs that.
  if (stem_of(own_name(file, path)) != "libcufile") {
    add_device_code(file, library);
  }
  return library;
}

}  // namespace rankscope::probes::elf
