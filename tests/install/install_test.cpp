#include <fmt/format.h>
#include <gmock/gmock.h>

#include "rankscope/text.hpp"
#include "tests/support/shell.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;

class MovedTree : public testing::Test {
 protected:
  void SetUp() override {
    const Ran ran = box.run(fmt::format("cmake --install {} --prefix first >/dev/null && mv first 'moved tree'",
                                        shell_quote(build_path(""))));
    ASSERT_EQ(ran.status, 0) << ran;
  }
  Ran run(const std::string& script) const { return box.run("PATH=$PWD/moved\\ tree/bin:$PATH; " + script); }

  Sandbox box;
};

TEST_F(MovedTree, RunsTheMainJobWithItsOwnWorker) {
  const Ran ran = run("mpirun.mpich -n 2 rankscope --json r.json && rankscope --version");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("r.json", ".verdict"), "pass");
  EXPECT_THAT(ran.out, HasSubstr("MPI ABIs, bound at run time: Open MPI, MPICH, MPI-5"));
}

TEST_F(MovedTree, HasItsSchemaSlurmFilesAndManual) {
  const Ran ran = run(
      R"(cd moved*/share && ls rankscope/report.schema.json rankscope/slurm modulefiles/rankscope doc/rankscope/docs/rules.md >/dev/null &&
      groff -man -ww -Tascii -P-cbou man/man1/rankscope.1 | grep -c -e 'rankscope what-if$' -e '--level map|quick|full')");
  EXPECT_EQ(ran.out, "2\n") << ran;
  EXPECT_EQ(ran.err, "");
}

TEST_F(MovedTree, CompletesCommandsOptionsAndRules) {
  const Ran ran = run(R"(source moved*/share/bash-completion/completions/rankscope
      offer() { COMP_WORDS=(rankscope "$@"); COMP_CWORD=$#; _rankscope; echo "${COMPREPLY[*]}"; }
      offer wh; offer --lev; offer --level f; offer libs --ignore lib-tw; offer explain gpu-rem)");
  EXPECT_EQ(ran.out, "what-if\n--level\nfull\nlib-two-mpis\ngpu-remote\n") << ran;
}

TEST_F(MovedTree, ItsModuleLoadsUnderLmod) {
  const Ran ran = box.run(R"(mv moved* moved && PATH=/usr/bin:/bin && source /usr/share/lmod/lmod/init/bash &&
      module use "$PWD/moved/share/modulefiles" && module load rankscope && command -v rankscope &&
      module unload rankscope && ! command -v rankscope)");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(ran.out, box.path("moved/bin/rankscope\n"));
}

#ifndef __SANITIZE_ADDRESS__
TEST(Program, ThoseThatLoadAnMpiOrAGpuRuntimeNeedOnlyTheCLibrary) {
  const Ran ran = Sandbox().run(fmt::format(
      "cd {} && readelf -d mpi-worker {{gpu,copy,health,app-runtime,opencl}}-probe | grep -o 'library: .lib[a-z+]*' | "
      "grep -Ev 'lib(m|dl|rt|pthread)$' | sort -u",
      shell_quote(build_path("libexec/rankscope"))));
  EXPECT_EQ(ran.out, "library: [libc\n") << ran;
}
#endif

TEST(Program, LinksNeitherMpiNorAGpuLibraryNorTheServers) {
  const Ran ran = Sandbox().run("ldd $(command -v rankscope)");
  ASSERT_THAT(ran.out, HasSubstr("libhwloc"));
  EXPECT_THAT(ran.out,
              testing::Not(testing::ContainsRegex("libmpi|libcuda|libnvidia|libamdhip|libze_|microhttpd|gnutls")));
}

}  // namespace
}  // namespace rankscope::test
