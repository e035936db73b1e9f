/// Open MPI 5 hands its error messages and its aborts to the launcher, through PMIx, even within `MPI_Init`. The worker
/// exports these functions, so they take the place of PMIx's own.
namespace {

constexpr int pmix_not_supported = -47;

}  // namespace

/// Open MPI then prints the message itself, where the worker reads it for a known cause.
extern "C" int PMIx_Log_nb() { return pmix_not_supported; }  // NOLINT(readability-identifier-naming)

/// The launcher would kill the other ranks before they are mapped. Open MPI exits all the same.
extern "C" int PMIx_Abort() { return pmix_not_supported; }  // NOLINT(readability-identifier-naming)
