#pragma once

#include <functional>
#include <limits>
#include <span>
#include <string>

#include "rankscope/result.hpp"

/// Calls into a vendor's library, which is loaded at run time and never unloaded.
namespace rankscope::probes {

/// Zero is success in all three runtimes.
using Status = int;

class VendorLibrary {
 public:
  static Result<VendorLibrary> load(const std::string& name);

  const std::string& path() const { return path_; }
  /// Null if it is not exported.
  void* symbol(const char* name) const;

  /// The runtime's own name for a status, or null.
  std::function<const char*(Status)> status_name;
  /// Takes `status_name` from the library's function that returns such a name, if it is exported.
  void name_statuses_by(const char* function);

 private:
  void* handle_ = nullptr;
  std::string path_;
};

/// The status of a function that the library does not export.
constexpr Status not_exported = std::numeric_limits<Status>::min();

/// "cuInit returned CUDA_ERROR_NO_DEVICE (100)".
Failure describe_failure(const VendorLibrary& library, const char* function, Status status);

template <class Signature>
class Call;

/// One function. An old runtime that lacks it fails only where it is called.
template <class... Arguments>
class Call<Status(Arguments...)> {
 public:
  Call(const VendorLibrary& library, const char* name)
      : library_(&library), name_(name), function_(reinterpret_cast<Status (*)(Arguments...)>(library.symbol(name))) {}

  bool exported() const { return function_ != nullptr; }
  Status status(Arguments... arguments) const { return exported() ? function_(arguments...) : not_exported; }
  Failure describe(Status code) const { return describe_failure(*library_, name_, code); }

  Result<> operator()(Arguments... arguments) const {
    const Status code = status(arguments...);
    return code == 0 ? Result<>() : failure(describe(code));
  }

  /// For a query whose answer one can do without.
  Result<> if_exported(Arguments... arguments) const { return exported() ? (*this)(arguments...) : Result<>(); }

 private:
  const VendorLibrary* library_;
  const char* name_;
  Status (*function_)(Arguments...);
};

/// Turns a row of a table of calls into a member of a class that has a `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define RANKSCOPE_DECLARE_CALL(member, symbol, parameters) Call<Status parameters> member{library, #symbol};

/// Up to the first NUL, which a full field lacks.
std::string field_text(std::span<const char> field);

/// In groups of 8-4-4-4-12 hex digits.
std::string format_uuid(std::span<const char, 16> bytes);

}  // namespace rankscope::probes
