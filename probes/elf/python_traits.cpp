#include "probes/elf/python_traits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "probes/elf/bytes.hpp"
#include "probes/elf/python_imports.hpp"
#include "rankscope/text.hpp"

namespace rankscope::probes::elf {
namespace {

/// In lower case, without its comment and blanks, and with one kind of quote.
std::string plain(std::string_view line) {
  std::string text = lower_case(line.substr(0, line.find('#')));
  std::erase(text, ' ');
  std::ranges::replace(text, '\'', '"');
  return text;
}

/// As "nccl", "cpu:gloo,cuda:nccl" or Backend.NCCL.
bool names_backend(std::string_view line, std::string_view name) {
  return contains(line, name) && contains_any(line, {fmt::format("\"{}\"", name), fmt::format("cuda:{}", name),
                                                     fmt::format("backend.{}", name)});
}

bool chooses_own_gpu(std::string_view line) {
  const std::size_t modulo = line.find('%');
  const bool wraps = modulo != std::string_view::npos && !contains(line, "print(") &&
                     contains_any(line.substr(modulo), {"device_count", "devicecount", "gpu", "ndev", "num_dev"});
  return wraps || contains_any(line, {"set_device(0)", "\"cuda:0\"", "(\"cuda\",0)", "local_device_ids",
                                      "_visible_devices\"]=", "setdefault(\"cuda_visible_devices\""});
}

}  // namespace

void ScriptTraits::add(std::string_view source) {
  for (const Import& statement : imports_in(source)) {
    const std::vector<std::string_view> parts = split(statement.module, '.');
    const std::string_view package = parts.empty() ? "" : parts.front();
    imports_torch |= package == "torch";
    imports_jax |= package == "jax";
    names_ccl |= std::ranges::count(parts, "nccl") > 0 || std::ranges::count(statement.names, "nccl") > 0 ||
                 std::ranges::count(statement.names, "NCCLBackend") > 0;
  }
  for (const std::string_view text : split(source, '\n')) {
    const std::string line = plain(text);
    names_ccl |= names_backend(line, "nccl") || names_backend(line, "rccl");
    names_gloo |= names_backend(line, "gloo");
    names_mpi |= names_backend(line, "mpi");
    chooses_gpu |= chooses_own_gpu(line);
    uses_default_gpu |= contains_any(line, {".cuda()", "\"cuda\""});
    numbers_gpu |= contains_any(line, {"local_rank", "localid", "set_device", "trainer(", "accelerator(", "deepspeed"});
  }
}

}  // namespace rankscope::probes::elf
