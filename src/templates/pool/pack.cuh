#pragma once

// A reducer in each word of a vector, for register tiles. A maximum keeps halves two to a word.
// States merge in tap order only, and a tap outside the input is read as `padding()`.

#include "pool/reduction.cuh"

namespace shapejit::device::pool {

template <class Config>
struct Pack {
  using T = typename Config::T;
  using I = typename Config::Index;
  static constexpr int lanes = Config::lanes;
  static constexpr ReducerKind kind = Config::options.reducer;
  static constexpr bool numbers_taps = kind == ReducerKind::arg_extreme;
  static constexpr bool counts_ties = kind == ReducerKind::extreme_with_tie_count;
  static constexpr bool only_selects = kind == ReducerKind::extreme || numbers_taps;
  static constexpr bool skips_nan = !OrderOf<Config>::keep_nan;
  static constexpr bool paired = is_half<T> && only_selects;
  static constexpr int per_word = paired ? 2 : 1;
  static constexpr int words = divide_up(lanes, per_word);

  using Word = Conditional<paired, HalfPair<T>, ValueFor<kind, T, Config::sum_bytes>>;
  using R = Conditional<numbers_taps, FastArgExtreme<Word, OrderOf<Config>, is_float<T>>,
                        ReducerFor<kind, Word, OrderOf<Config>, I>>;
  struct alignas(lesser<int>(sizeof(typename R::State) * words, 16)) State {
    typename R::State word[words];
  };

  static SHAPEJIT_DEVICE R reducer() { return make_reducer<R>(Config::options); }
  static SHAPEJIT_DEVICE T padding() {
    if constexpr (skips_nan) return convert<T>(not_a_number<f32>());
    return only_selects || counts_ties ? lowest<T>() : T{};
  }

  /// The state of one tap, whose number is 0.
  static SHAPEJIT_DEVICE State of(const auto& taps, [[maybe_unused]] bool exists) {
    State state;
#pragma unroll
    for (int i = 0; i < words; ++i) {
      if constexpr (paired) {
        state.word[i] = reducer().of({taps.words[i]}, 0);
      } else {
        state.word[i] = reducer().of(taps[i], 0);
      }
      if constexpr (counts_ties) state.word[i].count &= -I{exists};
    }
    return state;
  }

  static SHAPEJIT_DEVICE State merge(State earlier, const State& later) {
#pragma unroll
    for (int i = 0; i < words; ++i) {
      earlier.word[i] = reducer().merge(earlier.word[i], later.word[i]);
    }
    return earlier;
  }

  /// Adds `change` to each tap's number. The results are from 0 to 65535.
  static SHAPEJIT_DEVICE State renumber(State state, int change) {
#pragma unroll
    for (auto& word : state.word) word.positions += change * R::each;
    return state;
  }

  /// Padding wins only as tap 0, where all real taps are the lowest value. The number is then
  /// `first_real`, which like that of an ignored NaN is all ones for no tap.
  static SHAPEJIT_DEVICE State without_padding(State state, [[maybe_unused]] u16 first_real) {
#pragma unroll
    for (auto& word : state.word) {
      if constexpr (skips_nan) {
        word.positions = R::choose(word.value, word.value, word, reducer().of(word.value, 0xffff));
      } else if constexpr (paired) {
        word.positions = pair_unsigned_maximum(word.positions, first_real * R::each);
      } else {
        word.positions = greater<u32>(word.positions, first_real);
      }
    }
    return state;
  }

  template <class Where>
  static SHAPEJIT_DEVICE void put(const Where& where, const State& state, const Counts<I>& counts) {
    const auto output = [&](int i) {
      constexpr const Options& options = Config::options;
      return output_of<T, options.absolute>(reducer(), state.word[i], options, counts);
    };
    if constexpr (paired) {
      Vector<T, lanes> vector;
#pragma unroll
      for (int i = 0; i < words; ++i) vector.words[i] = output(i).bits;
      where.write(vector);
    } else {
      Store<false>{}.put(where, output);
    }
  }

  /// One lane's result alone.
  static SHAPEJIT_DEVICE Compute<T> result(const State& state, int lane, const Counts<I>& counts) {
    constexpr const Options& options = Config::options;
    const auto word =
        output_of<T, options.absolute>(reducer(), state.word[lane / per_word], options, counts);
    if constexpr (paired) {
      return word[lane % 2];
    } else {
      return word;
    }
  }

  static SHAPEJIT_DEVICE auto mark(const State& state, int lane) {
    if constexpr (counts_ties) {
      return state.word[lane].count;
    } else if constexpr (kind == ReducerKind::norm) {
      return bit_cast<i64>(state.word[lane]);
    } else {
      return static_cast<i16>(reducer().position(state.word[lane / per_word], lane % per_word));
    }
  }

  static SHAPEJIT_DEVICE bool needs_exact_path(const State& state) {
    bool inexact = false;
#pragma unroll
    for (const auto& word : state.word) inexact |= reducer().needs_exact_path(word);
    return inexact;
  }
};

}  // namespace shapejit::device::pool
