#pragma once

// Reducers over a vector of lanes, for register tiles. They merge in tap order only, and a tap
// outside the input is read as `padding()`. That is exact for every value. It is exact for marks
// unless the result is NaN or no more than the padding; `doubtful` says so, and the kernel then
// computes those outputs again the plain way.

#include "common/vector.cuh"
#include "pool/reducers.cuh"

namespace shapejit::device::pool {

/// A scalar reducer in each lane.
template <class Config>
struct LanePack {
  using T = typename Config::T;
  using I = typename Config::Index;
  using R = ReducerOf<Config>;
  static constexpr int lanes = Config::lanes;
  static constexpr bool tallies = Config::options.fold == Fold::tally;
  struct alignas(lesser<int>(sizeof(typename R::State) * lanes, 16)) State {
    typename R::State lane[lanes];
  };

  static SHAPEJIT_DEVICE R reducer() {
    constexpr const Options& options = Config::options;
    return R{options};
  }
  static SHAPEJIT_DEVICE T padding() {
    return tallies && !Config::options.absolute ? lowest<T>() : T{};
  }
  static SHAPEJIT_DEVICE State lift(const Vector<T, lanes>& taps) {
    State state;
#pragma unroll
    for (int i = 0; i < lanes; ++i) state.lane[i] = reducer().lift(taps[i], 0);
    return state;
  }
  static SHAPEJIT_DEVICE State merge(State left, const State& right) {
#pragma unroll
    for (int i = 0; i < lanes; ++i) left.lane[i] = reducer().append(left.lane[i], right.lane[i]);
    return left;
  }

  static SHAPEJIT_DEVICE Vector<T, lanes> values(const State& state, const Counts<I>& counts) {
    return Vector<T, lanes>::of([&](int i) { return reducer().value(state.lane[i], counts); });
  }
  static SHAPEJIT_DEVICE I mark(const State& state, int i) { return reducer().mark(state.lane[i]); }
  static SHAPEJIT_DEVICE bool doubtful(const State& state) {
    bool doubt = false;
#pragma unroll
    for (int i = 0; i < lanes; ++i) doubt |= state.lane[i].value == reducer().floor();
    return doubt;
  }
};

/// The maximum, with its tap under Fold::winner. Halves stay two to a word, and so do their taps.
template <class Config>
struct MaxPack {
  using T = typename Config::T;
  using I = typename Config::Index;
  using Word = Conditional<is_half<T>, u32, Compute<T>>;
  using Tap = Unsigned<sizeof(Word)>;
  static constexpr int lanes = Config::lanes;
  static constexpr int words = is_half<T> ? divide_up(lanes, 2) : lanes;
  static constexpr bool marked = Config::options.fold == Fold::winner;
  static constexpr bool absolute = Config::options.absolute;
  static constexpr bool keep_nan = !Config::options.ignore_nan;
  static constexpr u32 each_half = lanes > 1 ? 0x10001 : 1;

  struct alignas(lesser<int>(sizeof(Word) * words, 16)) Plain {
    Word value[words];
  };
  struct alignas(lesser<int>(sizeof(Word) * words * 2, 16)) Marked {
    Word value[words];
    Tap tap[words];
  };
  using State = Conditional<marked, Marked, Plain>;

  template <bool KeepNan>
  static SHAPEJIT_DEVICE Word larger(Word left, Word right) {
    if constexpr (is_half<T>) {
      return pair_maximum<KeepNan, T>(left, right);
    } else {
      return maximum<KeepNan>(left, right);
    }
  }
  static SHAPEJIT_DEVICE T padding() { return absolute ? T{} : lowest<T>(); }

  /// `value`, but never NaN or below the padding.
  static SHAPEJIT_DEVICE Word floored(Word value) { return larger<false>(value, padding_word()); }
  static SHAPEJIT_DEVICE Word padding_word() {
    if constexpr (is_half<T>) {
      return padding().bits * 0x10001U;
    } else {
      return padding();
    }
  }

  static SHAPEJIT_DEVICE State lift(const Vector<T, lanes>& taps) {
    State state{};
#pragma unroll
    for (int i = 0; i < words; ++i) {
      if constexpr (is_half<T>) {
        state.value[i] = absolute ? taps.words[i] & 0x7fff7fffU : taps.words[i];
      } else if constexpr (absolute) {
        state.value[i] = magnitude(taps[i]);
      } else {
        state.value[i] = taps[i];
      }
    }
    return state;
  }

  static SHAPEJIT_DEVICE State merge(State left, const State& right) {
#pragma unroll
    for (int i = 0; i < words; ++i) {
      const Word largest = larger<keep_nan>(left.value[i], right.value[i]);
      if constexpr (marked && is_half<T>) {
        const u32 stays = pair_equal<T>(largest, left.value[i]);
        left.tap[i] = (left.tap[i] & stays) | (right.tap[i] & ~stays);
      } else if constexpr (marked) {
        left.tap[i] = largest == left.value[i] ? left.tap[i] : right.tap[i];
      }
      left.value[i] = largest;
    }
    return left;
  }

  /// Adds `change` to each tap. The results are from 0 to 65535.
  static SHAPEJIT_DEVICE State renumber(State state, int change) {
#pragma unroll
    for (Tap& tap : state.tap) tap += is_half<T> ? Tap(change) * each_half : Tap(change);
    return state;
  }

  static SHAPEJIT_DEVICE Vector<T, lanes> values(const State& state, const Counts<I>&) {
    const auto word = [&](int i) { return keep_nan ? state.value[i] : floored(state.value[i]); };
    if constexpr (is_half<T>) {
      Vector<T, lanes> vector;
#pragma unroll
      for (int i = 0; i < words; ++i) vector.words[i] = word(i);
      return vector;
    } else {
      return Vector<T, lanes>::of(word);
    }
  }

  static SHAPEJIT_DEVICE I mark(const State& state, int i) {
    if constexpr (is_half<T>) {
      return state.tap[i / 2] >> 16 * (i % 2) & 0xffff;
    } else {
      return state.tap[i] & 0xffff;
    }
  }

  static SHAPEJIT_DEVICE bool doubtful(const State& state) {
    u32 doubt = 0;
#pragma unroll
    for (int i = 0; i < words; ++i) {
      if constexpr (is_half<T>) {
        doubt |= pair_equal<T>(floored(state.value[i]), padding_word()) & each_half;
      } else {
        doubt |= !(state.value[i] > padding_word());
      }
    }
    return doubt != 0;
  }
};

template <class Config>
using PackOf =
    Conditional<Config::options.fold == Fold::largest || Config::options.fold == Fold::winner,
                MaxPack<Config>, LanePack<Config>>;

}  // namespace shapejit::device::pool
