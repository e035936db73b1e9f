#include "probes/gpu/locate.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <vector>

#include "probes/process/files.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace {

std::string variable(const char* name, const char* fallback = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

std::vector<std::string> file_names(Vendor vendor) {
  if (vendor == Vendor::amd) {
    // ROCm's packages do not always enter their directory in the loader's cache.
    return {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
            variable("ROCM_PATH", "/opt/rocm") + "/lib/libamdhip64.so"};
  }
  return {vendor == Vendor::nvidia ? "libcuda.so.1" : "libze_loader.so.1"};
}

enum class Presence { missing, installed, loaded };

/// With RTLD_NOLOAD the loader searches as usual, and sets an error only if it finds no usable file.
Presence presence_of(const std::string& name) {
  if (::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) {
    return Presence::loaded;
  }
  const char* const error = ::dlerror();
  const bool missing = error != nullptr && std::string_view(error).find("cannot open") != std::string_view::npos;
  return missing ? Presence::missing : Presence::installed;
}

}  // namespace

// A library that is already loaded comes first, then one on LD_LIBRARY_PATH, then the loader's own search.
Result<RuntimeFile> locate_runtime(Vendor vendor) {
  const std::vector<std::string> names = file_names(vendor);
  std::vector<std::string> installed;
  for (const std::string& name : names) {
    const Presence presence = presence_of(name);
    if (presence == Presence::loaded) {
      return RuntimeFile{name, true};  // MPI knows the buffers of its own copy alone
    }
    if (presence == Presence::installed) {
      installed.push_back(name);
    }
  }
  if (installed.empty()) {
    return failure(names.front() + " is not on the library path");
  }
  const std::string path = variable("LD_LIBRARY_PATH");
  for (const std::string_view directory : split(path, ':')) {
    for (const std::string& name : installed) {
      if (exists(fmt::format("{}/{}", directory, name))) {
        return RuntimeFile{name, true};
      }
    }
  }
  return RuntimeFile{installed.front(), vendor == Vendor::intel && !variable("ZE_ENABLE_ALT_DRIVERS").empty()};
}

}  // namespace rankscope::probes
