#pragma once

// Register tiles straight from and to global memory, forward or backward. A thread holds `lanes`
// neighbouring channels of a small tile of destinations. Threads run along `chunk` such vectors,
// then over the tiles of a plane, so that neighbours share their borders in the L1. With one lane
// it takes any strides that are not negative.

#include "pool/backward_tile.cuh"
#include "pool/forward_tile.cuh"

namespace shapejit::device::pool {

template <class Config, int Index, class Frame, class I>
SHAPEJIT_DEVICE void take_tile(Frame& frame, const Geometry& geometry, I& number) {
  constexpr AxisTiling along = Config::tiling[Index];
  constexpr bool backward = Config::backward;
  const Axis& axis = geometry.axes[Index];
  frame.source.size[Index] = backward ? axis.output : axis.input;
  frame.destination.size[Index] = backward ? axis.input : axis.output;
  frame.template locate<Index>(geometry,
                               take(number, tiles_along(along, frame.destination.size[Index])));
  frame.source.first[Index] = frame.source.origin[Index];
  frame.destination.first[Index] = frame.destination.origin[Index];
  frame.source.step[Index] = I(backward ? axis.y_stride : axis.x_stride) * along.pitch;
  frame.destination.step[Index] = I(backward ? axis.x_stride : axis.y_stride) * along.pitch;
}

template <class Config, class I>
SHAPEJIT_DEVICE void run_tile(const Params& params, const Geometry& geometry, I number, auto sums) {
  using T = typename Config::T;
  using Tile = Conditional<Config::backward, BackwardTile<Config>, ForwardTile<Config>>;
  using Frame = TileFrame<Config, all_axes, I>;

  Frame frame{params,
              static_cast<T*>(params.x),
              static_cast<T*>(params.y),
              static_cast<typename Config::MarkType*>(params.mark),
              static_cast<T*>(params.dy),
              static_cast<T*>(params.dx)};
  const I vector = take(number, Config::chunk);
  take_tile<Config, 2>(frame, geometry, number);
  take_tile<Config, 1>(frame, geometry, number);
  take_tile<Config, 0>(frame, geometry, number);
  const I chunk = take(number, geometry.inner.count / (Config::chunk * Config::lanes));
  frame.planes.inner = (chunk * Config::chunk + vector) * Config::lanes;
  if (!frame.planes.take_planes(number, geometry, params)) return;

  const Place<I> source = frame.place(frame.source, 0, 0, 0);
  const Place<I> destination = frame.place(frame.destination, 0, 0, 0);
  frame.source.corner = Config::backward ? source.y_offset(geometry) : source.x_offset(geometry);
  frame.destination.corner =
      Config::backward ? destination.x_offset(geometry) : destination.y_offset(geometry);

  [[maybe_unused]] const bool inexact = Tile::template run<true, true>(frame, geometry, sums);
  if constexpr (Tile::may_need_exact_path) {
    if (!inexact) return;
    frame.for_each_destination([&](const Place<I>& output, I) {
      recompute_exactly<Config, window_levels<Config>>(params, geometry, output);
    });
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::threads) tile(const __grid_constant__ Params params) {
  wait_for_inputs<Config>();
  using I = typename Config::Index;
  const Geometry& geometry = geometry_of<Config>(params);
  if constexpr (SumsPlanes<Config>) {
    const I tiles = I(tiles_along(Config::tiling[0], geometry.axes[0].input)) *
                    tiles_along(Config::tiling[1], geometry.axes[1].input) *
                    tiles_along(Config::tiling[2], geometry.axes[2].input);
    const I vectors = geometry.inner.count / Config::lanes;
    PlaneSums<Config, Config::lanes, Along::inner>::over_tensor(
        params, geometry, tiles, false, [&](I outer, I vector, I item, auto& sums) {
          run_tile<Config>(params, geometry, (outer * tiles + item) * vectors + vector, &sums);
        });
  } else {
    run_tile<Config>(params, geometry, thread_number<I>(Config::threads), nullptr);
  }
}

}  // namespace shapejit::device::pool
