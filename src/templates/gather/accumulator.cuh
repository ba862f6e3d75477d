#pragma once

// A lane's running result for one segment, and how it becomes the output.

#include "gather/statistics.cuh"

namespace shapejit::device {

/// A sum that carries its rounding error along, so that it does not grow with the number of terms.
template <class Real>
SHAPEJIT_DEVICE void add_compensated(Real& sum, Real& error, Real term) {
  const Real corrected = term - error;
  const Real total = sum + corrected;
  error = is_finite(total) ? (total - sum) - corrected : Real{0};
  sum = total;
}

/// What a mean or a `sqrt_n` of `count` entries divides by.
template <class Real>
SHAPEJIT_DEVICE Real divisor_of(Scale scale, i32 count) {
  const auto number = static_cast<Real>(greater(count, 1));
  return scale == Scale::root_of_count ? square_root(number) : number;
}

template <class Config>
using OrderOf = Order<Config::largest, Config::keep_nan>;

/// The reduction's own reducer, with no argmax, whichever pass the kernel is part of.
template <class Config>
using ForwardReducer =
    ReducerFor<Config::forward, Compute<typename Config::Value>, OrderOf<Config>>;

template <class Config, class V>
SHAPEJIT_DEVICE auto reducer_of() {
  if constexpr (Config::reducer == ReducerKind::statistics) {
    return StatisticsOf<Config>{};
  } else {
    return ReducerFor<Config::reducer, V, OrderOf<Config>>{};
  }
}

/// Where entries can be skipped, a segment's length is not their count.
template <bool Counted>
struct EntryCount {};
template <>
struct EntryCount<true> {
  i32 count;
};

/// A reducer's state for each element or, if `paired`, for each two halves, never converted.
template <class Config>
class alignas(Config::accumulator_alignment) Accumulator : EntryCount<Config::counted> {
  using Value = typename Config::Value;
  using Out = typename Config::Out;
  static constexpr bool paired = Config::paired;
  static constexpr bool marked = Config::reducer == ReducerKind::arg_extreme;
  static constexpr bool several = Config::reducer == ReducerKind::statistics;

 public:
  using Real = Compute<Value>;
  using R = decltype(reducer_of<Config, Conditional<paired, HalfPair<Value>, Real>>());
  static constexpr int elements = Columns<Config>::elements;

  static SHAPEJIT_DEVICE Accumulator empty() {
    Accumulator result;
#pragma unroll
    for (auto& state : result.states_) state = R{}.empty();
    if constexpr (Config::counted) result.count = 0;
    return result;
  }

  /// Takes in the entry at `position`, which follows all that came before.
  SHAPEJIT_DEVICE void add(i32 position, const auto& terms) {
    const Accumulator before = *this;
#pragma unroll
    for (int i = 0; i < state_count; ++i) {
      if constexpr (paired) {
        states_[i] = R{}.add(states_[i], {terms.word(i)}, position);
      } else if constexpr (marked) {
        states_[i] = compete(states_[i], terms[i], position, before.no_winner(i));
      } else if constexpr (several) {
        states_[i] = R{}.add(states_[i], terms[i], this->count);
      } else {
        states_[i] = R{}.add(states_[i], terms[i], position);
      }
    }
    if constexpr (Config::counted) ++this->count;
  }

  /// Takes in the entries that follow these.
  SHAPEJIT_DEVICE void merge(const Accumulator& later) {
    const Accumulator before = *this;
#pragma unroll
    for (int i = 0; i < state_count; ++i) {
      const auto& other = later.states_[i];
      if constexpr (several) {
        states_[i] = R{}.merge(states_[i], other, this->count, later.count);
      } else if constexpr (!marked) {
        states_[i] = R{}.merge(states_[i], other);
      } else if (!later.no_winner(i)) {
        states_[i] = compete(states_[i], other.value, other.position, before.no_winner(i));
      }
    }
    if constexpr (Config::counted) this->count += later.count;
  }

  SHAPEJIT_DEVICE void merge_before(Accumulator earlier) {
    earlier.merge(*this);
    *this = earlier;
  }

  /// `merge` for long chains. `errors` start at 0.
  SHAPEJIT_DEVICE void merge(const Accumulator& later, Real (&errors)[elements]) {
    if constexpr (Config::reducer == ReducerKind::sum) {
#pragma unroll
      for (int i = 0; i < elements; ++i) add_compensated(states_[i], errors[i], later.states_[i]);
      if constexpr (Config::counted) this->count += later.count;
    } else {
      merge(later);
    }
  }

  /// Writes the result of the segment whose positions are [begin, end).
  SHAPEJIT_DEVICE void finish(const GatherParams& params, const Columns<Config>& columns,
                              i32 segment, i32 begin, i32 end) const {
    if constexpr (several) {
      put_statistics(params, columns, segment, states_, this->count);
    } else {
      put(params, columns, segment, begin, end);
    }
  }

  /// An extreme that ignores NaNs stays NaN if there was nothing else.
  [[nodiscard]] SHAPEJIT_DEVICE Real value(int element) const {
    if constexpr (paired) {
      return states_[element / 2][element % 2];
    } else if constexpr (Config::reducer == ReducerKind::extreme) {
      return states_[element];
    } else {
      return R{}.finish(states_[element]);
    }
  }

 private:
  static constexpr int state_count = paired ? elements / 2 : elements;

  SHAPEJIT_DEVICE void put(const GatherParams& params, const Columns<Config>& columns, i32 segment,
                           i32 begin, i32 end) const {
    const auto write = [&](const auto& element) {
      columns.template store_row<Out, Config::accumulate>(params.out, segment, columns.out_stride(),
                                                          element);
    };
    i32 terms = end - begin;
    if constexpr (Config::counted) terms = this->count;
    if constexpr (marked) {
      write_marks(params, columns, segment, begin, end);
      if (Config::marks == ArgmaxFormat::rank && params.out == nullptr) return;
    }

    constexpr bool scales = Config::term == Term::row && Config::scale != Scale::none;
    if constexpr (paired && is_same<Out, Value> && Config::keep_nan && !Config::initial) {
      const u32 empty = to_pair<Value>(params.empty, params.empty);
      write([&](int element) {
        const u32 pair = terms > 0 ? states_[element / 2].bits : empty;
        return Value{static_cast<u16>(pair >> 16 * (element % 2))};
      });
    } else {
      const Real empty = params.empty;
      const Real divisor = divisor_of<Real>(Config::scale, terms);
      const Real reciprocal = is_same<Real, f32> ? __fdividef(1, divisor) : 1 / divisor;
      write([&](int element) -> Real {
        Real result = value(element);
        if constexpr (Config::initial) {
          const ForwardReducer<Config> reducer{};
          result = reducer.finish(reducer.add(reducer.of(result, 0), Real(params.initial), 0));
        }
        if (scales) result = divide(result, divisor, reciprocal);
        constexpr bool has_empty =
            !Config::initial && (scales || Config::reducer != ReducerKind::sum);
        return has_empty && absent(element, terms) ? empty : result;
      });
    }
  }

  /// One longer condition would go through integer registers.
  static SHAPEJIT_DEVICE auto compete(auto state, Real value, i32 position, bool is_empty) {
    if (Config::keep_nan && is_empty) state.position = position;
    return R{}.add(state, value, position, !Config::keep_nan && is_empty);
  }

  /// Unless NaNs are ignored, an entry gives every element a winner, so one test serves all.
  [[nodiscard]] SHAPEJIT_DEVICE bool no_winner(int element) const {
    return states_[Config::keep_nan ? 0 : element].position < 0;
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool absent(int element, [[maybe_unused]] i32 terms) const {
    if constexpr (marked) {
      return no_winner(element);
    } else {
      return Config::keep_nan ? terms <= 0 : is_nan(value(element));
    }
  }

  SHAPEJIT_DEVICE void write_marks(const GatherParams& params, const Columns<Config>& columns,
                                   i32 segment, i32 begin, i32 end) const {
    const auto winner = [&](int element) {
      const bool lost =
          Config::initial && OrderOf<Config>::beats(Real(params.initial), value(element));
      return lost ? -1 : states_[element].position;
    };
    if constexpr (Config::marks == ArgmaxFormat::rank) {
      const auto rank = [&](int element) {
        const bool none = Config::initial ? winner(element) < 0 : no_winner(element);
        return winner(element) - (none ? 0 : begin);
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
      columns.template store_row<typename Config::Mark>(
          params.argmax, segment, columns.width(), [&](int element) {
            const i32 position = winner(element);
            if (!Config::ordered) return position;
            const bool found = position >= 0 && position < params.forward.entries;
            return found ? read(params.forward.order + position) : -1;
          });
    }
  }

  typename R::State states_[state_count];
};

}  // namespace shapejit::device
