#include "support/environment.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

namespace shapejit::test {

bool on_gpu() {
  const char* const device = std::getenv("SHAPEJIT_TEST_DEVICE");
  return device != nullptr && std::string_view(device) == "gpu";
}

int scaled(int count) {
  const char* const text = std::getenv("SHAPEJIT_TEST_EFFORT");
  const double usual = on_gpu() ? 4 : 1;
  return std::max(1, static_cast<int>(count * (text != nullptr ? std::stod(text) : usual)));
}

std::uint64_t run_seed() {
  const char* const text = std::getenv("SHAPEJIT_TEST_SEED");
  return text != nullptr ? std::stoull(text) : 0;
}

}  // namespace shapejit::test
