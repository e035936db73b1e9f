#include "app/check/supervisor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "app/check/fault_notes.hpp"
#include "app/check/gather.hpp"
#include "app/check/map_without_mpi.hpp"
#include "app/check/meeting.hpp"
#include "app/check/transfer_tests.hpp"
#include "app/log.hpp"
#include "knowledge/launchers.hpp"
#include "probes/process/interrupt.hpp"
#include "probes/process/wait.hpp"

namespace rankscope::app {
namespace {

/// A node's probes may each take a whole timeout before they give up on a driver.
constexpr double timeouts_to_map = 3;
/// A launcher may kill a job whose start is overdue, so after this long rank 0 saves the map of its own node.
constexpr double slow_start_seconds = 2;
/// Without MPI, ranks look for each other often for this long, and then a few times a second.
constexpr double eager_meeting_seconds = 0.5;

/// A rank that merely waited for others has nothing to tell.
bool is_first_hand(const Fault& fault) {
  return fault.kind != FaultKind::interrupted && (fault.kind != FaultKind::hung || fault.activity);
}

class Supervisor {
 public:
  explicit Supervisor(CheckRequest request)
      : request_(std::move(request)),
        run_(request_.run),
        agreed_notes_(agreed_notes_directory(report_directory(request_.judging), run_.job, request_.env)),
        map_without_mpi_(request_.launch, agreed_notes_,
                         [this](std::vector<RankRecord> ranks) { return node_probe_->complete(std::move(ranks)); }) {
    // PALS may state only the number of ranks on this node.
    request_.run.job.tasks = std::max(run_.job.tasks, request_.launch.local_size.value_or(1));
  }

  Result<Exit> run() {
    probes::catch_interrupts();
    if (request_.launch.rank == 0) {
      open_report();
    }
    worker_.emplace(request_.worker, request_.launch.rank, request_.timeout_seconds, has_mpi());
    worker_->enter(first_stage(), request_.has_wrappers ? 2 : 1);
    set_worker_watch();
    const bool clean = start() && map() && (started_.rank == 0 ? direct() : worker_->await_finish());
    if (meeting_ && !has_started()) {
      note_absent_ranks();
    }
    if (refusal_) {
      return failure(*refusal_);
    }
    if (!report_) {
      return clean ? leave() : wait_for_report();
    }
    return clean ? conclude() : conclude_after_fault();
  }

 private:
  bool has_mpi() const { return run_.mpi_use != MpiUse::none; }
  std::string_view first_stage() const { return has_mpi() ? stage::start : stage::meet; }

  /// Bad input does not end this rank at once: the others would wait for it in `MPI_Init`.
  void open_report() {
    const Result<> app = is_mapped_ ? Result<>() : check_app(run_.app, request_.env, request_.timeout_seconds);
    Result<InterimReport> report = app.and_then([&] { return InterimReport::open(request_.judging, run_); });
    if (!report) {
      refusal_ = report.error().text;
      return;
    }
    report_ = std::move(*report);
    report_->begin(first_stage());
    report_->expect(stage::map);
    report_->save();
    if (std::max(expected_ranks(), started_.mpi.world_size) > 1) {
      notes_.emplace(report_directory(request_.judging), agreed_notes_);
    }
  }

  /// The most that are worth waiting for, where the launcher does not say.
  int expected_ranks() const {
    const auto is_set = [this](std::string_view name) { return request_.env.contains(name); };
    const bool is_stated =
        run_.job.launcher == Launcher::none || std::ranges::any_of(knowledge::row_of(run_.job.launcher).size, is_set);
    return is_stated ? run_.job.tasks : MapWithoutMpi::most_ranks;
  }

  void set_worker_watch() {
    worker_->follow(!report_ && !refusal_);
    worker_->on_pause([this] {
      if (report_) {
        report_->show_progress();
      }
      if (!has_started()) {
        prepare_for_failed_start();
      }
      return notes_ && !notes_->collect().empty();
    });
  }

  bool has_started() const { return started_.mpi.world_size > 0; }

  /// A rank that waits in `MPI_Init` cannot tell whether another has failed.
  void prepare_for_failed_start() {
    if (meeting_) {
      advance_meeting();
    }
    if (!report_) {
      map_without_mpi_.contribute();
    } else if (probes::Clock::now() > slow_start_ && map_without_mpi_.own_node()) {
      slow_start_ = probes::never;
      set_nodes(report_->snapshot(), {*map_without_mpi_.own_node()});
      report_->save();
    }
  }

  bool advance_meeting() {
    const bool is_done = meeting_->advance();
    if (const auto roster = meeting_->take_roster()) {
      worker_->send(wire::encode(*roster));
    }
    return is_done;
  }

  void note_absent_ranks() {
    advance_meeting();
    if (meeting_->stands_in()) {
      open_report();
    }
    if (report_) {
      report_->snapshot().transfers.absent_ranks = meeting_->absent_ranks();
    }
  }

  void choose_gpu(std::optional<Vendor> vendor) {
    worker_->send(wire::encode(probes::GpuChoice{vendor, run_.gpu_select, request_.launch.local_rank}));
  }

  std::optional<Vendor> surveyed_vendor() const {
    const probes::Listing* const listing = probes::primary_listing(listings_);
    const bool has_gpu = listing != nullptr && select_gpu(run_.gpu_select, request_.launch.local_rank,
                                                          static_cast<int>(listing->devices.size()));
    return has_gpu ? std::optional(listing->runtime.vendor) : std::nullopt;
  }

  /// Everything that can be probed without MPI is probed while the worker starts MPI.
  bool start() {
    // Without MPI the ranks meet only after the survey, so a driver that hangs must leave them time for that.
    const probes::Deadline deadline = has_mpi() ? worker_->deadline() : probes::after(request_.timeout_seconds / 2);
    // Most programs start MPI first, and Open MPI 5 then takes a slower path, which the test must take too.
    const std::optional<Vendor> guess =
        has_mpi() && knowledge::needs_gpu_before_mpi(request_.env) ? probes::likely_vendor() : std::nullopt;
    choose_gpu(guess);
    probes::GpuSurvey survey;
    if (request_.launch.local_rank == 0) {
      node_probe_.emplace(request_.timeout_seconds);
    }
    if (guess) {
      worker_->await_gpu();
    }
    listings_ = survey.wait(deadline);
    if (node_probe_) {
      node_probe_->inspect(run_, request_.env);
    }
    map_without_mpi_.set_record(record_rank(request_.launch.rank, request_, listings_));
    slow_start_ = probes::after(slow_start_seconds);
    if (!has_mpi()) {
      join_meeting();
    }
    std::optional<probes::Started> started = worker_->await_start();
    if (started) {
      choose_gpu(surveyed_vendor());
      started_ = std::move(*started);
      settle_who_writes();
    }
    return started.has_value();
  }

  void join_meeting() {
    if (std::optional<probes::Endpoint> own = worker_->await<probes::Endpoint>(probes::Tag::listening)) {
      meeting_.emplace(request_.launch, agreed_notes_, std::move(*own));
      if (!advance_meeting()) {
        probes::poll_until([this] { return advance_meeting(); }, 0.002, probes::after(eager_meeting_seconds),
                           probes::interrupt_descriptor());
      }
    }
  }

  bool is_connected() const { return started_.mpi.world_size >= run_.job.tasks; }

  /// Under the wrong launcher every process is MPI's rank 0, so the launcher's rank 0 writes. Otherwise MPI's does.
  void settle_who_writes() {
    const bool writes = is_connected() ? started_.rank == 0 : request_.launch.rank == 0;
    if (writes && !report_ && !refusal_) {
      open_report();
    } else if (!writes) {
      discard_report();
      refusal_.reset();
    }
    set_worker_watch();
    if (report_) {
      report_->snapshot().mpi = has_mpi() ? Fact(started_.mpi) : report_->snapshot().mpi;
      report_->begin(stage::map);
    }
  }

  void discard_report() {
    if (report_) {
      report_->discard();
      report_.reset();
      notes_.reset();
    }
  }

  bool map() {
    worker_->enter(stage::map, timeouts_to_map);
    request_.facts.cpus_after_init = started_.cpus;
    const std::string record = wire::encode(record_rank(started_.rank, request_, listings_));
    log::debug(fmt::format("this rank's facts: {} bytes", record.size()));
    worker_->send(record);
    if (report_) {
      report_->save();
    }
    if (started_.local_rank == 0 && !describe_node()) {
      return false;
    }
    if (started_.rank != 0) {
      return true;
    }
    const std::optional<probes::Gathered> gathered = worker_->await<probes::Gathered>(probes::Tag::gathered);
    if (gathered && refusal_ && !is_app_bad_everywhere(*gathered)) {  // then it is a finding, not bad input
      is_mapped_ = true;
      refusal_.reset();
      settle_who_writes();
    }
    if (gathered && report_ && !unpack(*gathered, report_->snapshot())) {
      worker_->fail(FaultKind::error, "the nodes' facts arrived damaged");
    }
    is_mapped_ = gathered && !worker_->fault();
    return is_mapped_;
  }

  bool describe_node() {
    std::optional<std::vector<RankRecord>> ranks = worker_->await_each<RankRecord>(probes::Tag::local_records);
    if (!ranks) {
      return false;
    }
    if (!node_probe_) {
      node_probe_.emplace(request_.timeout_seconds);
      node_probe_->inspect(run_, request_.env);
    }
    NodeFacts facts = node_probe_->complete(std::move(*ranks));
    facts.node.shares_directory = started_.rank == 0 || agreed_notes_.empty() || reaches(agreed_notes_);
    if (!is_connected()) {
      facts.layout = Unknown{"MPI did not connect the ranks"};
    }
    const bool copies = run_.level == Level::full && is_connected();
    const probes::EncodedNode node =
        pack(facts, copies ? std::optional(copy_between_gpus(facts, request_.timeout_seconds)) : std::nullopt);
    const std::string bytes = wire::encode(node);
    log::debug(fmt::format("this node's facts: {} bytes, {} of them its own record", bytes.size(), node.record.size()));
    worker_->send(bytes);
    return true;
  }

  /// Rank 0 of MPI's world requests each test, and then the end.
  bool direct() {
    const std::string notes = notes_ ? notes_->path() : "";
    if (report_ && !is_connected()) {
      report_->omit(stage::host, "MPI did not connect the ranks");
    } else if (report_ && run_.level != Level::map && !run_transfer_tests(*report_, *worker_, notes)) {
      return false;
    }
    const std::string_view last = has_mpi() ? stage::finish : stage::part;
    if (report_) {
      report_->begin(last);
      report_->save();
    }
    worker_->enter(last);
    worker_->send(wire::encode(probes::TestRequest{.stage = std::string(last), .notes = notes}));
    return worker_->await_finish();
  }

  Result<Exit> conclude() {
    report_->end();
    if (!is_connected()) {
      set_nodes(report_->snapshot(), map_without_mpi_.collect(expected_ranks()));
    }
    return report_->conclude();
  }

  Result<Exit> conclude_after_fault() {
    record_faults();
    report_->end(StageState::failed);
    if (!is_mapped_ || !is_connected()) {
      report_->save();
      // Ranks that have got past `MPI_Init` together send nothing.
      set_nodes(report_->snapshot(), has_started() && is_connected() ? std::vector{map_without_mpi_.own_node_in_part()}
                                                                     : map_without_mpi_.collect(expected_ranks()));
    }
    Result<Exit> status = report_->conclude();
    notes_.reset();
    if (ends_by_abort()) {
      probes::await_output_read();
      worker_->abort_job(request_.env);
    }
    return status;
  }

  bool ends_by_abort() const { return knowledge::row_of(run_.job.launcher).needs_abort && has_started(); }

  void record_faults() {
    const std::optional<Fault>& own = worker_->fault();
    if (notes_ && own && own->kind == FaultKind::hung) {
      notes_->await_first(0);  // the ranks that hang time out at the same moment, and write at once
    } else if (notes_ && own && stage::is_first(own->stage)) {
      notes_->decline(*own);
      notes_->await_first(run_.job.tasks);
    }
    std::vector<Fault> faults = notes_ ? notes_->collect() : std::vector<Fault>();
    if (own && (faults.empty() || is_first_hand(*own))) {
      faults.insert(faults.begin(), *own);
    }
    std::ranges::move(faults, std::back_inserter(report_->snapshot().faults));
  }

  Exit leave() {
    if (!is_connected()) {
      map_without_mpi_.contribute_until(probes::Clock::now() + 2 * MapWithoutMpi::patience);
    }
    return Exit::clean;
  }

  /// Any rank that exits may make the launcher kill rank 0, so this one stays until the report is written.
  Exit wait_for_report() {
    const Fault& fault = worker_->fault().value();
    const std::string notes = worker_->notes().empty() ? agreed_notes_ : worker_->notes();
    const bool at_start = stage::is_first(fault.stage);
    probes::Deadline deadline = probes::Clock::now();
    bool seen = false;
    if (at_start) {
      map_without_mpi_.contribute();
    }
    if (is_first_hand(fault)) {
      // A job that cannot start may fail on every rank, so rank 0 needs little time to learn of that.
      const double seconds = seconds_for_notes(std::max(run_.job.tasks, fault.rank));
      deadline = (at_start ? probes::after(seconds) : worker_->deadline()) + WorkerLink::grace;
      seen = (!at_start || speaks_for_host(notes)) && leave_note(notes, fault, deadline);
    }
    worker_->remove_segments();
    if (at_start) {
      deadline += MapWithoutMpi::patience;
      seen |= map_without_mpi_.contribute_until(deadline);
    }
    await_report(notes, seen, fault.rank, deadline);
    if (ends_by_abort()) {
      probes::await_kill();
    }
    return Exit::incomplete;
  }

  CheckRequest request_;
  const Run& run_;
  std::string agreed_notes_;
  MapWithoutMpi map_without_mpi_;
  probes::Deadline slow_start_ = probes::never;
  std::optional<InterimReport> report_;  ///< on the rank that writes the report
  std::optional<std::string> refusal_;   ///< in its place, if the input is bad
  std::optional<WorkerLink> worker_;
  std::optional<FaultNotes> notes_;
  std::optional<Meeting> meeting_;
  std::optional<NodeProbe> node_probe_;
  std::vector<probes::Listing> listings_;
  probes::Started started_;
  bool is_mapped_ = false;
};

}  // namespace

Result<Exit> supervise(CheckRequest request) { return Supervisor(std::move(request)).run(); }

}  // namespace rankscope::app
