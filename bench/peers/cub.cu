// CUB's segmented reduce behind a C function. cub.py builds it with ELEMENT and REDUCE defined.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cub/device/device_segmented_reduce.cuh>

#include <cmath>
#include <type_traits>

namespace {

using Value = std::conditional_t<std::is_same_v<ELEMENT, double>, double, float>;

struct Sum {
  static constexpr Value identity = 0;
  __device__ Value operator()(Value a, Value b) const { return a + b; }
};

struct Max {
  static constexpr Value identity = -INFINITY;
  __device__ Value operator()(Value a, Value b) const { return fmax(a, b); }
};

struct Min {
  static constexpr Value identity = INFINITY;
  __device__ Value operator()(Value a, Value b) const { return fmin(a, b); }
};

}  // namespace

/// Gives an error's text, or null. With no workspace it only sets `bytes`.
extern "C" const char* segmented_reduce(void* workspace, std::size_t* bytes, const ELEMENT* x,
                                        ELEMENT* y, const int* offsets, int segments,
                                        cudaStream_t stream) {
  const cudaError_t error = cub::DeviceSegmentedReduce::Reduce(
      workspace, *bytes, x, y, segments, offsets, offsets + 1, REDUCE{}, REDUCE::identity, stream);
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
