#include "app/check/meeting.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <utility>

#include "app/check/fault_notes.hpp"
#include "probes/process/files.hpp"
#include "probes/system/reach.hpp"
#include "rankscope/wire.hpp"

namespace rankscope::app {
namespace {

/// Containers that have their own host names may share one loopback interface.
std::vector<std::string> own_addresses() {
  std::vector<std::string> addresses{std::string(probes::loopback_address)};
  for (probes::InterfaceAddress& one : probes::interface_addresses()) {
    if (!one.is_local) {
      addresses.push_back(std::move(one.address));
    }
  }
  return addresses;
}

}  // namespace

Meeting::Meeting(probes::Launch launch, const std::string& notes, probes::Endpoint own)
    : launch_(std::move(launch)), notes_(notes), folder_(notes.empty() ? "" : notes + "-ranks"), own_(std::move(own)) {
  if (launch_.job.tasks == 1) {
    keep(wire::encode(Host{.endpoints = {.ranks = {own_}}}));
    has_told_ = true;
    return;
  }
  if (launch_.rank == 0) {
    // A killed launch of the same name may have left it. Speakers that live write their files anew.
    std::error_code missing;
    std::filesystem::remove_all(folder_, missing);
    own_host_.emplace(folder_ + "/0");
  }
  if (speaks_for_host(folder_)) {
    neighbours_.emplace(folder_);
    host_ = {.speaker = launch_.rank, .endpoints = {own_addresses(), {own_}}};
  }
}

Meeting::~Meeting() {
  if (neighbours_ && !folder_.empty()) {
    ::unlink(own_file().c_str());
    ::rmdir(folder_.c_str());
  }
}

std::string Meeting::own_file() const { return fmt::format("{}/{}", folder_, launch_.rank); }

bool Meeting::advance() {
  if (neighbours_) {
    speak();
  } else if (!has_told_) {
    has_told_ = send_to_inbox(folder_, wire::encode(own_));
  }
  if (launch_.rank != 0) {
    return neighbours_ ? host_.is_whole : has_told_;
  }
  if (!unlisted().empty()) {
    std::ranges::for_each(own_host_->take(), [this](const std::string& bytes) { keep(bytes); });
    read_hosts();
  }
  return unlisted().empty();
}

void Meeting::speak() {
  std::vector<probes::Endpoint>& ranks = host_.endpoints.ranks;
  for (const std::string& bytes : neighbours_->take()) {
    if (std::optional<probes::Endpoint> endpoint = wire::decode<probes::Endpoint>(bytes)) {
      ranks.insert(std::ranges::lower_bound(ranks, endpoint->rank, {}, &probes::Endpoint::rank), *endpoint);
      has_told_ = false;
    }
  }
  host_.is_whole = launch_.local_size == std::ssize(ranks);
  has_seen_rank_0_ = has_seen_rank_0_ || ranks.front().rank == 0 || reaches(notes_);
  const std::string bytes = wire::encode(host_);
  if (ranks.front().rank == 0) {
    has_told_ = has_told_ || send_to_inbox(folder_ + "/0", bytes);
  } else if (!folder_.empty() && probes::read_file(own_file()) != bytes) {
    ::mkdir(folder_.c_str(), S_IRWXU);  // the file holds the workers' keys
    std::ignore = probes::write_file(own_file(), bytes);
  }
}

void Meeting::read_hosts() {
  for (const std::string& name : probes::list_directory(folder_)) {
    const std::optional<int> speaker = parse_integer(name);
    if (speaker && !(hosts_.contains(*speaker) && hosts_[*speaker].is_whole)) {
      keep(probes::read_file(folder_ + '/' + name).value_or(""));
    }
  }
}

void Meeting::keep(std::string_view bytes) {
  std::optional<Host> host = wire::decode<Host>(bytes);
  if (host && host->endpoints.ranks.size() > hosts_[host->speaker].endpoints.ranks.size()) {
    hosts_[host->speaker] = *host;
  }
}

std::optional<std::vector<probes::HostEndpoints>> Meeting::take_roster() {
  if (launch_.rank != 0 || !unlisted().empty() || std::exchange(is_over_, true)) {
    return std::nullopt;
  }
  std::vector<probes::HostEndpoints> roster;
  std::ranges::transform(hosts_, std::back_inserter(roster), [](const auto& entry) { return entry.second.endpoints; });
  return roster;
}

bool Meeting::stands_in() {
  if (!neighbours_ || has_seen_rank_0_) {
    return false;
  }
  keep(wire::encode(host_));
  read_hosts();
  return hosts_.begin()->first == launch_.rank;
}

IdSet Meeting::unlisted() const {
  std::vector<int> present;
  for (const auto& [speaker, host] : hosts_) {
    std::ranges::transform(host.endpoints.ranks, std::back_inserter(present), &probes::Endpoint::rank);
  }
  return IdSet::range(0, launch_.job.tasks - 1) - IdSet::of(std::move(present));
}

}  // namespace rankscope::app
