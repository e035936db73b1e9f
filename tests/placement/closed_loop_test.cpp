#include <fmt/format.h>

#include "rules/catalog.hpp"
#include "tests/placement/fixtures.hpp"
#include "tests/support/mock_gpus.hpp"
#include "tests/support/slurm_lab.hpp"

/// Under real Slurm, Open MPI and Hydra: run a bad line, run the line that it suggests, and the warnings are gone.
namespace rankscope::test {
namespace {

struct BadLine {
  std::string rule;         ///< that it must draw; the help of that finding is run
  std::string options;      ///< and any wrapper
  std::string salloc = {};  ///< both lines run in this allocation; else each gets its own
  std::string exports = {};
  std::string fix = {};   ///< the whole suggested line, where the test states it
  bool old_only = false;  ///< since 23.11, `--gpus-per-task` follows locality and srun inherits `-c`
};

BadLine before_23_11(BadLine line) {
  line.old_only = true;
  return line;
}

/// 2311 for 23.11.
int release_of(const SlurmLab& lab) {
  return std::stoi(lab.run(Sandbox(), "sinfo -V | grep -oE '[0-9]+[.][0-9]+' | head -n 1 | tr -d .").out);
}

/// A task prolog by which the mock CUDA driver, like the real one, lists only the devices that its task may open.
std::string hide_closed_gpus(const Sandbox& folder, const std::vector<std::string>& addresses) {
  const std::string path = folder.write("task-prolog", fmt::format(R"sh(#!/bin/bash
    number=0 open=
    for address in {}; do [ -w /run/slurm-lab/dev/gpu$((number++)) ] && open+=+$address; done
    echo "export MOCK_GPU_NVIDIA=$(sed "s/pci=[^,]*/pci=${{open#+}}/" <<<"$MOCK_GPU_NVIDIA")")sh",
                                                                   join(addresses, " ")));
  folder.run("chmod +x task-prolog");
  return "TaskProlog=" + path;
}

struct Launching {
  std::string words = "srun --mpi=pmix";
  std::string mpi = "openmpi";
  std::string host = "n1";  ///< rank 0's, as for a batch script; from "login" the line is not seen, and is rebuilt
};

class ClosedLoop : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string reason = SlurmLab::skip_reason(); !reason.empty()) {
      GTEST_SKIP() << reason;
    }
    if (!have_program("mpicc.openmpi")) {
      GTEST_SKIP() << "needs Open MPI";
    }
  }

  static void expect_mended(const Shape& shape, const LabOptions& options, const std::vector<BadLine>& lines,
                            const Launching& launcher = {}) {
    MockGpus mocks{.vendor = shape.vendor, .pci = {}};
    std::ranges::transform(shape.gpus, std::back_inserter(mocks.pci),
                           [](const ShapeDevice& gpu) { return gpu.pci.str(); });
    const Sandbox folder;
    const SlurmLab lab(shape, options.constrain_devices ? hide_closed_gpus(folder, mocks.pci) : "", options);
    const int release = release_of(lab);
    if (options.sockets == 1 && release >= 2411) {
      GTEST_SKIP() << "this Slurm refuses a gres.conf whose cores are not whole sockets";
    }
    for (const BadLine& line : lines) {
      SCOPED_TRACE(line.salloc + " | " + line.options);
      const Sandbox sandbox;
      sandbox.write("loop.sh",
                    fmt::format(R"(export OMPI_MCA_mpi_yield_when_idle=1 {0} {1}
        export OMPI_MCA_oob_tcp_if_include=lo OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        {4} {2} rankscope --mpi {5} --level map --json bad.json >&2
        line=$(jq -r 'first(.findings[] | select(.rule == "{3}" and .help_is_command)).help' bad.json)
        echo "$line" | tee line.txt
        [[ -n $line ]] && eval "$line --mpi {5} --level map --json good.json")",
                                mock_gpus(mocks), line.exports, line.options, line.rule, launcher.words, launcher.mpi));
      const Ran ran = lab.run(
          sandbox, line.salloc.empty() ? "bash loop.sh" : "salloc -Q " + line.salloc + " bash loop.sh", launcher.host);
      if (line.old_only && release >= 2311) {
        EXPECT_EQ(warnings(sandbox, "bad.json"), "none") << ran;
        continue;
      }
      EXPECT_THAT(warnings(sandbox, "bad.json"), HasSubstr(line.rule)) << ran;
      EXPECT_EQ(warnings(sandbox, "good.json"), "none") << ran;
      EXPECT_THAT(sandbox.read("line.txt"), Not(HasSubstr("mask_cpu")));
      if (!line.fix.empty()) {
        // Open MPI 5's launcher is named by its whole path.
        EXPECT_EQ(sandbox.run("sed s,^/usr/bin/,, line.txt").out, launcher.words + ' ' + line.fix + '\n');
      }
    }
  }

  /// Of the start and the placement; "none" only for a run that finished.
  static std::string warnings(const Sandbox& sandbox, const std::string& report) {
    std::string ids = "launch-singleton";
    for (const rules::Rule& rule : std::ranges::find(rules::catalog(), "Placement", &rules::RuleGroup::title)->rules) {
      ids += '|' + std::string(rule.id);
    }
    return sandbox.jq(report, fmt::format(R"jq([(.findings[] | select(.severity != "note").rule | select(test("{}"))),
        (.verdict | select(. == "incomplete"))] | if . == [] then "none" else join(" ") end)jq",
                                          ids));
  }

  /// With the flag, Slurm sets only AMD's own mask.
  static std::string gres_conf(const Shape& shape, const char* flags, bool reversed = false) {
    std::string text;
    for (std::size_t gpu = 0; gpu < shape.gpus.size(); ++gpu) {
      text += fmt::format("Name=gpu File=/run/slurm-lab/dev/gpu{} Cores={} Flags={}\n", gpu,
                          shape.gpus[reversed ? shape.gpus.size() - 1 - gpu : gpu].cores.str(), flags);
    }
    return text;
  }
};

const std::string four = "-N1 --exclusive --gpus-per-node=4";
const std::string eight = "-N1 --exclusive --gpus-per-node=8";

TEST_F(ClosedLoop, FourGpusInOneAllocation) {
  expect_mended(
      four_gpu_shape(), {},
      {{"gpu-remote", "-n4 -c32 --cpu-bind=cores", four, "", "-n4 -c32 --cpu-bind=cores rankscope exec -- rankscope"},
       {"gpu-remote", "-n8 -c2 --cpu-bind=cores", four},
       {"gpu-remote", "-n4 -c32 --cpu-bind=cores --gpu-bind=map_gpu:0,1,2,3", four},
       before_23_11({"gpu-remote", "-c32 --cpu-bind=cores", "-N1 --exclusive -n4 --gpus-per-task=1"}),
       {"gpu-remote", "-n4 -c16", four + " --hint=nomultithread"},
       {"gpu-remote", "-n1 -c2 --cpu-bind=cores", four},
       {"cpu-overlap", "-n4 -c1 -J mine --gpu-bind=closest", four, "",
        "-n4 -J mine -c32 --cpu-bind=cores --gpus-per-node=4 --gpu-bind=none rankscope exec -- rankscope"},
       {"gpu-shared-while-idle", "-n4 -c4 --cpu-bind=cores -m block:block", four + " --gpu-bind=closest"},
       {"cpu-spans-numa", "-n5 -c24 --cpu-bind=cores", four},
       before_23_11({"cpu-too-few", "-n4 --cpu-bind=cores --gpu-bind=closest", four + " -n4 -c32"}),
       {"cpu-too-few", "-n4 -c32 --cpu-bind=cores --gpu-bind=closest", four, "OMP_NUM_THREADS=64"},
       {"gpu-mask-invalid", "-n3 -c32 --cpu-bind=cores env CUDA_VISIBLE_DEVICES=4", four}});
}

TEST_F(ClosedLoop, FourGpusOnTwoNodes) {
  const std::string two = "-N2 --exclusive --gpus-per-node=4";
  expect_mended(four_gpu_shape(), {},
                {{"gpu-remote", "-n8 -c32 --cpu-bind=cores -m cyclic", two},
                 {"launch-uneven", "-n5 -c32 --cpu-bind=cores --gpu-bind=closest", two},
                 {"launch-uneven", "-N2 -n4 -c32 --gpus-per-node=4 --cpu-bind=cores"},
                 {"launch-uneven", "-N1 -n4 -c32 --cpu-bind=cores --gpu-bind=closest", two}});
}

TEST_F(ClosedLoop, FourGpusWithoutAnAllocationAndOnPartsOfANode) {
  expect_mended(four_gpu_shape(), {},
                {before_23_11({"gpu-remote", "-N1 --exclusive -n4 -c32 --cpu-bind=cores --gpus-per-task=1"}),
                 before_23_11({"gpu-remote", "-N1 -n2 -c2 --gpus-per-task=1"}),
                 before_23_11({"gpu-remote", "-n2 -c2 --gpus-per-task=1", "-N1 -n2 -c2 --gpus=2"}),
                 {"gpu-remote", "-N1 --exclusive -n4 -c32 --cpu-bind=cores --gpus=2"},
                 {"gpu-remote", "-N1 --exclusive -n3 -c2 --gpus-per-node=4 --hint=nomultithread"},
                 {"cpu-spans-numa", "-N1 --exclusive -n5 -c24 --gpus-per-node=4 --cpu-bind=cores"}});
}

TEST_F(ClosedLoop, FourGpusUnderConstrainDevices) {
  const LabOptions constrained{.constrain_devices = true};
  if (const std::string reason = SlurmLab::skip_reason(constrained); !reason.empty()) {
    GTEST_SKIP() << reason;
  }
  expect_mended(four_gpu_shape(), constrained,
                {{"gpu-remote", "-n4 -c32 --cpu-bind=cores --gpu-bind=map_gpu:0,1,2,3", four},
                 {"gpu-none-visible", "-N1 -n2 -c2"}});
}

TEST_F(ClosedLoop, FourGpusWithOneSocketAndAWrongGresConf) {
  expect_mended(four_gpu_shape(), {.sockets = 1, .gres_conf = gres_conf(four_gpu_shape(), "nvidia_gpu_env", true)},
                {{"closest-mismatch", "-n4 -c32 --cpu-bind=cores --gpu-bind=closest", four},
                 {"gpu-remote", "-n6 -c2 --cpu-bind=cores", four},
                 {"gpu-shared-while-idle", "-N1 -n4 -c2 --gpus-per-node=4 --cpu-bind=cores --gpu-bind=closest"},
                 {"allocation-remote", "-N1 -n4 -c2 --gpus-per-node=4 --cpu-bind=cores"}});
}

TEST_F(ClosedLoop, EightDies) {
  expect_mended(eight_die_shape(), {.gres_conf = gres_conf(eight_die_shape(), "amd_gpu_env")},
                {{"gpu-remote", "-n8 -c16 --cpu-bind=cores", eight},
                 before_23_11({"gpu-remote", "-N1 --exclusive -n8 -c16 --cpu-bind=cores --gpus-per-task=1"}),
                 {"gpu-remote", "-n4 -c16 --cpu-bind=cores", eight},
                 {"gpu-shared-while-idle", "-n8 -c2 --cpu-bind=cores -m block:block --gpu-bind=closest", eight},
                 {"cpu-overlap", "-n8 --cpu-bind=map_cpu:1,9 --gpu-bind=single:1", eight},
                 {"gpu-mask-invalid", "-n8 -c16 --cpu-bind=cores --gpu-bind=closest", eight, "HIP_VISIBLE_DEVICES=3"}},
                {.host = "login"});
}

TEST_F(ClosedLoop, EightDiesWithReservedCoresAndAPlainGresConf) {
  expect_mended(eight_die_shape(), {.reserved_cores = {0, 8, 16, 24, 32, 40, 48, 56}},
                {{"gpu-remote", "-n8 -c14 --cpu-bind=cores", eight},
                 {"gpu-remote", "-n3 -c2 --cpu-bind=cores", eight, "OMP_NUM_THREADS=16"},
                 {"gpu-mask-invalid", "-n8 -c14 --cpu-bind=cores --gpu-bind=closest", eight}});
}

TEST_F(ClosedLoop, OpenMpisOwnLauncher) {
  expect_mended(
      four_gpu_shape(), {},
      {{"gpu-remote", "-n 4 --map-by numa --bind-to numa", "", "",
        "-n 4 --map-by numa --bind-to numa rankscope exec -- rankscope"},
       {"cpu-too-few", "-n 4 --bind-to core -x MY_TOKEN=abc -x OMP_NUM_THREADS=8", "", "MY_TOKEN=abc",
        R"(-n 4 -x MY_TOKEN="${MY_TOKEN:?}" -x OMP_NUM_THREADS=8 --map-by ppr:4:node:PE=16 --bind-to core rankscope exec -- rankscope)"},
       {"gpu-remote", "-n 3 --map-by core --bind-to core --tag-output", "", "",
        "-n 3 --map-by ppr:3:node --bind-to none --tag-output rankscope exec --bind -- rankscope"}},
      {.words = "mpirun.openmpi"});
}

TEST_F(ClosedLoop, Hydra) {
  expect_mended(four_gpu_shape(), {},
                {{"gpu-remote", "-n 4 -bind-to core -genv UCX_LOG_LEVEL error", "", "",
                  "-n 4 -genv UCX_LOG_LEVEL error -bind-to core:16 rankscope exec -- rankscope"},
                 {"cpu-too-few", "-n 3", "", "OMP_NUM_THREADS=256",
                  "-n 3 env OMP_NUM_THREADS=32 rankscope exec --bind -- rankscope"}},
                {.words = "mpiexec.hydra", .mpi = "mpich"});
}

TEST_F(ClosedLoop, APlansLineGivesExactlyThePlan) {
  const SlurmLab lab(four_gpu_shape());
  const Sandbox sandbox;
  const Ran ran = lab.run(sandbox, R"sh(rankscope plan --ranks-per-node 6 --app sh --json plan.json >/dev/null
    show='echo $SLURM_LOCALID $(taskset -cp $$ | cut -d: -f2) $CUDA_VISIBLE_DEVICES'
    eval "$(jq -r .command plan.json) -c \"\$show\"" | sort | xargs)sh");
  std::string expected;
  for (int rank = 0; rank < 6; ++rank) {
    const std::vector<ShapeDevice> gpus = four_gpu_shape().gpus;
    const auto gpu = std::ranges::find(
        gpus, PciAddress::parse(sandbox.jq("plan.json", fmt::format(".ranks[{}].gpus[0]", rank))), &ShapeDevice::pci);
    expected += fmt::format("{} {} {}{}", rank, sandbox.jq("plan.json", fmt::format(".ranks[{}].cpus", rank)),
                            gpu - gpus.begin(), rank < 5 ? " " : "\n");
  }
  EXPECT_EQ(ran.out, expected) << ran;
}

}  // namespace
}  // namespace rankscope::test
