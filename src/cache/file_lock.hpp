#pragma once

#include "support/files.hpp"

#include <chrono>
#include <cstdint>

namespace shapejit::cache {

/// An exclusive lock on one byte of a file, against other threads and processes. The system
/// releases it when its process dies, so no lock file is ever stale or has to be removed.
class FileLock {
 public:
  FileLock() = default;
  /// Goes on without the lock if the file is not open, if its file system has no locks, or after
  /// `patience`: a holder that is stopped must not stop everyone.
  FileLock(Descriptor file, std::int64_t byte, std::chrono::milliseconds patience);
  FileLock(FileLock&&) noexcept = default;
  FileLock& operator=(FileLock&&) = delete;
  ~FileLock();

  [[nodiscard]] bool held() const { return held_; }
  [[nodiscard]] const Descriptor& file() const { return file_; }

 private:
  Descriptor file_;
  std::int64_t byte_ = 0;
  bool held_ = false;
};

}  // namespace shapejit::cache
