#include "app/check/map_without_mpi.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "app/check/interim_report.hpp"
#include "probes/process/files.hpp"
#include "probes/process/interrupt.hpp"
#include "probes/process/self.hpp"
#include "probes/process/wait.hpp"

namespace rankscope::app {
namespace {

/// Rank 0 asks for the nodes' facts by making this folder.
constexpr std::string_view nodes_folder = ".nodes";
/// All the ranks that take part then look under 10,000 times a second.
constexpr double pause_seconds = 0.125;

struct LocalRecord {
  int local_rank = 0;
  RankRecord record;
  RANKSCOPE_FIELDS(local_rank, record);
};

std::string folder_in(const std::string& directory) { return fmt::format("{}/{}", directory, nodes_folder); }

void repeat_until(const std::function<bool()>& is_done, probes::Deadline deadline) {
  if (!is_done()) {
    probes::poll_until(is_done, pause_seconds, deadline, probes::interrupt_descriptor(), pause_seconds);
  }
}

/// By the names of their files.
using Nodes = std::map<std::string, NodeFacts>;

void read_new_nodes(const std::string& folder, Nodes& nodes) {
  for (const std::string& name : probes::list_directory(folder)) {
    auto node = name.starts_with('.') || nodes.contains(name)
                    ? std::nullopt
                    : wire::decode<NodeFacts>(probes::read_file(folder + '/' + name).value_or(""));
    if (node) {
      nodes.emplace(name, std::move(*node));
    }
  }
}

bool has_ranks_below(const Nodes& nodes, int limit) {
  std::ptrdiff_t count = 0;
  for (const auto& [name, facts] : nodes) {
    count += std::ranges::count_if(facts.node.ranks, [&](int rank) { return rank < limit; });
  }
  return count >= limit;
}

}  // namespace

MapWithoutMpi::MapWithoutMpi(probes::Launch launch, std::string directory, Describe describe)
    : launch_(std::move(launch)), directory_(std::move(directory)), describe_(std::move(describe)) {
  if (leads()) {
    inbox_.emplace(directory_);
  }
  has_contributed_ = leads() && (launch_.rank >= most_ranks || directory_.empty());
}

void MapWithoutMpi::set_record(RankRecord record) { records_[launch_.local_rank] = std::move(record); }

bool MapWithoutMpi::contribute() {
  if (has_contributed_) {
    return true;
  }
  if (!leads()) {
    const LocalRecord own{launch_.local_rank, records_.at(launch_.local_rank)};
    return has_contributed_ = send_to_inbox(directory_, wire::encode(own));
  }
  // A listing, because NFS remembers for up to a minute that a name was not there.
  has_contributed_ = std::ranges::count(probes::list_directory(directory_), nodes_folder) > 0 && own_node();
  if (has_contributed_) {
    std::ignore = probes::write_file(fmt::format("{}/{}", folder_in(directory_), launch_.rank), wire::encode(*node_));
  }
  return has_contributed_;
}

bool MapWithoutMpi::contribute_until(probes::Deadline deadline) {
  repeat_until([this] { return contribute(); }, deadline);
  return node_.has_value();
}

const std::optional<NodeFacts>& MapWithoutMpi::own_node() {
  if (node_ || !leads() || probes::interruption() != 0) {
    return node_;
  }
  for (const std::string& message : inbox_->take()) {
    if (std::optional<LocalRecord> sent = wire::decode<LocalRecord>(message)) {
      records_.emplace(sent->local_rank, std::move(sent->record));
    }
  }
  if (std::ssize(records_) == launch_.local_size.value_or(launch_.job.tasks)) {
    std::vector<RankRecord> ranks;
    std::ranges::transform(records_, std::back_inserter(ranks), [](const auto& entry) { return entry.second; });
    node_ = describe_(std::move(ranks));
  }
  return node_;
}

/// Its libraries and drivers often say why MPI failed. A signal leaves no time to wait for them.
NodeFacts MapWithoutMpi::own_node_in_part() {
  NodeFacts facts = unmapped_node(probes::host_name(), launch_.rank);
  if (leads() && probes::interruption() == 0) {
    const Fact<Layout> unknown = facts.layout;
    facts = describe_({records_.at(0)});
    facts.layout = unknown;
  }
  return facts;
}

std::vector<NodeFacts> MapWithoutMpi::collect(int ranks) {
  const std::string folder = folder_in(directory_);
  const bool asks = !directory_.empty() && ::mkdir(folder.c_str(), S_IRWXU) == 0;
  repeat_until([this] { return !leads() || own_node(); }, probes::Clock::now() + patience);
  Nodes nodes{{"", node_ ? *node_ : own_node_in_part()}};
  const auto has_all = [&] {
    read_new_nodes(folder, nodes);
    return has_ranks_below(nodes, std::min(ranks, most_ranks));
  };
  if (asks) {
    repeat_until(has_all, probes::Clock::now() + (node_ ? patience : std::chrono::seconds(0)));
    std::error_code busy;
    std::filesystem::remove_all(folder, busy);  // now, so that no late answer keeps the directory from being removed
  }
  std::vector<NodeFacts> listed;
  std::ranges::transform(nodes, std::back_inserter(listed), [](auto& entry) { return std::move(entry.second); });
  return listed;
}

void set_nodes(Snapshot& snapshot, std::vector<NodeFacts> nodes) {
  for (const Fault& fault : snapshot.faults) {
    if (std::ranges::none_of(nodes, [&](const NodeFacts& facts) { return facts.node.host == fault.host; })) {
      nodes.push_back(unmapped_node(fault.host, fault.rank));
    }
  }
  std::ranges::sort(nodes, {}, [](const NodeFacts& facts) -> const auto& { return facts.node.ranks; });
  probes::Gathered gathered;
  std::map<std::string, int> numbers;
  for (const NodeFacts& facts : nodes) {
    const probes::EncodedNode node = pack(facts, std::nullopt);
    probes::GatheredNode& entry = gathered.nodes.emplace_back(probes::GatheredNode{.record = node.record});
    for (const std::string& fact : node.shared) {
      const auto [number, fresh] = numbers.try_emplace(fact, numbers.size());
      entry.shared.push_back(number->second);
      if (fresh) {
        gathered.shared.push_back(fact);
      }
    }
  }
  unpack(gathered, snapshot);
}

}  // namespace rankscope::app
