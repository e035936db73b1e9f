#pragma once

#include <functional>
#include <limits>

#include "probes/process/deadline.hpp"

/// Waits for what no descriptor announces. Those that take `wake_fd` give up once it can be read.
namespace rankscope::probes {

/// False if woken.
bool pause_until(Deadline deadline, int wake_fd = -1);

/// Asks after each pause, and doubles the pause up to the longest. False if it has not happened in time.
bool poll_until(const std::function<bool()>& has_happened, double first_pause_seconds, Deadline deadline,
                int wake_fd = -1, double longest_pause_seconds = std::numeric_limits<double>::infinity());

/// Returns once the launcher has read what this process printed.
void await_output_read();

/// For a rank whose exit could make the launcher kill another that has yet to speak. That rank's end makes the
/// launcher kill this one; this returns under one that does not, such as `srun`.
void await_kill();

}  // namespace rankscope::probes
