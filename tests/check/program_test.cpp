// `--app` where hosts or ranks do not have the same program, and where reading it or the machine hangs.
#include "tests/check/launch.hpp"
#include "tests/libraries/builder.hpp"

namespace rankscope::test {
namespace {

class Programs : public Builder {
 protected:
  void SetUp() override {
    build(R"(lib lib/libsolver.so 'int a;'; lib other/libsolver.so 'int a, b;'; program app '' lib/libsolver.so
             program plain)");
  }

  /// One rank for each "WORDS BEFORE|ARGUMENTS", as `mpirun A : B` starts them. Debian's Open MPI 5 crashes on that.
  int launch(const std::vector<std::string>& ranks) {
    std::vector<std::string> parts;
    for (const std::string& rank : ranks) {
      const std::vector<std::string_view> words = split(rank, '|');
      parts.push_back(fmt::format("-n 1 {} rankscope {} {}", words.at(0), options, words.at(1)));
    }
    last = box.run("rm -f report.json; mpirun.mpich " + join(parts, " : "));
    return last.status;
  }

  /// Three hosts of two ranks, each host in the directory of its name.
  int launch_on_hosts(const std::string& before = {}) {
    last = box.run(
        "rm -f report.json; " +
        on_hosts(3, open_mpi_across(3, 2) +
                        fmt::format("bash -c 'cd $(hostname) && exec {} rankscope {} --app ./app'", before, options)));
    return last.status;
  }

  /// "RULE HOSTS RANKS" for each warning or error about the program.
  std::string blamed() const {
    return report(R"jq(.findings[] | select(.severity != "note" and (.rule | test("^(app-|lib-|launch-env)"))) |
                       "\(.rule) \(.hosts | map(select(test("^h.$"))) | join(",")):\(.ranks)")jq");
  }
  std::string reason(const std::string& rule) const {
    return report(fmt::format(R"(.not_checked[] | select(.rule == "{}") | .reason)", rule));
  }

  /// In rankscope itself, hwloc hangs if STALL is "hwloc", and else so does any look at a file of that name.
  void build_stall() const {
    build(R"code(lib stall.so '#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
      static void stall(const char* name) {
        while (!strcmp(program_invocation_short_name, "rankscope") && !strcmp(name, getenv("STALL"))) pause();
      }
      int lstat(const char* path, void* status) {
        stall(basename(path));
        return ((int (*)())dlsym(RTLD_NEXT, "lstat"))(path, status);
      }
      int hwloc_topology_load(void* machine) {
        stall("hwloc");
        return ((int (*)())dlsym(RTLD_NEXT, "hwloc_topology_load"))(machine);
      }')code");
  }
  std::string stall(const std::string& what) const {
    return fmt::format("env ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD={} STALL={}", box.path("stall.so"), what);
  }

  std::string options = "--level map --json " + box.path("report.json");
  const std::string good = "env LD_LIBRARY_PATH=" + box.path("lib");
};

TEST_F(Programs, EachRanksOwnIsJudged) {
  EXPECT_EQ(launch({"env|--app ./plain", "env|--app ./app", "env|--app ./plain"}), 1) << last;
  EXPECT_EQ(blamed(), "lib-not-found :1");
  EXPECT_EQ(report(".snapshot | [(.libraries | length), .nodes[0].libraries, .nodes[0].other_libraries]"),
            R"([2,0,[{"local_ranks":"1","libraries":1}]])");
  EXPECT_EQ(box.run("rankscope report report.json").status, 1);
  const Ran damaged = box.run(
      "jq '.snapshot.nodes[0].other_libraries[0].libraries = 2' report.json >bad.json; rankscope report bad.json");
  EXPECT_EQ(damaged.status, 2) << damaged;
}

TEST_F(Programs, TwoDifferentOnesMayLoadDifferentFiles) {
  build("cp app second");
  const std::string other = "env LD_LIBRARY_PATH=" + box.path("other");
  launch({good + "|--app ./app", other + "|--app ./second"});
  EXPECT_EQ(blamed(), "") << last;
  launch({good + "|--app ./app", other + "|--app ./app", good + "|--app ./app"});
  EXPECT_EQ(blamed(), "launch-env-differs :1") << last;
}

TEST_F(Programs, TheRankWithOtherVariablesOrAnotherDirectoryIsNamed) {
  launch({good + "|--app ./app", "env -u LD_LIBRARY_PATH|--app ./app", good + " LD_PRELOAD=libgone.so|--app ./app",
          "env -C other|--app ./app"});
  EXPECT_EQ(blamed(), "app-unusable :3\nlib-not-found :1\nlib-not-found :2") << last;
}

TEST_F(Programs, EqualResultsAreStoredOnceAndTheVariablesNever) {
  const std::string app = "|--app " + box.path("app");
  EXPECT_EQ(launch({good + app, "env -C other LD_LIBRARY_PATH=" + box.path("lib") + " PATH=/hunter2:$PATH" + app}), 0)
      << last;
  EXPECT_EQ(report(".snapshot | [(.libraries | length), .nodes[0].other_libraries]"), "[1,[]]");
  EXPECT_THAT(box.read("report.json"), Not(HasSubstr("hunter2")));
}

TEST_F(Programs, ANameIsBadUsageOnlyIfItIsWrongForEveryRank) {
  EXPECT_EQ(launch({"env|--app ./absent", "env|--app ./plain"}), 1) << last;
  EXPECT_EQ(blamed(), "app-unusable :0");
  build("chmod -x plain; mkdir empty");
  for (const std::string app : {"./absent", "./plain", "./empty"}) {
    EXPECT_EQ(launch({"env|--app " + app, "env|--app " + app}), 2) << last;
    EXPECT_EQ(box.run("test -e report.json").status, 1);
  }
}

TEST_F(Programs, AScriptIsNotCheckedButNoFault) {
  build("echo '#!/bin/sh' >wrapper; chmod +x wrapper");
  EXPECT_EQ(launch({"env|--app ./plain", "env|--app ./wrapper"}), 0) << last;
  EXPECT_THAT(reason("app-unusable"), HasSubstr("is a script"));
  EXPECT_EQ(launch({"env|--app ./wrapper", "env|--app ./wrapper"}), 0) << last;
  EXPECT_THAT(reason("lib-not-found"), HasSubstr("-- COMMAND"));
}

TEST_F(Programs, AHungFileSystemOrDiscoveryIsNotChecked) {
  build_stall();
  options += " --timeout 8";
  EXPECT_EQ(launch({stall("plain") + "|--app ./plain", "env|--app ./plain"}), 0) << last;
  EXPECT_THAT(reason("lib-not-found"), HasSubstr("reading ./plain and its libraries did not end in time"));
  EXPECT_EQ(launch({stall("hwloc") + "|--app ./plain", "env|--app ./plain"}), 0) << last;
  EXPECT_EQ(reason("lib-not-found"), "");
  EXPECT_THAT(report(".not_checked[].reason"), HasSubstr("hwloc's discovery did not end in time"));
}

TEST_F(Programs, NodeGivesUpOnATopologyThatNeverArrives) {
  last = box.run("mkfifo node.xml; HWLOC_XMLFILE=node.xml rankscope node --timeout 1 --json report.json", 30);
  EXPECT_THAT(last.out + last.err, HasSubstr("hwloc's discovery did not end in time")) << last;
  EXPECT_EQ(last.status, 3);
  EXPECT_EQ(box.jq("report.json", ".verdict"), "incomplete");
}

class ProgramsOnHosts : public Programs {
 protected:
  void SetUp() override {
    if (!can_make_hosts()) {
      GTEST_SKIP() << no_hosts;
    }
    build("program plain; for host in h1 h2 h3; do mkdir $host; cp plain $host/app; done");
  }
};

TEST_F(ProgramsOnHosts, TheHostWithoutAUsableProgramIsNamed) {
  EXPECT_EQ(launch_on_hosts(), 0) << last;
  EXPECT_THAT(report(".passed"), HasSubstr("app-unusable"));
  for (const std::string damage : {"true", "head -c 9000 plain >h3/app; chmod +x h3/app",
                                   "cp plain h3/app; chmod -x h3/app", "mkdir h3/app; cp plain h3/app"}) {
    build("rm -rf h3/app; " + damage);
    EXPECT_EQ(launch_on_hosts(), 1) << damage << last;
    EXPECT_EQ(blamed(), "app-unusable h3:4-5") << damage;
    EXPECT_THAT(reason("lib-not-found"), testing::StartsWith("on h3, ")) << damage;
  }
}

TEST_F(ProgramsOnHosts, SoIsThatOfTheFirstRank) {
  build("rm h1/app");
  EXPECT_EQ(launch_on_hosts(), 1) << last;
  EXPECT_EQ(blamed(), "app-unusable h1:0-1");
}

TEST_F(ProgramsOnHosts, SoAreSingleRanksOfSeveral) {
  build("lib lib/libsolver.so ''; program app '' lib/libsolver.so; for host in h1 h2 h3; do ln -sf ../app $host; done");
  box.write("paths", "case $OMPI_COMM_WORLD_RANK in 3 | 4) ;; *) export LD_LIBRARY_PATH=../lib ;; esac; exec \"$@\"");
  EXPECT_EQ(launch_on_hosts("sh ../paths"), 1) << last;
  EXPECT_EQ(blamed(), "lib-not-found h2,h3:3-4");
}

TEST_F(ProgramsOnHosts, SoIsTheOneWhereItsRuntimeCrashes) {
  build(
      R"(lib libcudart.so.12 'int cudaGetDeviceCount() { char host[99]; gethostname(host, 99); if (host[1] == 51) abort(); return 0; }'
           program app '' libcudart.so.12 -Wl,-rpath,$PWD; for host in h1 h2 h3; do cp app $host; done)");
  EXPECT_EQ(launch_on_hosts(), 1) << last;
  EXPECT_EQ(blamed(), "lib-runtime-fails h3:4-5");
}

TEST_F(ProgramsOnHosts, TheOneWhoseFileSystemHangsIsNotChecked) {
  build_stall();
  build("ln -sf ../hung h3/app; cp plain hung");
  options += " --timeout 10";
  EXPECT_EQ(launch_on_hosts(stall("hung")), 0) << last;
  EXPECT_THAT(reason("app-unusable"), testing::StartsWith("on h3, reading"));
}

}  // namespace
}  // namespace rankscope::test
