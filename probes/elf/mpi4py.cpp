#include "probes/elf/mpi4py.hpp"

#include "probes/elf/python_modules.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

/// Folders and files, in the order of mpi4py's `_mpiabi.py`. The empty one stands for the loader's search.
std::vector<std::string> places_of_libmpi(const PythonPath& path, const Environment& env) {
  std::vector<std::string> places;
  if (const std::optional<std::string> chosen = lookup(env, "MPI4PY_LIBMPI"); chosen && !chosen->empty()) {
    for (const std::string_view place : split(*chosen, ':')) {
      places.emplace_back(place);
    }
    return places;
  }
  for (const std::string& prefix : path.prefixes) {
    if (prefix != "/usr") {
      places.push_back(join_path(prefix, "lib"));
    }
  }
  places.emplace_back();
  return places;
}

Found find_libmpi(Root& root, Process& interpreter, const PythonPath& path, const Environment& env) {
  for (const Member& preloaded : interpreter.members()) {
    if (preloaded.file != nullptr && preloaded.file->elf()->defines("MPI_Get_version")) {
      return {.file = preloaded.file, .path = preloaded.path};
    }
  }
  const std::vector<std::string> places = places_of_libmpi(path, env);
  for (const std::string& place : places) {
    for (const std::string name : {"libmpi.so", "libmpi.so.12", "libmpi.so.40"}) {
      const std::string wanted =
          place.empty() ? name : (root.resolve(place).is_directory() ? join_path(place, name) : place);
      if (Found found = interpreter.search(wanted, 0); found.file != nullptr) {
        return found;
      }
    }
  }
  // mpi4py looks no further than the places that it was given, even if its module would find an MPI.
  const std::string& last = places.back();
  return {.path = !last.empty() && root.resolve(last).is_directory() ? join_path(last, "libmpi.so") : last};
}

std::string abi_of(const File& libmpi) {
  if (libmpi.elf()->soname.starts_with("libmpi_abi")) {
    return "mpiabi";
  }
  return libmpi.elf()->defines("ompi_mpi_comm_self") ? "openmpi" : "mpich";
}

std::string abi_named(std::string_view text) {
  std::string abi = lower_case(text);
  std::erase_if(abi, [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  return abi == "impi" ? "mpich" : abi;
}

}  // namespace

std::vector<std::string> mpi4py_files(Store& store, Process& interpreter, const PythonPath& path,
                                      const std::string& folder, const Environment& env) {
  std::vector<std::string> files{find_extension(store.root, folder, "MPI", path.version)};
  if (files.front().empty()) {
    const std::optional<std::string> named = lookup(env, "MPI4PY_MPIABI");
    const Found libmpi = named ? Found() : find_libmpi(store.root, interpreter, path, env);
    if (libmpi.file == nullptr && !libmpi.path.empty()) {
      return {libmpi.path};
    }
    // Where there is no MPI at all, either module shows what is missing.
    const std::string abi = libmpi.file != nullptr ? abi_of(*libmpi.file) : abi_named(named.value_or("mpich"));
    files = {libmpi.path, find_extension(store.root, folder, "MPI." + abi, path.version)};
  }
  std::erase(files, "");
  return files;
}

}  // namespace rankscope::probes::elf
