#pragma once

// The general forward kernel: a thread per output, in the order of Geometry, with all geometry and
// options given at launch. It assumes only that pointers are aligned to their elements.

#include "pool/scan_window.cuh"

namespace shapejit::device::pool {

template <class Config, ReducerKind Kind>
SHAPEJIT_DEVICE void compute_as(const Params& params, const Place<i64>& output) {
  using T = typename Config::T;
  // Ignored NaNs never reach the reducer.
  using R = ReducerFor<Kind, ValueFor<Kind, T, sizeof(T) < 4 ? 8 : 16>, MaxOrder<T, false>, i64>;
  constexpr bool absolute = Config::norms && Kind != ReducerKind::norm;  // That one needs signs.
  compute_output<Config, absolute, R>(params, params.geometry, params.options, output);
}

/// A kernel holds only its own op's reducers.
template <class Config>
SHAPEJIT_DEVICE void compute(const Params& params, const Place<i64>& output) {
  using Kind = ReducerKind;
  const Kind kind = params.options.reducer;
  if constexpr (Config::norms) {
    if (is_smooth_norm(params.options.rule)) return compute_as<Config, Kind::norm>(params, output);
  }
  if constexpr (Config::norms || Config::averages) {
    if (kind == Kind::sum) return compute_as<Config, Kind::sum>(params, output);
  }
  if constexpr (!Config::averages) {
    if (kind != Kind::extreme_with_tie_count) {
      return compute_as<Config, Kind::arg_extreme>(params, output);
    }
    compute_as<Config, Kind::extreme_with_tie_count>(params, output);
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::threads) general(const __grid_constant__ Params params) {
  wait_for_inputs<Config>();
  const Geometry& geometry = params.geometry;
  for (i64 next = thread_number<i64>(Config::threads);; next += i64{gridDim.x} * Config::threads) {
    i64 number = next;
    Place<i64> output;
    output.inner = take(number, geometry.inner.count);
    if (!output.take_output(number, geometry, params)) return;
    compute<Config>(params, output);
  }
}

}  // namespace shapejit::device::pool
