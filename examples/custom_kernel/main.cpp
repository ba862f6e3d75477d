// Runs a kernel template of your own. Usage: custom_kernel PATH/TO/polynomial.cuh

#include <shapejit/shapejit.hpp>

#include <cuda_runtime_api.h>

#include <cstdio>
#include <stdexcept>
#include <vector>

namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

void run(const char* path) {
  const shapejit::Engine engine;
  const auto plan = engine.plan(
      shapejit::Kernel{.source = shapejit::KernelTemplate::read(path),
                       .entry = "polynomial",
                       .constants = {{"Element", shapejit::DType::f32},
                                     {"coefficients", std::vector<std::int64_t>{2, -3, 1}}}});

  std::vector<float> values = {0, 1, 2, 3};
  const int count = static_cast<int>(values.size());
  const std::size_t bytes = values.size() * sizeof(float);
  void* device_values = nullptr;
  check(cudaMalloc(&device_values, bytes));
  check(cudaMemcpy(device_values, values.data(), bytes, cudaMemcpyHostToDevice));

  plan.launch({.grid = (count + 255) / 256, .block = 256, .parameters = {device_values, count}});

  check(cudaMemcpy(values.data(), device_values, bytes, cudaMemcpyDeviceToHost));
  check(cudaFree(device_values));
  for (const float value : values) std::printf("%g\n", value);  // 1, 0, 3, 10
}

}  // namespace

int main(int argc, char** argv) try {
  run(argc > 1 ? argv[1] : "polynomial.cuh");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
