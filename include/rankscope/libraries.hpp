#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankscope/environment.hpp"
#include "rankscope/fact.hpp"
#include "rankscope/fields.hpp"
#include "rankscope/gpu.hpp"
#include "rankscope/mpi.hpp"
#include "rankscope/result.hpp"

namespace rankscope {

enum class Role {
  mpi,
  gtl,
  ucx,
  libfabric,
  cuda_driver,
  nvml,
  cuda_runtime,
  hip_runtime,
  level_zero,
  collectives,
  openmp,
  offload,
  sycl,
  opencl,
  gromacs
};
constexpr std::string_view spellings(Role) {
  return "mpi, gtl, ucx, libfabric, cuda-driver, nvml, cuda-runtime, hip-runtime, level-zero, collectives, openmp, "
         "offload, sycl, opencl, gromacs";
}

/// Whether a program that loads such a library may work on a GPU through it. OpenCL is left out, since it also drives
/// CPUs.
constexpr bool drives_gpus(Role role) {
  return role == Role::cuda_driver || role == Role::cuda_runtime || role == Role::hip_runtime ||
         role == Role::level_zero || role == Role::collectives || role == Role::offload || role == Role::sycl;
}

/// A piece of software that a file is, or has linked in.
struct Component {
  Role role = Role::mpi;
  std::string product;  ///< "Open MPI", "NCCL"
  std::string version;  ///< as much of it as the file states: "4.1.4", "13", ""
  std::optional<MpiFamily> family;
  std::vector<Vendor> gpus;          ///< whose memory it was built to handle
  std::vector<std::string> plugins;  ///< GPU and transport modules, or OpenCL platforms, installed for it
  bool stub = false;                 ///< made for linking against; it drives nothing
  bool built_in = false;             ///< linked statically into a file that is something else
  RANKSCOPE_FIELDS(role, product, version, family, gpus, plugins, stub, built_in);
};

enum class OffloadModel { cuda, hip, openmp, sycl };
constexpr std::string_view spellings(OffloadModel) { return "cuda, hip, openmp, sycl"; }

/// Code for one kind of GPU.
struct DeviceCode {
  OffloadModel model = OffloadModel::cuda;
  /// "sm_90a" (machine code), "compute_80" (PTX), "gfx90a:xnack+", "gfx11-generic". Anything else, the empty
  /// string included, cannot be matched with a GPU.
  std::string target;
  std::string needs_cuda;  ///< for PTX, the oldest driver API that compiles it: "13.0"
  auto operator<=>(const DeviceCode&) const = default;
  RANKSCOPE_FIELDS(model, target, needs_cuda);
};

/// Why a file is listed: the user named it, the loader needs it, or a library would open it later.
enum class Use { given, needed, opened };
constexpr std::string_view spellings(Use) { return "given, needed, opened"; }

/// One file under one name. Paths are those inside `Libraries::root`.
struct Library {
  std::string name;
  std::optional<std::string> path;  ///< as the loader spells it; nothing if it was not found
  Use use = Use::needed;
  std::string real_path;
  std::string fingerprint;  ///< the build id, or else a hash of its start and size: equal for copies of one file
  std::vector<Component> components;
  std::vector<DeviceCode> device_code;
  RANKSCOPE_FIELDS(name, path, use, real_path, fingerprint, components, device_code);
};

enum class Source { given, interpreter, preload, path, rpath, library_path, runpath, cache, default_path, mapped };
constexpr std::string_view spellings(Source) {
  return "given, interpreter, preload, path, rpath, LD_LIBRARY_PATH, runpath, ld.so.cache, default path, mapped";
}

/// A directory or file on the loader's way, and what is odd about it.
struct SearchPlace {
  Source source = Source::default_path;
  std::string path;
  std::string remark;
  RANKSCOPE_FIELDS(source, path, remark);
};

/// One file in one process.
struct Load {
  int object = 0;             ///< index into `Libraries::objects`
  std::optional<int> parent;  ///< the earlier load that first asked for it
  Source source = Source::given;
  std::vector<int> needs;           ///< loads
  std::vector<SearchPlace> sought;  ///< in order, if it was not found
  std::string obstacle;             ///< why the loader gives up at a file of the right name
  std::string shadows;              ///< the system's file that `LD_LIBRARY_PATH` hides
  std::string other_version;        ///< if it was not found: how the soname ends of a version that is there
  RANKSCOPE_FIELDS(object, parent, source, needs, sought, obstacle, shadows, other_version);
};

/// A loaded library lacks what another copy of it, further along the search, has.
struct HiddenCopy {
  std::string path;  ///< of the loaded one
  Source source = Source::library_path;
  std::string shadows;  ///< the other
  Source shadowed_source = Source::runpath;
  RANKSCOPE_FIELDS(path, source, shadows, shadowed_source);
};

/// What one file needs and nothing in its process defines.
struct Unresolved {
  int load = 0;
  std::string version;          ///< of the symbols; empty if they have none
  std::optional<int> provider;  ///< the load that the version is expected from
  bool version_missing = false;
  std::vector<std::string> symbols;
  std::optional<HiddenCopy> hidden;
  RANKSCOPE_FIELDS(load, version, provider, version_missing, symbols, hidden);
};

/// `plugin` is a library met in a directory, whose host program is not known; `modules` are Python's.
enum class ClosureKind { program, library, plugin, modules, live };
constexpr std::string_view spellings(ClosureKind) { return "program, library, plugin, modules, live"; }

/// The files of one process, in the order of loading.
struct Closure {
  std::string name;  ///< the file or directory that it stands for
  ClosureKind kind = ClosureKind::program;
  std::vector<Load> loads;
  std::vector<Unresolved> unresolved;
  std::optional<int> cuda_driver;  ///< the object that its CUDA code would open as `libcuda.so.1`
  RANKSCOPE_FIELDS(name, kind, loads, unresolved, cuda_driver);
};

/// What the application's own GPU runtime said when it was started.
struct RuntimeTrial {
  Vendor vendor = Vendor::nvidia;
  std::string library;
  Fact<int> status;  ///< the runtime's error code; the reason tells of a crash, a hang or a failure to load
  std::string detail;
  std::string runtime_version;
  std::string driver_version;
  RANKSCOPE_FIELDS(vendor, library, status, detail, runtime_version, driver_version);
};

struct OpenClDevice {
  std::string name;
  bool gpu = false;
  std::optional<Vendor> vendor;
  std::optional<int> wavefront_width;
  std::optional<int> compute_capability_major;  ///< NVIDIA only
  RANKSCOPE_FIELDS(name, gpu, vendor, wavefront_width, compute_capability_major);
};

struct OpenClPlatform {
  std::string name;
  std::string version;
  std::vector<OpenClDevice> devices;
  RANKSCOPE_FIELDS(name, version, devices);
};

/// What the loader would load for the files that were named.
struct Libraries {
  std::vector<Library> objects;
  std::vector<Closure> closures;
  std::optional<MpiFamily> mpi;
  std::string mpi_library;                     ///< real path
  std::string root;                            ///< the image's directory; empty for this machine
  Environment env;                             ///< the few variables that the library rules read
  std::vector<SearchPlace> odd_places;         ///< empty and dead entries of search paths
  std::vector<std::string> unreadable;         ///< entries of a directory argument; files without section headers
  std::vector<std::string> gpu_architectures;  ///< named by the user, in place of the GPUs present
  std::string cuda_driver_version;             ///< likewise
  std::vector<RuntimeTrial> trials;
  Fact<std::vector<OpenClPlatform>> opencl;
  std::string app;  ///< as the ranks' `--app` names it
  bool app_is_directory = false;
  std::optional<Failure> app_failure;  ///< why it was not read; `unsupported` for a script
  RANKSCOPE_FIELDS(objects, closures, mpi, mpi_library, root, env, odd_places, unreadable, gpu_architectures,
                   cuda_driver_version, trials, opencl, app, app_is_directory, app_failure);
};

/// Null if the file is no such thing.
const Component* find_component(const Library& library, Role role);

/// The OpenCL loader that the application computes through, or null. Libraries that only list devices do not count.
const Library* opencl_loader(const Libraries& libraries, const Closure& closure);

/// "Open MPI 4.1.4".
std::string product_name(const Component& component);

/// "/opt/app/lib (runpath; does not exist)".
std::string place_name(const SearchPlace& place);

/// Whether every index is in range and every load follows its parent, as a saved report need not.
bool is_consistent(const Libraries& libraries);

}  // namespace rankscope
