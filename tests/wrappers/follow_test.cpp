// Which process of a command is its program, and what its wrappers may do on the way.
#include "probes/wrappers/follow.hpp"

#include <filesystem>

#include "probes/launcher/binding.hpp"
#include "probes/process/self.hpp"
#include "tests/libraries/builder.hpp"

namespace rankscope::test {
namespace {

using probes::Words;

class Following : public Builder {
 protected:
  /// `python` is a shell under that name, which is all that rankscope goes by.
  void SetUp() override {
    build(R"(lib libcudart.so.12 'int a;'; program plain 'main() { return !creat("ran", 0600); }'
             program app 'main() { return !creat("ran", 0600); }' ./libcudart.so.12 -Wl,-rpath,$PWD; cp /bin/sh python
             mkdir -p out/a-empty out/deep; for name in out/deep/result restart log; do echo old >$name; done)");
    std::filesystem::current_path(box.path());
  }
  void TearDown() override {
    EXPECT_FALSE(std::filesystem::exists(box.path("ran")));
    std::filesystem::current_path(home);
  }

  /// The program with its arguments, or else "REASON WRAPPER DETAIL".
  std::string follow(const Words& command, bool guards_files = true, double seconds = 60) {
    followed = probes::follow_command({command, probes::capture_environment(), guards_files, seconds}).value();
    const auto& stop = followed.stop;
    return std::string(trim(
        stop ? join({std::string(name_of(stop->reason)), stop->wrapper, std::filesystem::path(stop->detail).filename()},
                    " ")
             : followed.program + ' ' + join(followed.arguments, " ")));
  }
  std::string script(const std::string& text, const Words& arguments = {}) {
    Words command{"bash", "-c", text + "\nexit", "wrapper"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return follow(command);
  }

  std::filesystem::path home = std::filesystem::current_path();
  probes::Followed followed;
};

TEST_F(Following, TakesWhatTheProgramWouldInherit) {
  EXPECT_EQ(follow({"./app", "in"}), "./app in");
  EXPECT_FALSE(followed.inheritance) << "nothing needs tracing";
  const int cpu = probes::current_cpus().first();
  EXPECT_EQ(script("ulimit -n 99; cd out; exec env A=b taskset -c " + std::to_string(cpu) + " ../app '' 'x y'"),
            "../app  x y");
  EXPECT_EQ(followed.inheritance->cpus, IdSet{cpu});
  EXPECT_EQ(lookup(followed.inheritance->env, "A"), "b");
  EXPECT_TRUE(std::filesystem::equivalent(followed.inheritance->directory, "out"));
  EXPECT_EQ(followed.inheritance->limits.at(RLIMIT_NOFILE).rlim_cur, 99);
}

TEST_F(Following, RunsNothingAfterAForkedProgramAndLeavesNoProcess) {
  EXPECT_EQ(script(R"(trap 'echo >ran' EXIT TERM HUP; setsid sleep 600 & echo $! >pid
                      n=$(echo 1 2 | wc -w); (./app $n; echo >ran) | tee new.log; echo >ran)"),
            "./app 2");
  EXPECT_FALSE(std::filesystem::exists("/proc/" + std::string(trim(box.read("pid")))));
}

TEST_F(Following, KnowsAPlainProgramByItsPlace) {
  EXPECT_EQ(follow({"./plain", "true"}), "./plain true");
  EXPECT_THAT(script("uname; exec ./plain 1"), testing::EndsWith("/plain 1"));
  EXPECT_EQ(script(R"(uname; "$@")", {"./plain", "2"}), "./plain 2");
  EXPECT_EQ(script("exec timeout 9 ./plain 3"), "./plain 3");
  EXPECT_EQ(script("uname"), "ended bash");
  EXPECT_EQ(script("false"), "ended bash exited with status 1");
}

TEST_F(Following, TellsHelpersFromTheProgram) {
  build("program ompi_info '' ./libcudart.so.12 -Wl,-rpath,$PWD; cp /usr/bin/env site-tool; echo 'echo 7' >pick.py");
  EXPECT_EQ(script("./ompi_info; LD_PRELOAD=./libcudart.so.12 uname; ./app $(./python -c 'echo 4')"), "./app 4");
  EXPECT_EQ(script("./app $(./python pick.py)"), "./app 7");
  EXPECT_EQ(script("./python pick.py | cat; ./app"), "./python pick.py");
  EXPECT_EQ(script("./python -u -m train; ./app"), "./python -u -m train");
  EXPECT_EQ(script("./python -mtrain; ./app"), "./python -mtrain");
  box.write("train.py", "import torch");
  EXPECT_EQ(script("loss=$(./python train.py)"), "./python train.py");
  EXPECT_EQ(follow({"./site-tool", "./app"}), "./app");
}

TEST_F(Following, FindsJuliasScriptBehindItsOptions) {
  build("cp plain julia; echo 'using MPI' >run.jl");
  EXPECT_EQ(script("x=$(./julia --threads 4 run.jl)"), "./julia --threads 4 run.jl");
}

TEST_F(Following, StopsBeforeAnOldFileIsLost) {
  for (const auto& [step, stop] :
       std::vector<std::pair<std::string, std::string>>{{"rm -rf out", "rm out"},
                                                        {"mv out gone", "mv out"},
                                                        {"mv restart restart.old", "mv restart"},
                                                        {"echo >log", "bash log"},
                                                        {"ln -s log link; echo >link", "bash log"},
                                                        {"cp log restart", "cp restart"},
                                                        {"sed -i s/old/new/ log", "sed log"},
                                                        {"ln -sf log restart", "ln restart"},
                                                        {"truncate -s0 log", "truncate log"},
                                                        {"cd out; find . -delete", "find out"}}) {
    EXPECT_EQ(script(step + "; ./app"), "destroys-file " + stop) << step;
  }
  EXPECT_EQ(box.run("cat out/deep/result restart log; ls out").out, "old\nold\nold\na-empty\ndeep\n");
  EXPECT_EQ(follow({"sh", "-c", "rm -rf out; ./app"}, false), "./app");
  EXPECT_FALSE(std::filesystem::exists("out"));
}

TEST_F(Following, LetsWrappersChangeWhatTheyMade) {
  EXPECT_EQ(script(R"(set -e; echo >/dev/null; echo >/dev/stderr; echo more >>log; touch restart; rm -f absent
                      echo 1 >new; echo 2 >new; sed -i s/2/3/ new; mv new newer; cp log newer; rm newer
                      mkdir d; echo >d/f; mv d e; rm -r e; echo 1 >shared; echo >out/own; rm out/own; ./app)"),
            "./app");
  {
    const probes::NewFiles sibling = std::move(followed.new_files);
    EXPECT_EQ(script("echo 2 >shared; ./app"), "./app");
  }
  EXPECT_EQ(script("echo 3 >shared; ./app"), "destroys-file bash shared") << "that check is over";
}

TEST_F(Following, StopsWhereItCannotFollow) {
  build("cp plain apptainer; cp plain srun; cp /bin/true docker");
  EXPECT_EQ(follow({"./apptainer", "exec", "x.sif", "./app"}), "starts-container apptainer");
  EXPECT_EQ(script("./docker --version; ./srun ./app"), "untraceable srun");
  EXPECT_EQ(follow({"sh", "-c", "sleep 600; ./app"}, true, 1), "timed-out sh 1 s");
}

TEST(Inheritance, ReadsEachMemoryPolicy) {
  const auto read = [](std::string_view line) {
    const std::optional<MemoryPolicy> policy = probes::parse_memory_policy(line);
    return policy ? std::string(name_of(policy->mode)) + policy->numa.str() : "unknown";
  };
  EXPECT_EQ(read("55d0 default file=/a:1 mapped=2"), "local");
  EXPECT_EQ(read("55d0 bind=static:0,2 file=/a"), "bind0,2");
  EXPECT_EQ(read("55d0 prefer (many):0-1 anon=1"), "preferred0-1");
  EXPECT_EQ(read("55d0 weighted interleave:0-3"), "interleave0-3");
  EXPECT_EQ(read(""), "unknown");
}

}  // namespace
}  // namespace rankscope::test
