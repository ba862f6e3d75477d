#include "support/paths.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

namespace shapejit::test {
namespace {

std::string parent(const std::string& path) { return path.substr(0, path.rfind('/')); }

}  // namespace

std::string program_path() {
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "";
}

std::string command_path() { return parent(program_path()) + "/shapejit"; }

std::string source_path(const std::string& relative) {
  const char* const moved = std::getenv("SHAPEJIT_TEST_SOURCE_DIR");
  return std::string(moved != nullptr ? moved : SHAPEJIT_SOURCE_DIR) + "/" + relative;
}

std::string real_nvrtc_path() {
  return access(SHAPEJIT_REAL_NVRTC, R_OK) == 0 ? SHAPEJIT_REAL_NVRTC : "libnvrtc.so.13";
}

std::string stand_in_folder() { return parent(parent(program_path())) + "/lib/host"; }

std::string sanitizer_runtimes() {
  // A sanitizer build of the tests brings a runtime of its own, and two cannot share a process.
  const bool taken = dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr ||
                     dlsym(RTLD_DEFAULT, "__asan_init") != nullptr;
  return taken ? "" : SHAPEJIT_SANITIZER_RUNTIMES;
}

}  // namespace shapejit::test
