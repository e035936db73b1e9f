#include "knowledge/messages.hpp"

#include <algorithm>

#include "rankscope/text.hpp"

namespace rankscope::knowledge {
namespace {

bool holds(std::string_view line, std::string_view phrase) {
  for (const std::string_view part : split(phrase, '*')) {
    const std::size_t found = line.find(part);
    if (found == std::string_view::npos) {
      return false;
    }
    line.remove_prefix(found + part.size());
  }
  return true;
}

}  // namespace

// Warnings are left out, since MPI often carries on after them and fails of something else.
const std::vector<MessageRow>& messages() {
  static const std::vector<MessageRow> rows{
      {FaultCause::gtl_missing,
       {"GTL library is not linked"},
       "Cray MPICH is asked for GPU support, and its GTL library is not loaded",
       {.rest = "load the craype-accel module for these GPUs and link again, or preload its libmpi_gtl library; a "
                "program that passes MPI no GPU memory can set MPICH_GPU_SUPPORT_ENABLED=0"}},
      {FaultCause::cuda_not_built,
       {"The user requested CUDA support with the --mca"},
       "Open MPI is asked for CUDA support, and was built without it",
       {.rest = "load an Open MPI that was built with --with-cuda; a program that passes MPI no GPU memory can drop "
                "opal_cuda_support and mpi_cuda_support"}},
      {FaultCause::nic_policy,
       {"Unable to use a NIC_POLICY of 'NUMA'"},
       "Cray MPICH picks a rank's NIC by its NUMA domain, and a rank spans several",
       {.rest = "bind each rank within one NUMA domain, or set MPICH_OFI_NIC_POLICY=BLOCK"}},
      {FaultCause::unreadable_buffer,
       {"process_vm_readv*Bad address", "process_vm_writev*Bad address", "mca_btl_tcp_frag_send: writev error"},
       "MPI had the kernel copy a buffer between ranks, which it cannot do with GPU memory",
       {.rest =
            "turn on MPI's GPU support, which for Cray MPICH takes MPICH_GPU_SUPPORT_ENABLED=1 and its GTL library"}},
      {FaultCause::single_copy_denied,
       {"process_vm_readv*Operation not permitted", "process_vm_writev*Operation not permitted",
        "open(file_name=/proc/*/fd/*Permission denied"},
       "the kernel does not let the ranks read each other's memory",
       {.rest = "run a node's ranks in one user namespace, or turn off MPI's single copies"}},
      {FaultCause::locked_memory,
       {"Please set max locked memory", "memlock limits are set too low"},
       "the limit on locked memory is too low for the NIC"},
      {FaultCause::shared_memory_full,
       {"mm_iface failed to allocate receive FIFO", "Please check that /dev/shm", "not enough space for /dev/shm"},
       "MPI cannot get the shared memory that it needs",
       {.rest = "clear /dev/shm of what earlier jobs left, or enlarge it; in Docker, pass --shm-size"}},
      {FaultCause::ucx_device,
       {"no usable transports/devices*network:"},
       "UCX_NET_DEVICES leaves UCX no device for its transports",
       {.unset = {"UCX_NET_DEVICES"}, .rest = "`ucx_info -d` on that host lists the devices that UCX has"}},
      {FaultCause::ucx_transport,
       {"no usable transports/devices", "ERROR*no active messages transport"},
       "UCX has no transport that it may use here",
       {.unset = {"UCX_TLS", "UCX_NET_DEVICES"},
        .rest = "`ucx_info -d` on that host lists the transports that UCX has"}},
      {FaultCause::ofi_provider,
       {"OFI fi_getinfo() fail", "OFI addrinfo() failed"},
       "libfabric has no provider that MPI may use here",
       {.unset = {"FI_PROVIDER"},
        .rest = "`fi_info -l` on that host lists the providers; in a container, mount the host's libfabric"}},
      {FaultCause::slurm_pmi,
       {"OMPI was not built with SLURM's PMI"},
       "Open MPI found no PMI server of Slurm's that it can speak to",
       {.rest = "add --mpi=pmix to srun if `srun --mpi=list` has it; otherwise start the job with mpirun"}},
      {FaultCause::launcher_unreachable,
       {"Unable to write to PMI_fd", "PMI server not found"},
       "MPI cannot reach the launcher's PMI server",
       {.rest = "use this MPI's own launcher, or srun --mpi=pmi2, for which Intel MPI needs I_MPI_PMI_LIBRARY; a "
                "wrapper must leave the descriptor PMI_FD open"}},
      {FaultCause::no_component,
       {"PML * cannot be selected", "No components were able to be opened in the",
        "A requested component was not found"},
       "Open MPI cannot use the component that it is told to",
       {.rest = "drop pml, mtl and btl from --mca, OMPI_MCA_* and the MCA parameter files, or name components that "
                "`ompi_info` lists and this host has the hardware for"}},
      {FaultCause::peer_unreachable,
       {"MPI processes are unable to reach each other"},
       "none of Open MPI's BTLs connects two of the ranks",
       {.rest = "drop btl and btl_tcp_if_include from --mca and OMPI_MCA_*, or allow self, vader or sm, and one that "
                "joins the hosts"}},
  };
  return rows;
}

const MessageRow& row_of(FaultCause cause) { return *std::ranges::find(messages(), cause, &MessageRow::cause); }

std::optional<FaultCause> cause_named_in(std::string_view output) {
  const std::vector<std::string_view> lines = split(output, '\n');
  const auto is_printed = [&](std::string_view phrase) {
    return std::ranges::any_of(lines, [&](std::string_view line) { return holds(line, phrase); });
  };
  const auto row = std::ranges::find_if(
      messages(), [&](const MessageRow& one) { return std::ranges::any_of(one.phrases, is_printed); });
  return row == messages().end() ? std::nullopt : std::optional(row->cause);
}

}  // namespace rankscope::knowledge
