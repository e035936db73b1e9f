#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/elf/elf_file.hpp"
#include "probes/elf/root.hpp"

namespace rankscope::probes::elf {

/// A file, mapped for reading, and all that has been worked out about it.
class File {
 public:
  File(const Root& root, const Entry& entry);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  bool readable() const { return readable_; }
  std::string_view bytes() const { return bytes_; }
  /// The error continues a sentence that starts with the file's name.
  const Result<ElfFile>& elf() const { return elf_; }
  const std::vector<Reference>& references() const;
  bool imports(std::string_view symbol) const;
  std::string_view constants() const { return elf_->section(".rodata").value_or(""); }

 private:
  bool readable_ = false;
  std::string_view bytes_;
  Result<ElfFile> elf_;
  mutable std::optional<std::vector<Reference>> references_;
};

/// Opens each file once, however many programs need it and under however many names.
class Store {
 public:
  explicit Store(std::string root_directory) : root(std::move(root_directory)) {}

  const File& open(const Entry& entry);
  /// Empty if there is no such file.
  std::string_view bytes_of(std::string_view path);

  Root root;

 private:
  std::map<std::pair<dev_t, ino_t>, File> files_;
};

}  // namespace rankscope::probes::elf
