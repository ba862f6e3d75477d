// A deployment that never compiles, and so needs no NVRTC. Build its bundle on any machine:
//
//     shapejit precompile examples/bundle/manifest.json --target sm_90 -o kernels.bundle
//     example_bundle kernels.bundle

#include "device_vector.hpp"

#include <shapejit/shapejit.hpp>

int main(int argc, char** argv) try {
  const std::string path = argc > 1 ? argv[1] : "kernels.bundle";
  const shapejit::Engine engine(
      {.cache_dir = "off", .bundles = std::vector{path}, .on_miss = shapejit::OnMiss::fail});
  const auto plan = engine.plan(
      shapejit::AvgPool{.shape = {64, 1, 4}, .kernel = 2, .dynamic = shapejit::Dynamic::batch});

  const DeviceVector<float> x{1, 3, 5, 7, 2, 4, 6, 8};
  const DeviceVector<float> y(4);
  plan.launch({.x = x.data(), .y = y.data(), .shape = {2, 1, 4}});

  print("y", y);                                                    // 2 6 3 7
  std::cout << "compiles: " << engine.counters().compiles << "\n";  // 0
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
