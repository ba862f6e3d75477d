#pragma once

// Global, adaptive and very large windows, forward. A team of threads shares each window: a
// thread's number is [output][member of the team][vector within a chunk of channels], and a block
// holds whole teams. A vector holds `lanes` channels or, with `along_width`, that many aligned
// neighbours in a row, masked to the window. Each `in_warp` members merge by shuffles, and these
// parts of a team through shared memory. With `split`, the blocks along y share the windows too,
// and `plane_finish` merges their states in order.

#include "pool/scan_window.cuh"

namespace shapejit::device::pool {

template <class Config>
struct PlaneThread {
  using T = typename Config::T;
  using I = typename Config::Index;
  using R = ReducerOf<Config>;
  static constexpr int lanes = Config::lanes;
  static constexpr bool along_width = Config::along_width;
  static constexpr int results = along_width ? 1 : lanes;

  struct States {
    typename R::State lane[results];
  };

  /// One vector of the window.
  struct Unit {
    I offset;
    I tap;     ///< Of its first lane.
    I column;  ///< Of its first lane, from the row's first real tap.
    bool exists;
  };

  const Geometry& geometry;
  InputOf<Config, lanes, along_width ? Along::width : Along::inner> source;
  R reducer;
  Windows<I> window;
  I corner;  ///< The offset of the first real tap.
  // The room for units in any window; a smaller one leaves some out.
  I rows;
  I row_units;
  I units;

  static SHAPEJIT_DEVICE I most_real_taps(const Axis& axis) {
    return lesser<I>(axis.kernel, quotient_up<I>(axis.input, axis.dilation));
  }

  SHAPEJIT_DEVICE PlaneThread(const Params& params, const Geometry& shape, const Options& options,
                              Place<I> place)
      : geometry(shape),
        source(params, shape, place),
        reducer(make_reducer<R>(options)),
        window(shape, options, place) {
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      place.at[axis] = window[axis].start + window[axis].first * shape.axes[axis].dilation;
    }
    corner = place.x_offset(shape);
    rows = most_real_taps(shape.axes[1]);
    row_units = most_real_taps(shape.axes[2]);
    if (along_width)
      row_units = quotient_up<I>(row_units + (Config::masked ? lanes - 1 : 0), lanes);
    units = most_real_taps(shape.axes[0]) * rows * row_units;
  }

  SHAPEJIT_DEVICE States empty() const {
    States states;
#pragma unroll
    for (auto& state : states.lane) state = reducer.empty();
    return states;
  }

  SHAPEJIT_DEVICE States merge(States left, const States& right) const {
#pragma unroll
    for (int i = 0; i < results; ++i) left.lane[i] = reducer.merge(left.lane[i], right.lane[i]);
    return left;
  }

  SHAPEJIT_DEVICE Unit unit(I number) const {
    const auto step = [&](int axis) {
      return I(geometry.axes[axis].x_stride) * geometry.axes[axis].dilation;
    };
    const bool one_row = Config::one_row;
    I column = one_row ? number : take(number, row_units);
    const I height = one_row ? 0 : take(number, rows);
    const I depth = one_row ? 0 : lesser(number, window[0].real);
    const I row = corner + depth * step(0) + height * step(1);
    if (along_width) column = column * lanes - (Config::masked ? row & (lanes - 1) : 0);
    return {row + column * step(2),
            window.tap(window[0].first + depth, window[1].first + height, window[2].first + column),
            column,
            (depth < window[0].real) & (height < window[1].real) &
                (greater<I>(column, 0) < window[2].real)};
  }

  SHAPEJIT_DEVICE void append(States& states, const Unit& unit, const auto& loaded) const {
    const auto taps = magnitudes_if<Config::options.absolute>(source.decode(loaded));
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      auto& state = states.lane[along_width ? 0 : i];
      const auto next = reducer.add(state, taps[i], unit.tap + (along_width ? i : 0));
      if (unit.exists & (!Config::masked || within<I>(unit.column + i, window[2].real)))
        state = next;
    }
  }

  /// Reduces units `first`, `first + step` and so on. No vector is read from `limit` on: x ends
  /// within that one, and its few elements are read singly.
  SHAPEJIT_DEVICE States reduce(I first, I step, I limit) const {
    const auto both = [&](const States& left, const States& right) { return merge(left, right); };
    Cascade<States, R::rounds ? Config::levels : 1> cascade(empty());
    bool cut_short = false;
#pragma unroll 1
    for (I next = first; next < units; next += step * Config::unroll) {
      Unit batch[Config::unroll];
      decltype(source.template load<lanes>(I{})) taps[Config::unroll]{};
#pragma unroll
      for (int i = 0; i < Config::unroll; ++i) {
        batch[i] = unit(next + i * step);
        if (Config::masked && batch[i].exists && batch[i].offset >= limit) {
          batch[i].exists = false;
          cut_short = true;
        }
        if (batch[i].exists)
          taps[i] = source.template load<lanes, Config::read_once>(batch[i].offset);
      }
      States states = R::rounds ? empty() : cascade.levels[0];
#pragma unroll
      for (int i = 0; i < Config::unroll; ++i) append(states, batch[i], taps[i]);
      cascade.levels[0] = R::rounds ? merge(cascade.levels[0], states) : states;
      cascade.carry(empty(), both);
    }
    States states = cascade.total(both);
    if (Config::masked && cut_short) reduce_end(states.lane[0], first, step, limit);
    return states;
  }

  SHAPEJIT_DEVICE void reduce_end(typename R::State& state, I first, I step, I limit) const {
#pragma unroll 1
    for (I next = first; next < units; next += step) {
      const Unit last = unit(next);
      if (!last.exists || last.offset < limit) continue;
#pragma unroll 1
      for (int i = 0; i < lanes; ++i) {
        if (!within<I>(last.column + i, window[2].real)) continue;
        const auto value =
            magnitudes_if<Config::options.absolute>(source.decode(source.load(last.offset + i)))[0];
        state = reducer.merge(state, reducer.of(value, last.tap + i));
      }
    }
  }

  /// Leaves each part's total with its first member. Every thread of the block calls it.
  SHAPEJIT_DEVICE States merge_part(States states) const {
#pragma unroll
    for (int offset = Config::in_warp / 2; offset > 0; offset /= 2) {
      states = merge(states, shuffle(states, offset * Config::chunk));
    }
    return states;
  }
};

/// An output's row-major number in the order of Geometry.
template <class I>
SHAPEJIT_DEVICE I output_number(const Geometry& g, const Place<I>& place) {
  I number = place.group * I(g.outer.count) + place.outer;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) number = number * I(g.axes[axis].output) + place.at[axis];
  return number * I(g.inner.count) + place.inner;
}

template <class Config>
__global__ void __launch_bounds__(Config::threads) plane(const __grid_constant__ Params params) {
  using Thread = PlaneThread<Config>;
  using I = typename Config::Index;
  using State = typename Thread::R::State;
  constexpr const Options& options = Config::options;
  const Geometry& geometry = geometry_of<Config>(params);
  wait_for_inputs<Config>();
  if constexpr (Config::split) admit_next_kernel();

  constexpr int channels = Config::chunk * Thread::results;
  I number = thread_number<I>(Config::threads);
  const int vector = take(number, Config::chunk);
  const int member = take(number, Config::team);
  const I first = take(number, divide_up<i64>(geometry.inner.count, channels)) * channels;
  const I end = lesser<I>(first + channels, geometry.inner.count);
  Place<I> output;
  output.inner = first + vector * Thread::results;
  const bool has_window = output.take_output(number, geometry, params);
  const bool reads = has_window && output.inner < end;

  const Thread thread(params, geometry, options, reads ? output : Place<I>{});
  const I splits = Config::split ? gridDim.y : 1;
  const I split = Config::split ? blockIdx.y : 0;
  auto states = thread.empty();
  if (reads) {
    states = thread.reduce(split * Config::team + member, splits * Config::team,
                           I(params.x_span) & -Config::lanes);
  }
  states = thread.merge_part(states);

  const auto finish = [&](const State& state) {
    if (splits > 1) {
      static_cast<State*>(params.partials)[output_number(geometry, output) * splits + split] =
          state;
    } else {
      finish_output<Config>(params, geometry, thread.reducer, output, state);
    }
  };
  constexpr int parts = Config::team / Config::in_warp;
  if constexpr (parts == 1) {
    if (!reads || member != 0) return;
#pragma unroll
    for (const State& state : states.lane) {
      finish(state);
      ++output.inner;
    }
  } else {
    constexpr int width = Config::chunk * Config::team;
    __shared__ typename Thread::States totals[Config::threads / width][parts][Config::chunk];
    auto& own = totals[threadIdx.x / width];
    if (member % Config::in_warp == 0) own[member / Config::in_warp][vector] = states;
    __syncthreads();
#pragma unroll 1
    for (int channel = threadIdx.x % width; has_window && first + channel < end; channel += width) {
      const auto total = [&](int part) {
        return own[part][channel / Thread::results].lane[channel % Thread::results];
      };
      State state = total(0);
#pragma unroll 8
      for (int part = 1; part < parts; ++part) state = thread.reducer.merge(state, total(part));
      output.inner = first + channel;
      finish(state);
    }
  }
}

/// A team within a warp merges each output's partial states, at most 32 to a thread.
template <class Config>
__global__ void __launch_bounds__(Config::threads)
    plane_finish(const __grid_constant__ Params params) {
  using I = typename Config::Index;
  using R = ReducerOf<Config>;
  static_assert(sizeof(typename R::State) <= most_state_bytes);
  constexpr const Options& options = Config::options;
  const Geometry& geometry = geometry_of<Config>(params);
  const R reducer = make_reducer<R>(options);

  I number = thread_number<I>(Config::threads);
  const I lane = take(number, Config::team);
  const auto* const partials = static_cast<const typename R::State*>(params.partials);
  const I first = number * I(params.splits);
  Place<I> output;
  output.inner = take(number, geometry.inner.count);
  const bool exists = output.take_output(number, geometry, params);
  wait_for_previous_kernel();

  auto state = reducer.empty();
  for (I split = lane; exists && split < I(params.splits); split += Config::team) {
    state = reducer.merge(state, partials[first + split]);
  }
#pragma unroll
  for (int offset = Config::team / 2; offset > 0; offset /= 2) {
    state = reducer.merge(state, shuffle(state, offset));
  }
  if (!exists || lane != 0) return;
  finish_output<Config>(params, geometry, reducer, output, state);
}

}  // namespace shapejit::device::pool
