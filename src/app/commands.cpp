#include "app/commands.hpp"

#include <fmt/format.h>

#include "app/output.hpp"
#include "knowledge/launchers.hpp"
#include "probes/launcher/launcher.hpp"
#include "probes/process/self.hpp"
#include "probes/process/wait.hpp"

namespace rankscope::app {

double default_timeout_seconds() {
  return knowledge::start_seconds(probes::count_tasks(probes::capture_environment()));
}

Result<> write_json_and_text(const std::optional<std::string>& path, std::string_view json, std::string_view text) {
  const Result<> saved = path ? write_output(*path, json) : Result<>();
  return saved && path != "-" ? write_output("-", text) : saved;
}

Result<Exit> refuse_once_per_node(std::string cause) {
  if (probes::detect_launch(probes::capture_environment()).local_rank == 0) {
    return failure(std::move(cause));
  }
  probes::await_kill();
  return Exit::usage;
}

Result<> check_helpers() {
  return probes::find_helpers().map([](const std::string&) {});
}

std::string_view version_number() { return probes::product_version(); }

std::string version_text() {
  return fmt::format(
      "rankscope {}\nMPI ABIs, bound at run time: Open MPI, MPICH, MPI-5\n"
      "GPU back ends, loaded at run time: CUDA, HIP, Level Zero",
      probes::product_version());
}

}  // namespace rankscope::app
