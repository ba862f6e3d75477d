#pragma once

// Backward for windows of any size and kind. A thread holds `rows` neighbouring rows of one vector
// of dx and loops over the outputs whose windows cover them. A vector holds `lanes` channels or,
// with `along_width`, that many aligned neighbours in a row. `general_backward` is the same with
// one element per thread and everything given at launch.

#include "pool/exact_norm_gradient.cuh"

namespace shapejit::device::pool {

template <class Config>
struct GradientThread {
  using T = typename Config::T;
  using I = typename Config::Index;
  using C = Compute<T>;
  static constexpr int lanes = Config::lanes;
  static constexpr int rows = Config::rows;
  static constexpr bool along_width = Config::along_width;
  static constexpr int channels = along_width ? 1 : lanes;
  static constexpr Along way = along_width ? Along::width : Along::inner;

  struct Sums {
    C at[rows][lanes];
  };

  const Params& params;
  const Geometry& geometry;
  const Options& options;
  Place<I> input;  ///< The first element. Along the width it may lie before its row.

  SHAPEJIT_DEVICE I columns() const {
    const I width = geometry.axes[2].input;
    return along_width ? quotient_up<I>(width + (Config::masked ? lanes - 1 : 0), lanes) : width;
  }

  /// Sets `input` from the thread's number. False if there is nothing to do.
  SHAPEJIT_DEVICE bool locate(I number) {
    const I width = geometry.axes[2].input;
    input.inner = take(number, geometry.inner.count / channels) * channels;
    const I column = take(number, columns());
    input.at[1] = take(number, quotient_up<I>(geometry.axes[1].input, rows)) * rows;
    input.at[0] = take(number, geometry.axes[0].input);
    if (!input.take_planes(number, geometry, params)) return false;
    input.at[2] = along_width ? column * lanes : column;
    if (Config::masked) input.at[2] -= input.x_offset(geometry) & (lanes - 1);
    return input.at[2] < width;
  }

  SHAPEJIT_DEVICE bool has_row(int row) const {
    return row == 0 || input.at[1] + row < I(geometry.axes[1].input);
  }
  SHAPEJIT_DEVICE bool has_lane(int lane) const {
    return !Config::masked || within<I>(input.at[2] + lane, geometry.axes[2].input);
  }

  /// The thread's lanes of one row, for a Sink.
  struct Row {
    const GradientThread& thread;
    T* first;

    SHAPEJIT_DEVICE Vector<T, lanes> read() const {
      if (thread.has_lane(0) && thread.has_lane(lanes - 1)) return load<lanes>(first);
      return Vector<T, lanes>::of(
          [&](int lane) { return thread.has_lane(lane) ? first[lane] : T{}; });
    }
    SHAPEJIT_DEVICE void write(const Vector<T, lanes>& vector) const {
      if (thread.has_lane(0) && thread.has_lane(lanes - 1)) return store(first, vector);
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        if (thread.has_lane(lane)) first[lane] = vector.raw(lane);
      }
    }
  };

  SHAPEJIT_DEVICE Row row_of(void* tensor, int row) const {
    return {*this, static_cast<T*>(tensor) + input.x_offset(geometry) +
                       row * I(geometry.axes[1].x_stride)};
  }

  /// Adds one output's gradient to each of this thread's inputs that its window holds.
  SHAPEJIT_DEVICE void receive(Sums& sums, const auto& x, Place<I> output) const {
    const Gradient<Config> gradient{options};
    const Windows<I> window(geometry, options, output);
    const I offset = output.y_offset(geometry);
    const auto dy =
        InputOf<Config, channels>(params, geometry, output)
            .through_after(output,
                           load_input<Config, channels>(static_cast<const T*>(params.dy) + offset));
    Vector<T, channels> y{};
    if (reads_y(options.rule))
      y = load_input<Config, channels>(static_cast<const T*>(params.y) + offset);
    Vector<typename Config::MarkType, channels> marks{};
    if (channels > 1 && reads_mark(options.rule)) {
      marks = load_input<Config, channels>(static_cast<typename Config::MarkType*>(params.mark) +
                                           offset);
    }
    const auto tap_along = [&](int axis) {
      const I distance = input.at[axis] - window[axis].start;
      return geometry.axes[axis].dilation == 1 ? distance : distance / geometry.axes[axis].dilation;
    };

#pragma unroll
    for (int channel = 0; channel < channels; ++channel, ++output.inner) {
      i64 mark = 0;
      if (reads_mark(options.rule)) {
        mark = channels > 1 ? marks[channel] : load_mark(params.mark, options, offset);
        if constexpr (MayMarkPositions<Config>) mark = decode_mark(geometry, options, output, mark);
      }
      const auto sent = gradient.of_output(dy[channel], y[channel], mark, counts_of(window));
#pragma unroll
      for (int index = 0; index < rows * lanes / channels; ++index) {
        const int row = along_width ? index / lanes : index;
        const int lane = along_width ? index % lanes : channel;
        const I height = tap_along(1) + row;
        const I width = tap_along(2) + (along_width ? lane : 0);
        if ((rows == 1 || within(height, window[1].size)) &&
            (!along_width || within(width, window[2].size))) {
          gradient.receive(sums.at[row][lane], sent, window.tap(tap_along(0), height, width),
                           x[row][lane]);
        }
      }
    }
  }

  SHAPEJIT_DEVICE Sums gather(const auto& x) const {
    const auto add = [](Sums left, const Sums& right) {
#pragma unroll
      for (int i = 0; i < rows * lanes; ++i) {
        left.at[i / lanes][i % lanes] += right.at[i / lanes][i % lanes];
      }
      return left;
    };
    const auto along = [&](int axis, int count) {
      const Axis& shape = geometry.axes[axis];
      if (Config::single_output >> axis & 1) return Covering<I>{0, 0, 1};
      return covering<I>(shape, greater<I>(input.at[axis], 0),
                         lesser<I>(input.at[axis] + count, shape.input) - 1);
    };
    const Covering<I> d = along(0, 1);
    const Covering<I> h = along(1, rows);
    const Covering<I> w = along(2, along_width ? lanes : 1);
    Cascade<Sums, Config::levels> cascade(Sums{});
    for_each_output(input, d, h, w, [&](const Place<I>& output) {
      receive(cascade.levels[0], x, output);
      cascade.carry(Sums{}, add);
    });
    return cascade.total(add);
  }

  SHAPEJIT_DEVICE Place<I> place_of(int row, int lane) const {
    Place<I> place = input;
    place.at[1] += row;
    (along_width ? place.at[2] : place.inner) += lane;
    return place;
  }

  SHAPEJIT_DEVICE void put(int row, const auto& gradient) const {
    if (options.accumulate) return Store<true>{}.put(row_of(params.dx, row), gradient);
    Store<false>{}.put(row_of(params.dx, row), gradient);
  }

  SHAPEJIT_DEVICE void recompute_exactly() const {
    ExactNormGradient<Config> exact{params, geometry, options};
#pragma unroll 1
    for (int i = 0; i < rows * lanes; ++i) {
      if (!has_row(i / lanes) || !has_lane(i % lanes)) continue;
      const Place<I> place = place_of(i / lanes, i % lanes);
      exact.put(place, static_cast<T*>(params.dx) + place.x_offset(geometry));
    }
  }

  SHAPEJIT_DEVICE void run(auto operand_sums) const {
    Vector<T, lanes> x[rows]{};
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if (needs_x(options) && has_row(row)) x[row] = row_of(params.x, row).read();
    }
    if constexpr (Fused<Config>) {
      run_fused(x, operand_sums);
    } else {
      const Sums sums = gather(x);
      if constexpr (Config::checks_y) {
        C all = 0;
#pragma unroll
        for (int i = 0; i < rows * lanes; ++i) all += sums.at[i / lanes][i % lanes];
        if (is_nan(all)) return recompute_exactly();
      }
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        if (!has_row(row)) continue;
        put(row, [&](int lane) {
          return Gradient<Config>{options}.finish(sums.at[row][lane], x[row][lane]);
        });
      }
    }
  }

  SHAPEJIT_DEVICE void run_fused(const Vector<T, lanes> (&x)[rows], auto operand_sums) const {
    using Own = Fusion<Config, lanes, way>;
    u32 present = 0;
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) present |= u32{has_lane(lane)} << lane;
    const Own fusion(params, geometry, input, present);
    Vector<typename Own::Tap, lanes> taps[rows]{};
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if (!has_row(row)) continue;
      taps[row] = fusion.decode(fusion.inputs_at(place_of(row, 0).x_offset(geometry), x[row]));
    }
    const bool lacks_marks = options.rule == GradientRule::norm_by_state && params.mark == nullptr;
    const Sums sums = lacks_marks ? Sums{} : gather(taps);
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if (!has_row(row)) continue;
      const auto received = Own::Values::of([&](int lane) -> C {
        const C sum = sums.at[row][lane];
        if constexpr (Config::checks_y) {
          if (has_lane(lane) && (lacks_marks || (divides_by_y(options.rule) && is_nan(sum)))) {
            return exact_norm_gradient<Config>(params, place_of(row, lane));
          }
        }
        return Gradient<Config>{options}.finish(sum, taps[row][lane]);
      });
      const Place<I> place = place_of(row, 0);
      const auto dx =
          fusion.through_before(place, x[row], fusion.dy_beside(place), received, operand_sums);
      put(row, [&](int lane) { return dx[lane]; });
    }
  }

  /// Takes the items that the thread's number gives it, plane by plane.
  SHAPEJIT_DEVICE void sum_planes() {
    const I vectors = geometry.inner.count / channels;
    const I items =
        columns() * quotient_up<I>(geometry.axes[1].input, rows) * geometry.axes[0].input;
    PlaneSums<Config, lanes, way>::over_tensor(
        params, geometry, items, false, [&](I outer, I vector, I item, auto& sums) {
          if (locate((outer * items + item) * vectors + vector)) run(&sums);
        });
  }
};

template <class Config>
__global__ void __launch_bounds__(Config::threads)
    window_gradient(const __grid_constant__ Params params) {
  wait_for_inputs<Config>();
  using I = typename Config::Index;
  constexpr const Options& options = Config::options;
  const Geometry& geometry = geometry_of<Config>(params);
  GradientThread<Config> thread{params, geometry, options};
  if constexpr (SumsPlanes<Config>) {
    thread.sum_planes();
  } else {
#pragma unroll
    for (int turn = 0; turn < Config::turns; ++turn) {
      const I block = I(blockIdx.x) * Config::turns + turn;
      if (thread.locate(block * Config::threads + I(threadIdx.x))) thread.run(nullptr);
    }
  }
}

template <class Config>
struct GeneralGradient : Config {
  using Index = i64;
  using MarkType = i64;
  static constexpr int lanes = 1;
  static constexpr int rows = 1;
  static constexpr int levels = most_cascade_levels;
  static constexpr int single_output = 0;
  static constexpr bool along_width = false;
  static constexpr bool masked = false;
  static constexpr bool checks_y = Fused<Config> && Config::norms;
};

template <class Config>
__global__ void __launch_bounds__(Config::threads)
    general_backward(const __grid_constant__ Params params) {
  wait_for_inputs<Config>();
  GradientThread<GeneralGradient<Config>> thread{params, params.geometry, params.options};
  const i64 step = i64{gridDim.x} * Config::threads;
  i64 next = thread_number<i64>(Config::threads);
  if constexpr (SumsPlanes<Config>) return thread.sum_planes();
  if (!Fused<Config> && Config::norms && is_smooth_norm(params.options.rule)) {
    // A thread takes a run of inputs in one plane, which share the windows that it has to scan.
    ExactNormGradient<GeneralGradient<Config>> exact{params, params.geometry, params.options};
    const i64 inner = params.geometry.inner.count;
    for (;; next += step) {
      for (i64 index = 0; index < params.run; ++index) {
        if (!thread.locate((next / inner * params.run + index) * inner + next % inner)) return;
        exact.put(thread.input, thread.row_of(params.dx, 0).first);
      }
    }
  }
  for (; thread.locate(next); next += step) thread.run(nullptr);
}

}  // namespace shapejit::device::pool
