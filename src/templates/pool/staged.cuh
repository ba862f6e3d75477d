#pragma once

// Register tiles through shared memory, forward or backward. A block copies a box of sources in
// flat (whole planes where they fit, else a band of rows), its threads take the box's tiles in
// memory order, and it copies the destinations out flat. With `separate`, each axis is a pass of
// its own and the results between passes stay in shared memory. A side that is placed in global
// memory is not copied, which suits a few channels of many. The inner plane axis's stride is 1,
// except on a transposed side.

#include "pool/backward_tile.cuh"
#include "pool/box.cuh"
#include "pool/forward_tile.cuh"

namespace shapejit::device::pool {

template <class Config>
struct StagedBlock {
  using T = typename Config::T;
  using M = typename Config::MarkType;
  using I = typename Config::Index;
  using enum Placement;
  static constexpr Placement of_source = Config::source_placement;
  static constexpr Placement of_destination = Config::destination_placement;
  using Offset = Conditional<of_source == global || of_destination == global, I, int>;
  using Tile = Conditional<Config::backward, BackwardTile<Config>, ForwardTile<Config>>;
  static_assert(sizeof(typename Tile::Carry) <= Config::carry_bytes);
  static constexpr bool backward = Config::backward;
  using Part = Box<I, Config::staging.source.runs == 1 && Config::staging.destination.runs == 1>;
  static constexpr int outer_lanes = Config::plane_lanes ? Config::lanes : 1;
  static constexpr int inner_lanes = Config::plane_lanes ? 1 : Config::lanes;

  const Params& params;
  const Geometry& geometry;
  const Staging& staging;
  Part source;
  Part destination;
  Place<I> planes;
  int first_tile[3];
  T* x;
  T* y;
  M* mark;
  T* dy;
  T* dx;

  /// A side whose first and last axes are the outer and the inner planes.
  SHAPEJIT_DEVICE const Part& upright() const {
    return of_source == transposed ? destination : source;
  }

  template <int Index>
  SHAPEJIT_DEVICE void take_axis(I& number) {
    constexpr AxisTiling along = Config::tiling[Index];
    const Axis& axis = geometry.axes[Index];
    const int sources = backward ? axis.output : axis.input;
    const int destinations = backward ? axis.input : axis.output;
    const int tiles = staging.tiles[Index];
    const int blocks = quotient_up(tiles_along(along, destinations), tiles);
    const int first = first_tile[Index] = take(number, blocks) * tiles;

    const int begin = first * along.advance + (backward ? along.origin : -int(axis.before));
    const int end = begin + (tiles - along.pitch) * along.advance + along.span * along.pitch;
    source.begin[Index] = blocks == 1 ? 0 : greater(begin, 0);
    source.size[Index + 1] =
        blocks == 1 ? sources : greater(lesser(end, sources) - source.begin[Index], 0);
    source.stride[Index + 1] = backward ? axis.y_stride : axis.x_stride;
    destination.begin[Index] = first * along.count;
    destination.size[Index + 1] = lesser(tiles * along.count, destinations - first * along.count);
    destination.stride[Index + 1] = backward ? axis.x_stride : axis.y_stride;
  }

  template <Placement Where>
  SHAPEJIT_DEVICE void finish_box(Part& box, I outers, bool is_x) const {
    const Region& region = box.region;
    const Place<I> corner{
        planes.group, planes.outer, planes.inner, {box.begin[0], box.begin[1], box.begin[2]}};
    const PlaneAxis& first = Where == transposed ? geometry.inner : geometry.outer;
    const int channels = upright().region.size[4];

    box.offset = is_x ? corner.x_offset(geometry) : corner.y_offset(geometry);
    box.stride[0] = is_x ? first.x_stride : first.y_stride;
    box.stride[4] = 1;
    box.size[Where == transposed ? 4 : 0] = Where == transposed || region.size[0] == outer_lanes
                                                ? outer_lanes
                                                : lesser<I>(region.size[0], outers - planes.outer);
    box.size[Where == transposed ? 0 : 4] =
        geometry.inner.count % channels == 0
            ? channels
            : lesser<I>(channels, I(geometry.inner.count) - planes.inner);
    box.length = box.size[4] * (region.run_axis < 4 ? box.size[3] : 1) *
                 (region.run_axis < 3 ? box.size[2] : 1) * (region.run_axis < 2 ? box.size[1] : 1) *
                 (region.run_axis < 1 ? box.size[0] : 1);
    if (box.size[1] == 0 || box.size[2] == 0) box.length = 0;
  }

  SHAPEJIT_DEVICE StagedBlock(const Params& given, const Geometry& shape, const Staging& layout)
      : params(given),
        geometry(shape),
        staging(layout),
        source{layout.source},
        destination{layout.destination} {
    I number = blockIdx.x;
    const int channels = upright().region.size[4];
    planes.inner = take(number, divide_up<i64>(geometry.inner.count, channels)) * channels;
    take_axis<2>(number);
    take_axis<1>(number);
    take_axis<0>(number);
    planes.take_planes(number, geometry, params, upright().region.size[0]);
    finish_box<of_source>(source, outer_count(geometry, params), !backward);
    finish_box<of_destination>(destination, outer_count(geometry, params), backward);

    const Part& x_box = backward ? destination : source;
    const Part& y_box = backward ? source : destination;
    constexpr Placement of_x = backward ? of_destination : of_source;
    constexpr Placement of_y = backward ? of_source : of_destination;
    x = box_in<T, of_x, Config::x_aligned>(x_box, params.x, staging.x);
    dx = box_in<T, of_x, Config::x_aligned>(x_box, params.dx, staging.dx);
    y = box_in<T, of_y, Config::y_aligned>(y_box, params.y, staging.y);
    dy = box_in<T, of_y, Config::y_aligned>(y_box, params.dy, staging.dy);
    mark = box_in<M, of_y, Config::mark_aligned>(y_box, params.mark, staging.mark);
  }

  /// Where passes find a tensor's box.
  template <class E, Placement Where, bool Aligned>
  static SHAPEJIT_DEVICE E* box_in(const Part& box, void* tensor, int buffer) {
    if constexpr (Where == global) {
      return reinterpret_cast<E*>(reinterpret_cast<u64>(tensor) + box.offset * sizeof(E));
    } else {
      return box.template place_in<E, Aligned>(shared_memory() + buffer, tensor);
    }
  }

  /// The pitches of the carries once the axes in `done` are reduced. Rows get an odd length, which
  /// spreads a column over the banks.
  SHAPEJIT_DEVICE void carry_pitches(int done, int (&pitch)[5]) const {
    const auto size = [&](int axis) {
      return ((done >> axis & 1) != 0 ? staging.destination : staging.source).size[axis + 1];
    };
    pitch[4] = 1;
    pitch[3] = upright().region.size[4] / inner_lanes;
    pitch[2] = pitch[3] * (size(2) | 1);
    pitch[1] = pitch[2] * size(1);
    pitch[0] = pitch[1] * size(0);
  }

  template <int Index, int Axes, int Done>
  SHAPEJIT_DEVICE int items_along() const {
    if constexpr ((Axes >> Index & 1) != 0) return staging.tiles[Index];
    return ((Done >> Index & 1) != 0 ? staging.destination : staging.source).size[Index + 1];
  }

  /// Places a tile along one axis. False if it lies outside the box.
  template <int Index, int Axes, int Done, class Frame>
  SHAPEJIT_DEVICE bool take_tile(Frame& frame, int& number) const {
    if constexpr ((Axes >> Index & 1) != 0) {
      frame.template locate<Index>(geometry,
                                   first_tile[Index] + take(number, staging.tiles[Index]));
      frame.source.first[Index] = frame.source.origin[Index] - source.begin[Index];
      frame.source.size[Index] = source.size[Index + 1];
      frame.destination.first[Index] = frame.destination.origin[Index] - destination.begin[Index];
      frame.destination.size[Index] = destination.size[Index + 1];
      return frame.destination.first[Index] < frame.destination.size[Index];
    } else {
      const Part& box = (Done >> Index & 1) != 0 ? destination : source;
      const int index = take(number, box.region.size[Index + 1]);
      frame.source.first[Index] = frame.destination.first[Index] = index;
      frame.source.origin[Index] = frame.destination.origin[Index] = box.begin[Index] + index;
      return index < box.size[Index + 1];
    }
  }

  /// `carried` gives the pitches of carries, which hold a whole vector of lanes per entry. They
  /// apply unless `InTensor`.
  template <int Axes, bool InTensor, Placement Where>
  static SHAPEJIT_DEVICE void address(TileView<Offset, Where>& side, const Part& box,
                                      const int* carried, int outer, int inner) {
    const auto pitch = [&](int axis) -> Offset {
      if (!InTensor) return carried[axis];
      return Where == global ? box.stride[axis] : box.region.pitch[axis];
    };
    side.corner = outer * pitch(0) * (InTensor ? outer_lanes : 1) + side.first[0] * pitch(1) +
                  side.first[1] * pitch(2) + side.first[2] * pitch(3) +
                  inner * (InTensor ? inner_lanes * pitch(Where == transposed ? 0 : 4) : 1);
    side.step[0] = pitch(1) * axis_tiling<Config, Axes, 0>.pitch;
    side.step[1] = pitch(2) * axis_tiling<Config, Axes, 1>.pitch;
    side.step[2] = pitch(3) * axis_tiling<Config, Axes, 2>.pitch;
    side.lane_step = pitch(0);
  }

  /// Reduces the axes in `Axes`, after `Pass` earlier passes have reduced those in `Done`.
  template <int Axes, int Done, int Pass>
  SHAPEJIT_DEVICE bool run_pass() const {
    constexpr bool first = Done == 0;
    constexpr bool last = (Axes | Done) == Config::window_axes || Axes == all_axes;
    int carried_in[5];
    int carried_out[5];
    if constexpr (!first) carry_pitches(Done, carried_in);
    if constexpr (!last) carry_pitches(Done | Axes, carried_out);
    const int vectors = upright().region.size[4] / inner_lanes;
    const int outers = upright().region.size[0] / outer_lanes;
    const int tiles =
        items_along<0, Axes, Done>() * items_along<1, Axes, Done>() * items_along<2, Axes, Done>();

    bool inexact = false;
    const auto run_item = [&](int outer, auto sums) {
      TileFrame<Config, Axes, Offset> frame{params,
                                            x,
                                            y,
                                            mark,
                                            dy,
                                            dx,
                                            shared_memory() + staging.carries[(Pass + 1) % 2],
                                            shared_memory() + staging.carries[Pass % 2]};
      const int inner = take(outer, vectors);
      bool exists = take_tile<2, Axes, Done>(frame, outer);
      exists &= take_tile<1, Axes, Done>(frame, outer);
      exists &= take_tile<0, Axes, Done>(frame, outer);
      if (!exists || !holds(outer, inner)) return;
      frame.planes = {planes.group, planes.outer + outer * outer_lanes,
                      planes.inner + inner * inner_lanes};
      address<Axes, first>(frame.source, source, carried_in, outer, inner);
      address<Axes, last>(frame.destination, destination, carried_out, outer, inner);
      inexact |= Tile::template run<first, last>(frame, geometry, sums);
    };
    if constexpr (last && SumsPlanes<Config>) {
      sum_planes(outers, tiles, vectors, run_item);
    } else {
#pragma unroll 1
      for (int next = threadIdx.x; next < outers * tiles * vectors; next += Config::threads) {
        run_item(next, nullptr);
      }
    }
    return inexact;
  }

  SHAPEJIT_DEVICE bool holds(int outer, int vector) const {
    return outer * outer_lanes < upright().size[0] && vector * inner_lanes < upright().size[4];
  }

  /// Each box of a plane has the same number of its slots.
  SHAPEJIT_DEVICE void sum_planes(int outers, int tiles, int vectors, const auto& run_item) const {
    using Own = PlaneSums<Config, Config::lanes, Config::plane_lanes ? Along::outer : Along::inner>;
    const int slots = params.fusion.slots_per_box;
    const I box = I(blockIdx.x) / I(divide_up<i64>(geometry.inner.count, staging.source.size[4]));
    const I first_slot = box % (I(params.fusion.before_slots) / slots) * slots;
#pragma unroll 1
    for (int next = threadIdx.x; Own(next & -32, vectors, tiles, slots).outer < outers;
         next += Config::threads) {
      const Own own(next, vectors, tiles, slots);
      const I outer =
          planes.group * I(geometry.outer.count) + planes.outer + own.outer * outer_lanes;
      own.run(params, own.outer < outers && holds(own.outer, own.vector),
              outer * I(geometry.inner.count) + planes.inner + own.vector * inner_lanes, first_slot,
              [&](int item, auto& sums) {
                run_item((own.outer * tiles + item) * vectors + own.vector, &sums);
              });
    }
  }

  /// Runs a pass for each axis that has a window, from the `Step`-th on.
  template <int Step = 0, int Done = 0, int Pass = 0>
  SHAPEJIT_DEVICE bool run_separated() const {
    constexpr int axes = 1 << Tile::axis_of_pass(Step);
    if constexpr ((Config::window_axes & axes) == 0) {
      return run_separated<Step + 1, Done, Pass>();
    } else if constexpr ((Done | axes) == Config::window_axes) {
      return run_pass<axes, Done, Pass>();
    } else {
      run_pass<axes, Done, Pass>();
      __syncthreads();
      return run_separated<Step + 1, Done | axes, Pass + 1>();
    }
  }

  SHAPEJIT_DEVICE I last_offset(bool of_x) const {
    const auto last = [&](int axis) {
      return I(of_x ? geometry.axes[axis].input : geometry.axes[axis].output) - 1;
    };
    const Place<I> place{geometry.group.count == 1 ? 0 : I(params.geometry.group.count) - 1,
                         I(outer_count(geometry, params)) - 1,
                         I(geometry.inner.count) - 1,
                         {last(0), last(1), last(2)}};
    return of_x ? place.x_offset(geometry) : place.y_offset(geometry);
  }

  template <bool OfX, bool Aligned, class E>
  SHAPEJIT_DEVICE void fetch(void* tensor, E* buffer) const {
    const Part& box = OfX == backward ? destination : source;
    constexpr Placement where = OfX == backward ? of_destination : of_source;
    if constexpr (where != global && !Aligned && Config::starts_aligned) {
      box.template copy_whole_chunks<Config::threads>(static_cast<const E*>(tensor), buffer,
                                                      last_offset(OfX));
    } else if constexpr (where != global) {
      box.template copy<Config::threads, Aligned, true>(tensor, buffer);
    }
  }

  SHAPEJIT_DEVICE void copy_in() const {
    constexpr const Options& options = Config::options;
    if constexpr (!backward) {
      fetch<true, Config::x_aligned>(params.x, x);
    } else {
      fetch<false, Config::y_aligned>(params.dy, dy);
      if constexpr (reads_y(options.rule)) fetch<false, Config::y_aligned>(params.y, y);
      if constexpr (reads_mark(options.rule)) {
        fetch<false, Config::mark_aligned>(params.mark, mark);
      }
      if constexpr (needs_x(options)) {
        fetch<true, Config::x_aligned>(params.x, x);
      }
      if constexpr (options.accumulate) {
        fetch<true, Config::x_aligned>(params.dx, dx);
      }
    }
    wait_for_copies();
  }

  SHAPEJIT_DEVICE void copy_out() const {
    constexpr int threads = Config::threads;
    if constexpr (backward) {
      destination.template copy<threads, Config::x_aligned, false>(params.dx, dx);
    } else {
      if constexpr (Config::options.writes_y) {
        destination.template copy<threads, Config::y_aligned, false>(params.y, y);
      }
      if constexpr (Config::options.format != MarkFormat::none) {
        destination.template copy<threads, Config::mark_aligned, false>(params.mark, mark);
      }
    }
  }

  /// Computes the whole box again the plain way, in place of `copy_out`.
  SHAPEJIT_DEVICE void recompute_exactly() const {
#pragma unroll 1
    for (int next = threadIdx.x;; next += Config::threads) {
      int outer = next;
      Place<I> output = planes;
      output.inner += take(outer, upright().size[4]);
      output.at[2] = destination.begin[2] + take(outer, destination.size[3]);
      output.at[1] = destination.begin[1] + take(outer, destination.size[2]);
      output.at[0] = destination.begin[0] + take(outer, destination.size[1]);
      if (outer >= upright().size[0]) return;
      output.outer += outer;
      pool::recompute_exactly<Config, window_levels<Config>>(params, geometry, output);
    }
  }
};

/// The constant layout, or under dynamic extents the launch's with its constant innermost part.
template <class Config>
SHAPEJIT_DEVICE decltype(auto) staging_of(const Params& params) {
  if constexpr (Config::dynamic) {
    Staging staging = params.staging;
    staging.source.size[4] = staging.destination.size[4] = Config::staging.source.size[4];
    staging.source.pitch[4] = staging.destination.pitch[4] = 1;
    staging.source.pitch[3] = Config::staging.source.pitch[3];
    staging.destination.pitch[3] = Config::staging.destination.pitch[3];
    return staging;
  } else {
    return (Config::staging);
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::threads) staged(const __grid_constant__ Params params) {
  wait_for_inputs<Config>();
  using Block = StagedBlock<Config>;
  const Geometry& geometry = geometry_of<Config>(params);
  const Staging& staging = staging_of<Config>(params);
  const Block block(params, geometry, staging);
  constexpr bool copies_out = Config::destination_placement != Placement::global;
  if constexpr (Config::source_placement != Placement::global || (copies_out && Config::backward)) {
    block.copy_in();
    __syncthreads();
  }
  [[maybe_unused]] bool inexact;
  if constexpr (Config::separate) {
    inexact = block.run_separated();
  } else {
    inexact = block.template run_pass<all_axes, 0, 0>();
  }
  if constexpr (Block::Tile::may_need_exact_path) {
    if (__syncthreads_or(inexact)) return block.recompute_exactly();
  } else if constexpr (copies_out) {
    __syncthreads();
  }
  if constexpr (copies_out) block.copy_out();
}

}  // namespace shapejit::device::pool
