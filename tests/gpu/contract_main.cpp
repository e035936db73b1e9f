// What every back end promises, run against whichever runtime is on the library path: gpu_contract VENDOR
#include <gmock/gmock.h>

#include <algorithm>
#include <set>
#include <thread>

#include "probes/measure/buffer.hpp"
#include "probes/measure/copies.hpp"
#include "probes/process/probe.hpp"

namespace rankscope {
namespace {

constexpr std::size_t odd_size = (5 << 20) + 13;  // several staging pieces, and no whole number of words
constexpr std::uint64_t exported_seed = 41;
constexpr std::uint64_t returned_seed = 42;

Vendor vendor = Vendor::nvidia;

probes::Backend& backend() {
  static const std::unique_ptr<probes::Backend> loaded = probes::load_backend(vendor);
  return *loaded;
}

template <class T>
T must(Result<T> result) {
  if (!result) {
    throw std::runtime_error(result.error().text);
  }
  if constexpr (!std::is_void_v<T>) {
    return std::move(*result);
  }
}

struct ImportRequest {
  Vendor vendor = Vendor::nvidia;
  std::string handle;
  RANKSCOPE_FIELDS(vendor, handle);
};

/// The other process of the IPC test: checks what was exported and overwrites it. Returns what went wrong.
std::string import_and_answer(const ImportRequest& request) try {
  vendor = request.vendor;
  const auto context = must(backend().open(0));
  void* const imported = must(context->import_memory(request.handle));
  probes::Buffer own = must(probes::Buffer::allocate(context.get(), MemoryKind::pinned, odd_size));
  must(context->copy(own.data(), imported, odd_size));
  const bool intact = !must(own.check_pattern(exported_seed));
  must(own.write_pattern(returned_seed));
  must(context->copy(imported, own.data(), odd_size));
  context->close_import(imported);
  return intact ? "" : "the imported memory holds other data";
} catch (const std::runtime_error& error) {
  return error.what();
}

class Contract : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_EQ(name_of(backend().listing().runtime.state), "ready") << backend().listing().runtime.detail.text;
    context = must(backend().open(0));
  }
  static void TearDownTestSuite() { context.reset(); }

  static probes::Buffer buffer(MemoryKind kind) {
    return must(probes::Buffer::allocate(context.get(), kind, odd_size));
  }

  static std::vector<MemoryKind> kinds() {
    std::vector all{MemoryKind::host, MemoryKind::pinned, MemoryKind::device, MemoryKind::managed, MemoryKind::pooled};
    all.resize(vendor == Vendor::intel ? all.size() - 1 : all.size());
    return all;
  }

  inline static std::unique_ptr<probes::GpuContext> context;
};

TEST_F(Contract, EveryDeviceIsIdentified) {
  const probes::Listing& listing = backend().listing();
  EXPECT_THAT(listing.runtime.library, testing::StartsWith("/"));
  EXPECT_THAT(listing.runtime.version, testing::MatchesRegex("[0-9]+\\.[0-9]+"));
  std::set<std::string> uuids;
  for (const auto& [device, uuid] : listing.devices) {
    EXPECT_EQ(device.vendor, vendor);
    EXPECT_NE(device.id.pci, PciAddress());
    EXPECT_FALSE(device.model.empty());
    EXPECT_THAT(device.architecture, testing::MatchesRegex("sm_[0-9]+|gfx[0-9a-f]+.*|[0-9]+\\.[0-9]+\\.[0-9]+"));
    EXPECT_GT(device.memory_bytes, 1 << 30);
    EXPECT_THAT(uuid, testing::MatchesRegex("(GPU-|MIG-)?[-0-9a-f]{16,36}"));
    EXPECT_TRUE(uuids.insert(uuid).second);
  }
}

TEST_F(Contract, ADeviceThatIsNotListedCannotBeOpened) {
  EXPECT_FALSE(backend().open(-1));
  EXPECT_FALSE(backend().open(static_cast<int>(backend().listing().devices.size())));
}

TEST_F(Contract, CopiesCarryDataBetweenAnyTwoKindsOfMemory) {
  std::uint64_t seed = 0;
  for (const MemoryKind from_kind : kinds()) {
    probes::Buffer from = buffer(from_kind);
    for (const MemoryKind to_kind : kinds()) {
      probes::Buffer to = buffer(to_kind);
      must(from.write_pattern(++seed));
      must(context->copy(to.data(), from.data(), odd_size));
      EXPECT_FALSE(must(to.check_pattern(seed))) << name_of(from_kind) << " to " << name_of(to_kind);
    }
  }
}

TEST_F(Contract, APatternAtAnOffsetLeavesItsNeighboursAlone) {
  constexpr std::size_t guard = 77;
  for (const MemoryKind kind : kinds()) {
    SCOPED_TRACE(name_of(kind));
    probes::Buffer memory = buffer(kind);
    must(memory.write_pattern(1, 0, guard));
    must(memory.write_pattern(2, odd_size - guard));
    must(memory.write_pattern(3, guard, odd_size - 2 * guard));
    EXPECT_FALSE(must(memory.check_pattern(1, 0, guard)));
    EXPECT_FALSE(must(memory.check_pattern(2, odd_size - guard)));
    EXPECT_FALSE(must(memory.check_pattern(3, guard, odd_size - 2 * guard)));
  }
}

TEST_F(Contract, ClearedBytesAreCountedAndLocated) {
  for (const MemoryKind kind : kinds()) {
    SCOPED_TRACE(name_of(kind));
    probes::Buffer memory = buffer(kind);
    must(memory.write_pattern(1));
    must(memory.clear((3 << 20) + 1, 5));
    must(memory.clear(odd_size - 2));
    const probes::Mismatch mismatch = must(memory.check_pattern(1)).value_or(probes::Mismatch{});
    EXPECT_EQ(mismatch.wrong_bytes, 7);
    EXPECT_EQ(mismatch.first_offset, (3 << 20) + 1);
  }
}

TEST_F(Contract, QueuedWorkRunsInOrder) {
  const probes::Buffer device = buffer(MemoryKind::device);
  const probes::Buffer host = buffer(MemoryKind::pinned);
  must(context->start_fill(device.data(), 1, odd_size));
  must(context->start_fill(device.data(), 2, odd_size));
  must(context->start_copy(host.data(), device.data(), odd_size));
  must(context->finish());
  EXPECT_EQ(std::count(host.data(), host.data() + odd_size, std::byte{2}), odd_size);
}

TEST_F(Contract, RefusedAllocationsAreErrorsAndHarmNothing) {
  EXPECT_FALSE(context->allocate(MemoryKind::host, 8));
  EXPECT_FALSE(context->allocate(MemoryKind::device, 1ULL << 46));
  EXPECT_EQ(probes::Buffer::allocate(context.get(), MemoryKind::pooled, 8).has_value(), vendor != Vendor::intel);
  EXPECT_TRUE(buffer(MemoryKind::device).clear());
}

TEST_F(Contract, FreeMemoryIsBelowTheTotalOrUnknown) {
  const probes::Buffer held = buffer(MemoryKind::device);
  const Result<std::uint64_t> free = context->free_bytes();
  EXPECT_EQ(free.has_value(), vendor != Vendor::intel);
  EXPECT_LT(free.value_or(0), backend().listing().devices[0].device.memory_bytes);
}

TEST_F(Contract, AContextCanMoveToAnotherThread) {
  Result<> outcome = failure("the thread did not run");
  probes::Buffer device = buffer(MemoryKind::device);
  std::thread([&] { outcome = context->bind_thread().and_then([&] { return device.write_pattern(9); }); }).join();
  must(outcome);
  EXPECT_FALSE(must(device.check_pattern(9)));
}

TEST_F(Contract, AnotherProcessReadsAndWritesExportedMemory) {
  if (backend().listing().devices[0].device.exclusive) {
    GTEST_SKIP() << "the GPU is in exclusive mode";
  }
  probes::Buffer device = buffer(MemoryKind::device);
  must(device.write_pattern(exported_seed));
  probes::Child importer = must(probes::Child::spawn({.program = "/proc/self/exe"}));
  importer.channel().send(wire::encode(ImportRequest{vendor, must(context->export_memory(device.data()))}));
  EXPECT_EQ(wire::decode<std::string>(importer.channel().receive(probes::after(60)).message), "") << importer.output();
  EXPECT_FALSE(must(device.check_pattern(returned_seed)));
}

TEST_F(Contract, AHandleOfTheWrongSizeIsRefused) { EXPECT_FALSE(context->import_memory("short")); }

TEST_F(Contract, PeersCopyToEachOther) {
  if (backend().listing().devices.size() < 2) {
    GTEST_SKIP() << "there is one device";
  }
  const auto peer = must(backend().open(1));
  EXPECT_EQ(context->enable_peer_access(*peer), context->enable_peer_access(*peer)) << "asking twice";
  probes::Buffer here = buffer(MemoryKind::device);
  probes::Buffer there = must(probes::Buffer::allocate(peer.get(), MemoryKind::device, odd_size));
  must(here.write_pattern(5));
  must(context->copy(there.data(), here.data(), odd_size));
  EXPECT_FALSE(must(there.check_pattern(5)));
}

TEST_F(Contract, HostCopiesAreTimedBetweenMeetings) {
  int calls = 0;
  const probes::HostCopyResult result =
      must(probes::measure_host_copies(*context, 3, [&](const auto& /*meanwhile*/) { ++calls; }));
  EXPECT_EQ(calls, probes::meetings_per_host_copy);
  EXPECT_EQ(result.speeds.rank, 3);
  EXPECT_TRUE(result.corruptions.empty());
  for (const Figure& figure : {result.speeds.to_device, result.speeds.to_host}) {
    EXPECT_GT(figure.median, 0);
    EXPECT_GE(figure.samples, 3);
  }
}

TEST_F(Contract, EveryMeetingIsKeptOnADeviceThatIsFull) {
  if (backend().listing().devices[0].device.model.find("Mock") == std::string::npos) {
    GTEST_SKIP() << "a real GPU may have other users";
  }
  const probes::Buffer all = must(
      probes::Buffer::allocate(context.get(), MemoryKind::device, backend().listing().devices[0].device.memory_bytes));
  int calls = 0;
  EXPECT_FALSE(probes::measure_host_copies(*context, 0, [&](const auto& /*meanwhile*/) { ++calls; }));
  EXPECT_EQ(calls, probes::meetings_per_host_copy);
}

}  // namespace
}  // namespace rankscope

int main(int argc, char** argv) {
  using namespace rankscope;
  testing::InitGoogleTest(&argc, argv);
  const std::optional<Vendor> named = argc == 2 ? from_name<Vendor>(argv[1]) : std::nullopt;
  if (!named) {
    return probes::serve_probe(argc, argv, import_and_answer);
  }
  vendor = *named;
  return RUN_ALL_TESTS();
}
