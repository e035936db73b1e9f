#pragma once

#include <fmt/format.h>

#include <string>

#include "rankscope/text.hpp"
#include "tests/support/shell.hpp"

namespace rankscope::test {

inline std::string open_mpi(int ranks) { return fmt::format("mpirun.openmpi --oversubscribe -n {} ", ranks); }
inline std::string hydra(int ranks) { return fmt::format("mpirun.mpich -n {} ", ranks); }

/// Goes between the launcher and rankscope. shim.cpp lists the settings.
inline std::string shim(std::string_view settings) {
  return fmt::format("env LD_PRELOAD={}${{LD_PRELOAD:+:$LD_PRELOAD}} {} ",
                     shell_quote(build_path("tests/check/libmpi_shim.so")), settings);
}
constexpr std::string_view fully_aware = "SHIM_AWARE=send,bcast,allreduce,alltoall";

inline bool can_make_hosts() {
  return is_root() && have_program("ip") && Sandbox().run("unshare --net true").status == 0;
}
constexpr std::string_view no_hosts = "network namespaces need root and iproute2";

/// A script that runs on the first of so many hosts.
inline std::string on_hosts(int count, const std::string& script) {
  return fmt::format("{} {} bash -c {}", shell_quote(source_path("tests/check/hosts.sh")), count, shell_quote(script));
}

/// Open MPI 5's daemons set this variable on every host but the first.
inline const std::string same_on_all_hosts = "env -u LD_LIBRARY_PATH ";

/// For use inside `on_hosts`.
inline std::string open_mpi_across(int hosts, int ranks_each = 1) {
  return fmt::format(
      "mpirun.openmpi --mca plm_rsh_agent $AGENT --mca plm_rsh_no_tree_spawn 1 --mca mpi_yield_when_idle 1 --bind-to "
      "none "
      "--host $(seq -s, -f 'h%g:{}' {}) ",
      ranks_each, hosts);
}

}  // namespace rankscope::test
