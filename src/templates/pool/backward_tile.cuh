#pragma once

// One thread's tile of input gradients. The tile starts on a multiple of the stride, so which tap
// of which output each input is, is a constant.
//
// Separated passes run along the depth, then the height, then the width: the reverse of forward.
// For a maximum this is sound because outputs that differ along one axis only, and whose winners
// agree along it, have the same winner.

#include "pool/exact_norm_gradient.cuh"
#include "pool/tile_frame.cuh"

namespace shapejit::device::pool {

template <class Config>
struct BackwardTile {
  using T = typename Config::T;
  using M = typename Config::MarkType;
  using I = typename Config::Index;
  using C = Compute<T>;
  using OutputGradient = typename Gradient<Config>::OutputGradient;
  static constexpr int lanes = Config::lanes;
  static constexpr GradientRule rule = Config::options.rule;
  static constexpr bool may_need_exact_path = false;
  static constexpr int no_tap = 0x7fffffff;

  struct alignas(lesser<int>(sizeof(C) * lanes, 16)) Plain {
    C sum[lanes];
  };
  struct alignas(lesser<int>(sizeof(C) * lanes * 2, 16)) Routed {
    C sum[lanes];
    Unsigned<sizeof(C)> tap[lanes];  ///< What is left of the winner's tap for later passes.
  };
  using Carry = Conditional<rule == GradientRule::by_tap, Routed, Plain>;

  struct OutputGradients {
    OutputGradient lane[lanes];
  };

  static constexpr int axis_of_pass(int pass) { return pass; }

  static SHAPEJIT_DEVICE Carry nothing() {
    Carry carry{};
    if constexpr (rule == GradientRule::by_tap) {
#pragma unroll
      for (auto& tap : carry.tap) tap = no_tap;
    }
    return carry;
  }

  /// An output that does not exist sends nothing.
  template <class Frame>
  static SHAPEJIT_DEVICE OutputGradients read_output(const Frame& frame, const auto& fusion,
                                                     const Geometry& geometry, int depth,
                                                     int height, int width) {
    constexpr const Options& options = Config::options;
    const auto& side = frame.source;
    Vector<T, lanes> y{};
    auto mark = Vector<M, lanes>::filled(
        rule == GradientRule::norm_by_state ? 0 : highest<Unsigned<sizeof(M)>>());
    Conditional<Fused<Config>, Vector<C, lanes>, Vector<T, lanes>> dy{};
    if (frame.has_source(depth, height, width)) {
      const auto given = frame.read(side, side.at(frame.dy, depth, height, width));
      if constexpr (Fused<Config>) {
        dy = fusion.through_after(frame.place(side, depth, height, width), given);
      } else {
        dy = given;
      }
      if constexpr (reads_y(rule)) y = frame.read(side, side.at(frame.y, depth, height, width));
      if constexpr (reads_mark(rule)) {
        mark = frame.read(side, side.at(frame.mark, depth, height, width));
      }
    }
    const Counts<I> counts = frame.counts(geometry, side, depth, height, width);
    OutputGradients gradients;
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      Conditional<rule == GradientRule::norm_by_state, i64, I> tap = mark[i];
      if constexpr (Frame::marks_positions) {
        const Place<I> place = frame.in_lane(frame.place(side, depth, height, width), i);
        tap = decode_mark(geometry, options, place, mark[i]);
      }
      if constexpr (rule == GradientRule::by_tap && Frame::is_adaptive) {
        tap = Frame::template renumber<true>(tap, counts);
      }
      gradients.lane[i] = Gradient<Config>{options}.of_output(dy[i], y[i], tap, counts);
    }
    return gradients;
  }

  template <class Frame>
  static SHAPEJIT_DEVICE OutputGradients read_carry(const Frame& frame, int depth, int height,
                                                    int width) {
    Carry carry = nothing();
    if (frame.has_source(depth, height, width)) {
      carry = *frame.source.at(static_cast<const Carry*>(frame.carry_in), depth, height, width);
    }
    OutputGradients gradients{};
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      gradients.lane[i].weight = carry.sum[i];
      if constexpr (rule == GradientRule::by_tap) gradients.lane[i].tap = carry.tap[i];
    }
    return gradients;
  }

  /// Sends the gradients of source (`depth`, `height`, `width`) to the tile's inputs in its window.
  /// `Weight` is what a step along this pass's last axis adds to a tap's number.
  template <AxisTiling D, AxisTiling H, AxisTiling W, int Weight, bool Last>
  static SHAPEJIT_DEVICE void send(Carry* carries, const auto* x, const OutputGradients& gradients,
                                   int depth, int height, int width) {
    // The GPU turns a byte of flags into predicates at once, where comparing takes one per tap.
    constexpr int taps = D.kernel * H.kernel * W.kernel;
    constexpr bool flags = taps > 4 && taps <= 32 && H.stride * W.stride == 1;
    u32 winner[lanes];
    u32 rest[lanes];
    if constexpr (rule == GradientRule::by_tap) {
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        winner[i] = gradients.lane[i].tap;
        rest[i] = take(winner[i], Weight);
        if (flags) winner[i] = single_bit(winner[i]);
      }
    }
#pragma unroll
    for (int tap_d = 0; tap_d < D.kernel; ++tap_d) {
      const int to_d = start_of<D>(depth) + tap_d * D.dilation - D.shift;
      if (!within(to_d, D.count) || tap_d >= taps_of<D>(depth)) continue;
#pragma unroll
      for (int tap_h = 0; tap_h < H.kernel; ++tap_h) {
        const int to_h = start_of<H>(height) + tap_h * H.dilation - H.shift;
        if (!within(to_h, H.count) || tap_h >= taps_of<H>(height)) continue;
#pragma unroll
        for (int tap_w = 0; tap_w < W.kernel; ++tap_w) {
          const int to_w = start_of<W>(width) + tap_w * W.dilation - W.shift;
          if (!within(to_w, W.count) || tap_w >= taps_of<W>(width)) continue;
          const int to = (to_d * H.count + to_h) * W.count + to_w;
          const u32 tap = (tap_d * H.kernel + tap_h) * W.kernel + tap_w;
#pragma unroll
          for (int i = 0; i < lanes; ++i) {
            if constexpr (rule == GradientRule::by_tap && flags) {
              if ((winner[i] >> tap & 1) == 0) continue;
              carries[to].sum[i] += gradients.lane[i].weight;
              if constexpr (!Last) carries[to].tap[i] = rest[i];
            } else if constexpr (rule == GradientRule::by_tap) {
              // Selects, since the compiler would turn such branches into one indexed access.
              const C sum = carries[to].sum[i];
              const C more = sum + gradients.lane[i].weight;
              carries[to].sum[i] = winner[i] == tap ? more : sum;
              if constexpr (!Last) {
                const u32 earlier = carries[to].tap[i];
                const u32 later = rest[i];
                carries[to].tap[i] = winner[i] == tap ? later : earlier;
              }
            } else if constexpr (is_linear(rule)) {
              carries[to].sum[i] += gradients.lane[i].weight;
            } else {
              Gradient<Config>{Config::options}.receive(carries[to].sum[i], gradients.lane[i], 0,
                                                        x[to][i]);
            }
          }
        }
      }
    }
  }

  /// Only a separated pass whose destinations are in shared memory can.
  template <int Axes, bool Last>
  static constexpr bool scatters =
      rule == GradientRule::by_tap && Axes != all_axes && Config::tiling[Axes / 2 % 3].is_long() &&
      (!Last || (Config::destination_placement != Placement::global && !needs_x(Config::options) &&
                 !Config::options.accumulate && !Fused<Config>));

  /// Along a line the winner only moves forward, so each destination gets the sum of one run of
  /// sources. Each source stores its run's sum so far in shared memory, and the last store stays.
  template <int Weight, bool Last, class Frame>
  static SHAPEJIT_DEVICE void scatter(const Frame& frame, const OutputGradients* gradients) {
    constexpr int axis = Frame::axes / 2;
    constexpr AxisTiling along = Config::tiling[axis];
    const auto& side = frame.destination;
    const int room =
        lesser(quotient_up(side.size[axis] - side.first[axis], along.pitch), along.count);
    const auto step = side.step[axis];
    Carry* const carries = Last ? nullptr : side.at(static_cast<Carry*>(frame.carry_out), 0, 0, 0);
#pragma unroll
    for (int to = 0; to < along.count; ++to) {
      if (to >= along.full && to >= room) continue;
      if constexpr (Last) {
        frame.destination_in(frame.dx + to * step, 0, 0, 0).write({});
      } else {
        carries[to * step] = nothing();
      }
    }
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      int previous = -1;
      C sum = 0;
#pragma unroll
      for (int index = 0; index < along.span; ++index) {
        const OutputGradient& sent = gradients[index].lane[i];
        u32 winner = sent.tap;
        const u32 rest = take(winner, Weight);
        const int to = start_of<along>(index) - along.shift + winner;
        if (winner >= along.kernel || !within(to, room)) continue;
        sum = (to == previous ? sum : 0) + sent.weight;
        previous = to;
        if constexpr (Last) {
          side.at(frame.dx, 0, 0, 0)[to * step + i * (Frame::scatters ? side.lane_step : 1)] =
              convert<T>(sum);
        } else if constexpr (lanes == 1) {
          carries[to * step] = {sum, rest};
        } else {
          carries[to * step].sum[i] = sum;
          carries[to * step].tap[i] = rest;
        }
      }
    }
  }

  /// Takes what an input `received` through the expressions.
  template <class Frame>
  static SHAPEJIT_DEVICE void put(const Frame& frame, const auto& fusion, int depth, int height,
                                  int width, const Vector<T, lanes>& x, const Carry& carry,
                                  const auto& received, auto sums) {
    const Place<I> input = frame.place(frame.destination, depth, height, width);
    const auto exact = Vector<C, lanes>::of([&](int i) -> C {
      if constexpr (divides_by_y(rule)) {
        if (is_nan(carry.sum[i]))
          return exact_norm_gradient<Config>(frame.params, frame.in_lane(input, i));
      }
      return received(i);
    });
    const auto dy = Config::fusion.after_reads_input && Frame::holds_own_place
                        ? frame.read_beside(frame.dy, depth, height, width)
                        : fusion.dy_beside(input);
    const auto dx = fusion.through_before(input, x, dy, exact, sums);
    Store<Config::options.accumulate>{}.put(frame.destination_in(frame.dx, depth, height, width),
                                            [&](int i) { return dx[i]; });
  }

  /// `First` and `Last` say which of the separated passes this is.
  template <bool First, bool Last, class Frame>
  static SHAPEJIT_DEVICE bool run(const Frame& frame, const Geometry& geometry, auto sums) {
    constexpr AxisTiling d = Frame::depth_tiling;
    constexpr AxisTiling h = Frame::height_tiling;
    constexpr AxisTiling w = Frame::width_tiling;
    constexpr int weight = Last ? 1 : tap_weight<Config, Frame::axes / 2>;
    const InputOf<Config, lanes, Frame::way> fusion(frame.params, geometry, frame.planes);

    OutputGradients gradients[d.span * h.span * w.span];
#pragma unroll
    for (int index = 0; index < d.span * h.span * w.span; ++index) {
      const int depth = index / (h.span * w.span);
      const int height = index / w.span % h.span;
      if constexpr (First) {
        gradients[index] = read_output(frame, fusion, geometry, depth, height, index % w.span);
      } else {
        gradients[index] = read_carry(frame, depth, height, index % w.span);
      }
    }

    if constexpr (scatters<Frame::axes, Last>) {
      scatter<weight, Last>(frame, gradients);
    } else {
      collect<weight, Last>(frame, fusion, geometry, gradients, sums);
    }
    return false;
  }

  /// Each destination tries every source whose window holds it.
  template <int Weight, bool Last, class Frame>
  static SHAPEJIT_DEVICE void collect(const Frame& frame, const auto& fusion,
                                      const Geometry& geometry, const OutputGradients* gradients,
                                      auto sums) {
    constexpr AxisTiling d = Frame::depth_tiling;
    constexpr AxisTiling h = Frame::height_tiling;
    constexpr AxisTiling w = Frame::width_tiling;
    constexpr int count = d.count * h.count * w.count;
    const auto& side = frame.destination;

    Vector<T, lanes> x[count]{};
    decltype(fusion.decode(fusion.template load<lanes>(I{}))) taps[count]{};
    if constexpr (Last && needs_x(Config::options)) {
#pragma unroll
      for (int index = 0; index < count; ++index) {
        const int depth = index / (h.count * w.count);
        const int height = index / w.count % h.count;
        if (frame.has_destination(depth, height, index % w.count)) {
          x[index] = frame.read(side, side.at(frame.x, depth, height, index % w.count));
          if constexpr (!Fused<Config>) {
            taps[index] = x[index];
          } else if constexpr (reads_x(rule, Config::options.absolute)) {
            const Place<I> input = frame.place(side, depth, height, index % w.count);
            taps[index] = fusion.decode(fusion.inputs_at(input.x_offset(geometry), x[index]));
          }
        }
      }
    }

    Carry carries[count];
#pragma unroll
    for (Carry& carry : carries) carry = nothing();
#pragma unroll
    for (int index = 0; index < d.span * h.span * w.span; ++index) {
      send<d, h, w, Weight, Last>(carries, taps, gradients[index], index / (h.span * w.span),
                                  index / w.span % h.span, index % w.span);
    }
    if constexpr (Last && divides_by_y(rule) && !Fused<Config>) {
      C all = 0;
#pragma unroll
      for (int i = 0; i < count * lanes; ++i) all += carries[i / lanes].sum[i % lanes];
      if (is_nan(all)) {
        ExactNormGradient<Config, window_levels<Config>> exact{frame.params, geometry,
                                                               Config::options};
        frame.for_each_destination(
            [&](const Place<I>& input, auto offset) { exact.put(input, frame.dx + offset); });
        return;
      }
    }

#pragma unroll
    for (int index = 0; index < count; ++index) {
      const int depth = index / (h.count * w.count);
      const int height = index / w.count % h.count;
      const int width = index % w.count;
      const Carry& carry = carries[index];
      if (!frame.has_destination(depth, height, width)) continue;
      const auto received = [&](int i) {
        if constexpr (reads_x(rule, Config::options.absolute)) {
          return Gradient<Config>{Config::options}.finish(carry.sum[i], taps[index][i]);
        } else {
          return carry.sum[i];
        }
      };
      if constexpr (Last && Fused<Config>) {
        put(frame, fusion, depth, height, width, x[index], carry, received, sums);
      } else if constexpr (Last) {
        Store<Config::options.accumulate>{}.put(
            frame.destination_in(frame.dx, depth, height, width), received);
      } else {
        *side.at(static_cast<Carry*>(frame.carry_out), depth, height, width) = carry;
      }
    }
  }
};

}  // namespace shapejit::device::pool
