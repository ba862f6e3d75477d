#pragma once

// Where a thread's tile lies, in global or in shared memory. The forward and backward tiles work
// through this, so that the `tile` and `staged` kernels share them.

#include "common/cascade.cuh"
#include "common/vector.cuh"
#include "pool/geometry.cuh"

namespace shapejit::device::pool {

inline constexpr int all_axes = 0b111;

/// The tiling of axis `Index` in a pass over the axes whose bits are set in `Axes`.
template <class Config, int Axes, int Index>
inline constexpr AxisTiling axis_tiling =
    (Axes >> Index & 1) != 0 ? Config::tiling[Index] : untiled_axis;

/// Where an output's window starts, from the tile's first.
template <AxisTiling W>
SHAPEJIT_DEVICE int start_of(int output) {
  return output * W.stride / W.per;
}

template <AxisTiling W>
SHAPEJIT_DEVICE int taps_of(int output) {
  if constexpr (W.per == 1) {
    return W.kernel;
  } else {
    return divide_up((output + 1) * W.stride, W.per) - start_of<W>(output);
  }
}

/// What one step along an axis adds to a tap's row-major number.
template <class Config, int Index>
inline constexpr int tap_weight =
    (Index < 2 ? Config::tiling[2].kernel : 1) * (Index < 1 ? Config::tiling[1].kernel : 1);

/// The levels of a Cascade over one window. Each costs registers, even on a path that is not taken.
template <class Config>
inline constexpr int window_levels =
    tap_weight<Config, 0> * Config::tiling[0].kernel <= 64 ? 1 : most_cascade_levels;

/// A tile's sources or its destinations, indexed from the tile's corner.
template <class Offset, Placement Where>
struct TileView {
  Offset corner;
  Offset step[3];
  Offset lane_step;  ///< Used when lanes are not neighbours in memory.
  int first[3];      ///< The corner, counted from the first position that exists.
  int size[3];       ///< The positions that exist.
  int origin[3];     ///< The corner in the whole tensor.

  template <class Base>
  SHAPEJIT_DEVICE Base at(Base tensor, int depth, int height, int width) const {
    return tensor + corner + (depth * step[0] + height * step[1] + width * step[2]);
  }
};

template <class Config, int Axes, class Offset>
struct TileFrame {
  using T = typename Config::T;
  using M = typename Config::MarkType;
  using I = typename Config::Index;
  static constexpr int axes = Axes;
  static constexpr int lanes = Config::lanes;
  static constexpr AxisTiling depth_tiling = axis_tiling<Config, Axes, 0>;
  static constexpr AxisTiling height_tiling = axis_tiling<Config, Axes, 1>;
  static constexpr AxisTiling width_tiling = axis_tiling<Config, Axes, 2>;

  const Params& params;
  T* x;
  T* y;
  M* mark;
  T* dy;
  T* dx;
  void* carry_in;   ///< The sources, in any separated pass but the first.
  void* carry_out;  ///< The destinations, in any but the last.
  TileView<Offset, Config::source_placement> source;
  TileView<Offset, Config::destination_placement> destination;
  Place<I> planes;

  static constexpr Along way = Config::plane_lanes ? Along::outer : Along::inner;
  using Fusion = pool::Fusion<Config, lanes, way>;
  static constexpr bool scatters =
      Config::plane_lanes || Config::destination_placement == Placement::transposed;

  /// Whether a destination's own place is among the tile's sources, where the two have one shape.
  static constexpr bool holds_own_place =
      Axes == all_axes && depth_tiling.stride * height_tiling.stride * width_tiling.stride == 1 &&
      depth_tiling.pitch * height_tiling.pitch * width_tiling.pitch == 1;

  /// Reads one of the sources' tensors there.
  SHAPEJIT_DEVICE Vector<T, lanes> read_beside(const T* tensor, int depth, int height,
                                               int width) const {
    const auto lead = [&](int axis) { return destination.origin[axis] - source.origin[axis]; };
    return read(source, source.at(tensor, depth + lead(0), height + lead(1), width + lead(2)));
  }

  /// Places the tile's corners along one axis, from its number there.
  template <int Index>
  SHAPEJIT_DEVICE void locate(const Geometry& geometry, int tile) {
    constexpr AxisTiling along = axis_tiling<Config, Axes, Index>;
    const int phase = take(tile, along.pitch);
    const int origin = Config::backward ? along.origin : -int(geometry.axes[Index].before);
    source.origin[Index] = tile * (along.advance * along.pitch) + phase + origin;
    destination.origin[Index] = tile * (along.count * along.pitch) + phase;
  }

  template <int Index>
  SHAPEJIT_DEVICE bool has_source_along(int index) const {
    constexpr AxisTiling along = axis_tiling<Config, Axes, Index>;
    return (index >= along.safe_begin && index < along.safe_end) ||
           within(source.first[Index] + index * along.pitch, source.size[Index]);
  }

  template <int Index>
  SHAPEJIT_DEVICE bool has_destination_along(int index) const {
    constexpr AxisTiling along = axis_tiling<Config, Axes, Index>;
    return index < along.full ||
           destination.first[Index] + index * along.pitch < destination.size[Index];
  }

  SHAPEJIT_DEVICE bool has_source(int depth, int height, int width) const {
    return has_source_along<0>(depth) & has_source_along<1>(height) & has_source_along<2>(width);
  }

  SHAPEJIT_DEVICE bool has_destination(int depth, int height, int width) const {
    return has_destination_along<0>(depth) & has_destination_along<1>(height) &
           has_destination_along<2>(width);
  }

  /// The element of the whole tensor at an index of `side`.
  SHAPEJIT_DEVICE Place<I> place(const auto& side, int depth, int height, int width) const {
    return {
        planes.group,
        planes.outer,
        planes.inner,
        {side.origin[0] + depth * depth_tiling.pitch, side.origin[1] + height * height_tiling.pitch,
         side.origin[2] + width * width_tiling.pitch}};
  }

  static constexpr bool is_adaptive =
      Config::tiling[0].per * Config::tiling[1].per * Config::tiling[2].per > 1;

  template <int Index>
  static SHAPEJIT_DEVICE I taps_along(const auto& side, int index) {
    constexpr AxisTiling along = Config::tiling[Index];
    return taps_of<along>((Axes >> Index & 1) != 0 ? index : side.origin[Index] % along.per);
  }

  /// What an average divides the output at an index of `side` by; for adaptive windows, their size.
  /// Code that is left out here and not just folded away later is a good part of the compile time.
  SHAPEJIT_DEVICE Counts<I> counts(const Geometry& geometry, const auto& side, int depth,
                                   int height, int width) const {
    if constexpr (is_adaptive) {
      return {taps_along<0>(side, depth), taps_along<1>(side, height), taps_along<2>(side, width)};
    } else if constexpr (Config::options.count == Count::fixed) {
      return {};
    } else {
      return counts_of<I>({geometry, Config::options, place(side, depth, height, width)});
    }
  }

  /// Tiles number the taps of all windows as those of the largest. This gives the number in a
  /// window of `size` or, with `ToLargest`, goes the other way. No tap stays no tap.
  template <bool ToLargest>
  static SHAPEJIT_DEVICE I renumber(I tap, const Counts<I>& size) {
    constexpr int height = Config::tiling[1].kernel;
    constexpr int width = Config::tiling[2].kernel;
    if constexpr (ToLargest) {
      // A window has the largest size or one less.
      const auto over = [](I value, I divisor, int most) {
        return divisor == most ? quotient(value, most) : quotient(value, greater(most - 1, 1));
      };
      if (tap < 0) return tap;
      const I row = over(tap, size.axes[2], width);
      const I slice = Config::tiling[0].kernel > 1 ? over(row, size.axes[1], height) : 0;
      return tap + row * (width - size.axes[2]) + slice * (height - size.axes[1]) * width;
    } else {
      const I row = quotient(greater<I>(tap, 0), width);
      const I slice = Config::tiling[0].kernel > 1 ? quotient(row, height) : 0;
      return tap - row * (width - size.axes[2]) - slice * (height - size.axes[1]) * size.axes[2];
    }
  }

  static constexpr bool marks_positions = is_position(Config::options.format);

  static SHAPEJIT_DEVICE Place<I> in_lane(Place<I> place, int lane) {
    (Config::plane_lanes ? place.outer : place.inner) += lane;
    return place;
  }

  /// Visits each lane of each destination in a loop, with its place and its offset.
  template <class Visit>
  SHAPEJIT_DEVICE void for_each_destination(const Visit& visit) const {
#pragma unroll 1
    for (int next = 0; next < depth_tiling.count * height_tiling.count * width_tiling.count * lanes;
         ++next) {
      int depth = next;
      const int lane = take(depth, lanes);
      const int width = take(depth, width_tiling.count);
      const int height = take(depth, height_tiling.count);
      if (!has_destination(depth, height, width)) continue;
      visit(in_lane(place(destination, depth, height, width), lane),
            destination.at(Offset{}, depth, height, width) +
                lane * (scatters ? destination.lane_step : 1));
    }
  }

  /// Reads a tensor that the kernel does not write.
  template <class E, Placement Where>
  static SHAPEJIT_DEVICE Vector<E, lanes> read(const TileView<Offset, Where>& side, const E* from) {
    if constexpr (Config::plane_lanes || Where == Placement::transposed) {
      return Vector<E, lanes>::of([&](int lane) { return from[lane * side.lane_step]; });
    } else if constexpr (Where == Placement::shared) {
      return load<lanes>(from);
    } else {
      return load_input<Config, lanes>(from);
    }
  }

  /// The lanes of one destination, for a Sink.
  template <class E>
  struct Destination {
    decltype(destination) side;
    E* first;

    SHAPEJIT_DEVICE Vector<E, lanes> read() const {
      return scatters ? TileFrame::read(side, first) : load<lanes>(first);
    }
    SHAPEJIT_DEVICE void write(const Vector<E, lanes>& vector) const {
      if constexpr (scatters) {
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane) first[lane * side.lane_step] = vector.raw(lane);
      } else {
        store(first, vector);
      }
    }
  };

  template <class E>
  SHAPEJIT_DEVICE Destination<E> destination_in(E* tensor, int depth, int height, int width) const {
    return {destination, destination.at(tensor, depth, height, width)};
  }
};

/// The tiles along an axis of `extent` destinations.
SHAPEJIT_DEVICE int tiles_along(const AxisTiling& along, int extent) {
  return quotient_up(extent, along.count * along.pitch) * along.pitch;
}

}  // namespace shapejit::device::pool
