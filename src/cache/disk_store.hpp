#pragma once

#include "cache/entry.hpp"
#include "cache/file_lock.hpp"
#include "cache/key.hpp"

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace shapejit::cache {

/// One entry's file, which may be damaged.
struct StoredFile {
  std::string path;
  Key key;
  CompilerVersion compiler;
  std::uint64_t bytes;
  std::chrono::system_clock::time_point last_used;
};

struct Removed {
  std::size_t entries = 0;
  std::uint64_t bytes = 0;
};

/// Entries in a folder that any number of threads and processes share. It keeps no state in
/// memory and starts no thread. Its own files, and the only ones it ever touches, are:
///
///     FOLDER/kernels-v1/nvrtc-13.0/ab/ab01...ef.kernel   an entry, under its key
///     FOLDER/kernels-v1/lock                             a byte to lock for each key, and the
///                                                        running total of the entries' sizes
class DiskStore {
 public:
  static constexpr std::uint64_t default_max_bytes = std::uint64_t{2} << 30;

  struct Options {
    std::string folder;  ///< Made, with its parents, by the first `lock` or `store`.
    std::uint64_t max_bytes = default_max_bytes;
    /// The user named the folder. Only then may it belong to, or be shared with, other users.
    bool chosen = true;
  };

  /// Touches no file. A relative folder is fixed against the current one.
  explicit DiskStore(Options options);

  [[nodiscard]] const std::string& folder() const { return options_.folder; }
  [[nodiscard]] std::uint64_t max_bytes() const { return options_.max_bytes; }

  /// The sound entry from the newest compiler that `accept` (if given) takes, marked as used.
  /// It takes no lock, and whatever is wrong with the folder or the file is a miss.
  [[nodiscard]] std::optional<Entry> find(
      const Key& key, const std::function<bool(const Entry&)>& accept = {}) const;

  /// Waits until nobody else is compiling `key`: lock, `find` again, compile, `store`. It only
  /// saves double work, so where locking is impossible it returns a lock that is not held.
  [[nodiscard]] FileLock lock(const Key& key) const;

  /// Writes the entry atomically and evicts the least recently used ones past the cap. Throws an
  /// `io_failed` Error, with the path and the cause, if the folder is read-only, full or unsafe.
  void store(const Entry& entry) const;

  /// Every entry's file, least recently used first. Throws if the folder cannot be read.
  [[nodiscard]] std::vector<StoredFile> files() const;

  /// The file's entry, without marking it as used. Empty if it is damaged or misplaced.
  [[nodiscard]] static std::optional<Entry> read(const StoredFile& file);

  /// Removes the entries that `doomed` (if given) picks, what killed writers left behind, and
  /// then the least recently used entries until at most `keep_bytes` remain.
  Removed prune(std::uint64_t keep_bytes,
                const std::function<bool(const StoredFile&)>& doomed = {}) const;

 private:
  Options options_;
};

}  // namespace shapejit::cache
