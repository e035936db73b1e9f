#include "probes/system/pci_chain.hpp"

#include <filesystem>

#include "probes/process/files.hpp"

namespace rankscope::probes {

std::vector<PciAddress> pci_chain(const std::string& link) {
  std::vector<PciAddress> chain;
  for (const std::filesystem::path& part : std::filesystem::path(link_target(link))) {
    if (const auto function = PciAddress::parse(part.native())) {
      chain.push_back(*function);
    } else if (part.native().starts_with("pci")) {
      chain.clear();  // a host bridge may itself lie behind a function, as with Intel's VMD
    }
  }
  return chain;
}

}  // namespace rankscope::probes
