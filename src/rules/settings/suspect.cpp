#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/nodes.hpp"
#include "analysis/resources.hpp"
#include "knowledge/mpis.hpp"
#include "knowledge/transports.hpp"
#include "knowledge/vendors.hpp"
#include "rankscope/text.hpp"
#include "rules/rule.hpp"
#include "rules/settings/spelling.hpp"

namespace rankscope::rules::settings {
namespace {

using knowledge::Feature;

struct Loss {
  std::string_view feature;
  std::string_view consequence;
  Severity severity;
  int least_gpu_ranks;  ///< on a node, for the feature to matter
  bool between_nodes;
};

const Loss& loss_of(Feature feature) {
  static const std::map<Feature, Loss> losses{
      {Feature::gpu_ipc,
       {"GPU IPC", "GPU messages within a node do not go directly from one GPU to the other", Severity::warning, 2,
        false}},
      {Feature::gpu_ipc_cache,
       {"the cache of GPU IPC handles", "every GPU message within a node maps its buffer again", Severity::note, 2,
        false}},
      {Feature::gpudirect,
       {"GPUDirect RDMA", "GPU messages between nodes are copied through host memory", Severity::warning, 1, true}},
      {Feature::memory_type_cache,
       {"the cache of memory types", "every message asks the GPU driver where its buffer lies", Severity::note, 1,
        false}},
      {Feature::gpu_registration_cache,
       {"the registration cache for GPU memory", "every large GPU message registers its buffer with the NIC again",
        Severity::note, 1, true}},
      {Feature::registration_cache,
       {"the registration cache", "every large message registers its buffer with the NIC again", Severity::note, 0,
        true}},
  };
  return losses.at(feature);
}

struct Suspicion {
  Severity severity = Severity::warning;
  std::string message;
  std::string note;
  std::string command;
};

Suspicion turns_off(const std::string& name, const std::string& value, Feature feature) {
  const Loss& loss = loss_of(feature);
  return {loss.severity, fmt::format("{}={} turns off {}", name, value, loss.feature), std::string(loss.consequence),
          "unset " + shell_quote(name)};
}

/// A list of transports that lacks the one for IPC.
Suspicion leaves_out(const std::string& name, const std::string& list, const std::string& transport) {
  Suspicion suspicion = turns_off(name, list, Feature::gpu_ipc);
  suspicion.message = fmt::format("{}={} leaves out {}, which turns off GPU IPC", name, list, transport);
  std::vector<std::string> entries;
  for (const std::string_view entry : split(std::string_view(list).substr(list.starts_with('^') ? 1 : 0), ',')) {
    if (!trim(entry).ends_with(transport)) {
      entries.emplace_back(entry);
    }
  }
  if (!entries.empty()) {
    const std::string mended = list.starts_with('^') ? '^' + join(entries, ",") : list + ',' + transport;
    suspicion.command = fmt::format("export {}={}", name, shell_quote(mended));
  }
  return suspicion;
}

/// The variables of the nodes that share one layout. A fact is asked for only once a variable makes it matter.
class LayoutJudge {
 public:
  LayoutJudge(const Snapshot& snapshot, const std::vector<int>& nodes, const Layout& layout, const Fact<Vendor>& vendor,
              Outcome& outcome)
      : snapshot_(snapshot), nodes_(nodes), layout_(layout), vendor_(vendor), outcome_(outcome) {}

  std::optional<Suspicion> of_value(int rank, const std::string& name, const std::string& value) {
    if (name == "UCX_TLS" && ucx_lacks_ipc(rank, value)) {
      return leaves_out(name, value, fmt::format("{}_ipc", knowledge::row_of(*vendor_).ucx_memory));
    }
    if (name == "OMPI_MCA_btl" && ob1_lacks_ipc(rank, value)) {
      return leaves_out(name, value, "smcuda");
    }
    const std::optional<knowledge::KnownSwitch> known = knowledge::find_switch(name);
    if (known && knowledge::switch_state(value) == known->negated && matters(known->feature) &&
        (known->mpi != nullptr ? is_used(*known->mpi) : is_used(*known->transport, rank))) {
      return turns_off(name, value, known->feature);
    }
    return std::nullopt;
  }

 private:
  bool ucx_lacks_ipc(int rank, std::string_view tls) {
    return is_used(knowledge::ucx(), rank) && matters(Feature::gpu_ipc) && outcome_.known(vendor_, nodes_) &&
           knowledge::ucx_allows(tls, *vendor_, "copy") && !knowledge::ucx_allows(tls, *vendor_, "ipc");
  }

  bool ob1_lacks_ipc(int rank, std::string_view btls) {
    const Fact<Mpi>& mpi = snapshot_.mpi;
    return lookup(layout_, rank, knowledge::pml_variable) == "ob1" && !knowledge::mca_allows(btls, "smcuda") &&
           matters(Feature::gpu_ipc) && outcome_.known(vendor_, nodes_) && *vendor_ == Vendor::nvidia &&
           outcome_.known(mpi) && knowledge::has_pmls(mpi->family) && outcome_.known(mpi->claims_gpu_support) &&
           *mpi->claims_gpu_support;
  }

  /// Where no MPI ran, a variable is taken to be meant for the job's.
  bool is_used(const knowledge::TransportRow& transport, int rank) const {
    return !snapshot_.mpi || knowledge::sends_through(*snapshot_.mpi, transport, environment_of(layout_, rank));
  }

  bool is_used(const knowledge::MpiRow& reader) {
    const auto application_reads = [&](int node) {
      const Fact<Libraries>& application = snapshot_.libraries.at(snapshot_.nodes[node].libraries);
      return (snapshot_.run.app.empty() || outcome_.known(application, node)) && application && application->mpi &&
             knowledge::reads_variables(*application->mpi, reader);
    };
    return !snapshot_.mpi || knowledge::reads_variables(snapshot_.mpi->family, reader) ||
           std::ranges::any_of(nodes_, application_reads);
  }

  bool matters(Feature feature) {
    const Loss& loss = loss_of(feature);
    const auto has_gpu = [&](const RankFacts& rank) {
      return !rank.in_use.empty() || (outcome_.known(rank.visible, nodes_) && !rank.visible->empty());
    };
    // A running job is seen from one of its nodes.
    const bool may_span_nodes = snapshot_.nodes.size() > 1 || snapshot_.live;
    return (may_span_nodes || !loss.between_nodes) &&
           (loss.least_gpu_ranks == 0 || std::ranges::count_if(layout_.ranks, has_gpu) >= loss.least_gpu_ranks);
  }

  const Snapshot& snapshot_;
  const std::vector<int>& nodes_;
  const Layout& layout_;
  const Fact<Vendor>& vendor_;
  Outcome& outcome_;
};

/// Names recur on every node, and comparing one with all known names is the rule's main cost.
class Spelling {
 public:
  std::optional<Suspicion> of_name(const Layout& layout, int rank, const std::string& name, const std::string& value) {
    const auto [entry, is_new] = intended_.try_emplace(name);
    if (is_new) {
      entry->second = intended_name(name);
    }
    if (!entry->second || lookup(layout, rank, *entry->second)) {
      return std::nullopt;
    }
    return Suspicion{
        .message = fmt::format("{} looks like a misspelling of {}", name, *entry->second),
        .note = fmt::format("{} itself is not set", *entry->second),
        .command = fmt::format("unset {}; export {}={}", shell_quote(name), *entry->second, shell_quote(value))};
  }

 private:
  std::map<std::string, std::optional<std::string_view>> intended_;
};

void check_settings(const Subject& subject, Outcome& outcome) {
  const Snapshot& snapshot = subject.snapshot;
  const std::optional<Vendor> found = analysis::job_vendor(snapshot);
  const Fact<Vendor> vendor = found ? Fact(*found) : Unknown{"the GPUs' vendor is not known"};
  Spelling spelling;
  for (const analysis::NodeGroup& group : analysis::group_nodes(snapshot, &Node::layout)) {
    const Fact<Layout>& layout = snapshot.layouts.at(group.index);
    if (!layout || layout->ranks.empty()) {
      outcome.not_checked(layout ? "no rank's variables were read" : layout.reason(), group.nodes);
      continue;
    }
    outcome.examined();
    LayoutJudge judge(snapshot, group.nodes, *layout, vendor, outcome);
    const auto examine = [&](const Environment& env, int first_rank, int last_rank) {
      for (const auto& [name, value] : env) {
        std::optional<Suspicion> suspicion = spelling.of_name(*layout, first_rank, name, value);
        suspicion = suspicion ? suspicion : judge.of_value(first_rank, name, value);
        if (suspicion) {
          outcome.finding(name)
              .on(group.nodes, IdSet::range(first_rank, last_rank))
              .severity(suspicion->severity)
              .say(suspicion->message)
              .note(suspicion->note)
              .command(suspicion->command);
        }
      }
    };
    const auto ranks = static_cast<int>(layout->ranks.size());
    examine(layout->env, 0, ranks - 1);
    for (int rank = 0; rank < ranks; ++rank) {
      examine(layout->ranks[rank].env, rank, rank);
    }
  }
  if (snapshot.nodes.empty()) {
    outcome.not_checked("no rank's variables were read");
  }
}

}  // namespace

Rules suspect_rules() {
  return {
      {.id = "mpi-setting-suspect",
       .origins = {Origin::check, Origin::what_if, Origin::watch},
       .summary = "a variable turns off a fast path, or is misspelt",
       .fires = "A variable turns off direct transfers between the GPUs of a node (GPU IPC) or between a GPU and the "
                "NIC (GPUDirect RDMA). Examples are `MPICH_GPU_IPC_ENABLED=0`, `I_MPI_OFFLOAD_IPC=0`, "
                "`MV2_CUDA_IPC=0`, `PAMI_DISABLE_IPC=1`, `OMPI_MCA_btl_smcuda_use_cuda_ipc=0`, and a `UCX_TLS` with "
                "`cuda_copy` but no `cuda_ipc`. A variable that turns off a cache, as `UCX_MEMTYPE_CACHE=n` and "
                "`FI_MR_CACHE_MONITOR=disabled` do, is only a note. The rule also fires if a name looks like a "
                "misspelling of a well-known variable that is not set, as `MPICH_GPU_SUPPORT_ENABLE` does.",
       .silent = "Neither the tested MPI nor the application's reads the variable, or the job has no use for the "
                 "feature. IPC matters only if two ranks of a node have GPUs, and RDMA only in a job of several nodes. "
                 "Settings in configuration files are not seen.",
       .fix = "Unset or correct the variable. Such switches are often left over from a workaround. IPC in particular "
              "is often turned off because it fails when the scheduler hides the ranks' GPUs from each other, which "
              "`rankscope exec` avoids. If the site asks for the setting, `--ignore` the rule or `--accept` a report "
              "that has the finding.",
       .check = check_settings},
  };
}

}  // namespace rankscope::rules::settings
