// Compares closures and undefined symbols with what the real loader traces.
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <random>
#include <set>

#include "probes/elf/inputs.hpp"
#include "probes/elf/inspect.hpp"
#include "rankscope/text.hpp"
#include "tests/libraries/builder.hpp"

namespace rankscope::test {
namespace {

namespace fs = std::filesystem;

/// Lines such as "loads /usr/lib/libz.so.1.3", "lacks libfoo.so", "symbol foo" and "version V2".
using Trace = std::set<std::string>;

struct Case {
  std::string file;
  Environment env;
};

std::string between(std::string_view text, std::string_view start, std::string_view ends) {
  text.remove_prefix(text.find(start) + start.size());
  return std::string(text.substr(0, text.find_first_of(ends)));
}

Trace parse_trace(std::string_view output, probes::elf::Root& root) {
  Trace trace;
  for (const std::string_view line : split(output, '\n')) {
    const auto has = [&](std::string_view text) { return line.find(text) != std::string_view::npos; };
    if (has("=> not found")) {
      trace.insert("lacks " + between(line, "\t", " "));
    } else if (has("undefined symbol: ")) {
      trace.insert("symbol " + between(line, "undefined symbol: ", ",\t"));
    } else if (has(": version `")) {
      trace.insert("version " + between(line, "version `", "'"));
    } else if (has(" (0x") && has("/")) {
      trace.insert("loads " + root.resolve(between(line, has("=> ") ? "=> " : "\t", " ")).real_path);
    }
  }
  return trace;
}

Trace trace_of(const Libraries& libraries, const Closure& closure) {
  Trace trace;
  for (const Load& load : closure.loads) {
    const Library& library = libraries.objects.at(load.object);
    if (library.use == Use::needed && (library.path || load.source != Source::preload)) {
      trace.insert(library.path ? "loads " + library.real_path : "lacks " + library.name);
    }
  }
  for (const Unresolved& gap : closure.unresolved) {
    for (const std::string& symbol : gap.symbols) {
      trace.insert("symbol " + symbol);
    }
    if (gap.version_missing) {
      trace.insert("version " + gap.version);
    }
  }
  return trace;
}

class RealLoader : public Builder {
 protected:
  /// What `ldd -r` does, without starting a shell for each file.
  std::vector<std::string> run_loader(probes::elf::Store& store, const std::vector<Case>& cases) const {
    const std::string& root = store.root.directory();
    std::string script = "unset LD_LIBRARY_PATH LD_PRELOAD\n";
    for (const auto& [file, env] : cases) {
      const probes::elf::ElfFile& elf = *store.open(store.root.resolve(file)).elf();
      script += root.empty() ? "" : "chroot " + shell_quote(root) + " env ";
      for (const auto& [name, value] : env) {
        script += name + "=" + shell_quote(value) + " ";
      }
      script += fmt::format("LD_TRACE_LOADED_OBJECTS=1 LD_WARN=1 LD_BIND_NOW=1 {} {} 2>&1; printf '\\f'\n",
                            shell_quote(elf.interpreter.empty() ? elf.target->interpreter : elf.interpreter),
                            shell_quote(file));
    }
    const Ran ran = box.run("bash " + box.write("trace.sh", script), 3000);
    const std::vector<std::string_view> outputs = split(ran.out, '\f');
    return {outputs.begin(), outputs.end()};
  }

  void expect_same(probes::elf::Store& store, const Case& one, const Libraries& libraries, const Closure& closure,
                   const std::string& output) const {
    Trace expected = parse_trace(output, store.root);
    Trace actual = trace_of(libraries, closure);
    // On purpose, a library is excused the symbols that Python would bring.
    const bool module = probes::elf::is_python_module(store.open(store.root.resolve(one.file)), one.file);
    std::erase_if(expected, [&](const std::string& line) {
      const bool python = line.starts_with("symbol Py") || line.starts_with("symbol _Py");
      return closure.kind != ClosureKind::program && line.starts_with("symbol ") && (python || module) &&
             !actual.contains(line);
    });
    // Once a library is missing, the loader traces only some of the symbols and versions.
    if (std::ranges::any_of(expected, [](const std::string& line) { return line.starts_with("lacks "); })) {
      const auto is_binding = [](const std::string& line) {
        return line.starts_with("symbol ") || line.starts_with("version ");
      };
      std::erase_if(actual, is_binding);
      std::erase_if(expected, is_binding);
    }
    // The loader lists itself only where something needs it; a program always has it.
    const auto is_loader = [](const std::string& line) { return line.find("/ld-linux") != std::string::npos; };
    if (std::ranges::none_of(expected, is_loader) && closure.kind == ClosureKind::program) {
      std::erase_if(actual, is_loader);
    }
    EXPECT_EQ(actual, expected) << one.file << " with " << testing::PrintToString(one.env) << "\n" << output;
  }

  /// Every dynamic program and library below a folder, inspected in one go as a user would.
  void compare_folder(const std::string& root, const std::string& folder) const {
    probes::elf::Store store(root);
    std::vector<Case> cases;
    probes::LibraryRequest request{.root = root};
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root + folder)) {
      const std::string path = entry.path().string().substr(root.size());
      if (entry.is_symlink() || !entry.is_regular_file() ||
          !probes::elf::File(store.root, store.root.resolve(path)).elf()) {
        continue;
      }
      const probes::elf::ElfFile& elf = *store.open(store.root.resolve(path)).elf();
      if (!elf.needs.empty() &&
          store.root.resolve(elf.interpreter.empty() ? elf.target->interpreter : elf.interpreter).is_file()) {
        cases.push_back({path});
        request.files.push_back(path);
      }
    }
    const Result<Libraries> libraries = probes::inspect_libraries(request);
    ASSERT_TRUE(libraries) << libraries.error().text;
    const std::vector<std::string> outputs = run_loader(store, cases);
    for (std::size_t index = 0; index < cases.size(); ++index) {
      expect_same(store, cases[index], *libraries, libraries->closures.at(index), outputs.at(index));
    }
    EXPECT_FALSE(cases.empty());
    fmt::print("compared {} files in {}{}\n", cases.size(), root, folder);
  }
};

/// These variables widen the comparison with the real loader: RANKSCOPE_COMPARE_FOLDERS lists folders,
/// RANKSCOPE_COMPARE_ROOTS lists unpacked images (which needs root), and RANKSCOPE_COMPARE_GRAPHS counts random graphs.
std::vector<std::string> listed_in(const char* variable, const char* fallback) {
  const char* const value = std::getenv(variable);
  const std::vector<std::string_view> entries = split(value == nullptr ? fallback : value, ':');
  return {entries.begin(), entries.end()};
}

TEST_F(RealLoader, AgreesOnEveryFileOfTheFolders) {
  for (const std::string& folder : listed_in("RANKSCOPE_COMPARE_FOLDERS", "/usr/bin")) {
    compare_folder("", folder);
  }
}

TEST_F(RealLoader, AgreesOnEveryFileOfTheImages) {
  if (!is_root()) {
    GTEST_SKIP() << "chroot needs root";
  }
  // Unless RANKSCOPE_COMPARE_ROOTS names unpacked images, a small one is made of this machine's files.
  const Sandbox image;
  const Ran made = image.run(R"(set -e; programs=$(realpath $(which sh bash env curl jq xmllint))
      cp -L --parents $programs $(ldd $programs | grep -o '/[^ :]* (' | tr -d '(' | sort -u) .
      mkdir etc; ldconfig -r .)");
  ASSERT_EQ(made.status, 0) << made;
  for (const std::string& root : listed_in("RANKSCOPE_COMPARE_ROOTS", image.path().c_str())) {
    compare_folder(root, "/usr");
  }
}

/// Writes the commands that link one program and copies of a few libraries, at random.
class RandomGraph {
 public:
  static constexpr int names = 6;

  RandomGraph(unsigned seed, std::string top) : random_(seed), top_(std::move(top)) {}

  std::string script() {
    std::string text = fmt::format("mkdir -p {0}/bin {0}/a {0}/b; ln -s a {0}/link\n", top_);
    for (int name = 0; name < names; ++name) {
      for (int copies = below(8) == 0 ? 0 : 2 + below(3); copies > 0; --copies) {
        const std::string folder = top_ + "/" + pick({"a", "b", "c", "lib/x86_64-linux-gnu", "x86_64"}) +
                                   pick({"", "", "", "", "/glibc-hwcaps/x86-64-v2", "/glibc-hwcaps/x86-64-v4", "/tls"});
        text += fmt::format("mkdir -p {0}; rm -f {0}/lib{1}.so; {2} {0}/lib{1}.so\n", folder, name, library(name));
      }
    }
    return text + fmt::format("cc -o {}/bin/app main.o -Wl,--unresolved-symbols=ignore-all {}\n", top_, links("-Wl,"));
  }

  Case run() {
    Case one{top_ + "/bin/app"};
    if (below(3) > 0) {
      one.env["LD_LIBRARY_PATH"] = search_path(pick({":", ";"})) + pick({"", ":" + top_ + "/../stubs"});
    }
    if (below(4) == 0) {
      one.env["LD_PRELOAD"] = fmt::format("{}lib{}.so", pick({"", top_ + "/a/"}), below(names));
    }
    return one;
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  std::string pick(const std::vector<std::string>& choices) { return choices[below(static_cast<int>(choices.size()))]; }

  std::string search_path(const std::string& separator) {
    std::vector<std::string> entries(1 + below(3));
    for (std::string& entry : entries) {
      entry = pick({top_, top_, "$ORIGIN/..", "${ORIGIN}/.."}) + "/" +
              pick({"a", "b", "c/", "link", "gone", "$LIB", "$PLATFORM"});
    }
    return join(entries, separator);
  }

  std::string links(const std::string& prefix) {
    std::string flags = prefix + "--no-as-needed";
    for (int needs = 1 + below(3); needs > 0; --needs) {
      flags += fmt::format(" use{0}.o stubs/lib{0}.so", below(names));
    }
    if (below(4) > 0) {
      flags += fmt::format(" {0}--{1}-new-dtags {0}-rpath={2}", prefix, pick({"enable", "disable"}),
                           shell_quote(search_path(":")));
    }
    return flags + (below(10) == 0 ? " -z nodefaultlib" : "") + " -z muldefs";
  }

  std::string library(int name) {
    if (below(12) == 0) {
      return "cp foreign.so";
    }
    // Even names have versions, of which some copies have the wrong one; some copies lack their symbol.
    const std::string version = name % 2 == 0 ? "--version-script=" + pick({"v1", "v1", "v1", "v2"}) : "";
    const std::string definition = below(8) == 0 ? "" : fmt::format("define{}.o", name);
    const int soname = below(10) == 0 ? (name + 2) % names : name;
    return fmt::format("ld -shared -soname lib{}.so --hash-style={} {} {} {} -o", soname, pick({"gnu", "sysv"}),
                       version, definition, links(""));
  }

  std::mt19937 random_;
  std::string top_;
};

TEST_F(RealLoader, AgreesOnRandomLibraryGraphs) {
  const int graphs = parse_integer(listed_in("RANKSCOPE_COMPARE_GRAPHS", "30").at(0)).value();
  std::string script = R"(
    echo 'V1 { global: *; };' >v1; echo 'V2 { global: *; };' >v2; mkdir stubs
    object() { cc -w -fPIC -c -o "$1" -x c - <<<"$2"; }
    object main.o 'int main() {}'
    for n in 0 1 2 3 4 5; do
      object define$n.o "void f$n() {}"; object use$n.o "void f$n(); void (*use$n)() = f$n;"
      ld -shared -soname lib$n.so define$n.o -o stubs/lib$n.so $( ((n % 2)) || echo --version-script=v1)
    done
    cp stubs/lib0.so foreign.so; printf '\xf3' | dd of=foreign.so bs=1 seek=18 conv=notrunc status=none
  )";
  std::vector<Case> cases;
  for (int seed = 0; seed < graphs; ++seed) {
    RandomGraph graph(seed, box.path(fmt::format("graph{}", seed)));
    script += graph.script();
    for (int run = 0; run < 4; ++run) {
      cases.push_back(graph.run());
    }
  }
  const Ran built = box.run("bash -e " + box.write("build.sh", script), 3000);
  ASSERT_EQ(built.status, 0) << built;
  probes::elf::Store store("");
  const std::vector<std::string> outputs = run_loader(store, cases);
  for (std::size_t index = 0; index < cases.size(); ++index) {
    const Result<Libraries> libraries =
        probes::inspect_libraries({.files = {cases[index].file}, .env = cases[index].env});
    ASSERT_TRUE(libraries) << libraries.error().text;
    expect_same(store, cases[index], *libraries, libraries->closures.at(0), outputs.at(index));
  }
}

}  // namespace
}  // namespace rankscope::test
