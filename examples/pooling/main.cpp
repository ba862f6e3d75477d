// A pooling layer, forward and backward, on the CUDA runtime's memory and streams.

#include "device_vector.hpp"

#include <shapejit/shapejit.hpp>

#include <cstdint>

int main() try {
  const DeviceVector<float> x{1, 2, 6, 5, 3, 4, 8, 7};
  const DeviceVector<float> dy{10, 20};
  const DeviceVector<float> y(2);
  const DeviceVector<float> dx(8);
  const DeviceVector<std::uint8_t> argmax(2);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  const shapejit::Engine engine;
  const shapejit::MaxPool layer{
      .shape = {1, 1, 2, 4}, .kernel = 2, .argmax = shapejit::Argmax::window};
  const auto forward = engine.plan(layer);  // Compiles, or finds the kernel in the cache.
  forward.launch({.x = x.data(), .y = y.data(), .argmax = argmax.data()}, stream);

  const shapejit::Backward gradient{layer};
  const DeviceVector<std::byte> scratch(shapejit::workspace_bytes(gradient));
  engine.plan(gradient).launch({.argmax = argmax.data(),
                                .dy = dy.data(),
                                .dx = dx.data(),
                                .workspace = {scratch.data(), scratch.size()}},
                               stream);

  check(cudaStreamSynchronize(stream));
  check(cudaStreamDestroy(stream));
  print("y", y);    // 4 8
  print("dx", dx);  // 0 0 0 0 0 10 20 0
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
