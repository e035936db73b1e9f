#include "app/commands.hpp"

#include <fmt/format.h>

#include "knowledge/launchers.hpp"
#include "probes/launcher/launcher.hpp"
#include "probes/process/self.hpp"
#include "probes/process/wait.hpp"

namespace rankscope::app {

double default_timeout_seconds() {
  return knowledge::start_seconds(probes::count_tasks(probes::capture_environment()));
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
