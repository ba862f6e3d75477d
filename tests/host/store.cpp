#include "host/store.hpp"

#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace shapejit::host {
int setting(const char* variable, int usual) {
  const char* const text = std::getenv(variable);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : usual;
}

std::string store_folder() {
  const char* const chosen = std::getenv("SHAPEJIT_HOST_CACHE");
  std::string path = chosen != nullptr ? chosen : "/tmp/shapejit-host-" + std::to_string(geteuid());
  mkdir(path.c_str(), 0700);
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid()) {
    throw std::runtime_error(path + " must be a folder of this user's: its files are run");
  }
  return path;
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  std::array<char, 33> text{};
  std::snprintf(text.data(), text.size(), "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return text.data();
}

std::optional<std::string> load(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

void save(const std::string& path, std::string_view bytes) {
  const std::string partial = path + "." + std::to_string(gettid());
  if (!(std::ofstream(partial, std::ios::binary) << bytes << std::flush) ||
      std::rename(partial.c_str(), path.c_str()) != 0) {
    throw std::runtime_error("cannot write " + path);
  }
}

}  // namespace shapejit::host
