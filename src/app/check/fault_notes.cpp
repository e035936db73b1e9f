#include "app/check/fault_notes.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "app/log.hpp"
#include "knowledge/launchers.hpp"
#include "probes/process/files.hpp"
#include "probes/process/interrupt.hpp"
#include "probes/process/task.hpp"
#include "probes/process/wait.hpp"
#include "rankscope/stages.hpp"
#include "rankscope/text.hpp"
#include "rankscope/wire.hpp"

namespace rankscope::app {

namespace fs = std::filesystem;

namespace {

/// Ranks share so many names for each kind of fault. A prime, so that the nodes' first ranks do not all take one.
constexpr int note_names = 61;
/// Between two ranks' first attempts: 2 s for 100,000.
constexpr double turn_seconds = 20e-6;
/// Rank 0's head start, to decline a start-up fault that all ranks share.
constexpr double decline_seconds = 0.25;
/// Launchers follow SIGTERM with SIGKILL, Open MPI's after a second.
constexpr double seconds_after_interruption = 0.7;

std::string notes_path(const std::string& parent, std::string_view label) {
  std::error_code unresolved;
  return fs::absolute(parent.empty() ? "." : parent, unresolved) / fmt::format(".rankscope-faults-{}", label);
}

/// Hydra gives a launch no name, but all of its proxies call one address. Each starts its ranks as session leaders.
std::string hydra_address() {
  const std::optional<probes::KernelTask> leader = probes::read_stat(probes::proc_path(::getsid(0), ""));
  const std::string line = leader ? probes::read_file(probes::proc_path(leader->parent, "cmdline")).value_or("") : "";
  const std::vector<std::string_view> words = split(line, '\0');
  const auto option = std::ranges::find(words, "--control-port");
  return words.end() - option > 1 ? std::string(option[1]) : "";
}

/// All of a launch's agents have one store. Its address may serve the next launch too, so where there is only one
/// agent, that one's own folder counts as well.
std::string torchrun_name(const Environment& env) {
  const auto value = [&](std::string_view name) { return lookup(env, name).value_or(""); };
  const std::string error_file =
      value("LOCAL_WORLD_SIZE") == value("WORLD_SIZE") ? value("TORCHELASTIC_ERROR_FILE") : "";
  return fmt::format("{}:{} {} {} {} {}", value("MASTER_ADDR"), value("MASTER_PORT"), value("TORCHELASTIC_RUN_ID"),
                     value("TORCHELASTIC_RESTART_COUNT"), value("SLURM_JOB_ID"),
                     fs::path(error_file).parent_path().parent_path().string());
}

/// The same for faults that differ only in their hosts, ranks, process ids and addresses.
std::string declined_path(const std::string& directory, const Fault& fault) {
  std::string text = fault.detail;
  for (std::size_t at = 0; !fault.host.empty() && (at = text.find(fault.host, at)) != std::string::npos;) {
    text.erase(at, fault.host.size());
  }
  std::erase_if(text, [](unsigned char character) { return std::isxdigit(character) != 0; });
  return fmt::format("{}/.declined-{:x}", directory, std::hash<std::string>()(text));
}

enum class Delivery { left, not_needed, impossible };

Delivery deliver(const std::string& directory, const Fault& fault) {
  if (directory.empty()) {
    return Delivery::impossible;
  }
  if (probes::exists(declined_path(directory, fault))) {
    return Delivery::not_needed;
  }
  const std::string note = fmt::format("{}/{}-{:02}", directory, name_of(fault.kind), fault.rank % note_names);
  if (!probes::create_new(note)) {
    return errno == EEXIST ? Delivery::not_needed : Delivery::impossible;
  }
  return probes::write_file(note, wire::encode(fault)) ? Delivery::left : Delivery::impossible;
}

std::string pair_of(const Activity& activity) {
  return activity.sender == activity.receiver
             ? ""
             : fmt::format(" from rank {} to rank {}", activity.sender, activity.receiver);
}

std::string summary_of(const Fault& fault) {
  const std::string during =
      fault.activity ? fmt::format(" during \"{}\"{}", fault.activity->test, pair_of(*fault.activity)) : "";
  return fmt::format("rank {} on {}, in the stage \"{}\"{}: {}", fault.rank, fault.host, fault.stage, during,
                     fault.detail.substr(0, 300));
}

}  // namespace

std::string agreed_notes_directory(const std::string& parent, const Job& job, const Environment& env) {
  // Hydra passes on the id of the allocation, which its launches share.
  const std::string name = job.launcher == Launcher::torchrun
                               ? torchrun_name(env)
                               : (knowledge::row_of(job.launcher).names_launch ? job.id : hydra_address()) +
                                     lookup(env, "PMIX_NAMESPACE").value_or("") + lookup(env, "PALS_APID").value_or("");
  return name.empty() ? "" : notes_path(parent, fmt::format("{:x}", std::hash<std::string>()(name)));
}

FaultNotes::FaultNotes(const std::string& parent, const std::string& agreed) : path_(agreed) {
  if (::mkdir(path_.c_str(), S_IRWXU) != 0) {
    path_ = notes_path(parent, "XXXXXX");
    path_ = ::mkdtemp(path_.data()) == nullptr ? "" : path_;
  }
}

FaultNotes::~FaultNotes() {
  std::error_code busy;
  fs::remove_all(path_, busy);
}

void FaultNotes::decline(const Fault& own) const {
  if (!path_.empty()) {
    probes::create_new(declined_path(path_, own));
  }
}

void FaultNotes::await_first(int ranks) const {
  const auto has_note = [this] { return !collect().empty(); };
  const probes::Deadline deadline = probes::after(seconds_for_notes(ranks) + decline_seconds);
  if (!probes::poll_until(has_note, 0.01, deadline, probes::interrupt_descriptor()) && probes::interruption() != 0) {
    probes::poll_until(has_note, 0.01, probes::after(0.1));  // the signal makes the others write at once
  }
}

std::vector<Fault> FaultNotes::collect() const {
  constexpr std::size_t most_notes = 64;
  std::vector<Fault> faults;
  for (const std::string& name : probes::list_directory(path_)) {
    const auto fault = faults.size() < most_notes && !name.starts_with('.')
                           ? wire::decode<Fault>(probes::read_file(path_ + '/' + name).value_or(""))
                           : std::nullopt;
    if (fault) {
      faults.push_back(*fault);
    }
  }
  return faults;
}

bool reaches(const std::string& directory) { return probes::exists(directory); }

double seconds_for_notes(int ranks) { return decline_seconds + ranks * turn_seconds; }

bool leave_note(const std::string& directory, const Fault& fault, probes::Deadline deadline) {
  if (stage::is_first(fault.stage)) {
    probes::pause_until(probes::after(seconds_for_notes(fault.rank)), probes::interrupt_descriptor());
  }
  const Delivery first = deliver(directory, fault);
  if (first != Delivery::not_needed) {
    log::error(summary_of(fault));
  }
  const auto retry = [&] { return deliver(directory, fault) != Delivery::impossible; };  // rank 0 may start later
  return first != Delivery::impossible || probes::poll_until(retry, 0.4, deadline, probes::interrupt_descriptor());
}

void await_report(const std::string& directory, bool seen, int rank, probes::Deadline deadline) {
  const auto is_gone = [&] { return std::exchange(seen, reaches(directory)) && !seen; };
  const double first_pause_seconds = 0.02 + rank * 0.001;  // 100,000 ranks together look under 10,000 times a second
  if (!probes::poll_until(is_gone, first_pause_seconds, deadline, probes::interrupt_descriptor())) {
    probes::poll_until(is_gone, first_pause_seconds, probes::after(seconds_after_interruption));
  }
}

}  // namespace rankscope::app
