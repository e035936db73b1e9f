#pragma once

#include "rankscope/result.hpp"
#include "rankscope/snapshot.hpp"

namespace rankscope::app {

/// What the application does with the GPUs that it sees, which a placement alone cannot tell.
struct SelectionOptions {
  std::optional<std::string> gpu_select;
  std::optional<std::string> gpu_memory;
};

Result<> apply_selection(const SelectionOptions& options, Run& run);

}  // namespace rankscope::app
