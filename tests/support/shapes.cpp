#include "tests/support/shapes.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <set>

#include "rankscope/text.hpp"

namespace rankscope::test {
namespace {

/// hwloc's notation: 32-bit words, the highest first.
std::string bitmap(const IdSet& set) {
  std::vector<std::uint32_t> words(set.ids().back() / 32 + 1);
  for (const int id : set.ids()) {
    words[id / 32] |= 1U << (id % 32);
  }
  std::vector<std::string> texts;
  for (const std::uint32_t word : words) {
    texts.insert(texts.begin(), fmt::format("0x{:08x}", word));
  }
  return join(texts, ",");
}

std::string info(std::string_view name, std::string_view value) {
  return fmt::format("<info name=\"{}\" value=\"{}\"/>\n", name, value);
}

struct VendorFacts {
  std::string_view name;
  std::string_view pci_type;
  std::string_view backend;
  std::string_view device_prefix;
  std::string_view links;
};

constexpr std::array<VendorFacts, 3> vendors{{
    {"NVIDIA Corporation", "0302 [10de:20b0]", "NVML", "nvml", "NVLinkBandwidth"},
    {"AMD", "0380 [1002:7408]", "RSMI", "rsmi", "XGMIBandwidth"},
    {"Intel Corporation", "0380 [8086:0bd6]", "LevelZero", "ze", "XeLinkBandwidth"},
}};

class Writer {
 public:
  explicit Writer(const Shape& shape) : shape_(shape), vendor_(vendors.at(static_cast<int>(shape.vendor))) {}

  std::string document() {
    const IdSet all = IdSet::range(0, shape_.cores - 1);
    const std::string machine =
        object("Machine",
               fmt::format(R"(os_index="0" {} allowed_cpuset="{}" allowed_nodeset="{}")", sets(all),
                           bitmap(shape_.cpus_of(all)), bitmap(domains_of(all))),
               each(all, shape_.packages, &Writer::package) + devices_near(all) + management_port());
    return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
           "<topology version=\"2.0\">\n" +
           machine + links() + "</topology>\n";
  }

 private:
  std::string object(std::string_view type, std::string_view attributes, std::string_view content = {}) {
    return fmt::format("<object type=\"{}\" {} gp_index=\"{}\">\n{}</object>\n", type, attributes, ++objects_, content);
  }

  IdSet domains_of(const IdSet& cores) const {
    const int width = shape_.cores / shape_.domains;
    return IdSet::range(cores.first() / width, cores.ids().back() / width);
  }

  std::string sets(const IdSet& cores) const { return sets(cores, shape_.cpus_of(cores)); }
  std::string sets(const IdSet& cores, const IdSet& cpus) const {
    return fmt::format(R"(cpuset="{0}" complete_cpuset="{0}" nodeset="{1}" complete_nodeset="{1}")", bitmap(cpus),
                       bitmap(domains_of(cores)));
  }
  std::string numbered(int index, const IdSet& cores) const {
    return fmt::format("os_index=\"{}\" {}", index, sets(cores));
  }

  /// The objects within `cores` of a level that has `total` of them in the whole machine.
  std::string each(const IdSet& cores, int total, std::string (Writer::*write)(int, const IdSet&)) {
    const int width = shape_.cores / total;
    std::string text;
    for (int first = cores.first(); cores.contains(first); first += width) {
      text += (this->*write)(first / width, IdSet::range(first, first + width - 1));
    }
    return text;
  }

  std::string package(int index, const IdSet& cores) {
    const std::string near = devices_near(cores);
    return object("Package", numbered(index, cores),
                  info("CPUModel", shape_.cpu_model) + each(cores, shape_.domains, &Writer::domain) + near);
  }

  std::string domain(int index, const IdSet& cores) {
    const std::string near = devices_near(cores);
    const std::string content = object("NUMANode", numbered(index, cores) + R"( local_memory="68719476736")") +
                                each(cores, shape_.l3_groups, &Writer::l3_group) + near;
    return shape_.domains == shape_.packages ? content : object("Group", sets(cores) + R"( kind="1001")", content);
  }

  std::string l3_group(int index, const IdSet& cores) {
    return object("L3Cache", numbered(index, cores) + R"( cache_size="33554432" depth="3" cache_type="0")",
                  each(cores, shape_.cores, &Writer::core) + devices_near(cores));
  }

  std::string core(int index, const IdSet& cores) {
    std::string threads;
    for (const int cpu : shape_.cpus_of(cores).ids()) {
      threads += object("PU", fmt::format("os_index=\"{}\" {}", cpu, sets(cores, {cpu})));
    }
    return object("Core", numbered(index, cores), threads);
  }

  /// Where objects have the same cores, the first to ask gets the devices.
  std::string devices_near(const IdSet& cores) {
    std::string text;
    if (!served_.insert(cores).second) {
      return text;
    }
    for (int index = 0; index < std::ssize(shape_.gpus); ++index) {
      if (shape_.gpus[index].cores == cores) {
        text += function(shape_.gpus[index].pci, vendor_.pci_type, shape_.gpu_model, runtime_devices(index));
      }
    }
    for (int index = 0; index < std::ssize(shape_.nics); ++index) {
      if (shape_.nics[index].cores == cores) {
        text += function(shape_.nics[index].pci, "0200 [17db:0501]", "Cassini 1 [Slingshot 200Gb]",
                         object("OSDev", fmt::format(R"(name="hsn{}" subtype="Slingshot" osdev_type="2")", index)));
      }
    }
    return text;
  }

  std::string management_port() {
    return function({.bus = 0xf0}, "0200 [8086:1533]", "I210 Gigabit Network Connection",
                    object("OSDev", R"(name="eth0" osdev_type="2")"));
  }

  std::string function(const PciAddress& pci, std::string_view type, std::string_view model, std::string_view content) {
    return object(
        "Bridge",
        fmt::format(R"(bridge_type="0-1" depth="0" bridge_pci="{0:04x}:[{1:02x}-{1:02x}]")", pci.domain, pci.bus),
        object("PCIDev",
               fmt::format(R"(pci_busid="{}" pci_type="{} [0000:0000] 00" pci_link_speed="31.5")", pci.str(), type),
               info("PCIDevice", model).append(content)));
  }

  std::string runtime_device(std::string_view number, std::string_view content = {}) {
    const bool intel = shape_.vendor == Vendor::intel;
    return object("OSDev",
                  fmt::format(R"(name="{}{}" subtype="{}" osdev_type="{}")", vendor_.device_prefix, number,
                              vendor_.backend, intel ? 5 : 1),
                  info("Backend", vendor_.backend) + info("GPUVendor", vendor_.name) +
                      info(intel ? "LevelZeroModel" : "GPUModel", shape_.gpu_model).append(content));
  }

  /// Tiles lie within their card's device; partitions lie side by side.
  std::string runtime_devices(int gpu) {
    std::string text;
    if (shape_.vendor == Vendor::intel) {
      for (int tile = 0; tile < shape_.parts && shape_.parts > 1; ++tile) {
        text += runtime_device(fmt::format("{}.{}", gpu, tile), info("LevelZeroSubdeviceID", std::to_string(tile)));
      }
      text = runtime_device(std::to_string(gpu), info("LevelZeroSubdevices", std::to_string(shape_.parts)) + text);
      linked_.push_back(std::to_string(objects_));
      return text;
    }
    for (int part = 0; part < shape_.parts; ++part) {
      text += runtime_device(std::to_string(gpu * shape_.parts + part));
      linked_.push_back(std::to_string(objects_));
    }
    return text;
  }

  std::string links() const {
    if (shape_.link_gb_per_s == 0 || linked_.size() < 2) {
      return {};
    }
    std::vector<std::string> mb_per_s;
    for (const std::string& from : linked_) {
      for (const std::string& to : linked_) {
        mb_per_s.push_back(std::to_string(from == to ? 1000000 : shape_.link_gb_per_s * 1000));
      }
    }
    const auto list = [](std::string_view tag, const std::vector<std::string>& numbers) {
      const std::string text = join(numbers, " ") + " ";
      return fmt::format("<{0} length=\"{1}\">{2}</{0}>\n", tag, text.size(), text);
    };
    return fmt::format(
        "<distances2 type=\"OSDev\" nbobjs=\"{}\" kind=\"9\" name=\"{}\" indexing=\"gp\">\n{}{}</distances2>\n",
        linked_.size(), vendor_.links, list("indexes", linked_), list("u64values", mb_per_s));
  }

  const Shape& shape_;
  const VendorFacts& vendor_;
  int objects_ = 0;
  std::set<IdSet> served_;
  std::vector<std::string> linked_;
};

}  // namespace

IdSet Shape::cpus_of(const IdSet& core_numbers) const {
  IdSet cpus;
  for (const int core : core_numbers.ids()) {
    for (int thread = 0; thread < threads_per_core; ++thread) {
      cpus.add(core + thread * cores);
    }
  }
  return cpus;
}

std::string shape_xml(const Shape& shape) { return Writer(shape).document(); }

}  // namespace rankscope::test
