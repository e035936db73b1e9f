#pragma once

#include <string>
#include <vector>

#include "rankscope/pci.hpp"

namespace rankscope::probes {

/// The functions that a link in sysfs leads through, from the root port down. Sysfs nests each in its bridges, and an
/// interface in its function: /sys/devices/pci0000:c0/0000:c0:01.1/0000:c1:00.0/net/hsn0.
std::vector<PciAddress> pci_chain(const std::string& link);

}  // namespace rankscope::probes
