#pragma once

#include "common/cascade.cuh"
#include "pool/reducers.cuh"

namespace shapejit::device::pool {

/// Computes and stores one output the plain way: one real tap after another, from global memory.
template <class T, class R, class I>
SHAPEJIT_DEVICE void scan_window(const Params& params, const Geometry& geometry, const R& reducer,
                                 const Place<I>& output) {
  using State = typename R::State;
  const Windows<I> window(geometry, reducer.options, output);
  const auto merge = [&](const State& left, const State& right) {
    return reducer.append(left, right);
  };
  Cascade<State, R::rounds ? most_cascade_levels : 1> cascade(reducer.identity());

  const bool empty = window[1].real == 0 || window[2].real == 0;
  Place<I> input = output;
#pragma unroll 1
  for (I depth = window[0].first; !empty && depth < window[0].first + window[0].real; ++depth) {
    input.at[0] = window[0].start + depth * geometry.axes[0].dilation;
#pragma unroll 1
    for (I height = window[1].first; height < window[1].first + window[1].real; ++height) {
      input.at[1] = window[1].start + height * geometry.axes[1].dilation;
#pragma unroll 1
      for (I width = window[2].first; width < window[2].first + window[2].real; ++width) {
        input.at[2] = window[2].start + width * geometry.axes[2].dilation;
        const T value = static_cast<const T*>(params.x)[input.x_offset(geometry)];
        cascade.levels[0] =
            merge(cascade.levels[0],
                  reducer.lift(convert<Compute<T>>(value), window.tap(depth, height, width)));
        cascade.carry(reducer.identity(), merge);
      }
    }
  }
  store_output<T>(params, geometry, reducer, output, cascade.total(merge));
}

}  // namespace shapejit::device::pool
