#pragma once

// Long windows that overlap, one axis in each launch, at a cost that hardly grows with the window.
// A block holds a stretch of some `lines` in shared memory, and each line has `groups` threads.
// With `across`, neighbouring threads take neighbouring lines. A thread gives `run` results, each
// from three parts: the rest of its own run, the whole runs that follow, and the start of a later
// one. A stride only leaves gaps among the results or, going backward, among the sources. Of two
// axes, the `first` leaves its states in the workspace for the `last`.

#include "pool/gradient.cuh"
#include "pool/scan_window.cuh"

namespace shapejit::device::pool {

template <class Config>
struct LineThread {
  using T = typename Config::T;
  using I = typename Config::Index;
  using C = Compute<T>;
  static constexpr bool backward = Config::backward;
  static constexpr int kernel = Config::geometry.axes[Config::axis].kernel;
  static constexpr int stride = Config::geometry.axes[Config::axis].stride;
  static constexpr int groups = Config::groups;
  static constexpr int stretch = groups * Config::run;
  static constexpr int span = stretch + kernel - 1;

  const Params& params;
  const Geometry& geometry;
  int line = Config::across ? threadIdx.x % Config::lines : threadIdx.x / groups;
  int group = Config::across ? threadIdx.x / Config::lines : threadIdx.x % groups;
  Place<I> place{};
  I start = 0;  ///< Of the stretch: an input going backward, and else an output times the stride.
  bool exists = false;

  SHAPEJIT_DEVICE const Axis& along() const { return geometry.axes[Config::axis]; }

  /// Between the two launches, the first one's axis has its destinations.
  SHAPEJIT_DEVICE I extent_between(int axis) const {
    const bool is_done = (axis == Config::axis) == Config::first;
    return is_done == backward ? geometry.axes[axis].input : geometry.axes[axis].output;
  }

  SHAPEJIT_DEVICE void locate() {
    // The second launch begins with what the first has left in the L2.
    I number = Config::first ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
    const I length = backward ? along().input : (along().output - 1) * stride + 1;
    start = take(number, quotient_up(length, stretch)) * stretch;
    number = number * Config::lines + line;
    place.inner = take(number, geometry.inner.count);
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
      if (axis != Config::axis) place.at[axis] = take(number, extent_between(axis));
    }
    exists = place.take_planes(number, geometry, params);
  }

  SHAPEJIT_DEVICE Place<I> at(I position) const {
    Place<I> moved = place;
    moved.at[Config::axis] = position;
    return moved;
  }

  template <class State>
  SHAPEJIT_DEVICE State& between(const Place<I>& where) const {
    I number = where.group * I(geometry.outer.count) + where.outer;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) number = number * extent_between(axis) + where.at[axis];
    return static_cast<State*>(params.partials)[number * I(geometry.inner.count) + where.inner];
  }

  /// This line's part of an array in shared memory that has `Length` states for each line, and that
  /// follows others of `Offset` in all.
  template <class State, int Offset, int Length>
  struct Cells {
    int line;
    SHAPEJIT_DEVICE State& operator[](int index) const {
      State* const all = reinterpret_cast<State*>(shared_memory()) + Offset * Config::lines;
      return all[Config::across ? index * Config::lines + line : line * Length + index];
    }
  };

  /// Sets each of the span's cells to `decode(load(source), index)`, or to `absent`.
  template <class State>
  SHAPEJIT_DEVICE void stage(const auto& cells, const State& absent, const auto& load,
                             const auto& decode) const {
    constexpr int batch = 8;
    const auto source_at = [&](int index) -> I {
      if (!exists || index >= span) return -1;
      if (!backward)
        return within<I>(start + index - I(along().before), along().input)
                   ? start + index - I(along().before)
                   : -1;
      const I spread = start + index - (kernel - 1) + I(along().before);
      return spread % stride == 0 && within<I>(spread / stride, along().output) ? spread / stride
                                                                                : -1;
    };
#pragma unroll 1
    for (int next = group; next < span; next += batch * groups) {
      decltype(load(place)) loaded[batch]{};
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (const I source = source_at(next + i * groups); source >= 0)
          loaded[i] = load(at(source));
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int index = next + i * groups;
        const I source = source_at(index);
        if (index < span)
          cells[index] = source >= 0 ? decode(loaded[i], at(source), index) : absent;
      }
    }
    __syncthreads();
  }

  /// Calls `visit(place, index)` for the stretch's destinations.
  SHAPEJIT_DEVICE void for_each_destination(const auto& visit) const {
#pragma unroll 4
    for (int index = group; exists && index < stretch; index += groups) {
      const I position = start + index;
      if (backward ? position < I(along().input)
                   : position % stride == 0 && position / stride < I(along().output)) {
        visit(at(backward ? position : position / stride), index);
      }
    }
  }

  /// Replaces each of the stretch's cells by the state of the window that starts there.
  template <class R>
  SHAPEJIT_DEVICE void slide(const R& reducer, const auto& cells) const {
    using State = typename R::State;
    constexpr int run = Config::run;
    constexpr int whole = (kernel - 1) / run - 1;
    constexpr int runs = groups + whole;
    const Cells<State, span, 2 * runs> totals{line};
    const auto merge = [&](const State& left, const State& right) {
      return reducer.merge(left, right);
    };

    State later = reducer.empty();
    if constexpr (whole > 0) {
#pragma unroll 1
      for (int index = group; index < runs; index += groups) {
        State total = cells[index * run];
#pragma unroll
        for (int i = 1; i < run; ++i) total = merge(total, cells[index * run + i]);
        totals[index] = total;
      }
      // Each turn doubles the runs in a total, and takes one if `whole` has that binary digit.
      int from = 0;
#pragma unroll
      for (int width = 1; width <= whole; width *= 2, from = runs - from) {
        __syncthreads();
        if ((whole & width) != 0) later = merge(later, totals[from + group + 1 + whole % width]);
        if (2 * width > whole) break;
#pragma unroll 1
        for (int index = group; index + 2 * width <= runs; index += groups) {
          totals[runs - from + index] = merge(totals[from + index], totals[from + index + width]);
        }
      }
    }
    const int first = group * run;
#pragma unroll
    for (int i = (whole + 1) * run; i < kernel - 1; ++i) later = merge(later, cells[first + i]);
    State results[run];
    results[run - 1] = cells[first + run - 1];
#pragma unroll
    for (int i = run - 2; i >= 0; --i) results[i] = merge(cells[first + i], results[i + 1]);
#pragma unroll
    for (int i = 0; i < run; ++i) {
      later = merge(later, cells[first + kernel - 1 + i]);
      results[i] = merge(results[i], later);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < run; ++i) cells[first + i] = results[i];
    __syncthreads();
  }

  SHAPEJIT_DEVICE void forward() const {
    using R = ReducerOf<Config>;
    using State = typename R::State;
    static_assert(sizeof(State) <= Config::state_bytes);
    constexpr const Options& options = Config::options;
    const R reducer = make_reducer<R>(options);
    const Cells<State, 0, span> cells{line};
    // In the block, taps are numbered from the stretch's start.
    const auto renumber = [](State state, [[maybe_unused]] int steps) {
      if constexpr (requires { state.position; }) {
        if (state.position >= 0) state.position += I(steps) * Config::tap_weight;
      }
      return state;
    };
    if constexpr (Config::first) {
      const InputOf<Config> source(params, geometry, exists ? place : Place<I>{});
      stage(
          cells, reducer.empty(),
          [&](const Place<I>& input) { return source.load(input.x_offset(geometry)); },
          [&](const auto& loaded, const Place<I>&, int index) {
            return reducer.of(magnitudes_if<options.absolute>(source.decode(loaded))[0], index);
          });
    } else {
      stage(
          cells, reducer.empty(), [&](const Place<I>& where) { return between<State>(where); },
          [&](const State& state, const Place<I>&, int index) { return renumber(state, index); });
    }
    slide(reducer, cells);
    for_each_destination([&](const Place<I>& output, int index) {
      const State state = renumber(cells[index], -index);
      if constexpr (Config::last) {
        finish_output<Config>(params, geometry, reducer, output, state);
      } else {
        between<State>(output) = state;
      }
    });
  }

  SHAPEJIT_DEVICE C dy_at(const Place<I>& output) const {
    return load_fresh<1>(static_cast<const T*>(params.dy) + output.y_offset(geometry))[0];
  }

  SHAPEJIT_DEVICE void put(const Place<I>& input, C gradient) const {
    Store<Config::options.accumulate>{}.put(
        Element<T>{static_cast<T*>(params.dx) + input.x_offset(geometry)},
        [&](int) { return gradient; });
  }

  /// An input's gradient is a sum over a window of outputs.
  SHAPEJIT_DEVICE void average_backward() const {
    constexpr const Options& options = Config::options;
    const Cells<C, 0, span> cells{line};
    stage(
        cells, C{},
        [&](const Place<I>& source) { return Config::first ? dy_at(source) : between<C>(source); },
        [&](C value, const Place<I>& output, int) {
          if (!Config::first) return value;
          return divide_by_count<T, false>(value, options,
                                           counts_of<I>({geometry, options, output}));
        });
    slide(Sum<C>{}, cells);
    for_each_destination([&](const Place<I>& input, int index) {
      if constexpr (Config::last) {
        put(input, cells[index]);
      } else {
        between<C>(input) = cells[index];
      }
    });
  }

  /// A gradient on its way to a tap, or with a tap of -1 none.
  struct alignas(2 * sizeof(C)) Routed {
    C sum;
    i32 tap;
  };

  /// Along a line the winner only moves forward, so each input gets the sum of one run of outputs.
  /// In the block, taps are numbered from the span's start.
  SHAPEJIT_DEVICE void maximum_backward() const {
    constexpr const Options& options = Config::options;
    constexpr int weight = Config::tap_weight;
    constexpr int length = divide_up(span, groups) | 1;
    const Routed none{0, -1};
    const Cells<Routed, 0, span> cells{line};
    const Cells<Routed, span, 2 * groups> totals{line};
    struct Output {
      C dy;
      i64 mark;
    };
    const auto renumber = [&](C sum, i64 tap, int index) {
      return within<i64>(tap, kernel * weight) ? Routed{sum, i32(tap) + index * weight} : none;
    };
    if constexpr (Config::first) {
      stage(
          cells, none,
          [&](const Place<I>& output) {
            return Output{dy_at(output),
                          load_mark(params.mark, options, output.y_offset(geometry))};
          },
          [&](const Output& read, const Place<I>& output, int index) {
            return renumber(read.dy, decode_mark(geometry, options, output, read.mark), index);
          });
    } else {
      stage(
          cells, none, [&](const Place<I>& where) { return between<Routed>(where); },
          [&](const Routed& read, const Place<I>&, int index) {
            return renumber(read.sum, read.tap, index);
          });
    }
    for_each_destination([&](const Place<I>& input, int) {
      if constexpr (!Config::last) between<Routed>(input) = none;
      if constexpr (Config::last && !options.accumulate) put(input, 0);
    });

    const auto merge = [](const Routed& left, const Routed& right) {
      return right.tap < 0
                 ? left
                 : Routed{left.tap == right.tap ? left.sum + right.sum : right.sum, right.tap};
    };
    const int end = lesser((group + 1) * length, span);
    Routed total = none;
    for (int index = group * length; index < end; ++index) total = merge(total, cells[index]);
    int from = groups;
#pragma unroll
    for (int width = 1; width <= groups; width *= 2) {
      from = groups - from;
      totals[from + group] = total;
      __syncthreads();
      if (group >= width) total = merge(totals[from + group - width], total);
    }
    const auto send = [&](const Routed& whole) {
      const int index = whole.tap / weight - (kernel - 1);
      if (whole.tap < 0 || !within(index, stretch) || start + index >= I(along().input)) return;
      if constexpr (Config::last) {
        put(at(start + index), whole.sum);
      } else {
        between<Routed>(at(start + index)) = {whole.sum, whole.tap % weight};
      }
    };
    total = group > 0 ? totals[from + group - 1] : none;
    for (int index = group * length; index < end; ++index) {
      const Routed next = cells[index];
      if (next.tap >= 0 && next.tap != total.tap) send(total);
      total = merge(total, next);
    }
    if (group == groups - 1) send(total);
  }
};

template <class Config>
__global__ void __launch_bounds__(Config::threads) line(const __grid_constant__ Params params) {
  wait_for_inputs<Config>();
  const Geometry& geometry = geometry_of<Config>(params);
  LineThread<Config> thread{params, geometry};
  thread.locate();
  if constexpr (!Config::backward) {
    thread.forward();
  } else if constexpr (Config::options.rule == GradientRule::average) {
    thread.average_backward();
  } else {
    thread.maximum_backward();
  }
}

}  // namespace shapejit::device::pool
