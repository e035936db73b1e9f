#include "reports/phrases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/speeds.hpp"
#include "analysis/times.hpp"
#include "rankscope/text.hpp"

namespace rankscope::reports {

std::string_view label(Path path) { return path == Path::gpu_aware ? "GPU-aware" : name_of(path); }

std::string_view label(Scope scope) { return analysis::where(scope); }

std::string label(Severity severity, std::string_view rule) { return fmt::format("{}[{}]", name_of(severity), rule); }

std::string shorten(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) {
    return std::string(text);
  }
  std::size_t end = text.rfind(',', limit) + 1;
  if (end <= limit / 2) {
    for (end = limit; end > 0 && (text[end] & 0xc0) == 0x80;) {
      --end;  // not within a UTF-8 character
    }
  }
  return std::string(text.substr(0, end)) + "...";
}

std::string describe_hosts(const std::vector<std::string>& hosts, std::size_t limit) {
  const std::string list = format_hosts(hosts);
  return list.size() <= limit || hosts.size() == 1
             ? shorten(list, std::max<std::size_t>(limit, 255))
             : fmt::format("{} ({})", shorten(list, limit), counted(hosts.size(), "host"));
}

std::string describe_ranks(const IdSet& ranks, std::size_t limit) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + shorten(ranks.str(), limit);
}

std::string local_ranks_suffix(const LibraryGroup& group) {
  return group.whole_nodes ? "" : ", local ranks " + group.local_ranks.str();
}

std::string describe_place(const Finding& finding, std::size_t limit) {
  std::vector<std::string> parts{describe_hosts(finding.hosts, limit)};
  if (!finding.ranks.empty()) {
    parts.push_back(describe_ranks(finding.ranks, limit));
  }
  std::erase(parts, "");
  return join(parts, ", ");
}

std::string describe_node(const Fact<Topology>& topology) {
  if (!topology) {
    return "topology unknown: " + topology.reason();
  }
  std::vector<std::string> parts{counted(topology->cores.size(), "core"),
                                 counted(topology->domains.size(), "NUMA domain")};
  std::map<std::string, int> models;
  for (const Gpu& gpu : topology->gpus.value_or({})) {
    const std::string model = gpu.model.empty() ? fmt::format("{} GPU", name_of(gpu.vendor)) : gpu.model;
    ++models[gpu.parts > 1 ? fmt::format("{} in {} parts", model, gpu.parts) : model];
  }
  for (const auto& [model, count] : models) {
    parts.push_back(fmt::format("{} x {}", count, model));
  }
  if (models.empty()) {
    parts.emplace_back(topology->gpus ? "no GPU" : "GPUs unknown");
  }
  if (const auto nics = std::ranges::count(topology->nics.value_or({}), true, &Nic::fabric); nics > 0) {
    parts.push_back(counted(nics, "NIC"));
  }
  return join(parts, ", ");
}

std::string describe_gpus(const std::vector<GpuId>& gpus) {
  std::vector<std::string> addresses;
  std::ranges::transform(gpus, std::back_inserter(addresses), &GpuId::str);
  return gpus.empty() ? "none" : join(addresses, ", ");
}

std::string describe_mpi(const Mpi& mpi) {
  std::string name =
      fmt::format("{} {}", mpi.family == MpiFamily::other ? mpi.worker : name_of(mpi.family), mpi.version);
  if (!mpi.chosen_by) {
    return name;
  }
  constexpr std::array reasons{"as --mpi asks", "the program's", "the launcher's", "the loaded module's",
                               "the system's"};
  return fmt::format("{} ({}, {}{})", name, mpi.library, reasons.at(static_cast<std::size_t>(*mpi.chosen_by)),
                     mpi.not_borrowed.empty() ? "" : ", in place of the program's");
}

std::string describe_fault(const Snapshot& snapshot, const Fault& fault) {
  constexpr std::array verbs{"crashed", "hung", "failed", "was interrupted"};
  const std::string text =
      fmt::format("rank {}{}{} {} in {}{}", fault.rank, fault.host.empty() ? "" : " on ", fault.host,
                  verbs.at(static_cast<std::size_t>(fault.kind)), fault.stage,
                  fault.activity ? ", during " + analysis::describe_activity(snapshot, *fault.activity) : "");
  return fault.detail.empty() ? text : text + ": " + fault.detail;
}

std::string describe_stop(const Snapshot& snapshot) {
  for (const StageState state : {StageState::failed, StageState::running, StageState::pending}) {
    if (const auto stage = std::ranges::find(snapshot.stages, state, &Stage::state); stage != snapshot.stages.end()) {
      return fmt::format("the run stopped {} stage '{}'", state == StageState::pending ? "before" : "in", stage->name);
    }
  }
  return {};
}

std::string describe_findings(const Report& report) {
  std::vector<std::string> parts;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    const auto count = std::ranges::count_if(
        report.findings, [&](const Finding& finding) { return finding.severity == severity && !finding.accepted; });
    if (count > 0) {
      parts.push_back(counted(count, name_of(severity)));
    }
  }
  const auto accepted = std::ranges::count(report.findings, true, &Finding::accepted);
  if (report.verdict == Verdict::pass && report.passed.empty() && report.findings.empty()) {
    return "nothing was checked";
  }
  if (report.verdict == Verdict::pass) {
    parts.insert(parts.begin(), accepted > 0 ? "no new problems found" : "no problems found");
  }
  if (accepted > 0) {
    parts.push_back(counted(accepted, "accepted finding"));
  }
  return parts.empty() ? "no findings so far" : join(parts, ", ");
}

std::string describe_checks(const Report& report) {
  std::string text = counted(report.passed.size(), "check") + " passed";
  if (!report.not_checked.empty()) {
    text += fmt::format(", {} not checked", report.not_checked.size());
  }
  if (!report.ignored.empty()) {
    text += fmt::format(", {} ignored", report.ignored.size());
  }
  return text;
}

std::string describe_selected(const RankPlace& rank) {
  if (!rank.selected) {
    return rank.visible ? "none" : "unknown";
  }
  return rank.selected->str() + (rank.assumed ? "*" : "");
}

std::string describe_gpu_numa(const RankPlace& rank, const Fact<Topology>& topology) {
  if (!rank.selected) {
    return "-";
  }
  const Gpu* const gpu = topology ? find_gpu(*topology, rank.selected->pci) : nullptr;
  return gpu == nullptr ? "?" : gpu->numa.str();
}

std::vector<Row> live_rows(const Snapshot& snapshot) {
  if (!snapshot.live || snapshot.nodes.empty()) {
    return {};
  }
  const Node& node = snapshot.nodes.front();
  const Fact<Layout>& layout = snapshot.layouts.at(node.layout);
  std::vector<Row> rows{{"rank", "process", "threads and their CPUs", "memory"}};
  for (std::size_t local = 0; layout && local < std::min(snapshot.live->ranks.size(), node.ranks.size()); ++local) {
    const LiveRank& rank = snapshot.live->ranks[local];
    std::vector<std::string> threads;
    std::ranges::transform(rank.threads, std::back_inserter(threads), [](const ThreadGroup& group) {
      return fmt::format("{} on {} ({} busy)", group.threads, group.cpus.str(), group.busy);
    });
    std::vector<std::string> memory;
    std::ranges::transform(
        layout->ranks.at(local).resident, std::back_inserter(memory),
        [](const ResidentMemory& pages) { return fmt::format("NUMA {}: {}", pages.numa, format_bytes(pages.bytes)); });
    rows.push_back(
        {std::to_string(node.ranks[local]), std::to_string(rank.pid), join(threads, ", "), join(memory, ", ")});
  }
  return rows;
}

std::string format_figure(double value) {
  const double size = std::abs(value);
  const int decimals = size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.1 || size == 0 ? 2 : 4;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string describe_share(const LinkSummary* summary) {
  return summary == nullptr || !summary->share
             ? ""
             : fmt::format("{} of {}", analysis::percent(*summary->share),
                           summary->quantity.scope == Scope::inter_node ? "the port" : "PCIe");
}

std::map<std::string, std::vector<std::string>> unchecked_by_reason(const Report& report) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const NotChecked& gap : report.not_checked) {
    by_reason[gap.reason].push_back(gap.rule);
  }
  return by_reason;
}

std::vector<const NodeClass*> classes_by_interest(const Report& report) {
  std::vector<const NodeClass*> classes;
  classes.reserve(report.analysis.classes.size());
  for (const NodeClass& like : report.analysis.classes) {
    classes.push_back(&like);
  }
  std::ranges::stable_sort(classes, std::greater(), [](const NodeClass* like) {
    return std::pair(std::ranges::any_of(like->ranks, &RankPlace::far), like->nodes.size());
  });
  return classes;
}

}  // namespace rankscope::reports
