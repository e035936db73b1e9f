#include <fmt/format.h>

#include "probes/launcher/binding.hpp"
#include "probes/launcher/slurm.hpp"
#include "probes/process/task.hpp"
#include "tests/placement/fixtures.hpp"

namespace rankscope::test {
namespace {

Environment parse(std::string_view assignments) { return probes::parse_variables(split(assignments, ' ')); }

std::string detect(const std::string& assignments) {
  const probes::Launch launch = probes::detect_launch(parse(assignments));
  return fmt::format("{} {}/{} {}/{} {}", name_of(launch.job.launcher), launch.rank, launch.job.tasks,
                     launch.local_rank, launch.local_size.value_or(0), launch.job.id);
}

const std::string batch = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=8";
const std::string step =
    "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_PROCID=9 SLURM_LOCALID=1 SLURM_STEP_NUM_TASKS=11 SLURM_NODEID=2 "
    "SLURM_STEP_TASKS_PER_NODE=4(x2),3";
const std::string open_mpi =
    "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=3";

TEST(Launchers, EachIsReadFromItsOwnVariables) {
  EXPECT_EQ(detect("HOME=/"), "none 0/1 0/1 ");
  EXPECT_EQ(detect(step), "slurm 9/11 1/3 7.2");
  EXPECT_EQ(detect(open_mpi), "openmpi 5/6 2/3 ");
  EXPECT_EQ(detect("PMI_ID=5 PMI_SIZE=6 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3"), "hydra 5/6 2/3 ");
  EXPECT_EQ(detect("PALS_RANKID=5 PMI_RANK=5 PMI_SIZE=6 PALS_LOCAL_RANKID=2 PMI_LOCAL_SIZE=3 PBS_JOBID=12.server"),
            "pals 5/6 2/3 12");
  EXPECT_EQ(detect("FLUX_TASK_RANK=5 FLUX_JOB_SIZE=6 FLUX_TASK_LOCAL_ID=2 FLUX_JOB_ID=\u01922Rf"), "flux 5/6 2/0 2Rf");
}

TEST(Launchers, TheInnermostWins) {
  EXPECT_EQ(detect(step + ' ' + open_mpi), "openmpi 5/6 2/3 7");
  EXPECT_EQ(detect(step + " PALS_RANKID=9"), "slurm 9/11 1/3 7.2");
  EXPECT_EQ(detect(step + " RANK=1 WORLD_SIZE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2"), "torchrun 1/4 1/2 7");
  EXPECT_EQ(detect(step + " RANK=9 WORLD_SIZE=11"), "slurm 9/11 1/3 7.2");
  EXPECT_EQ(detect(open_mpi +
                   " JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_SIZE=6 JSM_NAMESPACE_LOCAL_RANK=2 JSM_NAMESPACE_LOCAL_SIZE=3"),
            "jsrun 5/6 2/3 ");
}

TEST(Launchers, ABatchScriptOrAnInteractiveShellIsNone) {
  EXPECT_EQ(detect(batch), "none 0/1 0/1 7");
  EXPECT_EQ(detect(batch + " SLURM_STEP_ID=4294967290"), "none 0/1 0/1 7");
}

TEST(Launchers, NonsenseIsNoNumberAndNoPath) {
  EXPECT_EQ(detect("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=x OMPI_COMM_WORLD_LOCAL_RANK=-4 PBS_JOBID=a/b"),
            "openmpi 1/2 0/0 ab");
}

TEST(Schedulers, LsfNamesItsHostsWithoutALaunchNode) {
  const auto hosts = [](const char* variable, const char* list) {
    return probes::detect_launch({{"LSB_JOBID", "7"}, {variable, list}}).job.allocated_hosts;
  };
  EXPECT_THAT(hosts("LSB_MCPU_HOSTS", "h-a 2 h-b 2 "), ElementsAre("h-a", "h-b"));
  EXPECT_THAT(hosts("LSB_HOSTS", "h-a h-a h-b"), ElementsAre("h-a", "h-b"));
  EXPECT_THAT(hosts("LSB_MCPU_HOSTS", "launch-node 1 h-a 42 h-b 42"), ElementsAre("h-a", "h-b"));
  EXPECT_THAT(hosts("LSB_MCPU_HOSTS", "h-a 1 h-b 1"), ElementsAre("h-a", "h-b"));
}

TEST(Schedulers, PbsNamesItsHostsInAFileThatOnlyRank0Reads) {
  const Sandbox box;
  const auto hosts = [](const std::string& path, const std::string& more = "") {
    return probes::detect_launch(parse("PBS_JOBID=7.server PBS_NODEFILE=" + path + more)).job.allocated_hosts;
  };
  const std::string file = box.write("nodes", "a.hsn\nb.hsn\na.hsn\nb.hsn\n");
  EXPECT_THAT(hosts(file), ElementsAre("a.hsn", "b.hsn"));
  EXPECT_THAT(hosts(file, " SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n1"), ElementsAre("n1"));
  EXPECT_THAT(hosts(file, ' ' + open_mpi), IsEmpty());
  box.run("mkfifo pipe");
  for (const std::string& bad : {box.path("pipe"), box.path("absent"), box.write("other", "a\nx:y\n")}) {
    EXPECT_THAT(hosts(bad), IsEmpty()) << bad;
  }
}

TEST(Slurm, ACgroupNamesItsJobInEveryLayout) {
  const std::string scope = "0::/system.slice/slurmstepd.scope/";
  EXPECT_EQ(probes::slurm::job_in_cgroups("6:freezer:/\n5:devices:/slurm/uid_0/job_47/step_0\n"), "job_47");
  EXPECT_EQ(probes::slurm::job_in_cgroups(scope + "job_47/step_0/user/task_1\n"), "job_47");
  EXPECT_EQ(probes::slurm::job_in_cgroups(scope + "sEKNKTV3WPV500/step_batch/user/task_0\n"), "sEKNKTV3WPV500");
  EXPECT_EQ(probes::slurm::job_in_cgroups(scope + "system\n"), "");
  EXPECT_EQ(probes::slurm::job_in_cgroups("0::/user.slice/session-3.scope\n"), "");
}

TEST(Slurm, HostListsExpand) {
  EXPECT_THAT(probes::slurm::expand_hosts("n[08-10,3],login,r[1-2]c[0]x"),
              ElementsAre("n08", "n09", "n10", "n3", "login", "r1c0x", "r2c0x"));
  for (const char* bad : {"n[1-", "n[2-1]", "n[a]", "n[0-4000000000]", "a[1-2000]b[1-2000]"}) {
    EXPECT_THAT(probes::slurm::expand_hosts(bad), IsEmpty()) << bad;
  }
}

TEST(Slurm, BindingListsRepeatOverTheTasks) {
  EXPECT_THAT(probes::slurm::task_bindings(
                  parse("SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x10000000000000003,F0"), 3),
              ElementsAre(cpus("0-1,64"), cpus("4-7"), cpus("0-1,64")));
  EXPECT_THAT(probes::slurm::task_bindings(parse("SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=48,2"), 2),
              ElementsAre(cpus("48"), cpus("2")));
  EXPECT_THAT(probes::slurm::task_bindings(parse("SLURM_CPU_BIND_TYPE=none"), 2), IsEmpty());
}

TEST(Slurm, TheGrantsGpusAreKnownOnlyWhereNoBindingNarrowedThem) {
  const Topology topology = topology_of(four_gpu_shape());
  const std::vector<GpuId> all = devices_of(topology);
  const auto granted = [&](const char* more) {
    return probes::probe_allocation(parse(step + more), topology).gpus.value_or({});
  };
  EXPECT_EQ(granted(" SLURM_GPUS_ON_NODE=4 SLURM_STEP_GPUS=3"), all);
  EXPECT_THAT(granted(" SLURM_GPUS_ON_NODE=2 SLURM_STEP_GPUS=2,3"), ElementsAre(all[2], all[3]));
  EXPECT_THAT(granted(" SLURM_GPUS_ON_NODE=2 SLURM_STEP_GPUS=2"), IsEmpty());
  EXPECT_EQ(probes::probe_allocation(
                parse("SLURM_JOB_CPUS_PER_NODE=128(x2),6 SLURM_JOB_NODELIST=n[1-3] SLURMD_NODENAME=n3"), topology)
                .cpu_count,
            6);
}

TEST(AllowList, KeepsSettingsAndTheirMisspellings) {
  const Environment settings = parse(
      "UCX_TLS=rc,cuda_copy UCX_TSL=rc MPICH_GPU_SUPORT_ENABLED=1 OMPI_MCA_pml=ucx OMP_NUM_THREADS=4 "
      "I_MPI_PIN_DOMAIN=numa "
      "CUDA_VISIBLE_DEVICES= SLURMD_TRES_BIND=gpu:closest LD_LIBRARY_PATH=/opt/0123456789abcdef0123/lib "
      "FI_MR_CACHE_MONITOR=disabled");
  EXPECT_EQ(probes::allow_listed(settings), settings);
}

TEST(AllowList, DropsSecretsAndWhatSetsLikeNodesApart) {
  EXPECT_THAT(probes::allow_listed(parse(
                  "HOME=/x AWS_SECRET_ACCESS_KEY=x SLURM_JWT=x NCCL_API_TOKEN=x HIP_PASSWORD=x SLURM_PROCID=3 "
                  "OMPI_MCA_orte_precondition_transports=x OMPI_MCA_ess_base_vpid=3 PMIX_SERVER_URI4=x "
                  "OMPI_MCA_mca_base_env_list=DB_PASSWORD=x "
                  "MPIR_CVAR_CH3_INTERFACE_HOSTNAME=n1 NCCL_COMM_ID=n1:5 I_MPI_PIN_INFO=0 MV2_COMM_WORLD_RANK=3")),
              IsEmpty());
  EXPECT_EQ(probes::allow_listed(parse("UCX_X=https://a UCX_Y=0123456789abcdef0 CUDA_VISIBLE_DEVICES=GPU-12ab,1")),
            parse("UCX_X=(withheld) UCX_Y=(withheld) CUDA_VISIBLE_DEVICES=GPU-...,1"));
}

TEST(Cgroups, TheTightestQuotaCountsInBothVersions) {
  const Sandbox root;
  root.write("proc/1/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_FALSE(probes::cpu_quota(1, root.path()));
  root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(probes::cpu_quota(1, root.path()), 1.5);
  root.write("proc/2/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/job\n0::/pod\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "400000\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(probes::cpu_quota(2, root.path()), 4);
}

}  // namespace
}  // namespace rankscope::test
