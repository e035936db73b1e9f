#include <gtest/gtest.h>

#include "tests/support/mock_gpus.hpp"
#include "tests/support/shell.hpp"

namespace rankscope::test {
namespace {

TEST(SettingsOfARealJob, AMisspeltNameAndASwitchReachTheReport) {
  if (!have_program("mpirun.mpich")) {
    GTEST_SKIP() << "needs Debian's MPICH";
  }
  const Sandbox sandbox;
  const Ran ran = sandbox.run(mock_gpus({.pci = {"0000:03:00.0", "0000:41:00.0"}}) +
                              "MPICH_GPU_SUPPORT_ENABLE=1 MPIR_CVAR_CH4_IPC_GPU_CACHE_SIZE=0 MPICH_GPU_IPC_ENABLED=0 "
                              "mpirun.mpich -n 2 rankscope --level map --json run.json");
  EXPECT_EQ(
      sandbox.jq("run.json", R"([.findings[] | select(.rule == "mpi-setting-suspect") | .severity, .cause, .ranks])"),
      R"(["warning","MPICH_GPU_SUPPORT_ENABLE","0-1","note","MPIR_CVAR_CH4_IPC_GPU_CACHE_SIZE","0-1"])")
      << ran;
}

TEST(SettingsOfARealJob, OpenMpisChosenPmlIsFound) {
  const Sandbox sandbox;
  if (sandbox.run("mpirun.openmpi --version | grep -F ') 4.'").status != 0) {
    GTEST_SKIP() << "needs Debian's Open MPI 4; release 5 is asked only with a GPU";
  }
  for (const auto& [others, pml] : {std::pair{"^ucx", "ob1"}, {"^cm", "ucx"}}) {
    const Ran ran = sandbox.run(std::string("mpirun.openmpi --allow-run-as-root -n 1 --mca pml_ucx_tls any "
                                            "--mca pml_ucx_devices any --mca pml ") +
                                others + " rankscope --level map --json run.json");
    EXPECT_EQ(sandbox.jq("run.json", "[.. | .pml? // empty][0]"), pml) << ran;
  }
}

}  // namespace
}  // namespace rankscope::test
