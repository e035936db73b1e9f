#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "probes/process/files.hpp"
#include "probes/topology/drivers.hpp"
#include "probes/topology/pci_scan.hpp"
#include "reports/json_reader.hpp"
#include "tests/placement/fixtures.hpp"

namespace rankscope::test {
namespace {

struct TrueDevice {
  PciAddress pci;
  std::vector<int> local_numa;
  IdSet local_cpus;
  bool rdma_or_slingshot = false;
  RANKSCOPE_FIELDS(pci, local_numa, local_cpus, rdma_or_slingshot);
};

struct Truth {
  IdSet cpus;
  std::vector<TrueDevice> gpus;
  std::vector<TrueDevice> nics;
  RANKSCOPE_FIELDS(cpus, gpus, nics);
};

std::string lines_of(std::vector<TrueDevice> devices) {
  std::ranges::sort(devices, {}, &TrueDevice::pci);
  std::string lines;
  for (const TrueDevice& device : devices) {
    lines += fmt::format("{} [{}] {} {};", device.pci.str(), fmt::join(device.local_numa, ","), device.local_cpus.str(),
                         device.rdma_or_slingshot);
  }
  return lines;
}

TEST(Dumps, GiveTheirTrueDevicesAndLocality) {
  if (shared_path("topologies/truth.json").empty()) {
    GTEST_SKIP() << "needs the dumps of real machines";
  }
  const auto truths =
      reports::json::read<std::map<std::string, Truth>>(probes::read_file(shared_path("topologies/truth.json")).value())
          .value();
  ASSERT_GE(truths.size(), 20U);
  const Sandbox sandbox;
  for (const auto& [name, truth] : truths) {
    SCOPED_TRACE(name);
    const Ran ran = sandbox.run("rankscope topology --json node.json --topology " + shared_path("topologies/" + name));
    ASSERT_EQ(ran.status, 0) << ran;
    const std::string lines = R"jq( // [] | map("\(.pci) \(.numa) \(.cpus) \(.fabric // false);") | add // "")jq";
    EXPECT_EQ(sandbox.jq("node.json", ".cpus"), truth.cpus.str());
    EXPECT_EQ(sandbox.jq("node.json", ".gpus" + lines), lines_of(truth.gpus));
    EXPECT_EQ(sandbox.jq("node.json", ".nics" + lines), lines_of(truth.nics));
  }
}

TEST(Dumps, GiveDomainsPartsLinksAndTheRuntimesOrder) {
  if (shared_path("topologies").empty()) {
    GTEST_SKIP() << "needs the dumps of real machines";
  }
  const auto load = [](const std::string& name) {
    return probes::load_topology(shared_path("topologies/" + name + ".xml")).value();
  };
  EXPECT_EQ(load("knl-snc4-flat-hwloc1").domains.at(0).numa, IdSet({0, 4}));
  EXPECT_EQ(load("lassen-v100-hwloc1").domains.size(), 2U);
  EXPECT_EQ(devices_of(load("tuolumne-mi300a-cpx")).size(), 24U);
  EXPECT_EQ(devices_of(load("synthetic-intel-pvc-flat")), devices_of(load("synthetic-intel-pvc-composite")));
  EXPECT_EQ(devices_of(load("corona-mi50")).at(2).str(), "0000:03:00.0");
  EXPECT_EQ(load("aws-p5-h100").cores.size(), 96U);
  EXPECT_EQ(load("dgx2-v100").links.size(), 16U);
  EXPECT_EQ(load("turin-h200-nvml").links.size(), 6U);
  EXPECT_FALSE(load("gh200-no-io").gpus);
}

TEST(Topology, EveryShapeReadsBack) {
  for (const Shape& shape : named_shapes()) {
    const Topology topology = topology_of(shape);
    EXPECT_EQ(std::ssize(topology.cores), shape.cores);
    EXPECT_EQ(std::ssize(topology.domains), shape.domains);
    ASSERT_EQ(devices_of(topology).size(), shape.gpus.size() * shape.parts) << shape.name;
    for (const ShapeDevice& gpu : shape.gpus) {
      EXPECT_EQ(find_gpu(topology, gpu.pci)->cpus, shape.cpus_of(gpu.cores));
    }
  }
}

TEST(Topology, WithoutPciDataTheDevicesAreUnknown) {
  const Sandbox sandbox;
  sandbox.write("bare.xml", R"(<topology version="2.0">
<object type="Machine" os_index="0" cpuset="0x3" complete_cpuset="0x3" allowed_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" allowed_nodeset="0x1">
<object type="NUMANode" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1"/>
</object></topology>)");
  EXPECT_THAT(sandbox.run("rankscope topology --topology bare.xml --json node.json").out,
              HasSubstr("GPUs and NICs are unknown"));
  EXPECT_EQ(sandbox.jq("node.json", "[.gpus, .nics, .unknown]"), R"([null,null,"the topology holds no PCI data"])");
}

TEST(Topology, ThisMachineIsWholeEvenForABoundProcess) {
  const Sandbox sandbox;
  ASSERT_EQ(sandbox.run("taskset -c $(taskset -cp $$ | grep -o '[0-9]*$') rankscope topology --json node.json").status,
            0);
  EXPECT_EQ(sandbox.jq("node.json", ".cpus"), probes::read_line("/sys/devices/system/cpu/online").value());
}

TEST(Topology, MarksCommentsAndLineEndsChangeNothing) {
  const Sandbox sandbox;
  sandbox.write("node.xml", shape_xml(four_gpu_shape()));
  const Ran ran = sandbox.run(R"(
    { printf '\xef\xbb\xbf'; sed 's/$/\r/; s/<topology .*>/&<!-- a <b> -->/' node.xml; } > odd.xml
    cmp <(rankscope topology --topology node.xml) <(rankscope topology --topology odd.xml) &&
    HWLOC_XMLFILE=odd.xml rankscope topology)");
  EXPECT_THAT(ran.out, HasSubstr("64 cores, 4 NUMA domains")) << ran;
}

TEST(Topology, ADumpOfHwloc3GivesTheSame) {
  const Sandbox sandbox;
  sandbox.write("node.xml", shape_xml(four_gpu_shape()));
  sandbox.write("3.sed", R"(s/topology version="2.0"/topology version="3.0"/
    s/osdev_type="3"/osdev_type="48"/; s/osdev_type="2"/osdev_type="16"/; s/osdev_type="[15]"/osdev_type="12"/
    s|</topology>|<info name="Backend" value="Linux"/><pci_locality domain="0x0" bus_min="0x0" bus_max="0x1" cpuset="0x1"/>&|)");
  const Ran ran = sandbox.run(R"(sed -f 3.sed node.xml >3.xml && rankscope topology --topology 3.xml --json 3.json &&
    rankscope topology --topology node.xml --json 2.json && cmp 2.json 3.json)");
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST(Topology, AGpusMemoryIsNoPartOfTheCpusDomain) {
  const auto numa_with = [](const std::string& attributes) {
    const Sandbox sandbox;
    sandbox.write("node.xml", fmt::format(R"(<topology version="2.0">
<object type="Machine" os_index="0" {0} allowed_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3" allowed_nodeset="0x3">
<object type="NUMANode" os_index="0" {0} nodeset="0x1" complete_nodeset="0x1" local_memory="4096"/>
<object type="NUMANode" os_index="1" {0} nodeset="0x2" complete_nodeset="0x2" {1}/>
</object></topology>)",
                                          R"(cpuset="0x3" complete_cpuset="0x3")", attributes));
    return probes::load_topology(sandbox.path("node.xml")).value().domains.at(0).numa.str();
  };
  EXPECT_EQ(numa_with(R"(subtype="GPUMemory" local_memory="4096")"), "0");
  EXPECT_EQ(numa_with(""), "0") << "kept free for a MIG slice";
  EXPECT_EQ(numa_with(R"(subtype="MCDRAM" local_memory="4096")"), "0-1");
}

TEST(Topology, BadDumpsAreRefusedWithTheReason) {
  const Sandbox sandbox;
  sandbox.write("node.xml", shape_xml(four_gpu_shape()));
  const std::map<std::string, std::string> reasons{
      {"head -c 5000 node.xml", "cut short"},
      {"echo '{}'", "not an hwloc topology"},
      {":", "not an hwloc topology"},
      {R"(sed 's/topology version="2.0"/topology version="4.0"/' node.xml)", "version 4.0 of hwloc's"},
      {R"(sed 's/ complete_cpuset="[^"]*"//' node.xml)", "hwloc"},
      {R"(sed 's/type="Core"/type="Nonsense"/' node.xml)", "cannot load"},
      {"echo '<topology>'; yes '<object>' | head -1000", "levels of nesting"}};
  for (const auto& [script, reason] : reasons) {
    const Ran ran = sandbox.run("{ " + script + "; } > bad.xml; rankscope topology --topology bad.xml");
    EXPECT_EQ(ran.status, 2) << script;
    EXPECT_THAT(ran.err, HasSubstr("bad.xml: ")) << script;
    EXPECT_THAT(ran.err, HasSubstr(reason)) << script;
  }
}

std::vector<std::string> openable_in(const Topology& topology, const Sandbox& root) {
  std::vector<std::string> ids;
  for (const DeviceInstance& device :
       probes::openable_devices(topology, root.path()).value_or(std::vector<DeviceInstance>())) {
    ids.push_back(device.id.str() + ' ' + device.uuid);
  }
  return ids;
}

TEST(Drivers, TheScanFindsGpusButNoDisplayChip) {
  const Sandbox root;
  const auto add = [&](const std::string& address, const std::string& ids) {
    const std::vector<std::string_view> values = split(ids, ' ');
    std::size_t index = 0;
    for (const char* entry : {"class", "vendor", "device", "local_cpulist"}) {
      root.write(fmt::format("sys/bus/pci/devices/{}/{}", address, entry), fmt::format("{}\n", values.at(index++)));
    }
  };
  add("0000:00:02.0", "0x030000 0x8086 0x46a6 0-7");
  add("0000:01:00.0", "0x030000 0x1002 0x515e 0-3");
  add("0000:02:00.0", "0x068000 0x10de 0x22a3 0-3");
  add("0001:03:00.0", "0x030200 0x10de 0x2330 4-7");
  const std::vector<Gpu> gpus = probes::scan_pci(root.path()).value().gpus;
  ASSERT_EQ(gpus.size(), 1U);
  EXPECT_EQ(gpus[0].pci.str() + ' ' + gpus[0].cpus.str(), "0001:03:00.0 4-7");
  add("0000:c1:00.0", "0x038000 0x1002 0x7408 0-3");
  EXPECT_FALSE(probes::scan_pci(root.path()));
}

TEST(Drivers, TheScanFindsANicsNamesBridgesAndDomain) {
  const Sandbox root;
  ASSERT_EQ(root.run(R"(nic=devices/pci0000:c0/0000:c0:01.1/0000:c1:00.0
    mkdir -p sys/{bus/pci/devices,class/{net,infiniband},$nic/{net/ib0,infiniband/mlx5_0/ports/1}} && cd sys
    echo 0x020700 >$nic/class && echo 4-9 >$nic/local_cpulist && echo '1: DOWN' >$nic/infiniband/mlx5_0/ports/1/state
    ln -s ../../../$nic bus/pci/devices && ln -s ../../$nic/net/ib0 ../../devices/virtual/net/lo class/net
    ln -s ../../$nic/infiniband/mlx5_0 class/infiniband)")
                .status,
            0);
  Topology topology{.cpus = IdSet::range(0, 7), .domains = {{{0}, IdSet::range(0, 3)}, {{1}, IdSet::range(4, 7)}}};
  probes::add_devices(probes::scan_pci(root.path()).value(), topology);
  const Nic& nic = topology.nics->at(0);
  EXPECT_EQ(fmt::format("{} {} {}", nic.names, nic.cpus.str(), nic.numa.str()), R"(["ib0", "mlx5_0"] 4-7 1)");
  EXPECT_EQ(nic.bridges, (std::vector<PciAddress>{{0, 0xc0}, {0, 0xc0, 1, 1}}));
  EXPECT_TRUE(nic.fabric && nic.down && !nic.ethernet);
}

TEST(Drivers, TheScanAgreesWithHwlocOnThisMachine) {
  const Sandbox box;
  const Ran ran = box.run("rankscope topology --json scan.json && HWLOC_FSROOT=/ rankscope topology --json hwloc.json");
  ASSERT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(box.jq("scan.json", "del(.nics[]?.names)"), box.jq("hwloc.json", "del(.nics[]?.names)"));
}

TEST(Drivers, NvidiaListsTheGpusWhoseFilesAreThere) {
  Topology topology{.gpus = std::vector<Gpu>{{.pci = {0, 3}}, {.pci = {0, 4}}}};
  const Sandbox root;
  EXPECT_FALSE(probes::openable_devices(topology, root.path()));
  root.write("proc/driver/nvidia/gpus/0000:03:00.0/information",
             "Model: \t\t A\nGPU UUID: \t GPU-aa\nDevice Minor: \t 1\n");
  root.write("proc/driver/nvidia/gpus/0000:04:00.0/information",
             "Model: \t\t B\nGPU UUID: \t GPU-bb\nDevice Minor: \t 0\n");
  root.write("dev/nvidia0", "");
  EXPECT_THAT(openable_in(topology, root), ElementsAre("0000:04:00.0 GPU-bb"));
  probes::complete_gpus(topology, root.path());
  EXPECT_EQ(topology.gpus->back().model, "B");
}

TEST(Drivers, AmdPartitionsComeInKfdsOrder) {
  Topology topology{
      .gpus = std::vector<Gpu>{{.pci = {0, 3}, .vendor = Vendor::amd}, {.pci = {1, 4}, .vendor = Vendor::amd}}};
  const Sandbox root;
  root.write("sys/bus/pci/devices/0000:03:00.0/current_compute_partition", "DPX\n");
  const std::vector<std::string> nodes{
      "simd_count 0\n", "simd_count 8\ndomain 1\nlocation_id 1024\nunique_id 255\ndrm_render_minor 128\n",
      "simd_count 8\ndomain 0\nlocation_id 768\ndrm_render_minor 129\n",
      "simd_count 8\ndomain 0\nlocation_id 769\nunique_id 1\ndrm_render_minor 130\n"};
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    root.write(fmt::format("sys/class/kfd/kfd/topology/nodes/{}/properties", node), nodes[node]);
  }
  root.write("dev/dri/renderD128", "");
  root.write("dev/dri/renderD130", "");
  probes::complete_gpus(topology, root.path());
  EXPECT_THAT(openable_in(topology, root),
              ElementsAre("0001:04:00.0 GPU-00000000000000ff", "0000:03:00.0/1 GPU-0000000000000001"));
}

TEST(Drivers, IntelCardsOfferTheirTiles) {
  Topology topology{.gpus = std::vector<Gpu>{{.pci = {0, 3}, .vendor = Vendor::intel}}};
  const Sandbox root;
  for (const char* entry : {"card1/gt/gt0/id", "card1/gt/gt1/id", "renderD128/dev"}) {
    root.write(std::string("sys/bus/pci/devices/0000:03:00.0/drm/") + entry, "");
  }
  root.write("dev/dri/renderD128", "");
  probes::complete_gpus(topology, root.path());
  EXPECT_THAT(openable_in(topology, root), ElementsAre("0000:03:00.0/0 ", "0000:03:00.0/1 "));
}

TEST(RealGpuPlacement, TheTopologyAndExecAgreeWithNvidiaSmi) {
  if (!have_real_gpu()) {
    GTEST_SKIP() << "needs an NVIDIA GPU";
  }
  const Sandbox sandbox;
  const Ran smi = sandbox.run("nvidia-smi -i 0 --query-gpu=pci.bus_id --format=csv,noheader");
  const std::string address = PciAddress::parse(smi.out).value_or(PciAddress()).str();
  const Ran shown = sandbox.run("rankscope topology --json node.json");
  EXPECT_EQ(sandbox.jq("node.json", ".gpus[0].pci"), address) << smi << shown;
  const Ran ran = sandbox.run(
      "rankscope exec -v -- rankscope --level map --json run.json; rankscope exec -- printenv CUDA_DEVICE_ORDER");
  EXPECT_EQ(sandbox.jq("run.json", ".classes[0].ranks[0].visible | length"), "1") << ran;
  EXPECT_THAT(ran.out, HasSubstr("PCI_BUS_ID")) << ran;
  const Ran masked = sandbox.run("CUDA_VISIBLE_DEVICES=0,0 rankscope --level map");
  EXPECT_THAT(masked.out, HasSubstr("gpu-mask-invalid")) << masked;
}

}  // namespace
}  // namespace rankscope::test
