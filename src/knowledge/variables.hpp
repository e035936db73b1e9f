#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "rankscope/environment.hpp"
#include "rankscope/text.hpp"

/// What is known of each vendor, MPI, launcher, scheduler and transport: one row for each.
namespace rankscope::knowledge {

using Names = std::vector<std::string_view>;

inline bool starts_with_any(std::string_view name, const Names& prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

/// UCX and Open MPI both take a list of what to use, or "^" and a list of what to leave out.
template <class Test>
bool list_allows(std::string_view list, Test names_it) {
  const bool excludes = list.starts_with('^');
  return std::ranges::any_of(split(list.substr(excludes ? 1 : 0), ','), names_it, trim) != excludes;
}

/// Whether a switch with this value is on: "1", "2", "yes" and "True" are; "0", "off" and "false" are not. Nothing for
/// any other value, with which a library keeps its default.
std::optional<bool> switch_state(std::string_view value);

bool is_on(const Environment& environment, std::string_view name, bool by_default = false);

enum class Feature { gpu_ipc, gpu_ipc_cache, gpudirect, memory_type_cache, gpu_registration_cache, registration_cache };

/// A variable that can turn a fast path off.
struct Switch {
  std::string_view name;
  Feature feature;
  bool negated = false;  ///< it turns the feature off by being on
};

/// The variables that a library reads.
struct Variables {
  Names prefixes;  ///< reports keep these namespaces whole, so that a misspelt setting can be found
  Names internal;  ///< prefixes within them that carry job keys, addresses, rank numbers or other variables
  Names kept;      ///< further names that reports keep
  /// Names that users type often and that have no real neighbour. The libraries have thousands of variables, so a name
  /// that is merely unknown is no evidence of a slip.
  Names well_known;
  std::vector<Switch> switches;
  Names nic_lists;    ///< by which a user names a rank's NICs
  Names tcp_include;  ///< lists of the only interfaces that its TCP transport may use
  Names tcp_exclude;  ///< and of those that it may not
  Names of_daemons;  ///< prefixes of what its launcher's daemons set, which differs between the first host and the rest
  Names across_namespaces;  ///< settings, as NAME=VALUE, with which no rank opens or reads another's memory
  Names gpu_first;          ///< settings, as NAME=VALUE, with which `MPI_Init` needs the rank's GPU to be open
};

/// One list of all the rows together: `all_variables(&Variables::prefixes)`.
Names all_variables(Names Variables::* list);

const Names& nic_variables();

bool needs_gpu_before_mpi(const Environment& environment);

struct MpiRow;
struct TransportRow;

/// A switch, and the MPI or else the transport that reads it.
struct KnownSwitch : Switch {
  const MpiRow* mpi = nullptr;
  const TransportRow* transport = nullptr;
};

/// Nothing for any other variable. MPICH's are found under each of their prefixes.
std::optional<KnownSwitch> find_switch(std::string_view name);

}  // namespace rankscope::knowledge
