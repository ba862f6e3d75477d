// The entry point of every test program that does not define its own.

#include "support/environment.hpp"
#include "support/paths.hpp"
#include "support/temp_folder.hpp"

#include <gmock/gmock.h>
#include <sys/personality.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace shapejit::test {
namespace {

/// "started" once the loader's variables are set, and "ready" in the children of a test.
constexpr const char* stage_variable = "SHAPEJIT_TEST_STAGE";

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

void prepend(const char* name, const std::string& value) {
  const std::string rest = variable(name);
  set(name, rest.empty() ? value : value + ":" + rest);
}

/// Asking the driver itself would initialize it, and tests of `fork` need it untouched.
bool machine_has_gpu() {
  return access("/dev/nvidiactl", R_OK) == 0 || access("/dev/dxg", R_OK) == 0;
}

/// The loader reads its variables only at start, so the program starts again. ASan is preloaded
/// and not linked, which lets the same binary run on a GPU with no sanitizer.
[[noreturn]] void restart_on_stand_ins(char** argv) {
  prepend("LD_LIBRARY_PATH", stand_in_folder());
  set("SHAPEJIT_NVRTC", stand_in_folder() + "/libnvrtc.so");
  if (const std::string runtimes = sanitizer_runtimes(); !runtimes.empty()) {
    prepend("LD_PRELOAD", runtimes);
    prepend("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0");
    prepend("UBSAN_OPTIONS", "print_stacktrace=1");
  }
  // The sanitizers of g++ 12 crash at random under the wider address randomization of Linux 6.6.
  personality(ADDR_NO_RANDOMIZE);
  set(stage_variable, "started");
  execv(program_path().c_str(), argv);
  std::perror("cannot restart on the stand-in driver");
  std::exit(1);
}

/// Keeps the user's settings out of the tests, and host kernels out of the user's cache.
void isolate(const TempFolder& scratch) {
  for (const char* name :
       {"SHAPEJIT_CACHE_MAX_SIZE", "SHAPEJIT_BUNDLES", "SHAPEJIT_ON_MISS", "SHAPEJIT_RECORD",
        "SHAPEJIT_TUNING", "SHAPEJIT_LOG", "SHAPEJIT_LINE_INFO", "SHAPEJIT_MAX_VARIANTS"}) {
    unsetenv(name);
  }
  for (const char* name :
       {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}) {
    set(name, scratch / name);
  }
  if (!on_gpu() || variable("SHAPEJIT_CACHE_DIR").empty()) {
    set("SHAPEJIT_CACHE_DIR", scratch / "cache");
  }
  set(stage_variable, "ready");
}

int run_tests(int argc, char** argv) {
  if (variable("SHAPEJIT_TEST_DEVICE").empty()) {
    set("SHAPEJIT_TEST_DEVICE", machine_has_gpu() ? "gpu" : "host");
  }
  const std::string stage = variable(stage_variable);
  if (stage.empty() && !on_gpu()) restart_on_stand_ins(argv);

  testing::InitGoogleMock(&argc, argv);
  if (stage == "ready") return RUN_ALL_TESTS();
  const TempFolder scratch;
  isolate(scratch);
  return RUN_ALL_TESTS();
}

}  // namespace
}  // namespace shapejit::test

[[gnu::weak]] int main(int argc, char** argv) { return shapejit::test::run_tests(argc, argv); }
