#pragma once

#include <cstdint>

#include "rankscope/environment.hpp"
#include "rankscope/live.hpp"

/// Why a rank was killed. The signal alone does not say.
namespace rankscope::app {

/// The processes that the kernel has killed for lack of memory on this node, since it started.
std::uint64_t count_memory_kills();

/// Marks the ranks that a signal has killed, if Slurm says that the job or its step has used up its time.
void find_time_limit(LiveJob& job, const Environment& environment);

}  // namespace rankscope::app
