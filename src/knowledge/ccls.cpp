#include "knowledge/ccls.hpp"

#include <fmt/format.h>

#include "knowledge/transports.hpp"
#include "rankscope/text.hpp"

namespace rankscope::knowledge {
namespace {

bool take_prefix(std::string_view& text, char letter) {
  const bool found = text.starts_with(letter);
  text.remove_prefix(found ? 1 : 0);
  return found;
}

}  // namespace

const std::vector<CclRow>& ccls() {
  static const std::vector<CclRow> rows{
      {Vendor::nvidia, "NCCL", "libnccl.so.2", "libnccl-net", "aws-ofi-nccl", "nccl.conf"},
      {Vendor::amd, "RCCL", "librccl.so.1", "librccl-net", "aws-ofi-rccl", "rccl.conf"}};
  return rows;
}

const CclRow& ccl_of(Vendor vendor) {
  const auto row = std::ranges::find(ccls(), vendor, &CclRow::vendor);
  return row == ccls().end() ? ccls().front() : *row;
}

const Names& ccl_interface_variables() {
  static const Names names{"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"};
  return names;
}

const Names& ccl_variables() {
  static const Names names = [] {
    Names all{"NCCL_IB_HCA", "NCCL_IB_DISABLE", "NCCL_NET",
              "FI_PROVIDER", "NCCL_NET_PLUGIN", "NCCL_MULTI_RANK_GPU_ENABLE"};
    all.insert(all.end(), ccl_interface_variables().begin(), ccl_interface_variables().end());
    return all;
  }();
  return names;
}

bool needs_ofi_plugin(std::string_view device) { return fabric_of(device).needs_ofi_plugin; }

std::vector<std::vector<std::string>> plugin_files(const CclRow& ccl, const Environment& settings) {
  const std::string names = lookup(settings, "NCCL_NET_PLUGIN").value_or("");
  if (names.empty()) {
    return {{fmt::format("{}.so", ccl.plugin)}};
  }
  std::vector<std::vector<std::string>> files;
  for (const std::string_view name : lower_case(names) == "none" ? Names() : split(names, ',')) {
    files.push_back({std::string(name)});
    if (name.find('/') == std::string_view::npos && !name.ends_with(".so")) {
      files.back().push_back(fmt::format("{}-{}.so", ccl.plugin, name));
    }
  }
  return files;
}

DeviceList::DeviceList(std::string_view variable, std::string_view value) {
  const bool is_gloo = variable.starts_with("GLOO_");  // it takes only whole names
  excludes_ = !is_gloo && take_prefix(value, '^');
  exact_ = is_gloo || take_prefix(value, '=');
  entries_ = split(value, ',');
  std::erase(entries_, "");
}

bool DeviceList::selects(std::string_view name, int port) const {
  const auto names_it = [&](std::string_view entry) { return names(entry, name, port); };
  return (entries_.empty() || std::ranges::any_of(entries_, names_it)) != excludes_;
}

bool DeviceList::names(std::string_view entry, std::string_view name, int port) const {
  const Names fields = split(entry, ':');
  return (exact_ ? name == fields.front() : name.starts_with(fields.front())) &&
         (port == 0 || fields.size() < 2 || parse_integer(fields[1]).value_or(port) == port);
}

}  // namespace rankscope::knowledge
