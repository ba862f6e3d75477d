#pragma once

// One thread's tile of input gradients. The tile starts on a multiple of the stride, so which tap
// of which output each input is, is a constant.
//
// Separated passes run along the depth, then the height, then the width: the reverse of forward.
// For a maximum this is sound because outputs that differ along one axis only, and whose winners
// agree along it, have the same winner.

#include "pool/gradient.cuh"
#include "pool/tile_frame.cuh"

namespace shapejit::device::pool {

template <class Config>
struct BackwardTile {
  using T = typename Config::T;
  using M = typename Config::MarkType;
  using I = typename Config::Index;
  using C = Compute<T>;
  using Signal = typename Gradient<T, I>::Signal;
  static constexpr int lanes = Config::lanes;
  static constexpr Route route = Config::options.route;
  static constexpr bool may_doubt = false;
  static constexpr int no_tap = 0x7fffffff;

  struct alignas(lesser<int>(sizeof(C) * lanes, 16)) Plain {
    C sum[lanes];
  };
  struct alignas(lesser<int>(sizeof(C) * lanes * 2, 16)) Routed {
    C sum[lanes];
    Unsigned<sizeof(C)> tap[lanes];  ///< What is left of the winner's tap for later passes.
  };
  using Carry = Conditional<route == Route::by_tap, Routed, Plain>;

  struct Signals {
    Signal lane[lanes];
  };

  static constexpr int axis_of_pass(int pass) { return pass; }

  static SHAPEJIT_DEVICE Carry nothing() {
    Carry carry{};
    if constexpr (route == Route::by_tap) {
#pragma unroll
      for (auto& tap : carry.tap) tap = no_tap;
    }
    return carry;
  }

  /// An output that does not exist sends nothing.
  template <class Frame>
  static SHAPEJIT_DEVICE Signals read_output(const Frame& frame, const Geometry& geometry,
                                             int depth, int height, int width) {
    constexpr const Options& options = Config::options;
    const auto& side = frame.source;
    Vector<T, lanes> dy{};
    Vector<T, lanes> y{};
    auto mark = Vector<M, lanes>::filled(highest<Unsigned<sizeof(M)>>());
    if (frame.has_source(depth, height, width)) {
      dy = frame.read(side, side.at(frame.dy, depth, height, width));
      if constexpr (reads_y(route)) y = frame.read(side, side.at(frame.y, depth, height, width));
      if constexpr (reads_mark(route)) {
        mark = frame.read(side, side.at(frame.mark, depth, height, width));
      }
    }
    const Place<I> place = frame.place(side, depth, height, width);
    const Windows<I> window(geometry, options, place);
    Signals signals;
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      const I tap =
          reads_mark(route) ? decode_mark(geometry, options, frame.in_lane(place, i), mark[i]) : 0;
      signals.lane[i] = Gradient<T, I>{options}.signal(dy[i], y[i], tap, window);
    }
    return signals;
  }

  template <class Frame>
  static SHAPEJIT_DEVICE Signals read_carry(const Frame& frame, int depth, int height, int width) {
    Carry carry = nothing();
    if (frame.has_source(depth, height, width)) {
      carry = *frame.source.at(static_cast<const Carry*>(frame.carry_in), depth, height, width);
    }
    Signals signals{};
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      signals.lane[i].weight = carry.sum[i];
      if constexpr (route == Route::by_tap) signals.lane[i].tap = carry.tap[i];
    }
    return signals;
  }

  /// `Weight` is what a step along this pass's last axis adds to a tap's number.
  template <int Weight>
  static SHAPEJIT_DEVICE void receive(Carry& carry, const Signals& signals, int tap,
                                      const Vector<T, lanes>& x) {
    constexpr const Options& options = Config::options;
#pragma unroll
    for (int i = 0; i < lanes; ++i) {
      Signal signal = signals.lane[i];
      if constexpr (route == Route::by_tap) {
        const I rest = take(signal.tap, Weight);
        if (signal.tap == tap) carry.tap[i] = rest;
      }
      Gradient<T, I>{options}.receive(carry.sum[i], signal, tap, x[i]);
    }
  }

  template <class Frame>
  static SHAPEJIT_DEVICE void write(const Frame& frame, T* dx, const Carry& carry,
                                    const Vector<T, lanes>& x) {
    constexpr const Options& options = Config::options;
    Vector<T, lanes> before{};
    if constexpr (options.accumulate) {
      before = Config::staged ? frame.read(frame.destination, dx) : load<lanes>(dx);
    }
    frame.write(dx, Vector<T, lanes>::of([&](int i) {
                  const C gradient = Gradient<T, I>{options}.finish(carry.sum[i], x[i]);
                  return options.accumulate ? before[i] + gradient : gradient;
                }));
  }

  /// `First` and `Last` say which of the separated passes this is.
  template <bool First, bool Last, class Frame>
  static SHAPEJIT_DEVICE bool run(const Frame& frame, const Geometry& geometry) {
    constexpr Walk d = Frame::depth_walk;
    constexpr Walk h = Frame::height_walk;
    constexpr Walk w = Frame::width_walk;
    constexpr int weight = Last ? 1 : tap_weight<Config, Frame::axes / 2>;
    constexpr int count = d.count * h.count * w.count;
    constexpr int taps = d.kernel * h.kernel * w.kernel;
    const auto& side = frame.destination;

    Signals signals[d.span * h.span * w.span];
#pragma unroll
    for (int index = 0; index < d.span * h.span * w.span; ++index) {
      const int depth = index / (h.span * w.span);
      const int height = index / w.span % h.span;
      if constexpr (First) {
        signals[index] = read_output(frame, geometry, depth, height, index % w.span);
      } else {
        signals[index] = read_carry(frame, depth, height, index % w.span);
      }
    }

    Vector<T, lanes> x[count]{};
    if constexpr (Last && reads_x(route, Config::options.absolute)) {
#pragma unroll
      for (int index = 0; index < count; ++index) {
        const int depth = index / (h.count * w.count);
        const int height = index / w.count % h.count;
        if (frame.has_destination(depth, height, index % w.count)) {
          x[index] = frame.read(side, side.at(frame.x, depth, height, index % w.count));
        }
      }
    }

#pragma unroll
    for (int index = 0; index < count; ++index) {
      const int depth = index / (h.count * w.count);
      const int height = index / w.count % h.count;
      const int width = index % w.count;
      Carry carry = nothing();
#pragma unroll
      for (int tap = taps - 1; tap >= 0; --tap) {
        const int from_d = depth + d.shift - tap / (h.kernel * w.kernel) * d.dilation;
        const int from_h = height + h.shift - tap / w.kernel % h.kernel * h.dilation;
        const int from_w = width + w.shift - tap % w.kernel * w.dilation;
        if (from_d % d.stride != 0 || from_h % h.stride != 0 || from_w % w.stride != 0) continue;
        const int from =
            (from_d / d.stride * h.span + from_h / h.stride) * w.span + from_w / w.stride;
        receive<weight>(carry, signals[from], tap, x[index]);
      }
      if (!frame.has_destination(depth, height, width)) continue;
      if constexpr (Last) {
        write(frame, side.at(frame.dx, depth, height, width), carry, x[index]);
      } else {
        *side.at(static_cast<Carry*>(frame.carry_out), depth, height, width) = carry;
      }
    }
    return false;
  }
};

}  // namespace shapejit::device::pool
