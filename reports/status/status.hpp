#pragma once

#include <string>

#include "rankscope/monitor.hpp"

/// What the daemon serves and logs.
namespace rankscope::reports {

/// It fetches itself again, and says so when that fails.
std::string render_status_page(const Checkup& checkup);

/// The node's report, with a line for each finding about a job, and then `check`, `jobs` and `history`.
std::string render_status_json(const Checkup& checkup);

/// A fault has appeared, as opposed to gone.
bool is_bad_news(const Change& change);

/// "found: error[gpu-memory-errors] on 0000:41:00.0: ...".
std::string describe_change(const Change& change);

}  // namespace rankscope::reports
