#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/nodes.hpp"

/// Wording and selections that several forms of the report share. Nothing here is escaped yet.
namespace rankscope::reports {

/// The cells of one row of a table.
using Row = std::vector<std::string>;

std::string_view label(Path path);
std::string_view label(Scope scope);
/// "warning[gpu-remote]".
std::string label(Severity severity, std::string_view rule);

/// At most about `limit` bytes, ending in "..." if some were dropped; a list is cut at a comma.
std::string shorten(std::string_view text, std::size_t limit);

/// "nid[0001-0004]", with a count if the list must be shortened.
std::string describe_hosts(const std::vector<std::string>& hosts, std::size_t limit);

/// "rank 3", "ranks 0-7".
std::string describe_ranks(const IdSet& ranks, std::size_t limit = std::string::npos);

/// ", local ranks 0-3", to follow the group's hosts; empty if it has all their ranks.
std::string local_ranks_suffix(const LibraryGroup& group);

/// "nid[0001-0002], ranks 0-7"; each of the two lists within the limit.
std::string describe_place(const Finding& finding, std::size_t limit);

/// "4 NUMA domains, 4 x A100, 4 NICs".
std::string describe_node(const Fact<Topology>& topology);

std::string describe_gpus(const std::vector<GpuId>& gpus);

/// "openmpi 5.0.7".
std::string describe_mpi(const Mpi& mpi);

/// "rank 3 on nid0002 crashed in all nodes, during ...: its last words".
std::string describe_fault(const Snapshot& snapshot, const Fault& fault);

/// "the run stopped in stage transfers"; empty for a complete run.
std::string describe_stop(const Snapshot& snapshot);

/// "1 error, 2 warnings", or "no problems found".
std::string describe_findings(const Report& report);

/// "31 checks passed, 4 not checked, 1 ignored".
std::string describe_checks(const Report& report);

/// "0000:c1:00.0", or "none" or "unknown"; with a star where the selection is assumed.
std::string describe_selected(const RankPlace& rank);

/// The NUMA nodes beside a rank's selected GPU; "-" without one.
std::string describe_gpu_numa(const RankPlace& rank, const Fact<Topology>& topology);

/// Of a running job: headings, then the process, threads and memory of each rank of the first node.
std::vector<Row> live_rows(const Snapshot& snapshot);

/// Three significant digits, never in exponent form: "0.42", "87.1", "1204".
std::string format_figure(double value);

/// "87% of PCIe", "96% of the port"; empty where the rating is unknown or nothing crossed that link.
std::string describe_share(const LinkSummary* summary);

/// The rules that were not checked.
std::map<std::string, std::vector<std::string>> unchecked_by_reason(const Report& report);

/// Classes with far ranks first, then the commonest.
std::vector<const NodeClass*> classes_by_interest(const Report& report);

}  // namespace rankscope::reports
