#pragma once

// One scalar reducer per Fold. Each has a State and:
//   identity()           the state of no taps
//   lift(value, tap)     the state of one tap
//   merge(left, right)   the state of both, in whichever order their taps lie
//   append(left, right)  the same, and perhaps cheaper, when all of right's taps come later
//   value(state, counts) the output
//   mark(state)          the tap or count beside it, if it `marks`
//   rounds               whether a long chain of merges gathers rounding error
//   divides              whether `value` reads the counts

#include "pool/geometry.cuh"

namespace shapejit::device::pool {

/// What the three kinds of maximum share.
template <class T>
struct Extreme {
  using C = Compute<T>;
  static constexpr bool rounds = false;
  static constexpr bool divides = false;
  const Options& options;

  /// The result of no taps.
  SHAPEJIT_DEVICE C floor() const { return options.absolute ? C(0) : convert<C>(lowest<T>()); }

  SHAPEJIT_DEVICE C prepare(C value) const {
    if constexpr (is_float<T>) {
      if (options.absolute) return magnitude(value);
    }
    return value;
  }

  SHAPEJIT_DEVICE bool absent(C value) const { return options.ignore_nan && is_nan(value); }
};

template <class T, class I>
struct Largest : Extreme<T> {
  using State = Compute<T>;

  SHAPEJIT_DEVICE State identity() const { return this->floor(); }
  SHAPEJIT_DEVICE State lift(State value, I) const { return this->prepare(value); }
  SHAPEJIT_DEVICE State merge(State left, State right) const {
    return this->options.ignore_nan ? maximum<false>(left, right) : maximum<true>(left, right);
  }
  SHAPEJIT_DEVICE State append(State left, State right) const { return merge(left, right); }
  SHAPEJIT_DEVICE State value(State state, const Counts<I>&) const { return state; }
  static constexpr bool marks = false;
};

/// The maximum and its tap: the last NaN, or else the first of the largest.
template <class T, class I>
struct Winner : Extreme<T> {
  using C = Compute<T>;
  using Tap = Unsigned<sizeof(I)>;  // No tap is all ones, so it loses every tie.
  struct State {
    C value;
    Tap tap;
  };

  SHAPEJIT_DEVICE State identity() const { return {this->floor(), ~Tap{0}}; }
  SHAPEJIT_DEVICE State lift(C value, I tap) const {
    return this->absent(value) ? identity() : State{this->prepare(value), Tap(tap)};
  }
  SHAPEJIT_DEVICE State merge(State left, State right) const {
    const bool right_wins =
        is_nan(right.value)
            ? !is_nan(left.value) || right.tap > left.tap
            : right.value > left.value || (right.value == left.value && right.tap < left.tap);
    return {maximum<true>(left.value, right.value), right_wins ? right.tap : left.tap};
  }
  SHAPEJIT_DEVICE State append(State left, State right) const {
    const bool right_wins =
        (right.value > left.value) | is_nan(right.value) | (left.tap == ~Tap{0});
    return {maximum<true>(left.value, right.value), right_wins ? right.tap : left.tap};
  }
  SHAPEJIT_DEVICE C value(State state, const Counts<I>&) const { return state.value; }
  static constexpr bool marks = true;
  SHAPEJIT_DEVICE I mark(State state) const { return state.tap; }
};

/// Whether a tap ties with a maximum. A NaN ties with a NaN.
template <class C>
SHAPEJIT_DEVICE bool ties_with(C tap, C largest) {
  return (tap == largest) | (is_nan(tap) & is_nan(largest));
}

/// The maximum and the number of taps that tie with it.
template <class T, class I>
struct Tally : Extreme<T> {
  using C = Compute<T>;
  struct State {
    C value;
    I count;
  };

  SHAPEJIT_DEVICE State identity() const { return {this->floor(), 0}; }
  SHAPEJIT_DEVICE State lift(C value, I) const {
    return this->absent(value) ? identity() : State{this->prepare(value), 1};
  }
  SHAPEJIT_DEVICE State merge(State left, State right) const {
    const C largest = maximum<true>(left.value, right.value);
    return {largest, (ties_with(left.value, largest) ? left.count : 0) +
                         (ties_with(right.value, largest) ? right.count : 0)};
  }
  SHAPEJIT_DEVICE State append(State left, State right) const { return merge(left, right); }
  SHAPEJIT_DEVICE C value(State state, const Counts<I>&) const { return state.value; }
  static constexpr bool marks = true;
  SHAPEJIT_DEVICE I mark(State state) const { return state.count; }
};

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

/// The average, or the norm for p = 1 or 2. An integer sum runs in a signed type of `SumBytes`.
template <class T, class I, Fold Kind, int SumBytes>
struct Sum {
  using Wide = Conditional<SumBytes == 4, i32, Conditional<SumBytes == 8, i64, __int128>>;
  using State = Conditional<is_float<T>, Compute<T>, Wide>;
  static constexpr bool rounds = is_float<T>;
  static constexpr bool divides = Kind == Fold::sum;
  const Options& options;

  SHAPEJIT_DEVICE State identity() const { return 0; }
  SHAPEJIT_DEVICE State lift(Compute<T> value, I) const {
    if constexpr (Kind == Fold::absolute_sum) return magnitude(value);
    if constexpr (Kind == Fold::square_sum) return value * value;
    return value;
  }
  SHAPEJIT_DEVICE State merge(State left, State right) const { return left + right; }
  SHAPEJIT_DEVICE State append(State left, State right) const { return left + right; }
  SHAPEJIT_DEVICE Compute<T> value(State sum, const Counts<I>& counts) const {
    if constexpr (Kind == Fold::absolute_sum) {
      return sum;
    } else if constexpr (Kind == Fold::square_sum) {
      return square_root(sum);
    } else if constexpr (is_float<T>) {
      return divide_by_count<T, true>(sum, options, counts);
    } else {
      const Wide divisor = options.count == Count::fixed
                               ? Wide(options.divisor)
                               : Wide(counts.axes[0]) * counts.axes[1] * counts.axes[2];
      return integer_average<T>(sum, divisor, options.truncate);
    }
  }
  static constexpr bool marks = false;
};

/// The norm for any other p, as the largest magnitude and the sum of powers relative to it.
template <class T, class I>
struct ScaledPower {
  using C = Compute<T>;
  struct State {
    C scale;
    C sum;
  };
  static constexpr bool rounds = true;
  static constexpr bool divides = false;
  const Options& options;

  SHAPEJIT_DEVICE State identity() const { return {0, 0}; }
  SHAPEJIT_DEVICE State lift(C value, I) const { return {magnitude(value), C(value != 0)}; }
  SHAPEJIT_DEVICE State merge(State left, State right) const {
    const bool swap = right.scale > left.scale;
    const State large = swap ? right : left;
    const State small = swap ? left : right;
    // Equal scales include two zeros and two infinities, whose ratio is no number.
    const C ratio = small.scale == large.scale ? 1 : small.scale / large.scale;
    return {large.scale, large.sum + small.sum * unit_power(ratio, C(options.p))};
  }
  SHAPEJIT_DEVICE State append(State left, State right) const { return merge(left, right); }
  SHAPEJIT_DEVICE C value(State state, const Counts<I>&) const {
    return state.scale * power(state.sum, C(1 / options.p));
  }
  static constexpr bool marks = false;
};

template <Fold Kind, class T, class I, int SumBytes>
using Reducer =
    Conditional<Kind == Fold::largest, Largest<T, I>,
                Conditional<Kind == Fold::winner, Winner<T, I>,
                            Conditional<Kind == Fold::tally, Tally<T, I>,
                                        Conditional<Kind == Fold::scaled_power, ScaledPower<T, I>,
                                                    Sum<T, I, Kind, SumBytes>>>>>;

template <class Config, class I = typename Config::Index>
using ReducerOf = Reducer<Config::options.fold, typename Config::T, I, Config::sum_bytes>;

/// Writes one output and its mark to global memory.
template <class T, class R, class I>
SHAPEJIT_DEVICE void store_output(const Params& params, const Geometry& geometry, const R& reducer,
                                  const Place<I>& output, const typename R::State& state) {
  const Options& options = reducer.options;
  const I offset = output.y_offset(geometry);
  if (options.writes_y) {
    Counts<I> counts{};
    if constexpr (R::divides) counts = counts_of<I>({geometry, options, output});
    static_cast<T*>(params.y)[offset] = convert<T>(reducer.value(state, counts));
  }
  if constexpr (R::marks) {
    if (options.mark == Mark::none) return;
    store_mark(params.mark, options, offset,
               encode_mark(geometry, options, output, reducer.mark(state)));
  }
}

}  // namespace shapejit::device::pool
