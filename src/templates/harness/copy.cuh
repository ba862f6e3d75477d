#pragma once

// The plain copy that sets the roof. Each thread moves 16 bytes.

#include "common/vector.cuh"
#include "harness/params.cuh"

namespace shapejit::device {

template <class Config>
__global__ void __launch_bounds__(Config::threads) plain_copy(const CopyParams params) {
  const i64 piece = i64{blockIdx.x} * Config::threads + threadIdx.x;
  if (piece < params.pieces)
    store(params.to + 4 * piece, load_constant<4>(params.from + 4 * piece));
}

}  // namespace shapejit::device
