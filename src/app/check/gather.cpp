#include "app/check/gather.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "app/node_survey.hpp"
#include "probes/launcher/binding.hpp"
#include "probes/measure/copy_probe.hpp"
#include "probes/system/reach.hpp"
#include "probes/topology/topology.hpp"

namespace rankscope::app {
namespace {

constexpr std::string_view matrix_test = "GPU to GPU without MPI";

/// What sets a node apart from its class.
struct NodeRecord {
  Node node;
  std::optional<NodeCopies> copies;
  RANKSCOPE_FIELDS(node, copies);
};

/// Fills one of a snapshot's lists, with each gathered fact once.
template <class T>
class FactList {
 public:
  FactList(const probes::Gathered& gathered, std::vector<Fact<T>>& list) : gathered_(gathered), list_(list) {
    list.clear();
  }

  /// Sets the index of a gathered fact in this list. False if its bytes are damaged.
  bool find(int shared, int& index) {
    const auto [known, fresh] = indexes_.try_emplace(shared, list_.size());
    index = known->second;
    std::optional<Fact<T>> fact = fresh ? wire::decode<Fact<T>>(gathered_.shared.at(shared)) : std::nullopt;
    if (fact) {
      list_.push_back(std::move(*fact));
    }
    return fact || !fresh;
  }

 private:
  const probes::Gathered& gathered_;
  std::vector<Fact<T>>& list_;
  std::map<int, int> indexes_;
};

/// In the order of `pack`.
bool unpack_shared(const probes::Gathered& gathered, Snapshot& snapshot) {
  FactList topologies(gathered, snapshot.topologies);
  FactList layouts(gathered, snapshot.layouts);
  FactList systems(gathered, snapshot.systems);
  FactList healths(gathered, snapshot.healths);
  FactList libraries(gathered, snapshot.libraries);
  for (std::size_t index = 0; Node& node : snapshot.nodes) {
    auto next = [&shared = gathered.nodes[index++].shared, position = 0]() mutable { return shared.at(position++); };
    const auto find_other = [&](RankLibraries& other) { return libraries.find(next(), other.libraries); };
    if (!topologies.find(next(), node.topology) || !layouts.find(next(), node.layout) ||
        !systems.find(next(), node.system) || !healths.find(next(), node.health) ||
        !libraries.find(next(), node.libraries) || !std::ranges::all_of(node.other_libraries, find_other)) {
      return false;
    }
  }
  return true;
}

template <class T>
void append(std::vector<T>& list, std::vector<T>& more) {
  list.insert(list.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

/// Each once, with the local ranks that have it.
std::vector<Ccl> ccls_of(const std::vector<RankRecord>& ranks) {
  std::vector<Ccl> ccls;
  std::map<std::string, int> host_ids;
  std::map<std::string, std::size_t> positions;
  for (int local = 0; local < std::ssize(ranks); ++local) {
    if (std::optional<Ccl> ccl = ranks[local].ccl) {
      ccl->host_id = host_ids.try_emplace(ranks[local].ccl_host, host_ids.size()).first->second;
      const auto [position, fresh] = positions.try_emplace(wire::encode(*ccl), ccls.size());
      (fresh ? ccls.emplace_back(*ccl) : ccls[position->second]).local_ranks.add(local);
    }
  }
  return ccls;
}

}  // namespace

RankRecord record_rank(int rank, const CheckRequest& request, std::vector<probes::Listing> listings) {
  struct stat status{};
  ::stat("/dev/shm", &status);
  return {rank,
          request.facts,
          std::move(listings),
          fmt::format("{}:{}", status.st_dev, status.st_ino),
          invocation_of(request.run, request.env),
          probes::own_namespaces(),
          request.ccl,
          lookup(request.env, "NCCL_HOSTID").value_or("")};
}

NodeProbe::NodeProbe(double timeout_seconds)
    : timeout_seconds_(timeout_seconds),
      deadline_(probes::after(timeout_seconds)),
      topology_(probes::start_topology()),
      libraries_(timeout_seconds) {
  if (const probes::Deadline soon = probes::after(timeout_seconds * share_before_mpi); topology_.is_done_by(soon)) {
    take_topology(soon);
  }
}

void NodeProbe::take_topology(probes::Deadline deadline) {
  facts_.topology = to_fact(topology_.wait(deadline));
  health_.emplace(facts_.topology);
  deadline_ = probes::after(timeout_seconds_);
}

void NodeProbe::inspect(const Run& run, const Environment& env) {
  env_ = env;
  libraries_.start(invocation_of(run, env));
}

NodeFacts NodeProbe::complete(std::vector<RankRecord> ranks) {
  const bool shm_shared =
      std::ranges::count(ranks, ranks.front().shared_memory, &RankRecord::shared_memory) == std::ssize(ranks);
  facts_.node.ranks.clear();
  facts_.node.ccls = ccls_of(ranks);
  std::vector<std::vector<probes::Listing>> listings;
  std::vector<RankFacts> placements;
  std::vector<Invocation> programs;
  std::vector<std::vector<std::string>> namespaces;
  for (RankRecord& rank : ranks) {
    namespaces.push_back(std::move(rank.namespaces));
    facts_.node.ranks.push_back(rank.rank);
    listings.push_back(std::move(rank.listings));
    placements.push_back(std::move(rank.facts));
    programs.push_back(std::move(rank.program));
  }
  libraries_.complete(programs, facts_);
  probes::NodeGpus gpus = probes::merge_listings(listings);
  for (std::size_t local = 0; local < ranks.size(); ++local) {
    placements[local].visible = std::move(gpus.visible[local]);
  }
  if (!health_) {
    take_topology(deadline_);
  }
  if (!node_health_) {
    node_health_ = health_->wait(deadline_);
  }
  facts_.layout = make_layout(std::move(placements), probes::probe_allocation(env_, facts_.topology));
  add_node_wide_facts(std::move(gpus), *node_health_, facts_);
  facts_.system->shm_shared = shm_shared;
  facts_.system->split_namespaces = probes::split_namespaces(namespaces);
  facts_.node.addresses = probes::network_addresses();
  return facts_;
}

NodeCopies copy_between_gpus(const NodeFacts& facts, double timeout_seconds) {
  const std::vector<Device>& devices = facts.system->devices;
  if (devices.size() < 2) {
    return {};
  }
  std::set<PciAddress> used;
  for (const Device& device : devices) {
    used.insert(device.id.pci);
  }
  // Masks may be lifted only where the ranks together hold every GPU that they hide.
  const bool holds_all = facts.topology && facts.topology->gpus && facts.topology->gpus->size() == used.size();
  Result<probes::CopyResults> copies =
      probes::CopyProbe({.vendor = devices.front().vendor,
                         .masks = holds_all ? probes::Masks::ignored : probes::Masks::obeyed,
                         .rank = facts.node.ranks.front(),
                         .host_copies = false})
          .wait(probes::after(timeout_seconds));
  if (!copies && copies.error().kind == FailureKind::system) {
    // A probe that could not be started says nothing of the GPUs.
    return {{.omissions = {{std::string(matrix_test), copies.error().text}}}};
  }
  if (!copies) {
    const int rank = facts.node.ranks.front();
    const Activity activity{
        .test = std::string(matrix_test), .memory = MemoryKind::device, .sender = rank, .receiver = rank};
    return {.fault = Fault{copies.error().kind == FailureKind::hung ? FaultKind::hung : FaultKind::crashed,
                           std::string(stage::map), rank, facts.node.host, activity, copies.error().text}};
  }
  if (copies->peer_copies.empty() && copies->omissions.empty()) {
    copies->omissions = {{std::string(matrix_test), "the node's first rank may open only one GPU"}};
  }
  return {{.peer_copies = std::move(copies->peer_copies),
           .corruptions = std::move(copies->corruptions),
           .omissions = std::move(copies->omissions)}};
}

probes::EncodedNode pack(const NodeFacts& facts, std::optional<NodeCopies> copies) {
  probes::EncodedNode node{
      .record = wire::encode(NodeRecord{facts.node, std::move(copies)}),
      .shared = {wire::encode(facts.topology), wire::encode(facts.layout), wire::encode(facts.system),
                 wire::encode(facts.health), wire::encode(facts.libraries)}};
  for (const Fact<Libraries>& other : facts.other_libraries) {
    node.shared.push_back(wire::encode(other));
  }
  return node;
}

bool unpack(const probes::Gathered& gathered, Snapshot& snapshot) {
  Snapshot whole = snapshot;
  whole.nodes.clear();
  for (const probes::GatheredNode& entry : gathered.nodes) {
    std::optional<NodeRecord> record = wire::decode<NodeRecord>(entry.record);
    if (!record) {
      return false;
    }
    if (record->copies) {
      for (PeerCopy& copy : record->copies->transfers.peer_copies) {
        copy.node = static_cast<int>(whole.nodes.size());
      }
      merge(whole.transfers, std::move(record->copies->transfers));
      if (record->copies->fault) {
        whole.faults.push_back(*record->copies->fault);
      }
    }
    whole.nodes.push_back(std::move(record->node));
  }
  if (!unpack_shared(gathered, whole)) {
    return false;
  }
  snapshot = std::move(whole);
  return true;
}

bool is_app_bad_everywhere(const probes::Gathered& gathered) {
  Snapshot snapshot;
  const auto is_bad = [](const Fact<Libraries>& libraries) {
    return libraries && libraries->app_failure && libraries->app_failure->kind != FailureKind::unsupported;
  };
  return unpack(gathered, snapshot) && std::ranges::all_of(snapshot.libraries, is_bad);
}

void merge(Transfers& transfers, Transfers more) {
  append(transfers.awareness, more.awareness);
  append(transfers.bandwidths, more.bandwidths);
  append(transfers.latencies, more.latencies);
  append(transfers.host_copies, more.host_copies);
  append(transfers.peer_copies, more.peer_copies);
  append(transfers.ipc_failures, more.ipc_failures);
  append(transfers.patterns, more.patterns);
  append(transfers.corruptions, more.corruptions);
  append(transfers.allreduces, more.allreduces);
  transfers.ipc_attempts += more.ipc_attempts;
  transfers.traffic = more.traffic ? more.traffic : transfers.traffic;
  for (Omission& omission : more.omissions) {
    if (std::ranges::count(transfers.omissions, omission.test, &Omission::test) == 0) {
      transfers.omissions.push_back(std::move(omission));
    }
  }
}

}  // namespace rankscope::app
