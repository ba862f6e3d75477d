#pragma once

// The Source, the Reducer and the outputs of the forward kernels.

#include "pool/geometry.cuh"
#include "reduce/reducers.cuh"

namespace shapejit::device::pool {

template <bool Absolute, class T, int N>
SHAPEJIT_DEVICE Vector<T, N> magnitudes_if(Vector<T, N> taps) {
  if constexpr (Absolute) {
#pragma unroll
    for (auto& word : taps.words) {
      if constexpr (is_half<T>) {
        word &= 0x7fff7fffU;
      } else {
        word = magnitude(word);
      }
    }
  }
  return taps;
}

/// The Source of a problem with no expressions: x itself.
template <class T>
struct Input {
  const T* x;

  SHAPEJIT_DEVICE Input(const Params& params, const Geometry&, const auto& /*place*/)
      : x(static_cast<const T*>(params.x)) {}

  template <int N = 1, bool Once = false, class I>
  SHAPEJIT_DEVICE Vector<T, N> load(I offset) const {
    return load_fresh<N, Once>(x + offset);
  }

  template <int N>
  static SHAPEJIT_DEVICE Vector<T, N> decode(const Vector<T, N>& taps) {
    return taps;
  }

  template <int N>
  static SHAPEJIT_DEVICE Vector<T, N> through_after(const auto& /*output*/,
                                                    const Vector<T, N>& dy) {
    return dy;
  }
};

template <class Config, int Lanes = 1, Along Way = Along::inner>
using InputOf = Conditional<Fused<Config>, Fusion<Config, Lanes, Way>, Input<typename Config::T>>;

/// A maximum of narrow integers starts from their own lowest value, and not from that of an i32.
template <class T, bool IgnoreNan>
struct MaxOrder : Order<true, !IgnoreNan || !is_float<T>> {
  template <class V>
  static SHAPEJIT_DEVICE V worst() {
    return lowest<Conditional<is_float<T>, V, T>>();
  }
};

/// What a reducer takes elements as. An integer sum runs in a signed type of `SumBytes`.
template <ReducerKind Kind, class T, int SumBytes>
using ValueFor =
    Conditional<is_float<T> || Kind != ReducerKind::sum, Compute<T>,
                Conditional<SumBytes == 4, i32, Conditional<SumBytes == 8, i64, __int128>>>;

template <class Config>
using OrderOf = MaxOrder<typename Config::T, Config::options.ignore_nan>;

template <class Config, ReducerKind Kind = Config::options.reducer>
using ReducerOf = ReducerFor<Kind, ValueFor<Kind, typename Config::T, Config::sum_bytes>,
                             OrderOf<Config>, typename Config::Index>;

template <Reducer R>
SHAPEJIT_DEVICE R make_reducer([[maybe_unused]] const Options& options) {
  if constexpr (requires(R reducer) { reducer.p; }) {
    return R{options.p, options.negative};
  } else {
    return R{};
  }
}

/// An integer average, rounded and then saturated, as a small `divisor` can leave T's range.
template <class T, class Wide>
SHAPEJIT_DEVICE T integer_average(Wide sum, Wide divisor, bool truncate) {
  const bool negative = (sum < 0) != (divisor < 0);
  if (sum < 0) sum = -sum;
  if (divisor < 0) divisor = -divisor;
  Wide result = sum / divisor;
  const Wide below = sum - result * divisor;
  const Wide above = divisor - below;
  if (!truncate && (below > above || (below == above && (result & 1) != 0))) ++result;
  return greater<Wide>(lesser<Wide>(negative ? -result : result, highest<T>()), lowest<T>());
}

/// Only a sum reads the counts of its window.
template <class R>
inline constexpr bool divides = is_same<R, Sum<typename R::Value>>;

/// A window's output. With no tap, a maximum of magnitudes is 0.
template <class T, bool Absolute, class R, class I>
SHAPEJIT_DEVICE auto output_of(const R& reducer, const typename R::State& state,
                               const Options& options, const Counts<I>& counts) {
  using Value = typename R::Value;
  const Value value = reducer.finish(state);
  if constexpr (divides<R> && is_float<T>) {
    return divide_by_count<T, true>(value, options, counts);
  } else if constexpr (divides<R>) {
    const Value divisor = options.count == Count::fixed
                              ? Value(options.divisor)
                              : Value(counts.axes[0]) * counts.axes[1] * counts.axes[2];
    return integer_average<T>(value, divisor, options.truncate);
  } else if constexpr (Absolute) {
    return maximum<true>(value, Value{});
  } else {
    return value;
  }
}

/// One element in global memory, for a Sink.
template <class T>
struct Element {
  T* address;

  SHAPEJIT_DEVICE Vector<T, 1> read() const { return load<1>(address); }
  SHAPEJIT_DEVICE void write(const Vector<T, 1>& element) const { store(address, element); }
};

/// Writes one output and its mark to global memory.
template <class Config, bool Absolute, class R, class I>
SHAPEJIT_DEVICE void store_output(const Params& params, const Geometry& geometry,
                                  const Options& options, const R& reducer, const Place<I>& output,
                                  const typename R::State& state) {
  using T = typename Config::T;
  const I offset = output.y_offset(geometry);
  if (Fused<Config> || options.writes_y) {
    Counts<I> counts{};
    if constexpr (divides<R>) counts = counts_of<I>({geometry, options, output});
    const Element<T> y{static_cast<T*>(params.y) + offset};
    const auto result = [&](int) {
      return output_of<T, Absolute>(reducer, state, options, counts);
    };
    if constexpr (Fused<Config>) {
      const Fusion<Config> fusion(params, geometry, output);
      fusion.put(y, options.writes_y, output, fusion.x_beside(output), result);
    } else {
      Store<false>{}.put(y, result);
    }
  }
  if constexpr (requires { state.count; }) {
    store_mark(params.mark, options, offset, state.count);
  } else if constexpr (is_same<R, Norm<f32>>) {
    store_mark(params.mark, options, offset, bit_cast<i64>(state));
  } else if constexpr (requires { state.position; }) {
    if (options.format == MarkFormat::none) return;
    i64 mark = state.position;
    if constexpr (MayMarkPositions<Config>)
      mark = encode_mark(geometry, options, output, state.position);
    store_mark(params.mark, options, offset, mark);
  }
}

}  // namespace shapejit::device::pool
