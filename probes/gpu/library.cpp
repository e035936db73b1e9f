#include "probes/gpu/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

namespace rankscope::probes {

Result<VendorLibrary> VendorLibrary::load(const std::string& name) {
  VendorLibrary library;
  library.handle_ = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  link_map* map = nullptr;
  if (library.handle_ == nullptr || ::dlinfo(library.handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) {
    return failure(::dlerror());
  }
  std::error_code gone;
  library.path_ = std::filesystem::canonical(map->l_name, gone);
  return library;
}

void* VendorLibrary::symbol(const char* name) const { return ::dlsym(handle_, name); }

void VendorLibrary::name_statuses_by(const char* function) {
  auto* const name = reinterpret_cast<const char* (*)(Status)>(symbol(function));
  status_name = [name](Status status) { return name != nullptr ? name(status) : nullptr; };
}

Failure describe_failure(const VendorLibrary& library, const char* function, Status status) {
  if (status == not_exported) {
    return {FailureKind::unsupported, 0, fmt::format("{} does not export {}", library.path(), function)};
  }
  constexpr Status largest_decimal = 9999;  // Level Zero documents its codes in hex
  const std::string number = status > largest_decimal ? fmt::format("{:#x}", status) : std::to_string(status);
  const char* const name = library.status_name(status);
  return {FailureKind::vendor, status,
          fmt::format("{} returned {} ({})", function, name != nullptr ? name : "an error", number)};
}

std::string field_text(std::span<const char> field) { return {field.begin(), std::ranges::find(field, '\0')}; }

std::string format_uuid(std::span<const char, 16> bytes) {
  std::string text;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    const bool starts_group = index >= 4 && index <= 10 && index % 2 == 0;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(bytes[index]));
  }
  return text;
}

}  // namespace rankscope::probes
