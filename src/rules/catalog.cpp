#include "rules/catalog.hpp"

#include <algorithm>

namespace rankscope::rules {
namespace {

RuleGroup group(std::string_view title, RuleFiles files) { return {title, rules_of(files)}; }

RuleGroup of_mpi(RuleGroup group) {
  group.judges_mpi = true;
  return group;
}

}  // namespace

Rules rules_of(RuleFiles files) {
  Rules all;
  for (const auto file : files) {
    std::ranges::move(file(), std::back_inserter(all));
  }
  return all;
}

const std::vector<RuleGroup>& catalog() {
  static const std::vector<RuleGroup> groups{
      of_mpi(group("Starting MPI", {start::launch_rules})),
      group("Running jobs", {live::ending_rules, live::stall_rules, live::straggler_rules, live::running_job_rules}),
      group("Wrappers", {libraries::wrapper_rules}),
      group("Placement",
            {placement::launch_rules, placement::cpu_rules, placement::thread_rules, placement::oversubscription_rules,
             placement::memory_and_nic_rules, placement::gpu_distance_rules, placement::visibility_rules,
             placement::cuda_order_rules, placement::sharing_rules}),
      of_mpi(group("Transfers", {transfers::gpu_path_rules, transfers::failure_rules, transfers::slow_link_rules,
                                 transfers::tcp_fallback_rules})),
      group("NCCL and RCCL", {ccl::start_rules, ccl::network_rules, ccl::setting_rules}),
      of_mpi(group("MPI settings", {settings::suspect_rules, settings::limit_rules})),
      group("Libraries",
            {libraries::program_rules, libraries::loading_rules, libraries::mpi_rules, libraries::gpu_stack_rules,
             libraries::device_code_rules, libraries::driver_rules, libraries::runtimes_rules}),
      group("Node", {node::driver_rules, node::gpu_rules, node::pcie_rules, node::peer_path_rules, node::port_rules,
                     node::gres_rules, node::difference_rules, monitor::logged_error_rules}),
  };
  return groups;
}

const Rule* find_rule(std::string_view id) {
  for (const RuleGroup& group : catalog()) {
    if (const auto rule = std::ranges::find(group.rules, id, &Rule::id); rule != group.rules.end()) {
      return &*rule;
    }
  }
  return nullptr;
}

}  // namespace rankscope::rules
