#include "analysis/avoidance.hpp"
#include "plan/user_line.hpp"
#include "probes/launcher/line.hpp"
#include "reports/redact.hpp"
#include "tests/placement/fixtures.hpp"

/// Suggested lines for launched jobs, on snapshots. The closed-loop tests run such lines.
namespace rankscope::test {
namespace {

using Words = std::vector<std::string>;

Words words(std::string_view line) {
  const std::vector<std::string_view> parts = split(line, ' ');
  return {parts.begin(), parts.end()};
}

/// Four ranks under mpirun, each on a domain of its own. GPU g is near domain 3 - g.
Snapshot launched(std::string_view line, std::string_view wrappers = "") {
  static const Topology topology = topology_of(four_gpu_shape());
  Placement placement;
  for (const Domain& domain : topology.domains) {
    placement.ranks.push_back({.cpus = domain.cpus});
  }
  Snapshot snapshot = what_if(topology, placement);
  Run& run = snapshot.run;
  run.origin = Origin::check;
  run.job.launcher = Launcher::open_mpi;
  run.job.line = words(line);
  run.app = "./app";
  run.arguments = {"-in", "my $file"};
  run.command = words(wrappers);
  run.command.insert(run.command.end(), {"./app", "-in", "my $file"});
  return snapshot;
}

const std::string by_numa = "mpirun -n 4 --map-by numa --bind-to numa";
const std::string app = "./app -in 'my $file'";

/// As a wrapper would, that shows each rank the GPU with this number.
void select_gpus(Snapshot& snapshot, const std::vector<int>& numbers) {
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    RankFacts& rank = snapshot.layouts[0]->ranks[index];
    rank.launched = AsLaunched{rank.cpus, {{"CUDA_VISIBLE_DEVICES", ""}}};
    rank.env["CUDA_VISIBLE_DEVICES"] = std::to_string(numbers[index]);
    rank.visible = std::vector{devices_of(*snapshot.topologies[0]).at(numbers[index])};
  }
  snapshot.layouts[0]->allocation.gpus = devices_of(*snapshot.topologies[0]);
}

void pin_all(Snapshot& snapshot, const IdSet& cpus) {
  for (RankFacts& rank : snapshot.layouts[0]->ranks) {
    rank.launched = AsLaunched{std::exchange(rank.cpus, cpus)};
  }
}

Finding finding(const Snapshot& snapshot, std::string_view rule) {
  return findings_of(rules::judge(snapshot), rule).at(0);
}

auto has_note(const std::string& text) { return Contains(HasSubstr(text)); }

TEST(Fix, IsExecInsertedIntoTheUsersLine) {
  const Report report = rules::judge(launched(by_numa + " --tag-output"));
  const std::string line = by_numa + " --tag-output rankscope exec -- " + app;
  EXPECT_EQ(findings_of(report, "gpu-remote").at(0).help, line);
  EXPECT_EQ(report.analysis.classes[0].suggestion->command, line);
}

TEST(Fix, ChangesOnlyTheOptionsAtFault) {
  Snapshot snapshot = launched("mpirun -np 4 --cpu-set 0 --mca btl self,vader apptainer exec a.sif");
  std::ranges::for_each(snapshot.layouts[0]->ranks, [](RankFacts& rank) { rank.cpus = {0}; });
  EXPECT_EQ(finding(snapshot, "cpu-overlap").help,
            "mpirun -np 4 --mca btl self,vader --map-by ppr:4:node:PE=16 --bind-to core apptainer exec a.sif rankscope "
            "exec -- " +
                app);
  snapshot.run.job.line = words("mpirun -np 4 taskset -c 0");
  EXPECT_THAT(finding(snapshot, "cpu-overlap").help, Not(HasSubstr("taskset")));
  EXPECT_THAT(finding(snapshot, "cpu-overlap").notes, has_note("leaves out taskset -c 0"));
}

TEST(Fix, IsRebuiltWhereTheLineWasNotSeen) {
  Snapshot snapshot = launched("");
  EXPECT_EQ(finding(snapshot, "gpu-remote").help,
            "mpirun -n 4 --map-by ppr:4:node --bind-to none rankscope exec --bind -- " + app);
  snapshot.run.job.launcher = Launcher::slurm;
  EXPECT_EQ(
      finding(snapshot, "gpu-remote").help,
      "srun -N1 -n4 -c32 --exclusive --gpus-per-node=4 --gpu-bind=none --cpu-bind=cores rankscope exec -- " + app);
}

TEST(Fix, IsNoLineForSeveralPrograms) { EXPECT_FALSE(finding(launched("mpirun :"), "gpu-remote").help_is_command); }

TEST(Fix, AsksForTheArgumentsOfAnAppAndNeverStartsADirectory) {
  Snapshot snapshot = launched(by_numa);
  EXPECT_THAT(finding(snapshot, "gpu-remote").notes, Not(has_note("arguments")));
  snapshot.run.command = snapshot.run.arguments = {};
  snapshot.run.app = "/opt/env";
  EXPECT_THAT(finding(snapshot, "gpu-remote").help, testing::EndsWith("-- /opt/env"));
  EXPECT_THAT(finding(snapshot, "gpu-remote").notes, has_note("arguments"));
  snapshot.libraries[0] = Libraries{.app_is_directory = true};
  EXPECT_THAT(finding(snapshot, "gpu-remote").help, Not(HasSubstr("/opt/env")));
}

TEST(Fix, NamesAScriptThatIsTheCauseAndWorksInSpiteOfIt) {
  Snapshot snapshot = launched(by_numa, "./select.sh");
  select_gpus(snapshot, {0, 0, 0, 0});
  const Finding shared = finding(snapshot, "gpu-shared-while-idle");
  EXPECT_THAT(shared.notes, has_note("your wrapper is the cause: ./select.sh changes CUDA_VISIBLE_DEVICES"));
  EXPECT_EQ(shared.help, by_numa + " ./select.sh env -u CUDA_VISIBLE_DEVICES rankscope exec -- " + app);
  // The ranks would pick far GPUs without it too.
  EXPECT_THAT(finding(snapshot, "gpu-remote").notes, Not(has_note("wrapper")));
}

TEST(Fix, LeavesOutAScriptThatNamesTheProgramItself) {
  Snapshot snapshot = launched(by_numa);
  snapshot.run.command = {"./run.sh"};
  EXPECT_EQ(finding(snapshot, "gpu-remote").help, by_numa + " rankscope exec -- ./run.sh");
  select_gpus(snapshot, {0, 1, 2, 3});
  EXPECT_EQ(finding(snapshot, "gpu-remote").help, by_numa + " rankscope exec -- " + app);
  EXPECT_THAT(finding(snapshot, "gpu-remote").notes, has_note("leaves out ./run.sh"));
}

TEST(Fix, DropsTasksetButKeepsAScriptThatPins) {
  Snapshot snapshot = launched(by_numa, "taskset -c 0");
  pin_all(snapshot, {0});
  EXPECT_THAT(finding(snapshot, "cpu-overlap").notes, has_note("taskset -c 0 changes the CPUs"));
  EXPECT_EQ(finding(snapshot, "cpu-overlap").help, by_numa + " rankscope exec -- " + app);
  snapshot = launched(by_numa, "./pin.sh");
  pin_all(snapshot, {0});
  EXPECT_EQ(finding(snapshot, "cpu-overlap").help, by_numa + " ./pin.sh rankscope exec --bind --cpus 0-127 -- " + app);
}

TEST(Fix, RedactionRemovesTheUsersLine) {
  Snapshot snapshot = launched(by_numa + " --hostfile project-x");
  reports::redact({{&snapshot, nullptr}}, {});
  EXPECT_THAT(snapshot.run.job.line, IsEmpty());
}

std::string saved(Launcher launcher, const std::string& line) {
  return join(probes::words_before(launcher, words(line), {"/bin/rankscope", "--", "a"}), " ");
}

TEST(LauncherLine, EndsBeforeRankscope) {
  EXPECT_EQ(saved(Launcher::slurm, "srun -J rankscope -n4 rankscope -- a"), "srun -J rankscope -n4");
  EXPECT_EQ(saved(Launcher::slurm, "srun -n4 rankscope -- b"), "");
  EXPECT_EQ(saved(Launcher::open_mpi, "mpirun -n 1 rankscope -- a : -n 1 -x T=1 b"), "mpirun :");
}

TEST(LauncherLine, KeepsOnlyTheValuesOfAllowedVariables) {
  EXPECT_EQ(saved(Launcher::open_mpi,
                  "mpirun -x T=a,b -x UCX_TLS=rc,sm -x PATH --mca pml ucx --mca my_key k env U=1 rankscope -- a"),
            "mpirun -x T=(withheld) -x UCX_TLS=rc,sm -x PATH --mca pml ucx --mca my_key (withheld) env "
            "U=(withheld)");
  EXPECT_EQ(saved(Launcher::hydra, "mpiexec -genv T -a -genv U=b -env OMP_NUM_THREADS 2 rankscope -- a"),
            "mpiexec -genv T (withheld) -genv U=(withheld) -env OMP_NUM_THREADS 2");
  EXPECT_EQ(saved(Launcher::slurm, "srun --export=ALL,T=a,OMP_NUM_THREADS=2 --mail-user=a@b rankscope -- a"),
            "srun --export=ALL,T=(withheld),OMP_NUM_THREADS=2 --mail-user=(withheld)");
  EXPECT_EQ(saved(Launcher::open_mpi, "mpirun -x T=a,b=c -x U=pw=x rankscope -- a"),
            "mpirun -x T=(withheld) -x U=(withheld)");
}

TEST(LauncherLine, APlainEnvTakesInTheNewSettings) {
  const plan::Settings one{{"OMP_NUM_THREADS", "1"}};
  EXPECT_EQ(plan::wrappers_with(words("env A=b=c OMP_NUM_THREADS=4"), one), "env A=b=c OMP_NUM_THREADS=1");
  EXPECT_EQ(plan::wrappers_with(words("env OMP_NUM_THREADS=4 ./wrap"), one),
            "env OMP_NUM_THREADS=4 ./wrap env OMP_NUM_THREADS=1");
}

TEST(LauncherLine, AWithheldValueComesFromTheShellAndTextStaysText) {
  Snapshot snapshot = launched(by_numa + " -x A=$(id) -x B=(withheld)");
  snapshot.run.command = words("./app --api-key (withheld) $(id)=(withheld)");
  const Finding remote = finding(snapshot, "gpu-remote");
  EXPECT_THAT(remote.help, HasSubstr(R"sh( -x 'A=$(id)' -x B="${B:?}" )sh"));
  EXPECT_THAT(remote.help, testing::EndsWith(R"sh(./app --api-key "${api_key:?}" '$(id)='"${SECRET:?}")sh"));
  EXPECT_THAT(remote.notes, has_note("set B, api_key, SECRET in your shell"));
}

TEST(Avoidance, IsTheSchedulersOwnWayOrElseTheLaunchers) {
  const auto way = [](const Job& job) { return analysis::how_to_avoid({.run = {.job = job}}, {"n1", "n2"}).words; };
  EXPECT_EQ(way({Launcher::slurm}), "--exclude='n[1-2]'");
  EXPECT_EQ(way({.launcher = Launcher::open_mpi, .allocated_hosts = {"n1"}}), "--exclude='n[1-2]'");
  EXPECT_EQ(way({Launcher::open_mpi}), "n[1-2] (leave out of -H or the host file)");
  EXPECT_EQ(way({Launcher::flux}), "--requires='not host:n[1-2]'");
  EXPECT_EQ(way({.launcher = Launcher::open_mpi, .allocated_hosts = {"n1"}, .scheduler = Scheduler::lsf}),
            "-R 'select[hname!=n1 && hname!=n2]'");
  EXPECT_THAT(way({.launcher = Launcher::pals, .scheduler = Scheduler::pbs}), HasSubstr("PBS_NODEFILE"));
}

TEST(CpuJob, NeedsNoVisibleGpu) {
  Snapshot snapshot = launched(by_numa);
  snapshot.layouts[0]->env["CUDA_VISIBLE_DEVICES"] = "-1";
  std::ranges::for_each(snapshot.layouts[0]->ranks, [](RankFacts& rank) { rank.visible = std::vector<GpuId>(); });
  const auto judge = [&](const Library& program) {
    snapshot.libraries[0] = Libraries{.objects = {program}, .closures = {{.loads = {Load()}}}};
    return rules::judge(snapshot);
  };
  const Report report = judge({.name = "app", .path = "./app"});
  EXPECT_TRUE(not_applicable(report, "gpu-none-visible") && not_applicable(report, "gpu-remote"));
  EXPECT_THAT(complaints(report), IsEmpty());
  for (const Library& program : {Library{.name = "app", .path = "./app", .components = {{Role::cuda_runtime}}},
                                 Library{.name = "python3", .path = "/bin/python3"}, Library{.name = "libgone.so"}}) {
    EXPECT_THAT(complaints(judge(program)), Contains("gpu-none-visible")) << program.name;
  }
}

}  // namespace
}  // namespace rankscope::test
