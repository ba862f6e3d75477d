// Preloaded, it makes every folder named "full-disk" behave as one with 100 bytes left per file.

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
extern "C" __attribute__((visibility("default"))) ssize_t write(int file, const void* bytes,
                                                                size_t count) {
  std::array<char, 32> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", file);
  if (::readlink(link.data(), path.data(), path.size() - 1) > 0 &&
      std::strstr(path.data(), "/full-disk/") != nullptr) {
    const off_t room = 100 - ::lseek(file, 0, SEEK_CUR);
    if (room <= 0) {
      errno = ENOSPC;
      return -1;
    }
    count = std::min(count, static_cast<size_t>(room));
  }
  return ::syscall(SYS_write, file, bytes, count);
}
