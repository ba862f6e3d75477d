#pragma once

// One thread's tile of outputs, reduced in registers along the width, then the height, then the
// depth. That order keeps the first maximum in row-major order the winner.

#include "pool/pack.cuh"
#include "pool/scan_window.cuh"
#include "pool/tile_frame.cuh"

namespace shapejit::device::pool {

/// Reduces the windows of one line. Neighbouring windows are cut at the start of the last of them
/// and share the running results to either side of the cut (van Herk, Gil and Werman), so that an
/// output costs about three merges however long the window is.
template <class Pack, AxisTiling W, int Step, class State>
SHAPEJIT_DEVICE void slide(const State* in, State* out) {
  constexpr int group = W.dilation == 1 ? greater((W.kernel - 1) / W.stride, 1) : 1;
  if constexpr (W.kernel == 1 && W.count == 1) {
    out[0] = in[0];
  } else if constexpr (group == 1 || W.count == 1) {
#pragma unroll
    for (int index = 0; index < W.count * W.kernel; ++index) {
      const int tap = index % W.kernel;
      if constexpr (W.per > 1) {
        if (tap >= taps_of<W>(index / W.kernel)) continue;
      }
      const State& next = in[(start_of<W>(index / W.kernel) + tap * W.dilation) * Step];
      State& result = out[index / W.kernel * Step];
      result = tap == 0 ? next : Pack::merge(result, next);
    }
  } else {
#pragma unroll
    for (int first = 0; first < W.count; first += group) {
      const int last = lesser(first + group, W.count) - 1;
      const int cut = last * W.stride;
      State run = in[cut * Step];
#pragma unroll
      for (int tap = 1; tap < W.kernel; ++tap) {
        run = Pack::merge(run, in[(cut + tap) * Step]);
        const int back = W.kernel - 1 - tap;
        if (back % W.stride == 0 && back / W.stride <= last - first) {
          out[(last - back / W.stride) * Step] = run;
        }
      }
#pragma unroll
      for (int back = 1; back <= (group - 1) * W.stride; ++back) {
        if (back > (last - first) * W.stride) continue;
        run = back == 1 ? in[(cut - 1) * Step] : Pack::merge(in[(cut - back) * Step], run);
        if (back % W.stride == 0) {
          State& result = out[(last - back / W.stride) * Step];
          result = Pack::merge(run, result);
        }
      }
    }
  }
}

template <class Config>
struct ForwardTile {
  using T = typename Config::T;
  using I = typename Config::Index;
  using Pack = pool::Pack<Config>;
  using Carry = typename Pack::State;
  static constexpr int lanes = Config::lanes;
  static constexpr bool numbers_taps = Pack::numbers_taps;
  static constexpr bool may_need_exact_path = FastReducer<typename Pack::R>;

  /// The axis of a separated pass, counted from the first pass.
  static constexpr int axis_of_pass(int pass) { return 2 - pass; }

  /// A source's tap number in a window at the tile's corner. It is linear, so a window elsewhere
  /// subtracts the number of its own first source.
  template <class Frame>
  static SHAPEJIT_DEVICE int tap_at(int depth, int height, int width) {
    return depth / Frame::depth_tiling.dilation * tap_weight<Config, 0> +
           height / Frame::height_tiling.dilation * tap_weight<Config, 1> +
           width / Frame::width_tiling.dilation;
  }

  /// What an expression makes of padding is thrown away.
  template <class Frame>
  static SHAPEJIT_DEVICE auto read_taps(const Frame& frame, const auto& fusion,
                                        const Geometry& geometry, bool exists, int depth,
                                        int height, int width) {
    const auto x = [&] {
      return frame.read(frame.source, frame.source.at(frame.x, depth, height, width));
    };
    constexpr bool absolute = Config::options.absolute;
    if constexpr (Fused<Config>) {
      // Decoding within the branch would wait for each load in turn.
      typename Frame::Fusion::template Inputs<lanes> inputs{};
      if (exists) {
        inputs = fusion.inputs_at(
            frame.place(frame.source, depth, height, width).x_offset(geometry), x());
      }
      auto taps = magnitudes_if<absolute>(fusion.decode(inputs));
      const auto padding = decltype(taps)::of([](int) { return Pack::padding(); });
#pragma unroll
      for (int i = 0; i < taps.word_count; ++i)
        taps.words[i] = exists ? taps.words[i] : padding.words[i];
      return taps;
    } else {
      auto taps = Vector<T, lanes>::filled(Pack::padding());
      if (exists) taps = magnitudes_if<absolute>(x());
      return taps;
    }
  }

  template <bool First, class Frame>
  static SHAPEJIT_DEVICE Carry read(const Frame& frame, const auto& fusion,
                                    const Geometry& geometry, int depth, int height, int width) {
    const bool exists = frame.has_source(depth, height, width);
    Carry state = Pack::of(
        read_taps(frame, fusion, geometry, First && exists, depth, height, width), First && exists);
    if constexpr (!First) {
      const auto* const carries = static_cast<const Carry*>(frame.carry_in);
      if (exists) state = *frame.source.at(carries, depth, height, width);
    }
    if constexpr (numbers_taps) state = Pack::renumber(state, tap_at<Frame>(depth, height, width));
    return state;
  }

  template <class Frame>
  static SHAPEJIT_DEVICE void write(const Frame& frame, const auto& fusion,
                                    const Geometry& geometry, int depth, int height, int width,
                                    const Carry& state) {
    constexpr const Options& options = Config::options;

    if constexpr (Fused<Config>) {
      const auto place = frame.place(frame.destination, depth, height, width);
      const auto counts = frame.counts(geometry, frame.destination, depth, height, width);
      const auto x = Config::fusion.after_reads_input && Frame::holds_own_place
                         ? frame.read_beside(frame.x, depth, height, width)
                         : fusion.x_beside(place);
      fusion.put(frame.destination_in(frame.y, depth, height, width), options.writes_y, place, x,
                 [&](int lane) { return Pack::result(state, lane, counts); });
    } else if constexpr (options.writes_y) {
      Pack::put(frame.destination_in(frame.y, depth, height, width), state,
                frame.counts(geometry, frame.destination, depth, height, width));
    }
    if constexpr (options.format != MarkFormat::none) {
      write_marks(frame, geometry, depth, height, width, state);
    }
  }

  /// The number of a window's first real tap, or -1.
  static SHAPEJIT_DEVICE I first_real_tap(const Geometry& geometry, const Place<I>& output) {
    if constexpr (Config::has_empty_windows) {
      const Windows<I> window(geometry, Config::options, output);
      const bool empty = window[0].real <= 0 || window[1].real <= 0 || window[2].real <= 0;
      return empty ? -1 : window.tap(window[0].first, window[1].first, window[2].first);
    } else {
      const auto padded = [&](int index) {
        const Axis& axis = geometry.axes[index];
        return axis.before == 0 ? 0
                                : greater<I>(I(axis.before) - output.at[index] * axis.stride, 0);
      };
      return padded(0) * tap_weight<Config, 0> + padded(1) * tap_weight<Config, 1> + padded(2);
    }
  }

  template <class Frame>
  static SHAPEJIT_DEVICE void write_marks(const Frame& frame, const Geometry& geometry, int depth,
                                          int height, int width, Carry state) {
    const auto place = frame.place(frame.destination, depth, height, width);
    if constexpr (numbers_taps && (Config::has_padding || Pack::skips_nan)) {
      state = Pack::without_padding(state, first_real_tap(geometry, place));
    }
    Store<false>{}.put(frame.destination_in(frame.mark, depth, height, width), [&](int lane) {
      auto mark = +Pack::mark(state, lane);
      if constexpr (numbers_taps && Frame::is_adaptive) {
        mark = Frame::template renumber<false>(
            mark, frame.counts(geometry, frame.destination, depth, height, width));
      }
      if constexpr (Frame::marks_positions) {
        return encode_mark(geometry, Config::options, frame.in_lane(place, lane), I(mark));
      } else {
        return mark;
      }
    });
  }

  /// `First` and `Last` say which of the separated passes this is. Returns whether an output
  /// that it wrote needs the exact path.
  template <bool First, bool Last, class Frame>
  static SHAPEJIT_DEVICE bool run(const Frame& frame, const Geometry& geometry, auto /*sums*/) {
    constexpr AxisTiling d = Frame::depth_tiling;
    constexpr AxisTiling h = Frame::height_tiling;
    constexpr AxisTiling w = Frame::width_tiling;
    constexpr int plane = h.count * w.count;

    const InputOf<Config, lanes, Frame::way> fusion(frame.params, geometry, frame.planes);
    Carry planes[d.span * plane];
#pragma unroll
    for (int depth = 0; depth < d.span; ++depth) {
      Carry rows[h.span * w.count];
#pragma unroll
      for (int height = 0; height < h.span; ++height) {
        Carry line[w.span];
#pragma unroll
        for (int width = 0; width < w.span; ++width) {
          line[width] = read<First>(frame, fusion, geometry, depth, height, width);
        }
        slide<Pack, w, 1>(line, rows + height * w.count);
      }
#pragma unroll
      for (int width = 0; width < w.count; ++width) {
        slide<Pack, h, w.count>(rows + width, planes + depth * plane + width);
      }
    }
    Carry reduced[d.count * plane];
    constexpr bool flat = d.span == 1 && d.count == 1;
    const Carry* const results = flat ? planes : reduced;
    if constexpr (!flat) {
#pragma unroll
      for (int index = 0; index < plane; ++index) {
        slide<Pack, d, plane>(planes + index, reduced + index);
      }
    }

    bool inexact = false;
#pragma unroll
    for (int index = 0; index < d.count * plane; ++index) {
      const int depth = index / plane;
      const int height = index / w.count % h.count;
      const int width = index % w.count;
      Carry state = results[index];
      if constexpr (numbers_taps) {
        state = Pack::renumber(
            state, -tap_at<Frame>(start_of<d>(depth), start_of<h>(height), start_of<w>(width)));
      }
      if (!frame.has_destination(depth, height, width)) continue;
      if constexpr (Last) {
        if constexpr (may_need_exact_path) inexact |= Pack::needs_exact_path(state);
        write(frame, fusion, geometry, depth, height, width, state);
      } else {
        *frame.destination.at(static_cast<Carry*>(frame.carry_out), depth, height, width) = state;
      }
    }
    return inexact;
  }
};

}  // namespace shapejit::device::pool
