#include "cache/file_lock.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <thread>

namespace shapejit::cache {
namespace {

// These locks belong to the open file and not to the process, so they also hold between threads.
bool set_lock(const Descriptor& file, std::int64_t byte, short type) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = byte;
  range.l_len = 1;
  return ::fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

}  // namespace

FileLock::FileLock(Descriptor file, std::int64_t byte, std::chrono::milliseconds patience)
    : file_(std::move(file)), byte_(byte) {
  // The system's own wait has no time limit, short of a signal, which a library cannot claim.
  constexpr std::chrono::microseconds longest_pause{10'000};
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (std::chrono::microseconds pause{50}; file_; pause = std::min(2 * pause, longest_pause)) {
    held_ = set_lock(file_, byte_, F_WRLCK);
    const bool taken = !held_ && (errno == EAGAIN || errno == EACCES || errno == EINTR);
    if (!taken || std::chrono::steady_clock::now() >= deadline) return;
    std::this_thread::sleep_for(pause);
  }
}

FileLock::~FileLock() {
  // Closing is not enough: a child that was forked meanwhile keeps the file open.
  if (held_ && file_) set_lock(file_, byte_, F_UNLCK);
}

}  // namespace shapejit::cache
