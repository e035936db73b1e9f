#include "probes/gpu/survey.hpp"

#include <algorithm>

#include "knowledge/vendors.hpp"
#include "probes/gpu/locate.hpp"
#include "probes/process/files.hpp"

namespace rankscope::probes {
namespace {

bool has_interface(const knowledge::VendorRow& row) { return exists(std::string(row.kernel_interface)); }

/// Images shared by CPU and GPU nodes hold runtimes that take longer to load than the rest of a rank's work.
std::optional<Runtime> outcome_without_loading(Vendor vendor) {
  const Result<RuntimeFile> file = locate_runtime(vendor);
  if (!file) {
    return Runtime{vendor, RuntimeState::absent, file.error()};
  }
  const knowledge::VendorRow& row = knowledge::row_of(vendor);
  if (!file->chosen_by_job && !row.makes_interface && !has_interface(row)) {
    return Runtime{vendor, RuntimeState::no_device, {.text = std::string(row.kernel_interface) + " does not exist"}};
  }
  return std::nullopt;
}

}  // namespace

GpuSurvey::GpuSurvey(Masks masks) : masks_(masks) {
  vendors_.reserve(knowledge::vendors().size());
  for (const knowledge::VendorRow& row : knowledge::vendors()) {
    const Vendor vendor = row.vendor;
    if (std::optional<Runtime> outcome = outcome_without_loading(vendor)) {
      vendors_.emplace_back(std::move(*outcome));
    } else {
      vendors_.emplace_back(std::in_place_type<Probe<Listing>>, "gpu-probe", ListingRequest{vendor, masks});
    }
  }
}

std::vector<Listing> GpuSurvey::wait(Deadline deadline) {
  std::vector<Listing> listings;
  for (const knowledge::VendorRow& row : knowledge::vendors()) {
    const Vendor vendor = row.vendor;
    auto& entry = vendors_.at(listings.size());
    if (const Runtime* const outcome = std::get_if<Runtime>(&entry)) {
      listings.push_back({*outcome});
    } else if (Result<Listing> answer = std::get<Probe<Listing>>(entry).wait(deadline)) {
      listings.push_back(std::move(*answer));
    } else {
      listings.push_back({{vendor, RuntimeState::failed, answer.error()}});
    }
    listings.back().runtime.unmasked = masks_ == Masks::ignored;
  }
  return listings;
}

std::optional<Vendor> likely_vendor() {
  for (const knowledge::VendorRow& row : knowledge::vendors()) {
    if (const Result<RuntimeFile> file = locate_runtime(row.vendor);
        file && (file->chosen_by_job || has_interface(row))) {
      return row.vendor;
    }
  }
  return std::nullopt;
}

const Listing* primary_listing(const std::vector<Listing>& listings) {
  const auto merit = [](const Listing& listing) {
    const bool discrete = std::ranges::any_of(
        listing.devices, [](const ListedDevice& listed) { return !is_graphics_chip(listed.device); });
    return std::pair(!listing.devices.empty(), discrete);
  };
  const auto best = std::ranges::max_element(listings, {}, merit);
  return best == listings.end() || best->devices.empty() ? nullptr : &*best;
}

}  // namespace rankscope::probes
