#pragma once

#include "cache/disk_store.hpp"

#include <string>
#include <vector>

namespace shapejit::cache {

/// The names of a disk store's files, and the way back from names to files.
class DiskLayout {
 public:
  explicit DiskLayout(const std::string& folder) : root_(folder + "/kernels-v1") {}

  [[nodiscard]] const std::string& root() const { return root_; }
  [[nodiscard]] std::string lock_file() const { return root_ + "/lock"; }
  [[nodiscard]] std::string compiler_folder(CompilerVersion compiler) const;
  [[nodiscard]] std::string key_folder(CompilerVersion compiler, const Key& key) const;
  [[nodiscard]] std::string entry_file(CompilerVersion compiler, const Key& key) const;

  /// The compilers that have a folder, newest first. Empty if the root cannot be read.
  [[nodiscard]] std::vector<CompilerVersion> compilers() const;

  struct Listing {
    std::vector<StoredFile> entries;      ///< Least recently used first.
    std::vector<StoredFile> temporaries;  ///< Being written, or left by a killed writer.
  };

  /// The regular files whose whole path is one that a store writes. It follows no link below the
  /// root. Throws an `io_failed` Error if the root exists and cannot be read.
  [[nodiscard]] Listing list() const;

 private:
  std::string root_;
};

}  // namespace shapejit::cache
