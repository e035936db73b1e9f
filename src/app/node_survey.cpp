#include "app/node_survey.hpp"

#include <algorithm>
#include <future>

#include "probes/health/pcie.hpp"
#include "probes/measure/copy_probe.hpp"
#include "probes/process/self.hpp"
#include "probes/system/system.hpp"
#include "probes/topology/topology.hpp"
#include "rankscope/stages.hpp"

namespace rankscope::app {
namespace {

constexpr std::chrono::milliseconds link_sampling_interval{10};

probes::CopyRequest request_for(Vendor vendor, const Fact<Topology>& topology) {
  probes::CopyRequest request{.vendor = vendor, .masks = probes::Masks::ignored};
  for (const Gpu& gpu : topology ? topology->gpus.value_or({}) : std::vector<Gpu>()) {
    request.cpus[gpu.pci] = gpu.cpus;
  }
  return request;
}

/// Some sandboxes and virtual machines give a runtime GPUs that their PCI bus does not show.
Fact<Topology> with_runtimes_gpus(Fact<Topology> topology, const std::vector<Device>& devices) {
  if (topology && topology->gpus.value_or({}).empty()) {
    topology->gpus = std::vector<Gpu>();
    for (const Device& device : devices) {
      if (!is_graphics_chip(device) && find_gpu(*topology, device.id.pci) == nullptr) {
        topology->gpus->push_back({.pci = device.id.pci, .vendor = device.vendor, .model = device.model});
      }
    }
  }
  return topology;
}

/// hwloc knows a GPU's name only where the PCI name list is installed.
void name_gpus(Fact<Topology>& topology, const std::vector<Device>& devices) {
  if (!topology || !topology->gpus) {
    return;
  }
  for (Gpu& gpu : *topology->gpus) {
    const auto device = std::ranges::find_if(devices, [&](const Device& one) { return one.id.pci == gpu.pci; });
    gpu.model = device != devices.end() && gpu.model.find(':') != std::string::npos ? device->model : gpu.model;
  }
}

/// Runs the copies, and raises the figures in `paths` to the best that each link shows meanwhile.
Result<probes::CopyResults> copy_and_watch(const probes::CopyRequest& request, probes::Deadline deadline,
                                           std::vector<PciePath>& paths) {
  probes::CopyProbe probe(request);
  auto results = std::async(std::launch::async, [&] { return probe.wait(deadline); });
  while (results.wait_for(link_sampling_interval) != std::future_status::ready) {
    std::ranges::for_each(paths, [](PciePath& path) { probes::sample_links({}, path); });
  }
  return results.get();
}

void record_copies(probes::CopyResults results, Snapshot& snapshot) {
  Transfers& transfers = snapshot.transfers;
  for (const probes::DeviceCopy& copy : results.host_copies) {
    transfers.host_copies.push_back(
        {.to_device = copy.speeds.to_device, .to_host = copy.speeds.to_host, .gpu = copy.gpu});
  }
  transfers.peer_copies = std::move(results.peer_copies);
  transfers.corruptions = std::move(results.corruptions);
  transfers.omissions = std::move(results.omissions);
}

/// Takes the watched links of the GPUs that did copy; the others stayed idle.
void keep_loaded_links(const std::vector<PciePath>& watched, const probes::CopyResults& results, Health& health) {
  for (const probes::DeviceCopy& copy : results.host_copies) {
    const auto seen = std::ranges::find(watched, copy.gpu.pci, &PciePath::device);
    const auto path = std::ranges::find(health.pcie, copy.gpu.pci, &PciePath::device);
    const auto is_read = [](const PcieLink& link) { return link.generation.has_value(); };
    if (seen != watched.end() && path != health.pcie.end() && std::ranges::all_of(seen->links, is_read)) {
      path->links = seen->links;
    }
  }
}

void test_under_load(Vendor vendor, double timeout_seconds, Snapshot& snapshot) {
  const auto start = probes::Clock::now();
  Fact<Health>& health = snapshot.healths.front();
  const Fact<Topology>& topology = snapshot.topologies.front();
  std::vector<PciePath> watched = health->pcie;
  Result<probes::CopyResults> results =
      copy_and_watch(request_for(vendor, topology), probes::after(timeout_seconds), watched);
  if (results) {
    // Read again, for the errors and the heat that the copies brought out.
    health = probes::HealthProbe(with_runtimes_gpus(topology, snapshot.systems.front()->devices))
                 .wait(probes::after(timeout_seconds))
                 .health;
    keep_loaded_links(watched, *results, *health);
    record_copies(std::move(*results), snapshot);
  } else if (results.error().kind == FailureKind::system) {
    // A probe that could not be started says nothing of the driver.
    snapshot.transfers.omissions.push_back({std::string(stage::copies), results.error().text});
  } else {
    const bool hung = results.error().kind == FailureKind::hung;
    snapshot.faults.push_back({.kind = hung ? FaultKind::hung : FaultKind::crashed,
                               .stage = std::string(stage::copies),
                               .host = snapshot.nodes.front().host,
                               .detail = results.error().text});
  }
  snapshot.stages.push_back(
      {std::string(stage::copies), results ? StageState::done : StageState::failed, probes::seconds_since(start)});
}

}  // namespace

void add_node_wide_facts(probes::NodeGpus gpus, probes::NodeHealth health, NodeFacts& facts) {
  name_gpus(facts.topology, gpus.devices);
  facts.node.host = probes::host_name();
  facts.node.gpus = std::move(gpus.instances);
  facts.system = probes::probe_system();
  facts.system->runtimes = std::move(gpus.runtimes);
  facts.system->devices = std::move(gpus.devices);
  probes::apply_health(std::move(health), facts);
}

Snapshot survey_node(Run run, double timeout_seconds) {
  const auto start = probes::Clock::now();
  const probes::Deadline deadline = probes::after(timeout_seconds);
  probes::GpuSurvey survey(probes::Masks::ignored);
  const Result<Topology> topology = probes::start_topology().wait(deadline);
  const bool hung = !topology && topology.error().kind == FailureKind::hung;
  NodeFacts facts{.topology = to_fact(topology),
                  .layout = Unknown{"no job is involved"},
                  .libraries = Unknown{"no application is involved"}};
  probes::NodeHealth health = probes::HealthProbe(facts.topology).wait(probes::after(timeout_seconds));
  const std::vector<probes::Listing> listings = survey.wait(deadline);
  probes::NodeGpus gpus = probes::merge_listings({listings});
  if (health.health->gpus.empty() && !gpus.devices.empty()) {
    health = probes::HealthProbe(with_runtimes_gpus(facts.topology, gpus.devices)).wait(probes::after(timeout_seconds));
  }
  add_node_wide_facts(std::move(gpus), std::move(health), facts);

  Snapshot snapshot = make_snapshot(std::move(run), std::move(facts));
  snapshot.mpi = Unknown{"MPI is not involved"};
  snapshot.stages.push_back({"survey", hung ? StageState::failed : StageState::done, probes::seconds_since(start)});
  if (const probes::Listing* const primary = probes::primary_listing(listings);
      primary && snapshot.run.level == Level::full) {
    test_under_load(primary->runtime.vendor, timeout_seconds, snapshot);
  }
  return snapshot;
}

}  // namespace rankscope::app
