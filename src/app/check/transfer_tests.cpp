#include "app/check/transfer_tests.hpp"

#include <algorithm>
#include <set>

#include "analysis/analyse.hpp"
#include "analysis/gpu_use.hpp"
#include "analysis/links.hpp"
#include "app/check/gather.hpp"
#include "app/check/test_paths.hpp"
#include "plan/confirmation.hpp"
#include "plan/schedule.hpp"

namespace rankscope::app {
namespace {

constexpr std::size_t most_gpu_faults = 64;

class TransferTests {
 public:
  TransferTests(InterimReport& report, WorkerLink& worker, std::string notes)
      : report_(report),
        worker_(worker),
        snapshot_(report.snapshot()),
        transfers_(snapshot_.transfers),
        notes_(std::move(notes)),
        analysis_(analysis::analyse(snapshot_)),
        paths_(snapshot_, analysis_) {}

  bool run() {
    const bool full = snapshot_.run.level == Level::full;
    const bool mpi = paths_.tests_mpi();
    const bool ccl = analysis::uses_ccl(snapshot_);
    std::vector<Step> steps{
        {stage::host, &TestPaths::lacks_pair, &TransferTests::measure_host, mpi},
        {stage::gpu, &TestPaths::lacks_gpu, &TransferTests::exercise_gpus},
        {stage::awareness, &TestPaths::lacks_gpu_pair, &TransferTests::probe_awareness, mpi},
        {stage::gpu_aware, &TestPaths::lacks_aware_pair, &TransferTests::measure_aware, mpi},
        {stage::ccl_start, &TestPaths::lacks_ccl, &TransferTests::start_ccl, ccl},
        {stage::ccl, &TestPaths::lacks_ccl, &TransferTests::measure_ccl, ccl},
        {stage::rounds, &TestPaths::lacks_path, &TransferTests::run_rounds, has_rounds() && (mpi || ccl)},
        {stage::sweep, &TestPaths::lacks_path, &TransferTests::sweep, full && (mpi || ccl)},
        {stage::patterns, &TestPaths::lacks_pair, &TransferTests::run_patterns, full && mpi}};
    std::erase_if(steps, [](const Step& step) { return !step.applies; });
    for (const Step& step : steps) {
      report_.expect(step.name);
    }
    for (const Step& step : steps) {
      take(step);
      const bool is_time = &step == &steps.back() || (step.name == stage::awareness && plan::confirms_early(snapshot_));
      if (is_time && mpi && !plan::scopes_to_confirm(snapshot_).empty()) {
        take({stage::confirm, &TestPaths::lacks_gpu_pair, &TransferTests::confirm});
      }
    }
    return sound_;
  }

 private:
  struct Step {
    std::string_view name;
    Obstacle (TestPaths::*obstacle)() const;
    void (TransferTests::*run)();
    bool applies = true;
  };

  bool has_rounds() const { return analysis_.ranks.size() > 2; }
  const std::optional<GpuId>& gpu_of(int rank) const { return analysis_.place(*analysis_.find(rank)).selected; }

  /// Brings the analysis up to what has been measured.
  const Links& assess() { return analysis_.links = analysis::assess_links(snapshot_, analysis_, report_.policy()); }

  void take(const Step& step) {
    if (!sound_) {
      return;
    }
    if (const Obstacle obstacle = (paths_.*step.obstacle)(); !obstacle.empty()) {
      report_.omit(step.name, std::string(obstacle));
      return;
    }
    stage_ = step.name;
    report_.begin(stage_);
    report_.save();
    worker_.enter(stage_);
    (this->*step.run)();
  }

  /// Returns what the ranks found, and leaves it to the caller to keep it. Nothing after a fault.
  std::vector<probes::RankResult> ask(probes::TestRequest request) {
    request.stage = stage_;
    request.notes = notes_;
    if (!sound_) {
      return {};
    }
    worker_.send(wire::encode(request));
    std::optional<std::vector<probes::RankResult>> results =
        worker_.await_each<probes::RankResult>(probes::Tag::results);
    sound_ = results.has_value();
    return std::move(results).value_or(std::vector<probes::RankResult>());
  }

  /// Keeps the results, and returns the speeds of a round.
  std::vector<PairSpeed> run_test(probes::TestRequest request) {
    std::vector<PairSpeed> speeds;
    for (probes::RankResult& result : ask(std::move(request))) {
      merge(transfers_, std::move(result.transfers));
      if (result.speed) {
        speeds.push_back(*result.speed);
      }
      if (result.mpi) {
        result.mpi->chosen_by = snapshot_.mpi->chosen_by;
        result.mpi->not_borrowed = snapshot_.mpi->not_borrowed;
        snapshot_.mpi = *result.mpi;
      }
      for (const probes::CclConnection& connection : result.connections) {
        add_route(result.rank, connection);
      }
      if (result.gpu_error) {
        lose_gpu(result.rank, *result.gpu_error);
      }
    }
    return speeds;
  }

  void add_route(int rank, const probes::CclConnection& connection) {
    const RankLocation* const from = analysis_.find(connection.sender);
    const RankLocation* const to = analysis_.find(connection.receiver);
    if (from == nullptr || to == nullptr) {
      return;
    }
    const Scope scope = from->node == to->node ? Scope::intra_node : Scope::inter_node;
    std::vector<CclRoute>& routes = transfers_.ccl_routes;
    const auto known = std::ranges::find_if(
        routes, [&](const CclRoute& route) { return route.scope == scope && route.transport == connection.transport; });
    (known != routes.end() ? *known : routes.emplace_back(CclRoute{scope, connection.transport})).ranks.add(rank);
  }

  void lose_gpu(int rank, const Failure& error) {
    paths_.lose_gpu(rank);
    const Node& node = snapshot_.nodes[analysis_.find(rank)->node];
    const std::vector<Device>& devices = snapshot_.systems[node.system]->devices;
    const auto device = std::ranges::find(devices, gpu_of(rank), &Device::id);
    if (error.kind == FailureKind::unsupported) {
      merge(transfers_, {.omissions = {{"work on the GPU", error.text}}});
    } else if (device != devices.end() && device->exclusive) {
      // The placement's fault, not the test's.
      merge(transfers_, {.omissions = {{"a GPU in exclusive mode", error.text}}});
    } else if (snapshot_.faults.size() < most_gpu_faults) {
      const Activity activity{
          .test = "opening and using its GPU", .memory = MemoryKind::device, .sender = rank, .receiver = rank};
      snapshot_.faults.push_back({FaultKind::error, std::string(stage_), rank, node.host, activity, error.text});
    }
  }

  /// Gives the work to each reference pair that can take the path.
  void test_references(probes::Work work, Path path) {
    for (const TestPaths::Reference& reference : paths_.references()) {
      if (paths_.can_take(path, reference)) {
        run_test({.work = work, .path = path, .scope = reference.scope, .pairs = {reference.pair}});
      }
    }
  }

  void start_ccl() {
    run_test({.work = probes::Work::start_ccl});
    if (sound_) {
      paths_.add_ccl();
    }
  }

  /// Every node times its own allreduce, and the first one's figure is kept.
  void measure_ccl() {
    if (!paths_.references().empty()) {
      measure(Path::ccl);
    }
    run_test({.work = probes::Work::allreduce});
    std::set<Scope> kept;
    std::erase_if(transfers_.allreduces, [&](const Allreduce& one) { return !kept.insert(one.scope).second; });
  }

  void measure_host() { measure(Path::host); }
  void probe_awareness() { test_references(probes::Work::awareness, Path::staged); }
  void measure_aware() { measure(Path::gpu_aware); }

  /// A job of two ranks has no stage of rounds, so its way back is timed here, where it crosses a link.
  void measure(Path path) {
    test_references(probes::Work::measure, path);
    const auto& [scope, pair] = paths_.references().front();
    if (has_rounds() ||
        (scope == Scope::intra_node && (path == Path::host || gpu_of(pair.sender) == gpu_of(pair.receiver)))) {
      return;
    }
    run_round(scope, {{pair.receiver, pair.sender}}, path, false);
    for (const LinkSeries& series : assess().series) {
      if (const LinkFigure& figure = series.figures.front(); figure.below_peers && series.quantity.path == path) {
        run_round(scope, {{figure.from.rank, figure.to.rank}}, path, true);
      }
    }
  }

  void exercise_gpus() {
    run_test({.work = probes::Work::open_gpu});
    run_test({.work = probes::Work::host_copies});
    retest_host_copies();
    if (snapshot_.run.level == Level::full) {
      transfers_.best_host_copies = copy_again(plan::cpus_beside_gpus(snapshot_, analysis_));
    }
    std::vector<Pair> neighbours = plan::local_ring(snapshot_);
    std::erase_if(neighbours, [&](const Pair& pair) { return !paths_.on_gpus(pair); });
    if (!neighbours.empty() && (paths_.tests_mpi() || analysis::uses_ccl(snapshot_))) {
      run_test({.work = probes::Work::ipc, .pairs = std::move(neighbours)});
    }
    test_references(probes::Work::measure, Path::staged);
  }

  /// Returns the copies, and keeps whatever else the ranks found.
  std::vector<HostCopy> copy_again(std::vector<IdSet> cpus) {
    std::vector<HostCopy> copies;
    for (probes::RankResult& result : ask({.work = probes::Work::host_copies, .cpus = std::move(cpus)})) {
      std::ranges::move(std::exchange(result.transfers.host_copies, {}), std::back_inserter(copies));
      merge(transfers_, std::move(result.transfers));
    }
    return copies;
  }

  /// The ranks of a node with a slow GPU keep the better of two tries.
  void retest_host_copies() {
    std::set<int> nodes;
    for (const LinkSeries& series : assess().series) {
      for (const LinkFigure& figure : series.figures) {
        if (series.quantity.is_host_copy() && (figure.below_peers || figure.below_expected || figure.below_rating)) {
          nodes.insert(figure.from.node);
        }
      }
    }
    const std::vector<HostCopy> again = nodes.empty() ? std::vector<HostCopy>() : copy_again({});
    for (HostCopy& copy : transfers_.host_copies) {
      const auto second = std::ranges::lower_bound(again, copy.rank, {}, &HostCopy::rank);
      if (second != again.end() && second->rank == copy.rank && nodes.contains(analysis_.find(*copy.rank)->node)) {
        copy.to_device = std::ranges::max(copy.to_device, second->to_device, {}, &Figure::median);
        copy.to_host = std::ranges::max(copy.to_host, second->to_host, {}, &Figure::median);
      }
    }
  }

  void run_round(Scope scope, std::vector<Pair> pairs, Path path, bool retest) {
    std::vector<PairSpeed> speeds =
        run_test({.work = probes::Work::round, .path = path, .scope = scope, .pairs = std::move(pairs)});
    if (sound_) {
      transfers_.rounds.push_back({path, scope, large_message_bytes, retest, std::move(speeds)});
    }
  }

  /// Only links between GPUs can be slow in one direction: shared memory has none.
  void run_rounds_within_nodes() {
    constexpr int retests = 2;
    const Path path = paths_.jobs_path(Scope::intra_node, plan::local_ring(snapshot_));
    for (std::vector<Pair>& pairs : plan::rounds_within_nodes(snapshot_, is_direct(path))) {
      run_round(Scope::intra_node, std::move(pairs), path, false);
    }
    for (int count = 0; count < retests; ++count) {
      for (std::vector<Pair>& pairs : plan::retests_within_nodes(assess())) {
        run_round(Scope::intra_node, std::move(pairs), path, true);
      }
    }
  }

  void run_rounds() {
    run_rounds_within_nodes();
    bool on_hosts = false;  // once a round has had to be, as speeds on different paths cannot be compared
    while (sound_) {
      plan::PlannedRound round = plan::next_round_between_nodes(snapshot_, analysis_);
      if (round.pairs.empty()) {
        break;
      }
      const Path path = on_hosts ? Path::host : paths_.jobs_path(Scope::inter_node, round.pairs);
      on_hosts = path == Path::host;
      run_round(Scope::inter_node, std::move(round.pairs), path, round.retest);
      assess();
    }
  }

  void sweep() {
    for (const Path path : {Path::host, Path::staged, Path::gpu_aware, Path::ccl}) {
      test_references(probes::Work::sweep, path);
    }
  }

  void run_patterns() {
    for (const auto& [scope, pair] : paths_.references()) {
      run_test(
          {.work = probes::Work::patterns, .path = paths_.best_path(scope, {pair}), .scope = scope, .pairs = {pair}});
    }
  }

  void confirm() {
    const std::vector<Scope> scopes = plan::scopes_to_confirm(snapshot_);
    const bool is_late = !plan::confirms_early(snapshot_);
    for (const TestPaths::Reference& reference : paths_.references()) {
      if (std::ranges::count(scopes, reference.scope) > 0) {
        confirm_pair(reference.scope, {reference.pair}, is_late && !paths_.is_aware(reference.scope));
      }
    }
  }

  void confirm_pair(Scope scope, const std::vector<Pair>& pair, bool lacks_speeds) {
    std::vector<probes::RankResult> results = ask({.work = probes::Work::confirm, .scope = scope, .pairs = pair});
    if (!sound_) {
      return;
    }
    std::erase_if(transfers_.awareness, [&](const Awareness& row) { return row.scope == scope; });
    for (probes::RankResult& result : results) {
      merge(transfers_, std::move(result.transfers));
    }
    if (lacks_speeds) {
      std::erase_if(transfers_.omissions, [](const Omission& omission) { return omission.test == stage::gpu_aware; });
      run_test({.work = probes::Work::measure, .path = Path::gpu_aware, .scope = scope, .pairs = pair});
    }
  }

  InterimReport& report_;
  WorkerLink& worker_;
  Snapshot& snapshot_;
  Transfers& transfers_;
  std::string notes_;
  Analysis analysis_;
  TestPaths paths_;
  std::string_view stage_;
  bool sound_ = true;  ///< until a fault ends the tests
};

}  // namespace

bool run_transfer_tests(InterimReport& report, WorkerLink& worker, const std::string& notes) {
  return TransferTests(report, worker, notes).run();
}

}  // namespace rankscope::app
