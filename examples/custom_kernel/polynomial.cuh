#include <shapejit/device.cuh>

#include "horner.cuh"

// One thread for each element, which it replaces by the polynomial's value there.
template <class Config>
__global__ void polynomial(typename Config::Element* values, int count) {
  using shapejit::device::convert;
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  values[index] = convert<typename Config::Element>(horner<Config>(convert<float>(values[index])));
}
