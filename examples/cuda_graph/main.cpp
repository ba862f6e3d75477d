// Two layers captured once in a CUDA graph, and replayed on new inputs.

#include "device_vector.hpp"

#include <shapejit/shapejit.hpp>

int main() try {
  DeviceVector<float> x(8);
  const DeviceVector<float> peaks(4);
  const DeviceVector<float> mean(1);

  // Planning may compile, so it comes first. A launch needs no warm-up.
  const shapejit::Engine engine;
  const shapejit::MaxPool first{.shape = {1, 1, 8}, .kernel = 2};
  const auto pool = engine.plan(first);
  const auto head = engine.plan(shapejit::AvgPool{.shape = output_shape(first), .output_size = 1});

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  pool.launch({.x = x.data(), .y = peaks.data()}, stream);
  head.launch({.x = peaks.data(), .y = mean.data()}, stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&replay, graph, 0));

  for (const float last : {8.0F, 48.0F}) {
    x.upload({1, 2, 3, 4, 5, 6, 7, last});
    check(cudaGraphLaunch(replay, stream));
    check(cudaStreamSynchronize(stream));
    print("mean", mean);  // 5, then 15
  }

  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
