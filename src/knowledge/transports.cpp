#include "knowledge/transports.hpp"

#include <string>

#include "knowledge/mpis.hpp"
#include "knowledge/vendors.hpp"

namespace rankscope::knowledge {

const std::vector<TransportRow>& transports() {
  using enum Feature;
  static const std::vector<TransportRow> rows{
      {.product = "UCX",
       .library = "libucp",
       .pml = "ucx",
       .modules = {"libuct_", "libucm_", "libgdrapi."},
       .segments = {"ucx_shm_posix_"},
       .variables = {.prefixes = {"UCX_"},
                     .well_known = {"UCX_TLS", "UCX_NET_DEVICES", "UCX_MEMTYPE_CACHE", "UCX_RNDV_SCHEME",
                                    "UCX_RNDV_THRESH", "UCX_IB_GPU_DIRECT_RDMA"},
                     .switches = {{"UCX_CUDA_IPC_CACHE", gpu_ipc_cache},
                                  {"UCX_ROCM_IPC_CACHE_IPC_HANDLES", gpu_ipc_cache},
                                  {"UCX_IB_GPU_DIRECT_RDMA", gpudirect},
                                  {"UCX_MEMTYPE_CACHE", memory_type_cache},
                                  {"UCX_RCACHE_ENABLE", registration_cache}},
                     .nic_lists = {"UCX_NET_DEVICES"},
                     .tcp_include = {"UCX_NET_DEVICES"},
                     .across_namespaces = {"UCX_POSIX_USE_PROC_LINK=n", "UCX_TLS=^cma"}}},
      {.product = "libfabric",
       .library = "libfabric",
       .variables = {.prefixes = {"FI_"},
                     .kept = {"CXI_FORK_SAFE"},
                     .well_known = {"FI_PROVIDER", "FI_MR_CACHE_MONITOR", "FI_MR_CACHE_MAX_COUNT"},
                     .switches = {{"FI_HMEM_DISABLE_P2P", gpudirect, true},
                                  {"FI_MR_CACHE_MAX_COUNT", registration_cache},
                                  {"FI_MR_CACHE_MONITOR", registration_cache},
                                  {"FI_EFA_MR_CACHE_ENABLE", registration_cache},
                                  {"FI_MR_CUDA_CACHE_MONITOR_ENABLED", gpu_registration_cache},
                                  {"FI_MR_ROCR_CACHE_MONITOR_ENABLED", gpu_registration_cache},
                                  {"FI_MR_ZE_CACHE_MONITOR_ENABLED", gpu_registration_cache}},
                     .tcp_include = {"FI_TCP_IFACE"},
                     .across_namespaces = {"FI_SHM_DISABLE_CMA=1"}}},
  };
  return rows;
}

const TransportRow& ucx() { return *std::ranges::find(transports(), "UCX", &TransportRow::product); }

bool sends_through(const Mpi& mpi, const TransportRow& transport, const Environment& environment) {
  const bool has_pml = has_pmls(mpi.family) && !transport.pml.empty();
  const std::string pmls = lookup(mpi.settings, pml_setting).value_or(lookup(environment, pml_variable).value_or(""));
  return std::ranges::count(mpi.modules, transport.library) > 0 && (!has_pml || mca_allows(pmls, transport.pml));
}

bool mca_allows(std::string_view list, std::string_view component) {
  return list.empty() || list_allows(list, [&](std::string_view entry) { return entry == component; });
}

bool ucx_allows(std::string_view tls, Vendor vendor, std::string_view transport) {
  const std::string_view memory = row_of(vendor).ucx_memory;
  const std::string exact = std::string(memory).append("_").append(transport);
  return list_allows(tls, [&](std::string_view entry) {
    entry.remove_prefix(entry.starts_with('\\') ? 1 : 0);  // a backslash only turns off aliases
    return entry == "all" || entry == memory || entry == exact;
  });
}

const std::vector<FabricRow>& fabrics() {
  static const std::vector<FabricRow> rows{
      {.name = "InfiniBand or RoCE"},
      {.name = "Slingshot",
       .devices = {"cxi"},
       .needs_peer_memory = false,
       .needs_locked_memory = false,
       .needs_ofi_plugin = true},
      {.name = "Omni-Path", .devices = {"hfi", "opa"}, .needs_peer_memory = false},
      // udev gives it the second name.
      {.name = "EFA", .devices = {"efa", "rdmap"}, .needs_peer_memory = false, .needs_ofi_plugin = true},
  };
  return rows;
}

const FabricRow& fabric_of(std::string_view device) {
  const auto found =
      std::ranges::find_if(fabrics(), [&](const FabricRow& fabric) { return starts_with_any(device, fabric.devices); });
  return found == fabrics().end() ? fabrics().front() : *found;
}

}  // namespace rankscope::knowledge
