#pragma once

#include "support/files.hpp"

#include <optional>
#include <string>

namespace shapejit::cache {

/// Who may use what a store makes in its folder, and whether what is there can be trusted.
///
/// A folder is shared if the user chose it and its group, or everyone, may write to it; what is
/// made inside then takes the folder's group and permissions. Anything else is private. That
/// includes scratch folders such as /tmp, where everyone may write without having agreed to share.
class FolderAccess {
 public:
  /// `root` is the store's own folder, directly inside `folder`. Neither need exist.
  FolderAccess(const std::string& folder, const std::string& root, bool chosen);

  /// Why another user could have planted kernels here without this user's consent, or empty.
  [[nodiscard]] const std::string& danger() const { return danger_; }

  [[nodiscard]] unsigned file_mode() const;

  /// Makes one folder of the store if it is missing. Throws an `io_failed` Error.
  void make_folder(const std::string& path) const;

  /// Opens a file of the store to read and write, making it if need be. Throws likewise.
  [[nodiscard]] Descriptor open_file(const std::string& path) const;

 private:
  struct Sharing {
    unsigned mode;
    unsigned group;
  };

  std::optional<Sharing> sharing_;
  std::string danger_;
};

}  // namespace shapejit::cache
