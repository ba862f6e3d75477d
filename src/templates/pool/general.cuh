#pragma once

// The general forward kernel: a thread per output, in the order of Geometry, with all geometry and
// options given at launch. It assumes only that pointers are aligned to their elements.

#include "pool/scan_window.cuh"

namespace shapejit::device::pool {

/// `Config::folds` lists the op's reducers.
template <class Config, int Index = 0>
SHAPEJIT_DEVICE void scan_with_fold(const Params& params, const Place<i64>& output) {
  using T = typename Config::T;
  constexpr auto fold = static_cast<Fold>(Config::folds[Index]);
  constexpr bool last = Index + 1 == sizeof(Config::folds) / sizeof(int);
  if (last || params.options.fold == fold) {
    const Reducer<fold, T, i64, sizeof(T) < 4 ? 8 : 16> reducer{params.options};
    scan_window<T>(params, params.geometry, reducer, output);
  } else if constexpr (!last) {
    scan_with_fold<Config, Index + 1>(params, output);
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::threads) general(const __grid_constant__ Params params) {
  const Geometry& geometry = params.geometry;
  for (i64 next = thread_number<i64>(Config::threads);; next += i64{gridDim.x} * Config::threads) {
    i64 number = next;
    Place<i64> output;
    output.inner = take(number, geometry.inner.count);
    if (!output.take_output(number, geometry, params)) return;
    scan_with_fold<Config>(params, output);
  }
}

}  // namespace shapejit::device::pool
