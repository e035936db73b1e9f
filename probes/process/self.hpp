#pragma once

#include <string>
#include <string_view>

#include "rankscope/environment.hpp"
#include "rankscope/result.hpp"

/// This process and its installation.
namespace rankscope::probes {

/// Every variable. Only what `allow_listed` keeps may reach a report.
Environment capture_environment();

std::string host_name();

/// Empty if it has been removed.
std::string working_directory();

/// UTC: "2027-01-02T06:16:08Z".
std::string timestamp();

/// The folder of the helper programs, found from this executable so that a moved tree works. An executable that was
/// copied alone takes that of its original: on the PATH, or where it was installed or built.
const Result<std::string>& find_helpers();
/// Empty if there is none.
std::string helper_directory();
std::string helper_path(std::string_view name);

std::string_view product_version();

}  // namespace rankscope::probes
