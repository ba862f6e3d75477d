#pragma once

// Puts an array in the order that a sort found. A thread has `items` loads in flight.

#include "sort/tile_scan.cuh"
#include "sparse/rulebook_params.cuh"

namespace shapejit::device {

template <class Config>
__global__ void __launch_bounds__(Config::threads) permute(const PermuteParams params) {
  wait_for_previous_kernel();
  const u32 count = resolve(params.count);
  const u32 first = blockIdx.x * Config::threads * Config::items + threadIdx.x;
  u32 values[Config::items];
#pragma unroll
  for (u32 item = 0; item < Config::items; ++item) {
    const u32 index = first + item * Config::threads;
    if (index < count) values[item] = params.from[params.order[index]];
  }
#pragma unroll
  for (u32 item = 0; item < Config::items; ++item) {
    const u32 index = first + item * Config::threads;
    if (index < count) params.to[index] = values[item];
  }
}

}  // namespace shapejit::device
