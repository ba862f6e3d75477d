#pragma once

// Exclusive sums in one pass. A block moves its tile through shared memory, so that global memory
// is read and written in order while each thread sums `items` neighbours. `items` is odd, which
// spreads those over the banks. Position `count` is scanned too, and so receives the total.

#include "sort/tile_scan.cuh"

namespace shapejit::device {

template <class Config>
__global__ void __launch_bounds__(Config::threads) exclusive_scan(const ScanParams params) {
  using Output = typename Config::Output;
  using Sum = Unsigned<sizeof(Output)>;
  constexpr u32 tile_size = Config::threads * Config::items;
  __shared__ Sum staged[tile_size];

  const u32 count = resolve(params.count);
  if (blockIdx.x > count / tile_size) return;
  const Chain chain(params.chain);
  const u32 first = chain.tile() * tile_size;
  const auto* input = static_cast<const typename Config::Input*>(params.input) + first;
  auto* output = static_cast<Output*>(params.output) + first;

#pragma unroll
  for (u32 item = 0; item < Config::items; ++item) {
    const u32 index = item * Config::threads + threadIdx.x;
    staged[index] = index < count - first ? static_cast<Sum>(input[index]) : 0;
  }
  __syncthreads();

  Sum* const own = staged + threadIdx.x * Config::items;
  Sum sum = 0;
#pragma unroll
  for (u32 item = 0; item < Config::items; ++item) sum += own[item];
  sum = chain.scan<Config::threads>(sum).before;
#pragma unroll
  for (u32 item = 0; item < Config::items; ++item) {
    const Sum value = own[item];
    own[item] = sum;
    sum += value;
  }
  __syncthreads();

  // The chain carries 62 bits; their sign is extended.
  constexpr int spare_bits = sizeof(Sum) == 8 ? 2 : 0;
#pragma unroll
  for (u32 item = 0; item < Config::items; ++item) {
    const u32 index = item * Config::threads + threadIdx.x;
    if (index > count - first) break;
    output[index] = static_cast<Output>(staged[index] << spare_bits) >> spare_bits;
  }
}

}  // namespace shapejit::device
