#pragma once

#include "probes/gpu/survey.hpp"
#include "probes/health/health.hpp"
#include "rankscope/snapshot.hpp"

namespace rankscope::app {

/// Fills in what holds for a whole node: its host name, system, GPUs, health and GPU users.
void add_node_wide_facts(probes::NodeGpus gpus, probes::NodeHealth health, NodeFacts& facts);

/// This node as `rankscope node` sees it, whatever the visibility masks say. Vendor code runs only in
/// children, and each stage ends within the timeout. Only `Level::full` creates GPU contexts.
Snapshot survey_node(Run run, double timeout_seconds);

}  // namespace rankscope::app
