#include "probes/mpi/introspection.hpp"

#include <dlfcn.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "knowledge/frames.hpp"
#include "knowledge/mpis.hpp"
#include "knowledge/transports.hpp"
#include "knowledge/vendors.hpp"
#include "probes/process/files.hpp"
#include "probes/process/mappings.hpp"
#include "probes/process/self.hpp"
#include "rankscope/names.hpp"

namespace rankscope::probes {
namespace {

template <class T>
T* find_symbol(std::string_view name) {
  return reinterpret_cast<T*>(::dlsym(RTLD_DEFAULT, std::string(name).c_str()));
}

/// The first number with a dot in it.
std::string version_in(std::string_view banner) {
  while (!banner.empty()) {
    banner.remove_prefix(std::min(banner.find_first_of("0123456789"), banner.size()));
    const std::string_view number = banner.substr(0, banner.find_first_not_of("0123456789."));
    if (number.find('.') != std::string_view::npos) {
      return std::string(number);
    }
    banner.remove_prefix(number.size());
  }
  return {};
}

std::string library_path() {
  Dl_info info{};
  ::dladdr(::dlsym(RTLD_DEFAULT, "PMPI_Init"), &info);
  std::error_code missing;
  return info.dli_fname == nullptr ? "" : std::filesystem::canonical(info.dli_fname, missing);
}

/// Open MPI also takes these from files, so only the library knows their values.
Environment exported_settings(const knowledge::MpiRow& base) {
  Environment settings;
  for (const std::string_view name : base.exported) {
    if (const bool* const value = find_symbol<bool>(name)) {
      settings.emplace(name, *value ? "1" : "0");
    }
  }
  return settings;
}

/// Asks the MPI tool interface. Starting that opens every plug-in again, which can take a fifth of a second.
std::string_view registered_pml(const knowledge::Names& pmls) {
  auto* const query_thread = find_symbol<int(int*)>("MPI_Query_thread");
  auto* const start = find_symbol<int(int, int*)>("MPI_T_init_thread");
  auto* const find = find_symbol<int(const char*, int*)>("MPI_T_cvar_get_index");
  auto* const stop = find_symbol<int()>("MPI_T_finalize");
  int level = 0;  // Open MPI makes it the level of all of MPI, so it must be the present one
  if (query_thread == nullptr || start == nullptr || find == nullptr || stop == nullptr || query_thread(&level) != 0 ||
      start(level, &level) != 0) {
    return {};
  }
  const auto found = std::ranges::find_if(pmls, [&](std::string_view pml) {
    int index = 0;
    return find(("pml_" + std::string(pml) + "_major_version").c_str(), &index) == 0;
  });
  stop();
  return found == pmls.end() ? "" : *found;
}

/// Open MPI unloads the PMLs that it did not choose, and withdraws their variables. Open MPI 5 has them built in by
/// default, and is asked only where the answer matters: for GPU memory, with UCX loaded.
std::string_view chosen_pml(const Mpi& mpi, const knowledge::Names& pmls, bool for_gpus) {
  const auto is_loaded = [&](std::string_view module) { return std::ranges::count(mpi.modules, module) > 0; };
  for (const std::string_view pml : pmls) {
    if (is_loaded("mca_pml_" + std::string(pml))) {
      return pml;
    }
  }
  return !pmls.empty() && for_gpus && is_loaded(knowledge::ucx().library) ? registered_pml(pmls) : "";
}

Fact<bool> claim_of(const Mpi& mpi, Vendor vendor) {
  const knowledge::GpuSupport& support = knowledge::row_of(mpi.family).gpu;
  const knowledge::GpuSwitch* const off = knowledge::gpu_switch_off(mpi, vendor, capture_environment());
  if (off != nullptr && !off->option.empty()) {
    return false;  // Open MPI 4's query ignores the switch
  }
  for (const std::string_view name : knowledge::row_of(vendor).mpi_queries) {
    if (auto* const query = find_symbol<int()>(name); query != nullptr && support.has_query) {
      return query() != 0;
    }
  }
  const auto must_be_set = [&](const auto& one) { return !one.on_by_default && one.holds_for(mpi, vendor); };
  if (std::ranges::any_of(support.switches, must_be_set)) {
    return off == nullptr;
  }
  return Unknown{"this MPI has no query for these GPUs"};
}

std::vector<MappedRange> own_mappings() { return read_mappings().value_or(std::vector<MappedRange>()); }

/// The distinct mapped files whose names pass the test.
template <class Test>
std::vector<std::string> mapped_files(Test test) {
  std::set<std::string> paths;
  for (const MappedRange& range : own_mappings()) {
    if (test(file_name(range.path))) {
      paths.insert(range.path);
    }
  }
  return {paths.begin(), paths.end()};
}

std::vector<std::string> loaded_modules() {
  std::vector<std::string> names = mapped_files(knowledge::is_mpi_module);
  for (std::string& name : names) {
    name = std::string(file_name(name));
    name = name.substr(0, name.find(".so"));
  }
  return names;
}

}  // namespace

Mpi describe_mpi(MpiCalls& mpi, std::optional<Vendor> vendor) {
  const std::string_view banner = mpi.library_version();
  const knowledge::MpiRow& row = knowledge::which_mpi(banner);
  const knowledge::MpiRow& base = knowledge::row_of(row.base);
  Mpi facts{.worker = std::string(name_of(row.family)),
            .family = row.family,
            .version = version_in(banner),
            .library = library_path(),
            .world_size = mpi.size(MpiCalls::world),
            .settings = exported_settings(base),
            .modules = loaded_modules()};
  if (const std::string_view pml = chosen_pml(facts, base.pmls, vendor.has_value()); !pml.empty()) {
    facts.settings.emplace(knowledge::pml_setting, pml);
  }
  facts.claims_gpu_support =
      vendor ? claim_of(facts, *vendor) : Unknown{"it is asked only when its awareness is tested"};
  return facts;
}

std::vector<std::string> shared_memory_segments() {
  return mapped_files([](std::string_view name) {
    const auto lists_it = [&](const auto& row) { return knowledge::starts_with_any(name, row.segments); };
    return std::ranges::any_of(knowledge::mpis(), lists_it) || std::ranges::any_of(knowledge::transports(), lists_it);
  });
}

Mapping mapping_of(const void* start, std::size_t bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(start);
  std::size_t readable = 0;
  std::size_t reserved = 0;
  for (const MappedRange& range : own_mappings()) {
    const std::uintptr_t from = std::max<std::uintptr_t>(range.start, first);
    const std::uintptr_t to = std::min<std::uintptr_t>(range.end, first + bytes);
    const bool anonymous = range.path.empty() || range.path.starts_with("[anon:");
    if (from < to && range.permissions.starts_with("rw")) {
      readable += to - from;
    } else if (from < to && range.permissions == "---p" && anonymous) {
      reserved += to - from;
    }
  }
  if (readable == bytes) {
    return Mapping::readable;
  }
  return reserved == bytes ? Mapping::reserved : Mapping::other;
}

std::uint64_t tcp_bytes_sent() {
  std::uint64_t total = 0;
  for (const int descriptor : open_descriptors()) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (::getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) {
      total += info.tcpi_bytes_acked;
    }
  }
  return total;
}

}  // namespace rankscope::probes
