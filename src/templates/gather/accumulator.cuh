#pragma once

// A lane's running result for one segment, and how it becomes the output.

#include "gather/columns.cuh"

namespace shapejit::device {

template <class Cell, int Values, int Integers>
struct Cells {
  Cell values[Values];
  i32 integers[Integers];
};
template <class Cell, int Values>
struct Cells<Cell, Values, 0> {
  Cell values[Values];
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
class alignas(Config::accumulator_alignment) Accumulator {
  using Value = typename Config::Value;
  using Result = typename Config::Result;
  static constexpr bool forward = Config::term == Term::row;
  static constexpr bool largest = Config::reduce == Reduce::max;
  static constexpr bool extreme = forward && (largest || Config::reduce == Reduce::min);
  static constexpr bool marked = extreme && Config::marks != Marks::none;
  /// Where entries can be skipped, a segment's length is not their count.
  static constexpr bool counted =
      forward && Config::gather && Config::reduce != Reduce::sum && !marked;
  /// Halves are compared two at a time, and never converted.
  static constexpr bool paired = extreme && !marked && is_half<Value> && Config::vector > 1;

 public:
  using Real = Compute<Value>;
  static constexpr int elements = Columns<Config>::elements;

  static SHAPEJIT_DEVICE Accumulator empty() {
    // A NaN loses to anything where NaNs are ignored, and so remains only if there was no value.
    const Real start = !extreme                       ? Real{0}
                       : !marked && !Config::keep_nan ? Real{bit_cast<f32>(0x7fffffffU)}
                       : largest                      ? lowest<Real>()
                                                      : highest<Real>();
    Accumulator result;
#pragma unroll
    for (int cell = 0; cell < cell_count; ++cell) {
      if constexpr (paired) {
        const Value infinity = largest ? lowest<Value>() : highest<Value>();
        result.cells_.values[cell] = 0x10001U * (Config::keep_nan ? infinity.bits : 0x7fff);
      } else {
        result.cells_.values[cell] = start;
      }
      if constexpr (marked) result.cells_.integers[cell] = -1;
    }
    if constexpr (counted) result.cells_.integers[0] = 0;
    return result;
  }

  /// Takes in the entry at `position`, which follows all that came before. `term` gives each
  /// element; for an extreme in vectors it is a Fragment.
  template <class Elements>
  SHAPEJIT_DEVICE void add(i32 position, const Elements& term) {
    const Accumulator before = *this;
#pragma unroll
    for (int cell = 0; cell < cell_count; ++cell) {
      if constexpr (paired) {
        combine(cell, term.word(cell));
      } else if constexpr (marked) {
        compete(cell, term(cell), position, before.no_winner(cell));
      } else {
        combine(cell, term(cell));
      }
    }
    if constexpr (counted) ++cells_.integers[0];
  }

  /// Takes in the entries that follow these.
  SHAPEJIT_DEVICE void merge(const Accumulator& later) {
    const Accumulator before = *this;
#pragma unroll
    for (int cell = 0; cell < cell_count; ++cell) {
      if constexpr (!marked) {
        combine(cell, later.cells_.values[cell]);
      } else if (!later.no_winner(cell)) {
        compete(cell, later.cells_.values[cell], later.cells_.integers[cell],
                before.no_winner(cell));
      }
    }
    if constexpr (counted) cells_.integers[0] += later.cells_.integers[0];
  }

  SHAPEJIT_DEVICE void merge_before(Accumulator earlier) {
    earlier.merge(*this);
    *this = earlier;
  }

  /// `merge` for long chains. `errors` start at 0.
  SHAPEJIT_DEVICE void merge(const Accumulator& later, Real (&errors)[elements]) {
    if constexpr (extreme) {
      merge(later);
    } else {
#pragma unroll
      for (int element = 0; element < elements; ++element) {
        add_compensated(cells_.values[element], errors[element], later.cells_.values[element]);
      }
      if constexpr (counted) cells_.integers[0] += later.cells_.integers[0];
    }
  }

  /// Writes the result of the segment whose positions are [begin, end).
  SHAPEJIT_DEVICE void finish(const GatherParams& params, const Columns<Config>& columns,
                              i32 segment, i32 begin, i32 end) const {
    using Out = Conditional<forward, Result, Conditional<Config::term == Term::tie, f32, Value>>;
    const auto write = [&](const auto& element) {
      columns.template store_row<Out, Config::accumulate>(params.out, segment, columns.out_stride(),
                                                          element);
    };
    i32 terms = end - begin;
    if constexpr (counted) terms = cells_.integers[0];
    if constexpr (marked) {
      write_marks(params, columns, segment, begin, end);
      if (Config::marks == Marks::rank && params.out == nullptr) return;
    }

    if constexpr (paired && is_same<Out, Value> && Config::keep_nan && !Config::floor_at_zero) {
      const u32 empty = to_pair<Value>(params.empty, params.empty);
      write([&](int element) {
        const u32 pair = terms > 0 ? cells_.values[element / 2] : empty;
        return Value{static_cast<u16>(pair >> 16 * (element % 2))};
      });
    } else if constexpr (extreme) {
      write([&](int element) -> Real {
        if (absent(element, terms)) return Config::floor_at_zero ? 0 : params.empty;
        return floored(element) ? 0 : value(element);
      });
    } else if constexpr (forward && Config::reduce != Reduce::sum) {
      const Real divisor = divisor_of<Config::reduce, Real>(terms);
      const Real reciprocal = is_same<Real, f32> ? __fdividef(1, divisor) : 1 / divisor;
      write([&](int element) -> Real {
        return terms > 0 ? divide(value(element), divisor, reciprocal) : params.empty;
      });
    } else {
      write([&](int element) { return value(element); });
    }
  }

 private:
  using Cell = Conditional<paired, u32, Real>;
  static constexpr int cell_count = paired ? elements / 2 : elements;

  SHAPEJIT_DEVICE void combine(int cell, Cell other) {
    Cell& own = cells_.values[cell];
    if constexpr (!extreme) {
      own += other;
    } else if constexpr (paired) {
      own = largest ? pair_maximum<Config::keep_nan, Value>(own, other)
                    : pair_minimum<Config::keep_nan, Value>(own, other);
    } else {
      own = largest ? maximum<Config::keep_nan>(own, other) : minimum<Config::keep_nan>(own, other);
    }
  }

  SHAPEJIT_DEVICE void compete(int element, Real other, i32 position, bool first) {
    Real& best = cells_.values[element];
    const bool better = largest ? other > best : other < best;
    const bool wins =
        Config::keep_nan ? better | is_nan(other) | first : better | (first & !is_nan(other));
    best = wins ? other : best;
    cells_.integers[element] = wins ? position : cells_.integers[element];
  }

  /// Unless NaNs are ignored, an entry gives every element a winner, so one test serves all.
  [[nodiscard]] SHAPEJIT_DEVICE bool no_winner(int element) const {
    return cells_.integers[Config::keep_nan ? 0 : element] < 0;
  }

  [[nodiscard]] SHAPEJIT_DEVICE Real value(int element) const {
    if constexpr (paired) {
      return from_pair<Value>(cells_.values[element / 2], element % 2);
    } else {
      return cells_.values[element];
    }
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool absent(int element, [[maybe_unused]] i32 terms) const {
    if constexpr (marked) {
      return no_winner(element);
    } else {
      return Config::keep_nan ? terms <= 0 : is_nan(value(element));
    }
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool floored(int element) const {
    return Config::floor_at_zero && value(element) < 0;
  }

  SHAPEJIT_DEVICE void write_marks(const GatherParams& params, const Columns<Config>& columns,
                                   i32 segment, i32 begin, i32 end) const {
    const auto winner = [&](int element) {
      return floored(element) ? -1 : cells_.integers[element];
    };
    if constexpr (Config::marks == Marks::rank) {
      const auto rank = [&](int element) {
        return floored(element) ? -1 : cells_.integers[element] - (no_winner(element) ? 0 : begin);
      };
      const u32 width = columns.width();
      if (end - begin <= rank_limit) {
        columns.template store_row<u8>(params.argmax, segment, width, rank);
        return;
      }
      columns.template store_row<i32>(params.long_ranks, begin / (rank_limit + 1), width, rank);
      columns.template store_row<u8>(params.argmax, segment, width, [&](int element) {
        return lesser<u32>(rank(element), rank_limit);
      });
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

  /// The integers are the winners' positions, or -1; or else the one count.
  Cells<Cell, cell_count, marked ? elements : counted> cells_;
};

}  // namespace shapejit::device
