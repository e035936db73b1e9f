// What Python and Julia jobs reach, and how an environment is judged by that.
#include "probes/elf/script.hpp"

#include "knowledge/interpreters.hpp"
#include "probes/elf/inspect.hpp"
#include "probes/elf/python_imports.hpp"
#include "probes/elf/reach.hpp"
#include "rankscope/names.hpp"
#include "reports/library_tree.hpp"
#include "tests/libraries/builder.hpp"

namespace rankscope::test {
namespace {

using Words = std::vector<std::string>;

/// "?" marks a conditional import, and "!" a deferred one.
std::string imports(std::string_view source) {
  Words words;
  for (const probes::elf::Import& one : probes::elf::imports_in(source)) {
    words.push_back(std::string(one.level, '.') + one.module + (one.names.empty() ? "" : ":" + join(one.names, ",")) +
                    (one.conditional ? "?" : "") + (one.deferred ? "!" : ""));
  }
  return join(words, " ");
}

TEST(PythonImports, StatementsAreFoundAndTextIsNot) {
  EXPECT_EQ(imports("import a.b as c, d  # import e\nfrom ..f import (g as h,\n  i)\nx = 1; import \\\n j"),
            "a.b d ..f:g,i j");
  EXPECT_EQ(imports("'''\nimport a\n'''\nx = \"\\\"; import b\"\nimportant = 1\nimport c\r\n"), "c");
  EXPECT_EQ(imports("try:\n  import a\nexcept E: import b\ndef f():\n  import c\nimport d\n"), "a? b? c! d");
  EXPECT_EQ(imports("if TYPE_CHECKING:\n  import a\nif __name__ == '__main__':\n  import b\n"), "b!");
  EXPECT_EQ(imports("x = '''never closed\nimport a"), "");
}

TEST(Interpreters, AreKnownUnderEachVersionButNotByAPrefix) {
  using knowledge::Language;
  using knowledge::language_of;
  EXPECT_EQ(language_of("/usr/bin/python3.13t"), Language::python);
  EXPECT_EQ(language_of("julia-1.10"), Language::julia);
  EXPECT_EQ(language_of("perl5.36.0"), Language::other);
  EXPECT_EQ(language_of("/bin/ksh93"), Language::shell);
  for (const char* path : {"", "pythonic", "julia-set", "python.sh", "python/solver"}) {
    EXPECT_EQ(language_of(path), Language::none) << path;
  }
}

class Interpreter : public Builder {
 protected:
  /// Paths are given from the sandbox, and returned from it.
  std::string mpi_of(const std::string& program, Words arguments, const Environment& env = {}) const {
    probes::elf::Store store("");
    probes::elf::Loaders loaders(store, env);
    const auto reach = reach_of(loaders, box.path(program), in_box(std::move(arguments)), probes::elf::Extent::mpi);
    Words files = reach ? with_preloads(loaders, *reach, reach->mpi) : Words();
    for (std::string& file : files) {
      file = file_name(file);
    }
    return join(files, " ");
  }

  Words in_box(Words words) const {
    for (std::string& word : words) {
      word = word.ends_with(".py") || word.ends_with(".jl") ? box.path(word) : word;
    }
    return words;
  }
};

/// A virtual environment with an mpi4py wheel, Open MPI, and a package in the manner of PyTorch.
class Python : public Interpreter {
 protected:
  void SetUp() override {
    change(
        R"(program base/bin/python3.12; mkdir -p env/bin $site/mpi4py $site/torch; ln -s $PWD/base/bin/python3.12 env/bin/python
              ln -s python env/bin/python3; echo "home = $PWD/base/bin" >env/pyvenv.cfg; touch $site/mpi4py/__init__.py
              lib env/lib/libmpi.so.40 'int ompi_mpi_comm_self;'; lib mpich/libmpi.so.12 ''; lib gone/libgone.so ''
              lib $site/mpi4py/MPI.openmpi.cpython-312-x.so '' env/lib/libmpi.so.40
              lib $site/mpi4py/MPI.mpich.cpython-312-x.so '' mpich/libmpi.so.12
              lib $site/nvidia/blas/lib/libblas9.so ''
              lib $site/torch/_C.cpython-312-x.so '' $site/nvidia/blas/lib/libblas9.so
              lib $site/torch/extra.cpython-312-x.so '' gone/libgone.so
              printf 'from . import _C\ntry:\n  import torch.extra\nexcept ImportError:\n  pass\n' >$site/torch/__init__.py)");
    box.write("job/train.py", "import torch\nimport solver\n");
    box.write("job/solver.py", "def run():\n  from mpi4py import MPI\n");
    box.write("job/serial.py", "import torch  # and not mpi4py\n");
  }

  void change(const std::string& script) const { build("site=env/lib/python3.12/site-packages\n" + script); }

  Libraries inspect(const std::string& script) const {
    return probes::inspect_program(box.path(python), in_box({script}), {});
  }

  static std::string missing_in(const Libraries& libraries) {
    Words names;
    for (const Load& load : libraries.closures.at(0).loads) {
      if (!libraries.objects[load.object].path) {
        names.push_back(libraries.objects[load.object].name);
      }
    }
    return join(names, " ");
  }

  const std::string python = "env/bin/python";
  const std::string open_mpi = "libmpi.so.40 MPI.openmpi.cpython-312-x.so";
};

TEST_F(Python, EachFormOfCommandLeadsToMpi4py) {
  const Environment env{{"PYTHONPATH", box.path("job")}};
  for (const Words& arguments : {Words{},
                                 {"-u", "-W", "ignore", "job/train.py", "-m", "x"},
                                 {"-um", "train"},
                                 {"-m", "mpi4py", "job/serial.py"},
                                 {"-c", "import solver"},
                                 {"-m", "cProfile", "-o", "out", "job/train.py"}}) {
    EXPECT_EQ(mpi_of(python, arguments, env), open_mpi) << join(arguments, " ");
  }
  EXPECT_EQ(mpi_of(python, {"job/serial.py"}), "");
  EXPECT_EQ(mpi_of(python, {"-E", "-m", "train"}, env), "");
  EXPECT_EQ(mpi_of("base/bin/python3.12", {"job/train.py"}), "");

  box.write("job/run", "#!/usr/bin/env -S python -u\nimport solver\n");
  EXPECT_EQ(mpi_of("job/run", {}, {{"PATH", box.path("env/bin")}}), open_mpi);
  box.write("job/run", "#!/bin/sh\nimport solver\n");
  EXPECT_EQ(mpi_of("job/run", {}), "");
}

TEST_F(Python, AWheelChoosesItsModuleAndABuildHasOne) {
  EXPECT_EQ(mpi_of(python, {}, {{"MPI4PY_LIBMPI", box.path("mpich")}}), "libmpi.so.12 MPI.mpich.cpython-312-x.so");
  EXPECT_EQ(mpi_of(python, {}, {{"LD_LIBRARY_PATH", box.path("mpich")}}), open_mpi);
  EXPECT_EQ(mpi_of(python, {}, {{"MPI4PY_MPIABI", "IMPI"}}), "MPI.mpich.cpython-312-x.so");
  change("lib $site/mpi4py/MPI.cpython-311-x.so ''; lib $site/mpi4py/MPI.cpython-312-x.so ''");
  EXPECT_EQ(mpi_of(python, {}), "MPI.cpython-312-x.so");
}

TEST_F(Python, APackageMayLinkMpiItself) {
  change("lib $site/petsc.abi3.so '' env/lib/libmpi.so.40 -Wl,-rpath,$PWD/env/lib");
  EXPECT_EQ(mpi_of(python, {"-c", "import torch, petsc"}), "petsc.abi3.so");
}

TEST_F(Python, AScriptIsJudgedByWhatItImports) {
  const Libraries libraries = inspect("job/train.py");
  EXPECT_EQ(libraries.closures.at(0).kind, ClosureKind::modules);
  EXPECT_EQ(libraries.mpi, MpiFamily::open_mpi);
  EXPECT_EQ(missing_in(libraries), "");
  EXPECT_THAT(libraries.unreadable, testing::IsEmpty());
  EXPECT_EQ(inspect("job/serial.py").mpi, std::nullopt);

  box.write("job/extra.py", "import torch.extra\nimport absent\n");
  EXPECT_EQ(missing_in(inspect("job/extra.py")), "libgone.so");
  EXPECT_THAT(inspect("job/extra.py").unreadable, testing::ElementsAre("the module absent"));
  EXPECT_THAT(inspect("job/gone.py").unreadable, testing::SizeIs(1));
}

TEST_F(Python, TheRulesCheckAScriptButNotALoneInterpreter) {
  change(R"(printf '#!%s\nimport torch.extra\n' $PWD/env/bin/python >job/run; chmod +x job/run)");
  EXPECT_EQ(faults("rankscope check --level map --app job/run"), "error:lib-not-found");
  change("sed -i s/.extra$// job/run");
  EXPECT_EQ(faults("rankscope check --level map --app job/run --require lib-not-found"), "");
  findings("rankscope check --level map --app env/bin/python");
  EXPECT_THAT(unchecked(), HasSubstr("lib-not-found"));
  EXPECT_THAT(last.out, HasSubstr("the program loads: Open MPI"));
}

TEST_F(Python, ManyTreesBecomeAList) {
  change(
      "program env/bin/tool '' env/lib/libmpi.so.40 -Wl,-rpath,$PWD/env/lib; for i in {1..9}; do cp env/bin/tool{,$i}; "
      "done");
  EXPECT_THAT(box.run("rankscope libs env").out, AllOf(HasSubstr("  Open MPI"), Not(HasSubstr("tool9"))));
  EXPECT_THAT(box.run("rankscope libs env --all").out, HasSubstr("tool9"));
}

TEST_F(Python, OptionalModulesAndBundledToolsDoNotFailAnEnvironment) {
  change("program env/profiler/gui '' gone/libgone.so; lib env/profiler/libplugin.so '' gone/libgone.so");
  change("lib env/profiler/report.abi3.so 'void f() { gone(); }'");
  EXPECT_EQ(findings("rankscope libs env"), "note:lib-not-found") << last;
  EXPECT_THAT(words(), AllOf(HasSubstr("extra.cpython-312-x.so, gui"), Not(HasSubstr("libmpi"))));
  EXPECT_EQ(unchecked(), "");
  EXPECT_EQ(faults("rankscope libs env/profiler/gui"), "error:lib-not-found");
  change("cp env/profiler/gui env/bin");
  EXPECT_EQ(faults("rankscope libs env"), "error:lib-not-found");
}

TEST_F(Python, WhatAPackageNeedsStillFailsAnEnvironment) {
  change("mv $site/nvidia nvidia");
  EXPECT_EQ(faults("rankscope libs env"), "error:lib-not-found");
  EXPECT_THAT(words(), HasSubstr("_C.cpython-312-x.so needs libblas9.so"));
  change("mv nvidia $site; echo damaged >env/lib/libmpi.so.40");
  EXPECT_EQ(faults("MPI4PY_LIBMPI=$PWD/env/lib rankscope libs env"), "error:lib-not-found");
  EXPECT_THAT(words(), HasSubstr("env/lib/libmpi.so, which is not found"));
}

TEST(ScriptArguments, ThoseOfTheScriptAndOfOtherProgramsAreDropped) {
  EXPECT_EQ(probes::arguments_naming_script("python3", {"-u", "a.py", "--rank", "3"}), (Words{"-u", "a.py"}));
  EXPECT_EQ(probes::arguments_naming_script("python3", {"-m", "a"}), (Words{"-m", "a"}));
  EXPECT_EQ(probes::arguments_naming_script("./solver", {"--rank", "3"}), Words{});
}

class Julia : public Interpreter {
 protected:
  void SetUp() override {
    build(R"(program bin/julia; lib site/libmpi_gnu.so ''; lib site/libgtl.so ''
             lib depot/artifacts/cc/lib/libhwloc.so.99 ''
             lib depot/artifacts/bb/lib/libmpi.so '' depot/artifacts/cc/lib/libhwloc.so.99)");
    box.write("project/Manifest.toml", R"(
      deps.Ocean = [{deps = ["MPI"]}]
      deps.MPI = [{deps = ["MPICH_jll"]}]
      deps.MPICH_jll = [{version = "4.3.0+1", deps = ["Hwloc_jll"]}]
      deps.Hwloc_jll = [{version = "2.0.0+0"}])");
    box.write("depot/packages/MPICH_jll/Older/Project.toml", "version = '4.0.0+0'");
    box.write("depot/packages/MPICH_jll/Right/Project.toml", "version = '4.3.0+1'");
    box.write("depot/packages/MPICH_jll/Right/Artifacts.toml",
              "MPICH = [{git-tree-sha1 = 'aa'}, {git-tree-sha1 = 'bb'}]");
    box.write("depot/packages/Hwloc_jll/Right/Project.toml", "version = '2.0.0+0'");
    box.write("depot/packages/Hwloc_jll/Right/Artifacts.toml", "Hwloc = [{git-tree-sha1 = 'cc'}]");
    box.write("run.jl", "include(\"setup.jl\")\n");
    box.write("setup.jl", "using Printf, Ocean.Grids\ninclude(\"run.jl\")\n");
    box.write("serial.jl", "using Printf  # not MPI\n");
  }

  std::string mpi_for(const std::string& script) const {
    return mpi_of("bin/julia", {"--project=" + box.path("project"), "-t", "4", script}, env);
  }

  Environment env{{"JULIA_DEPOT_PATH", box.path("depot")}, {"LD_LIBRARY_PATH", box.path("site")}};
};

TEST_F(Julia, WithoutPreferencesItsOwnMpichIsLoaded) {
  EXPECT_EQ(mpi_for("run.jl"), "libhwloc.so.99 libmpi.so");
  EXPECT_EQ(mpi_for("serial.jl"), "");
  box.write("workers.jl", "if parallel\n  @everywhere using MPI\nend\n");
  EXPECT_EQ(mpi_for("workers.jl"), "libhwloc.so.99 libmpi.so");
  EXPECT_EQ(mpi_of("bin/julia", {}, env), "");
  env["JULIA_PROJECT"] = box.path("project");
  EXPECT_EQ(mpi_of("bin/julia", {}, env), "libhwloc.so.99 libmpi.so");
}

TEST_F(Julia, PreferencesNameTheLibraryAndItsPreloads) {
  box.write("site/LocalPreferences.toml", R"([MPIPreferences]
    binary = "system"
    libmpi = "libmpi_gnu"
    preloads = ["libgtl.so"]
    preloads_env_switch = "MPICH_GPU_SUPPORT_ENABLED")");
  env["JULIA_LOAD_PATH"] = ":" + box.path("site");
  EXPECT_EQ(mpi_for("run.jl"), "libmpi_gnu.so");
  env["MPICH_GPU_SUPPORT_ENABLED"] = "1";
  EXPECT_EQ(mpi_for("run.jl"), "libgtl.so libmpi_gnu.so");
  box.write("project/LocalPreferences.toml", "[MPIPreferences]\n__clear__ = ['preloads']");
  EXPECT_EQ(mpi_for("run.jl"), "libmpi_gnu.so");
}

TEST(SoftwareList, NamesOneCudaRuntime) {
  const Component shared{.role = Role::cuda_runtime, .version = "13"};
  const Component linked_in{.role = Role::cuda_runtime, .version = "13.0", .built_in = true};
  EXPECT_THAT(reports::without_private_runtimes({linked_in, shared, linked_in}),
              testing::ElementsAre(testing::Field(&Component::version, "13")));
  EXPECT_THAT(reports::without_private_runtimes({linked_in, linked_in}), testing::SizeIs(1));
}

}  // namespace
}  // namespace rankscope::test
