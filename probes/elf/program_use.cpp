#include "probes/elf/program_use.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "knowledge/ccls.hpp"
#include "knowledge/interpreters.hpp"
#include "probes/ccl/host.hpp"
#include "probes/elf/binder.hpp"
#include "probes/elf/bytes.hpp"
#include "probes/elf/inputs.hpp"
#include "probes/elf/mpi_finder.hpp"
#include "probes/elf/reach.hpp"
#include "probes/system/reach.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes {
namespace elf {
namespace {

using knowledge::CclRow;

bool calls_ccl(const File& file) {
  return contains(file.elf()->section(".dynstr").value_or("nccl"), "nccl") &&
         std::ranges::any_of(file.references(), [](const Reference& one) { return one.name.starts_with("nccl"); });
}

/// Wheels rename it, as "libnccl-5a1b2c3d.so.2".
const CclRow* row_named(std::string_view path) {
  const auto row = std::ranges::find_if(knowledge::ccls(), [&](const CclRow& one) {
    const std::string_view name = file_name(path);
    return name.starts_with(one.soname.substr(0, one.soname.find('.'))) && !name.starts_with(one.plugin) &&
           contains(name, one.soname.substr(one.soname.find('.')));
  });
  return row == knowledge::ccls().end() ? nullptr : &*row;
}

/// The library in the process that the program would be, and what it finds from there.
class CclFinder {
 public:
  CclFinder(Loaders& loaders, const std::string& program) : loaders_(loaders), process_(loaders.start(program)) {}

  /// Until one of them brings the library. Failing that, a package may open it from a wheel by its path.
  void import(const Reach& reach) {
    std::vector<std::string> files = reach.needed;
    files.insert(files.end(), reach.optional.begin(), reach.optional.end());
    for (const std::string& folder : reach.library_folders) {
      files.push_back(join_path(folder, knowledge::ccl_of(Vendor::nvidia).soname));
    }
    for (auto file = files.begin(); file != files.end() && !member(); ++file) {
      if (loaders_.store.root.resolve(*file).is_file()) {
        process_.open(*file);
      }
    }
  }

  /// As `dlopen` would find it.
  void search() {
    for (const CclRow& row : knowledge::ccls()) {
      if (const Found found = member() ? Found() : process_.search(std::string(row.soname), 0); found.file != nullptr) {
        process_.open(found.path);
      }
    }
  }

  std::optional<int> member() const {
    const auto found = std::ranges::find_if(
        process_.members(), [](const Member& one) { return one.file != nullptr && row_named(one.name) != nullptr; });
    return found == process_.members().end() ? std::nullopt : std::optional<int>(found - process_.members().begin());
  }

  void describe(ProgramUse& use) {
    Ccl& ccl = use.ccl.emplace();
    const std::optional<int> index = member();
    const CclRow& row = index ? *row_named(process_.members()[*index].name) : knowledge::ccl_of(ccl.vendor);
    ccl.vendor = row.vendor;
    ccl.settings = ccl_settings(row, loaders_.env);
    ccl.interfaces = interfaces_for(ccl.settings);
    if (!index) {
      return;
    }
    const Member& library = process_.members()[*index];
    ccl.path = loaders_.store.root.resolve(library.path).real_path;
    use.ccl_stack.library = library.path;
    ccl.version = number_after(library.file->constants(), fmt::format("{} version ", row.product));
    ccl.has_verbs = process_.search("libibverbs.so.1", *index).file != nullptr;
    for (const std::vector<std::string>& names : knowledge::plugin_files(row, ccl.settings)) {
      ccl.plugins.push_back(find_plugin(names, *index, use.ccl_stack.rpaths));
    }
    add_needs(*index, use.ccl_stack);
    for (const CclPlugin& plugin : ccl.plugins) {
      if (const std::optional<int> loaded = plugin.obstacle.empty() ? process_.loaded(plugin.path) : std::nullopt) {
        add_needs(*loaded, use.ccl_stack);
      }
    }
  }

 private:
  void add_needs(int member, CclStack& stack) const {
    for (const StackFile& file : files_to_load(process_, member)) {
      if (file.path != process_.members()[member].path) {
        stack.needs.push_back(file.path);
      }
    }
  }

  static std::vector<std::string> interfaces_for(const Environment& settings) {
    std::set<std::string> names;
    if (std::ranges::any_of(knowledge::ccl_interface_variables(), [&](auto name) { return settings.contains(name); })) {
      std::ranges::transform(interface_addresses(), std::inserter(names, names.end()), &InterfaceAddress::interface);
    }
    return {names.begin(), names.end()};
  }

  CclPlugin find_plugin(const std::vector<std::string>& names, int library, std::vector<std::string>& rpaths) {
    for (const std::string& name : names) {
      const Found found = process_.search(name, library);
      if (found.file != nullptr && found.source == Source::rpath) {
        rpaths.emplace_back(directory_of(found.path));
      }
      if (found.file != nullptr) {
        return {name, found.path, obstacle_to(found, *process_.members()[library].file)};
      }
      if (!found.obstacle.empty()) {
        return {name, found.path.empty() ? name : found.path, found.obstacle};
      }
    }
    return {.name = names.back()};
  }

  std::string obstacle_to(const Found& plugin, const File& library) {
    if (const std::vector<std::string> lacking = process_.try_open(plugin.path); !lacking.empty()) {
      return fmt::format("it needs {}, which the loader does not find", join(lacking, ", "));
    }
    // A plain symbol may come from the program. A version must come from the library that it names.
    const Process alone = loaders_.start(plugin.path);
    for (const Unresolved& gap :
         alone.lacking().empty() ? Binder().unresolved_in(alone, {}) : std::vector<Unresolved>()) {
      if (gap.version_missing && gap.provider) {
        return fmt::format("it needs version {}, which {} lacks", gap.version, alone.members()[*gap.provider].path);
      }
    }
    return has_common_interface(*plugin.file, library) ? ""
                                                       : "it has no version of the interface that this release knows";
  }

  /// The library looks for each version by its name. One that spells none out tells nothing.
  static bool has_common_interface(const File& plugin, const File& library) {
    constexpr int highest_version = 32;
    bool knows_any = false;
    for (int version = 1; version <= highest_version; ++version) {
      const std::string symbol = fmt::format("ncclNetPlugin_v{}", version);
      const bool known = contains(library.constants(), symbol + '\0');
      if (known && plugin.elf()->defines(symbol)) {
        return true;
      }
      knows_any |= known;
    }
    return !knows_any;
  }

  Loaders& loaders_;
  Process process_;
};

ProgramUse use_of_script(Loaders& loaders, const UseRequest& request, const Reach& own) {
  const ScriptTraits& traits = own.traits;
  ProgramUse use{.is_read = !own.script.empty(), .opens_local_rank = traits.opens_local_rank(), .workers = own.workers};
  const bool is_named = traits.names_ccl || request.reason == CclReason::required;
  if (!is_named && (traits.names_gloo || (request.reason == CclReason::none && !own.workers))) {
    return use;
  }
  const Reach reach = reach_of(loaders, request.program, request.arguments, Extent::imports).value();
  CclFinder finder(loaders, reach.interpreter);
  finder.import(reach);
  if (is_named) {
    finder.search();
  }
  if (is_named || finder.member()) {
    finder.describe(use);
  }
  use.ignores_mpi = use.ccl && traits.imports_torch && !reach.needs_mpi4py && !traits.names_mpi;
  return use;
}

/// Where the program is not known, the library is the one that rankscope itself would find.
ProgramUse use_of_binary(Loaders& loaders, const UseRequest& request) {
  const Result<const File*> file = open_input(loaders.store, request.program);
  ProgramUse use{.is_read = file && knowledge::language_of(request.program) == knowledge::Language::none};
  const bool is_assumed =
      request.reason == CclReason::required || (request.reason == CclReason::torchrun && !use.is_read);
  const bool calls = file && calls_ccl(**file);
  if (!calls && request.reason == CclReason::none) {
    return use;
  }
  CclFinder finder(loaders, file ? request.program : "/proc/self/exe");
  if (is_assumed) {
    finder.search();
  }
  if (finder.member() || calls || request.reason == CclReason::required) {
    finder.describe(use);
  }
  return use;
}

}  // namespace
}  // namespace elf

ProgramUse find_use(const UseRequest& request, const Environment& env) {
  elf::Store store(request.root);
  elf::Loaders loaders(store, env);
  UseRequest inside = request;
  inside.program = request.program.empty() ? "" : elf::path_inside(store.root, request.program);
  const std::optional<elf::Reach> own =
      elf::reach_of(loaders, inside.program, inside.arguments, elf::Extent::own_files);
  return own ? elf::use_of_script(loaders, inside, *own) : elf::use_of_binary(loaders, inside);
}

}  // namespace rankscope::probes
