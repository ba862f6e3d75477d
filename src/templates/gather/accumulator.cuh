#pragma once

// A lane's running result for one segment, and how it becomes the output.

#include "gather/columns.cuh"

namespace shapejit::device {

template <class Real, int Reals, int Integers>
struct Cells {
  Real values[Reals];
  i32 integers[Integers];
};
template <class Real, int Reals>
struct Cells<Real, Reals, 0> {
  Real values[Reals];
};

/// A sum that carries its rounding error along, so that it does not grow with the number of terms.
template <class Real>
SHAPEJIT_DEVICE void add_compensated(Real& sum, Real& error, Real term) {
  const Real corrected = term - error;
  const Real total = sum + corrected;
  error = is_finite(total) ? (total - sum) - corrected : Real{0};
  sum = total;
}

/// `value / divisor`, given about the divisor's reciprocal: one correction makes exact quotients
/// exact.
template <class Real>
SHAPEJIT_DEVICE Real divide(Real value, Real divisor, Real reciprocal) {
  const auto fused = [](Real a, Real b, Real c) -> Real {
    return is_same<Real, f32> ? fmaf(a, b, c) : fma(f64{a}, f64{b}, f64{c});
  };
  const Real quotient = value * reciprocal;
  const Real remainder = fused(-quotient, divisor, value);
  return is_finite(remainder) ? fused(remainder, reciprocal, quotient) : quotient;
}

/// What a mean or a `sqrt_n` of `count` entries divides by.
template <Reduce Kind, class Real>
SHAPEJIT_DEVICE Real divisor_of(i32 count) {
  const auto number = static_cast<Real>(greater(count, 1));
  return Kind == Reduce::sqrt_n ? square_root(number) : number;
}

template <class Config>
struct alignas(Config::accumulator_alignment) Accumulator {
  using Real = Compute<typename Config::Value>;
  static constexpr int elements = Columns<Config>::elements;
  static constexpr bool forward = Config::term == Term::row;
  static constexpr bool largest = Config::reduce == Reduce::max;
  static constexpr bool extreme = forward && (largest || Config::reduce == Reduce::min);
  static constexpr bool marked = extreme && Config::marks != Marks::none;
  /// Where entries can be skipped, a segment's length is not their count.
  static constexpr bool counted =
      forward && Config::gather && Config::reduce != Reduce::sum && !marked;

  /// The integers are the winners' positions, or -1; or else the one count.
  Cells<Real, elements, marked ? elements : counted> cells;

  static SHAPEJIT_DEVICE Accumulator empty() {
    // A NaN loses to anything where NaNs are ignored, and so remains only if there was no value.
    const Real start = !extreme                       ? Real{0}
                       : !marked && !Config::keep_nan ? Real{bit_cast<f32>(0x7fffffffU)}
                       : largest                      ? lowest<Real>()
                                                      : highest<Real>();
    Accumulator result;
#pragma unroll
    for (int element = 0; element < elements; ++element) {
      result.cells.values[element] = start;
      if constexpr (marked) result.cells.integers[element] = -1;
    }
    if constexpr (counted) result.cells.integers[0] = 0;
    return result;
  }

  /// Takes in the entry at `position`, which follows all that came before.
  template <class Value>
  SHAPEJIT_DEVICE void add(i32 position, const Value& value) {
#pragma unroll
    for (int element = 0; element < elements; ++element) take(element, value(element), position);
    if constexpr (counted) ++cells.integers[0];
  }

  /// Takes in the entries that follow these.
  SHAPEJIT_DEVICE void merge(const Accumulator& later) {
#pragma unroll
    for (int element = 0; element < elements; ++element) {
      if constexpr (marked) {
        const i32 winner = later.cells.integers[element];
        if (winner >= 0) take(element, later.cells.values[element], winner);
      } else {
        take(element, later.cells.values[element], 0);
      }
    }
    if constexpr (counted) cells.integers[0] += later.cells.integers[0];
  }

  SHAPEJIT_DEVICE void merge_before(Accumulator earlier) {
    earlier.merge(*this);
    *this = earlier;
  }

  /// `merge` for chains of any length. `errors` start at 0.
  SHAPEJIT_DEVICE void merge(const Accumulator& later, Real (&errors)[elements]) {
    if constexpr (extreme) {
      merge(later);
    } else {
#pragma unroll
      for (int element = 0; element < elements; ++element) {
        add_compensated(cells.values[element], errors[element], later.cells.values[element]);
      }
      if constexpr (counted) cells.integers[0] += later.cells.integers[0];
    }
  }

  /// Writes the result of the segment whose positions are [begin, end).
  SHAPEJIT_DEVICE void finish(const GatherParams& params, const Columns<Config>& columns,
                              i32 segment, i32 begin, i32 end) const {
    using Out = Conditional<forward, typename Config::Result,
                            Conditional<Config::term == Term::tie, f32, typename Config::Value>>;
    const auto write = [&](const auto& value) {
      columns.template store_row<Out, Config::accumulate>(params.out, segment, columns.out_stride(),
                                                          value);
    };
    i32 terms = end - begin;
    if constexpr (counted) terms = cells.integers[0];

    if constexpr (extreme) {
      if constexpr (marked) write_marks(params, columns, segment, begin, end);
      if (Config::marks == Marks::rank && params.out == nullptr) return;
      write([&](int element) -> Real {
        if (absent(element, terms)) return Config::floor_at_zero ? 0 : params.empty;
        return floored(element) ? 0 : cells.values[element];
      });
    } else if constexpr (forward && Config::reduce != Reduce::sum) {
      const Real divisor = divisor_of<Config::reduce, Real>(terms);
      const Real reciprocal = is_same<Real, f32> ? __fdividef(1, divisor) : 1 / divisor;
      write([&](int element) -> Real {
        return terms > 0 ? divide(cells.values[element], divisor, reciprocal) : params.empty;
      });
    } else {
      write([&](int element) { return cells.values[element]; });
    }
  }

 private:
  SHAPEJIT_DEVICE void take(int element, Real value, [[maybe_unused]] i32 position) {
    Real& best = cells.values[element];
    if constexpr (marked) {
      i32& winner = cells.integers[element];
      const bool better = largest ? value > best : value < best;
      const bool wins = Config::keep_nan ? better | is_nan(value) | (winner < 0)
                                         : better | ((winner < 0) & !is_nan(value));
      best = wins ? value : best;
      winner = wins ? position : winner;
    } else if constexpr (!extreme) {
      best += value;
    } else if constexpr (largest) {
      best = maximum<Config::keep_nan>(best, value);
    } else {
      best = minimum<Config::keep_nan>(best, value);
    }
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool absent(int element, [[maybe_unused]] i32 terms) const {
    if constexpr (marked) {
      return cells.integers[element] < 0;
    } else {
      return Config::keep_nan ? terms <= 0 : is_nan(cells.values[element]);
    }
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool floored(int element) const {
    return Config::floor_at_zero && cells.values[element] < 0;
  }

  SHAPEJIT_DEVICE void write_marks(const GatherParams& params, const Columns<Config>& columns,
                                   i32 segment, i32 begin, i32 end) const {
    const auto winner = [&](int element) {
      return floored(element) ? -1 : cells.integers[element];
    };
    if constexpr (Config::marks == Marks::rank) {
      const auto rank = [&](int element) {
        return winner(element) < 0 ? -1 : winner(element) - begin;
      };
      columns.template store_row<u8>(params.argmax, segment, columns.width(), [&](int element) {
        return lesser<u32>(rank(element), rank_limit);
      });
      if (end - begin > rank_limit) {
        columns.template store_row<i32>(params.long_ranks, begin / (rank_limit + 1),
                                        columns.width(), rank);
      }
    } else {
      using Entry = Conditional<Config::marks == Marks::entry64, i64, i32>;
      columns.template store_row<Entry>(params.argmax, segment, columns.width(), [&](int element) {
        const i32 position = winner(element);
        if (!Config::ordered) return position;
        const bool found = position >= 0 && position < params.forward.entries;
        return found ? read(params.forward.order + position) : -1;
      });
    }
  }
};

}  // namespace shapejit::device
