#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "rules/rule.hpp"

namespace rankscope::rules {

struct RuleGroup {
  std::string_view title;
  Rules rules;
  bool judges_mpi = false;  ///< so it says nothing of the program if another MPI was tested
};

/// Every rule, in the order of the manual.
const std::vector<RuleGroup>& catalog();

/// Null if there is no such rule.
const Rule* find_rule(std::string_view id);

/// Some of the functions below, of which each file of rules has one.
using RuleFiles = std::initializer_list<Rules (*)()>;
Rules rules_of(RuleFiles files);

namespace start {
Rules launch_rules();
}  // namespace start

namespace placement {
Rules launch_rules();
Rules cpu_rules();
Rules thread_rules();
Rules oversubscription_rules();
Rules memory_and_nic_rules();
Rules gpu_distance_rules();
Rules visibility_rules();
Rules cuda_order_rules();
Rules sharing_rules();
}  // namespace placement

namespace live {
Rules ending_rules();
Rules stall_rules();
Rules straggler_rules();
Rules running_job_rules();
}  // namespace live

namespace transfers {
Rules gpu_path_rules();
Rules failure_rules();
Rules slow_link_rules();
Rules tcp_fallback_rules();
}  // namespace transfers

namespace ccl {
Rules start_rules();
Rules network_rules();
Rules setting_rules();
}  // namespace ccl

namespace settings {
Rules suspect_rules();
Rules limit_rules();
}  // namespace settings

namespace libraries {
Rules wrapper_rules();
Rules program_rules();
Rules loading_rules();
Rules mpi_rules();
Rules gpu_stack_rules();
Rules device_code_rules();
Rules driver_rules();
Rules runtimes_rules();
}  // namespace libraries

namespace node {
Rules driver_rules();
Rules gpu_rules();
Rules pcie_rules();
Rules peer_path_rules();
Rules port_rules();
Rules gres_rules();
Rules difference_rules();
}  // namespace node

namespace monitor {
Rules logged_error_rules();
}  // namespace monitor

}  // namespace rankscope::rules
