#pragma once

#include "knowledge/variables.hpp"
#include "rankscope/gpu.hpp"
#include "rankscope/mpi.hpp"

namespace rankscope::knowledge {

/// A library through which MPIs reach the network.
struct TransportRow {
  std::string_view product;
  std::string_view library;  ///< its file's name, without the ending
  std::string_view pml;      ///< Open MPI uses it only with this PML; empty if with any
  Names modules;             ///< how the file names of its plug-ins start
  Names segments;            ///< how the names of its shared-memory files start
  Variables variables;
};

const std::vector<TransportRow>& transports();
const TransportRow& ucx();

/// Whether the MPI has loaded the transport and, as far as its PML tells, sends through it.
bool sends_through(const Mpi& mpi, const TransportRow& transport, const Environment& environment);

/// Whether a list of components as Open MPI takes it, with "^" before one to leave out, permits this one.
bool mca_allows(std::string_view list, std::string_view component);

/// Whether a `UCX_TLS` list leaves that vendor's transport ("copy", "ipc") enabled.
bool ucx_allows(std::string_view tls, Vendor vendor, std::string_view transport);

/// A kind of RDMA network.
struct FabricRow {
  std::string_view name;
  Names devices;                    ///< how the names of its devices start
  bool needs_peer_memory = true;    ///< or dma-buf; else its driver reaches GPU memory by itself
  bool needs_locked_memory = true;  ///< else its driver is not held to the limit
  bool needs_ofi_plugin = false;    ///< NCCL and RCCL reach it only through libfabric
};

const std::vector<FabricRow>& fabrics();

/// Of a device such as "mlx5_0". One that no row names is InfiniBand or RoCE.
const FabricRow& fabric_of(std::string_view device);

}  // namespace rankscope::knowledge
