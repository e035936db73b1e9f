// Whether the loader can start the application at all.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "analysis/closures.hpp"
#include "analysis/settings.hpp"
#include "rankscope/names.hpp"
#include "rankscope/text.hpp"
#include "rules/libraries/search_advice.hpp"

namespace rankscope::rules::libraries {
namespace {

constexpr std::size_t most_names = 10;

bool is_driver_symbol(const std::string& name) {
  const bool driver_api =
      name.size() > 2 && name.starts_with("cu") && std::isupper(static_cast<unsigned char>(name[2])) != 0;
  return driver_api || name.starts_with("nvml") || name.starts_with("cuvid") || name.starts_with("NvEnc");
}

/// Many small cases of one kind make one note.
void add_note(const Process& process, Outcome& outcome, const std::string& message, std::string help,
              std::string note) {
  process.finding(outcome, message).severity(Severity::note).say(message).help(std::move(help)).note(std::move(note));
}

/// The host of a plug-in has usually loaded its own libraries already, as Java has libjvm.so. The plug-in then
/// gets those, in place of none or of the system's.
bool is_left_to_host(const Process& process, int load) {
  const Library& own = process.library(load);
  return process.closure.kind == ClosureKind::plugin &&
         std::ranges::any_of(process.libraries.objects, [&](const Library& other) {
           return other.path && other.real_path != own.real_path &&
                  (other.name == own.name || other.name.ends_with("/" + own.name));
         });
}

void note_left_to_host(const Process& process, Outcome& outcome, int load) {
  add_note(process, outcome, "some libraries need another that is in the directory, but not on their search path",
           "nothing, if they are plug-ins whose host program loads it first", process.chain(load));
}

/// One missing library is one cause, however many files need it. Accepting that for an optional plug-in must not
/// excuse a program.
std::string cause_of_missing(const Libraries& libraries, const Closure& closure, const Load& load) {
  const std::string_view who = load.source == Source::preload        ? "preload"
                               : closure.kind == ClosureKind::plugin ? "a plug-in"
                                                                     : "a program";
  return fmt::format("{} needs {}{}", who, libraries.objects[load.object].name, load.obstacle.empty() ? "" : " intact");
}

/// The other files that lack the same library.
std::vector<std::string> other_requesters(const Process& process, const Load& own) {
  const Libraries& libraries = process.libraries;
  const std::string cause = cause_of_missing(libraries, process.closure, own);
  std::set<std::string> names;
  for (const Closure& closure : libraries.closures) {
    for (const Load& load : closure.loads) {
      if (load.object == own.object && load.parent && cause_of_missing(libraries, closure, load) == cause) {
        names.insert(libraries.objects[closure.loads[*load.parent].object].name);
      }
    }
  }
  names.erase(process.library(*own.parent).name);
  return {names.begin(), names.end()};
}

/// A finding has few notes, so the last takes all places that are left.
void list_places(const std::vector<SearchPlace>& places, Draft& draft) {
  constexpr std::size_t most_single = 5;
  std::vector<std::string> rest;
  for (std::size_t index = 0; index < places.size(); ++index) {
    if (index < most_single) {
      draft.note("tried " + place_name(places[index]));
    } else {
      rest.push_back(place_name(places[index]));
    }
  }
  draft.note(rest.empty() ? "" : "tried " + join(rest, ", then "));
}

void explain_missing(const Process& process, int index, Draft& draft) {
  const Load& load = process.closure.loads[index];
  const std::string& name = process.library(index).name;
  const std::string& requester = process.library(*load.parent).name;
  draft.note(process.chain(index));
  if (std::vector<std::string> others = other_requesters(process, load); !others.empty()) {
    draft.note("also needed by " + some_of(std::move(others), most_names));
  }
  list_places(load.sought, draft);
  if (load.source == Source::preload) {
    draft.severity(Severity::warning)
        .say(fmt::format("{} cannot be preloaded, so the loader goes on without it", name))
        .help("correct or remove its entry in LD_PRELOAD or /etc/ld.so.preload");
  } else if (!load.obstacle.empty()) {
    draft.say(fmt::format("{} needs {}, but {}", requester, name, load.obstacle))
        .help("replace or remove that file: the loader stops at it and looks no further");
  } else if (load.source == Source::interpreter) {
    draft.say(fmt::format("{} needs the loader {}, which is not there", process.library(0).name, name))
        .help("run it on the kind of system that it was built for, or install that C library");
  } else if (!process.runs_here() && is_driver_library(name)) {
    draft.severity(Severity::note)
        .say(fmt::format("{} needs {}, which comes with the GPU driver and is not here", requester, name))
        .help("nothing, if the GPU nodes have it; start a container with its GPU option (--nv, --gpus)");
  } else {
    explain_absent(process, index, draft);
    draft.say(fmt::format("{} needs {}, which is not found", requester, name))
        .help(is_driver_library(name)
                  ? "run on a node that has the GPU driver; start a container with its GPU option (--nv, --gpus)"
                  : "load the module that provides it, add its directory to LD_LIBRARY_PATH, or link with "
                    "-Wl,-rpath,DIR");
  }
}

/// A static program or an object file gives the loader nothing to do.
void examine_if_dynamic(const Process& process, Outcome& outcome) {
  if (outcome.applies(process.size() > 1)) {
    outcome.examined();
  }
}

void note_out_of_reach(const Process& process, Outcome& outcome) {
  const Libraries& libraries = process.libraries;
  std::set<std::string> files;
  std::set<std::string> lacking;
  for (const Closure& closure : libraries.closures) {
    for (const Load& load : closure.loads) {
      if (analysis::is_out_of_reach(libraries, closure)) {
        (load.parent ? lacking : files).emplace(file_name(libraries.objects[load.object].name));
      }
    }
  }
  if (!files.empty()) {
    add_note(process, outcome, "some optional modules or bundled tools lack a library",
             "nothing, unless the job uses one; name its file to have it judged",
             fmt::format("{} cannot load without {}", some_of({files.begin(), files.end()}, 3),
                         some_of({lacking.begin(), lacking.end()}, 3)));
  }
}

void check_found(const Process& process, Outcome& outcome) {
  examine_if_dynamic(process, outcome);
  if (&process.closure == &process.libraries.closures.front()) {
    note_out_of_reach(process, outcome);
  }
  for (int index = 0; index < process.size(); ++index) {
    const Load& load = process.closure.loads[index];
    if (process.library(index).path || !load.parent) {
      continue;
    }
    if (is_left_to_host(process, index)) {
      note_left_to_host(process, outcome, index);
    } else if (Draft& draft = process.finding(outcome, cause_of_missing(process.libraries, process.closure, load));
               !draft.has_help()) {
      explain_missing(process, index, draft);
    }
  }
}

void report_unresolved(const Process& process, Outcome& outcome, const Unresolved& gap) {
  const std::string& requester = process.library(gap.load).name;
  const std::string provider = gap.provider ? process.library(*gap.provider).path.value_or("") : "";
  const std::string symbols = some_of(gap.symbols, most_names);
  Draft& draft = process.finding(
      outcome, process.short_name(gap.load) + " needs " + (gap.version_missing ? gap.version : symbols));
  if (gap.hidden) {
    explain_hidden(*gap.hidden, draft);
  }
  if (gap.version_missing) {
    draft.say(fmt::format("{} needs version {}, which {} lacks", requester, gap.version, provider))
        .help(
            "put a newer copy of that library first on the search path (load the modules of the build), or rebuild "
            "against this one");
  } else {
    const std::string what = gap.symbols.size() == 1 ? "the symbol " + symbols : counted(gap.symbols.size(), "symbol");
    draft.say(fmt::format("{} needs {}, which no loaded library defines", requester, what))
        .help("load the versions of the libraries that it was built with, or link it with the one that is left out");
  }
  const std::string expected = gap.provider ? fmt::format(" (version {} of {})", gap.version, provider) : "";
  draft.note(symbols.empty() ? "" : "undefined: " + symbols + expected).example([&] {
    return process.closure.loads[gap.load].parent ? process.chain(gap.load) : "";
  });
}

void check_symbols(const Process& process, Outcome& outcome) {
  examine_if_dynamic(process, outcome);
  const bool lacks_driver = process.missing(true) != nullptr;
  const bool lacks_other = process.missing(false) != nullptr;
  for (Unresolved gap : process.closure.unresolved) {
    if (lacks_driver) {
      std::erase_if(gap.symbols, is_driver_symbol);
    }
    if (lacks_other && !gap.provider) {
      continue;  // they may be in that library
    }
    if (gap.provider && is_left_to_host(process, *gap.provider)) {
      note_left_to_host(process, outcome, *gap.provider);
    } else if (process.closure.kind == ClosureKind::plugin && gap.version.empty() && !gap.symbols.empty()) {
      add_note(process, outcome, "some libraries need symbols that nothing they load defines",
               "nothing, if they are plug-ins whose host program defines them",
               process.library(gap.load).name + ": " + some_of(gap.symbols, 3));
    } else if (gap.version_missing || !gap.symbols.empty()) {
      report_unresolved(process, outcome, gap);
    }
  }
}

/// Open MPI sets the variable on the hosts that it reaches by ssh, and leaves an empty entry there.
bool is_launchers_path(const Process& process) {
  const Snapshot& snapshot = process.snapshot;
  const Fact<Layout>& layout = snapshot.layouts.at(snapshot.nodes.at(process.nodes.front()).layout);
  const std::optional<std::string> value = layout ? lookup(layout->env, "LD_LIBRARY_PATH") : std::nullopt;
  return value && value->find('/') != std::string::npos && !analysis::users_library_path(snapshot, *value);
}

void check_paths(const Process& process, Outcome& outcome) {
  examine_if_dynamic(process, outcome);
  // The odd places are those of all closures, so they are listed with the first.
  if (&process.closure == &process.libraries.closures.front()) {
    for (const SearchPlace& place : process.libraries.odd_places) {
      if (place.source != Source::library_path) {
        add_note(process, outcome, "a file's own search path has an empty or dead entry",
                 "link again without it, or change it with patchelf --set-rpath", place_name(place));
      } else if (!is_launchers_path(process)) {
        add_note(process, outcome, "LD_LIBRARY_PATH has an empty or dead entry",
                 "remove it; to prepend safely: export LD_LIBRARY_PATH=DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
                 place_name(place));
      }
    }
  }
  for (int load = 0; load < process.size(); ++load) {
    if (const std::string& hidden = process.closure.loads[load].shadows; !hidden.empty()) {
      add_note(process, outcome, "LD_LIBRARY_PATH hides a system library",
               "nothing, if that is intended; otherwise take the directory off LD_LIBRARY_PATH",
               fmt::format("{} is loaded in place of {}", process.library(load).path.value_or(""), hidden));
    }
  }
}

}  // namespace

Rules loading_rules() {
  return {
      {.id = "lib-not-found",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::libs},
       .summary = "a needed library is missing",
       .fires = "The loader would find no file for a library that the application or one of its libraries needs, or "
                "would stop at a damaged file of that name. The notes list every place that it tries, in order. A "
                "missing library in `LD_PRELOAD` is only a warning, since the loader goes on without it. While a "
                "needed library is missing, the rules about what the libraries hold are not checked.",
       .silent = "Libraries that are opened with `dlopen` are not seen; `watch` lists them. The rule is not checked "
                 "for an interpreter whose script cannot be followed, or for a Python script that imports a module "
                 "that is not found. In three cases a missing library is only a note. Under `libs`, it belongs to the "
                 "GPU driver, which login nodes and images lack. Or you named a directory, and a plug-in in it needs a "
                 "library that lies elsewhere in that directory. Or only an optional Python module needs it, or a tool "
                 "that an environment keeps outside `bin`.",
       .fix = "Load the modules that the application was built with, add the directory to `LD_LIBRARY_PATH`, or link "
              "with `-Wl,-rpath,DIR`. A runpath applies only to the file that has it, and not to the libraries that "
              "this file loads.",
       .check = each_process<check_found, Needs::library_names>},
      {.id = "lib-symbol-missing",
       .severity = Severity::error,
       .origins = {Origin::check, Origin::libs},
       .summary = "a needed symbol or symbol version is missing",
       .fires = "A library lacks a symbol version that another file needs from it, such as `GLIBCXX_3.4.32`, or no "
                "loaded file defines a needed symbol. The program then stops at its start, or at the first call. If a "
                "copy of the library further along the search path has what is needed, the finding names both copies.",
       .silent = "The symbol is weak, belongs to the Python interpreter, or may be in a library that is itself "
                 "missing. If you named a directory, an undefined symbol in a library that no program there loads is "
                 "only a note: the library may be a plug-in whose host program defines the symbol.",
       .fix = "Run with the libraries that the application was built against, usually by loading the same compiler "
              "and MPI modules, or rebuild against the ones that are here.",
       .check = each_process<check_symbols>},
      {.id = "lib-path-suspect",
       .severity = Severity::note,
       .origins = {Origin::check, Origin::libs},
       .summary = "the search path has an empty or dead entry, or hides a system library",
       .fires = "`LD_LIBRARY_PATH`, or the rpath or runpath of a file that you named, has an entry that is not a "
                "directory or is empty. The loader takes an empty entry for the working directory. The rule also fires "
                "if a library is loaded through `LD_LIBRARY_PATH` in place of the system's library of the same name.",
       .silent = "`LD_LIBRARY_PATH` is unset or wholly empty, or the library found through it is the system's own "
                 "file. Entries are not judged where only the launcher has set the variable.",
       .fix = "Remove the entry. `DIR:$LD_LIBRARY_PATH` leaves an empty entry when the variable was unset; write "
              "`DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}` instead. If you meant to replace the system's library, "
              "nothing needs to be done.",
       .check = each_process<check_paths, Needs::program>},
  };
}

}  // namespace rankscope::rules::libraries
