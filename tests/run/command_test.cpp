#include <fmt/format.h>

#include "rankscope/text.hpp"
#include "tests/live/support.hpp"

/// `rankscope run` without a launcher: the command must behave as it would alone.
namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string run = "rankscope run --json r.json --ignore cpu-oversubscribed ";
const std::string findings = R"([.findings[] | .severity + ":" + .rule] | join(" "))";

/// A script that sets $NAME to the child of process $parent that has this name.
std::string find_child(const std::string& name) { return until(fmt::format("{0}=$(pgrep -P $parent -x {0})", name)); }

TEST(Run, ATracedProgramDoesWhatABareOneDoes) {
  const Sandbox sandbox;
  const std::string manners = shell_quote(build_path("tests/run/manners"));
  const Ran ran =
      sandbox.run(fmt::format("{{ {0}; echo $?; }} >bare & {{ {1} -- {0}; echo $?; }} >traced; wait", manners, run));
  EXPECT_EQ(sandbox.read("traced"), sandbox.read("bare")) << ran;
  EXPECT_THAT(sandbox.read("bare"), testing::AllOf(HasSubstr("for nothing: 0\n"), testing::EndsWith("\n42\n")));
  EXPECT_EQ(sandbox.jq("r.json", ".time[0].traced"), "true");
  EXPECT_EQ(sandbox.jq("r.json", findings), "note:rank-crashed");
}

TEST(Run, StreamsVariablesAndTheStatusAreTheCommands) {
  const Sandbox sandbox;
  const std::string script =
      "sh -c 'cat; echo err >&2; env | grep -v ^_= | sort; grep ^Sig[BI] /proc/self/status; exit 9'";
  const Ran bare = sandbox.run("trap '' HUP; echo in | " + script);
  const Ran ran = sandbox.run("trap '' HUP; echo in | rankscope run -- " + script);
  EXPECT_EQ(ran.status, 9);
  EXPECT_EQ(ran.out, bare.out);
  EXPECT_THAT(ran.err, testing::AllOf(testing::StartsWith("err\n"), HasSubstr("\nreport: rankscope-")));
  EXPECT_THAT(sandbox.run("ls -A").out, testing::MatchesRegex("rankscope-[0-9TZ]+.html\nrankscope-[0-9TZ]+.json\n"));
  EXPECT_EQ(sandbox.run(run + "-- sh -c 'kill -BUS $$'").status, 135);
  EXPECT_EQ(sandbox.run(run + "-- ./absent").status, 127);
  EXPECT_EQ(sandbox.run("rankscope run").status, 2);
}

TEST(Run, ASignalArrivesOnceWhoeverItIsAimedAt) {
  const Sandbox sandbox;
  sandbox.write("count.sh", "trap 'echo got' USR1 USR2; trap 'exit 0' TERM; echo $$; while :; do sleep 0.02; done");
  const Ran ran = sandbox.run(
      "setsid " + run + "-- sh count.sh >out & parent=$!\n" + until_lines("out") + "kill -USR1 $parent\n" +
      until_lines("out", 2) + "kill -USR2 -- -$parent\n" + until_lines("out", 3) + "kill -STOP $parent\n" +
      until("ps -o state= -p $(head -1 out) | grep -qi t") + "kill -CONT $parent; kill $parent; wait $parent");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(sandbox.run("tail -n +2 out").out, "got\ngot\n");
}

TEST(Run, OnlyTheCollectorLeavesTheRanksCore) {
  const Sandbox sandbox;
  sandbox.write("job.sh", "echo $$; until [ -e go ]; do sleep 0.02; done");
  const Ran ran =
      sandbox.run("cpus() { awk '/^Cpus_allowed_list/ {print $2}' /proc/$1/status; }\ntaskset -c 0 " + run +
                  "-- sh job.sh >out & parent=$!\n" + until_lines("out") + find_child("sampler") +
                  find_child("rankscope") + until("[ $(cpus $rankscope) = $(cpus $$) ]") +
                  "cpus $(cat out); cpus $sampler; cpus $rankscope >collector; cpus $$ >all; touch go; wait $parent");
  EXPECT_EQ(ran.out, "0\n0\n") << ran;
  EXPECT_EQ(sandbox.read("collector"), sandbox.read("all"));
}

TEST(Run, TheCommandOutlivesASamplerThatCrashesOrHangs) {
  const Sandbox sandbox;
  sandbox.write("job.sh", "echo started; until [ -e go ]; do sleep 0.02; done; exit 6");
  for (const auto& [signal, words] : {std::pair{"KILL", "the sampler has crashed"}, {"STOP", "the sampler has hung"}}) {
    const Ran ran = sandbox.run("rm -f go out; " + run + "-- sh job.sh >out 2>err & parent=$!\n" + until_lines("out") +
                                find_child("sampler") + fmt::format("kill -{} $sampler\n", signal) +
                                until("grep -q sampler err") + "touch go; wait $parent");
    EXPECT_EQ(ran.status, 6) << ran;
    EXPECT_THAT(sandbox.read("err"), HasSubstr(words));
    EXPECT_EQ(sandbox.jq("r.json", ".snapshot.live.ranks[0].end.status"), "6");
  }
}

TEST(Run, AnOutputThatCannotBeWrittenIsSaidOnceAndTheJobRuns) {
  const Sandbox sandbox;
  for (const std::string command : {"rankscope run --json absent/r.json", "ulimit -f 0; rankscope run --json r.json"}) {
    const Ran ran = sandbox.run("(" + command + " -- echo done) 2>&1 | cat");
    EXPECT_THAT(ran.out, testing::AllOf(HasSubstr("done\n"), HasSubstr("cannot write"), HasSubstr("pass: "))) << ran;
    EXPECT_EQ(ran.out.find("cannot write"), ran.out.rfind("cannot write")) << ran;
  }
}

TEST(Run, LetsGoOfASanitizerAndOfSetUidPrograms) {
  const Sandbox sandbox;
  const Ran leaky =
      sandbox.run("echo 'int main() { __builtin_malloc(9); return 0; }' | cc -w -fsanitize=leak -x c - -o leaky && " +
                  run + "-- sh -c './leaky; echo status $?'");
  EXPECT_THAT(leaky.err, HasSubstr("9 byte(s) leaked")) << leaky;
  if (!is_root()) {
    GTEST_SKIP() << "only root can give files away";
  }
  const Ran ran = sandbox.run(
      fmt::format(R"(unshare -m bash -c 'mount -t tmpfs -o mode=777 tmp /mnt && cp -a {} {} /mnt && cd /mnt &&
      install -m 4755 /usr/bin/id readable && install -m 4711 /usr/bin/id hidden &&
      setpriv --reuid=65534 --regid=65534 --clear-groups bin/rankscope run -- sh -c "./hidden -u; exec env ./readable -u"')",
                  build_path("bin"), build_path("libexec")));
  EXPECT_EQ(ran.out, "0\n0\n") << ran;
}

TEST(Run, AWrappersHelperMayFailButItsProgramIsNamed) {
  const Sandbox sandbox;
  sandbox.run("echo 'int main() { return *(volatile int*)8; }' | cc -g -x c - -o faulty");
  sandbox.run(run + "-- sh -c './faulty; true'");
  EXPECT_EQ(sandbox.jq("r.json", findings), "");
  sandbox.run(run + "-- sh -c './faulty; exit $?'");
  EXPECT_EQ(sandbox.jq("r.json", ".findings[0] | .message, .notes[1]"),
            "rank 0 died of SIGSEGV in main\nit touched address 0x8, so through a null pointer");
}

TEST(Run, SavesNoSecretAndRedactsTheCommand) {
  const Sandbox sandbox;
  const std::string command = " -- env API_KEY=hunter2 sh -c 'sleep 0.2; true' private-input --token hunter3";
  sandbox.run(run + command + "; rankscope run --redact --json hidden.json --html hidden.html" + command);
  EXPECT_THAT(sandbox.read("r.json"), testing::AllOf(HasSubstr("private-input"), Not(HasSubstr("hunter"))));
  EXPECT_THAT(sandbox.read("hidden.json") + sandbox.read("hidden.html"),
              testing::AllOf(HasSubstr("snapshot"), Not(HasSubstr("private-input"))));
}

TEST(Run, NamesSlurmsTimeLimitOnlyWhenItIsReached) {
  const Sandbox sandbox;
  for (const auto& [times, cause] :
       {std::pair{"1-00:00:00 1-00:00:21", "time-limit"}, {"10:00 9:10", "signal"}, {"UNLIMITED 3:00", "signal"}}) {
    sandbox.write("squeue", fmt::format("#!/bin/sh\necho {}", times));
    sandbox.run("chmod +x squeue; rm -f out; SLURM_JOB_ID=7 PATH=$PWD:$PATH " + run +
                "-- sh -c 'echo $$; exec sleep 60' >out &\n" + until_lines("out") + "kill $(cat out); wait");
    EXPECT_EQ(sandbox.jq("r.json", R"(.findings[] | .rule + " " + .cause)"), std::string("rank-killed ") + cause);
  }
}

}  // namespace
}  // namespace rankscope::test
