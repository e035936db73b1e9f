#include "analysis/nic_policy.hpp"

#include <iterator>
#include <map>

#include "analysis/nearness.hpp"
#include "knowledge/mpis.hpp"
#include "rankscope/text.hpp"

namespace rankscope::analysis {
namespace {

using NumberedNics = std::map<int, const Nic*>;

std::string policy_of(const Layout& layout, int local_rank) {
  return lower_case(trim(lookup(layout, local_rank, nic_policy_variable).value_or("block")));
}

/// The number of "cxi2", or else of "hsn2", which need not follow the PCI order.
std::optional<int> number_of(const Nic& nic) {
  for (const std::string_view prefix : {"cxi", "hsn"}) {
    for (const std::string_view name : nic.names) {
      if (name.starts_with(prefix)) {
        return parse_integer(name.substr(prefix.size()));
      }
    }
  }
  return std::nullopt;
}

/// `limit` is "2" for the first two, or "2:1,3" for those.
NumberedNics usable_nics(const Topology& topology, std::string_view limit) {
  const std::vector<std::string_view> fields = split(limit, ':');
  const std::optional<IdSet> named = fields.size() > 1 ? IdSet::parse(fields[1]) : std::nullopt;
  const std::optional<int> count = fields.empty() ? std::nullopt : parse_integer(trim(fields[0]));
  NumberedNics nics;
  for (const Nic* nic : data_nics(topology)) {
    if (const auto number = number_of(*nic); number && (named ? named->contains(*number) : !count || number < count)) {
      nics.emplace(*number, nic);
    }
  }
  return nics;
}

/// `mapping` gives each NIC's local ranks: "0:0-7; 1:8,9".
const Nic* mapped_nic(const NumberedNics& nics, std::string_view mapping, int local_rank) {
  for (const std::string_view entry : split(mapping, ';')) {
    const std::vector<std::string_view> fields = split(entry, ':');
    if (fields.size() == 2 && IdSet::parse(fields[1]).value_or(IdSet()).contains(local_rank)) {
      const auto nic = nics.find(parse_integer(trim(fields[0])).value_or(-1));
      return nic == nics.end() ? nullptr : nic->second;
    }
  }
  return nullptr;
}

}  // namespace

bool has_nic_policy(const Snapshot& snapshot, const Layout& layout, int local_rank) {
  return snapshot.mpi ? knowledge::row_of(snapshot.mpi->family).has_nic_policy
                      : lookup(layout, local_rank, nic_policy_variable).has_value();
}

bool picks_near_nic(const Layout& layout, int local_rank) {
  const std::string policy = policy_of(layout, local_rank);
  return policy == "numa" || policy == "gpu";
}

const Nic* nic_by_policy(const Topology& topology, const Layout& layout, int local_rank) {
  const NumberedNics nics = usable_nics(topology, lookup(layout, local_rank, nic_count_variable).value_or(""));
  const std::string policy = policy_of(layout, local_rank);
  if (policy == "user") {
    return mapped_nic(nics, lookup(layout, local_rank, "MPICH_OFI_NIC_MAPPING").value_or(""), local_rank);
  }
  if (nics.empty() || (policy != "block" && policy != "round-robin")) {
    return nullptr;
  }
  const auto count = std::ssize(nics);
  const auto block = (std::ssize(layout.ranks) + count - 1) / count;
  return std::next(nics.begin(), policy == "block" ? local_rank / block : local_rank % count)->second;
}

}  // namespace rankscope::analysis
