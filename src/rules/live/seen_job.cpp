#include "rules/live/seen_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/times.hpp"
#include "rankscope/names.hpp"

namespace rankscope::rules::live {
namespace {

/// "in MPI_Recv from main", "asleep in read from load".
std::string describe_wait(const Wait& wait) {
  const std::string call = analysis::describe(wait.call);
  const std::string state = wait.stopped ? "stopped" : wait.call.state == RankState::asleep ? "asleep" : "";
  if (call.empty()) {
    return state.empty() ? std::string(analysis::describe(wait.call.state)) : state;
  }
  return fmt::format("{}{}in {}", state, state.empty() ? "" : " ", call);
}

}  // namespace

const LiveJob* live_job(const Subject& subject, Outcome& outcome) {
  if (subject.analysis.seen.empty()) {
    outcome.not_checked("the job's processes were not read");
    return nullptr;
  }
  return &*subject.snapshot.live;
}

bool starts_ranks_elsewhere(const Subject& subject, Outcome& outcome) {
  constexpr std::array launchers{"srun", "jsrun", "aprun", "flux", "ssh", "mpirun", "mpiexec", "orterun", "prterun"};
  const std::string_view name = file_name(subject.snapshot.run.app);
  const bool is_launcher = std::ranges::count(launchers, name.substr(0, name.find('.'))) > 0;
  if (is_launcher) {
    outcome.not_checked(subject.snapshot.run.origin == Origin::run
                            ? fmt::format("the ranks are not descendants of {}; put rankscope run after it", name)
                            : fmt::format("{} has no rank among its descendants", name));
  }
  return is_launcher;
}

std::string name_ranks(const IdSet& ranks) {
  constexpr std::size_t longest = 40;
  const std::string list = ranks.str();
  return list.size() > longest ? fmt::format("{} ranks", ranks.size())
                               : (ranks.size() == 1 ? "rank " : "ranks ") + list;
}

std::vector<std::string> describe_waits(const Waits& waits) {
  struct Place {
    std::string text;
    std::vector<int> ranks;
    double seconds = 0;
  };
  std::map<std::string, Place> by_text;
  for (const auto& [rank, wait] : waits) {
    const std::string text = describe_wait(*wait);
    Place& place = by_text.try_emplace(text, Place{text, {}, wait->call.seconds}).first->second;
    place.ranks.push_back(rank);
    place.seconds = std::min(place.seconds, wait->call.seconds);
  }
  std::vector<Place> places;
  std::ranges::transform(by_text, std::back_inserter(places), [](auto& entry) { return std::move(entry.second); });
  std::ranges::sort(places, {}, [](const Place& place) { return std::pair(place.ranks.size(), place.ranks.front()); });
  std::vector<std::string> lines;
  std::ranges::transform(places, std::back_inserter(lines), [](const Place& place) {
    return fmt::format("{}: {}, for {:.0f} s", name_ranks(IdSet::of(place.ranks)), place.text, place.seconds);
  });
  return lines;
}

}  // namespace rankscope::rules::live
