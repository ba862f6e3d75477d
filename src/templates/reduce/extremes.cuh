#pragma once

// Maxima and minima. `V` is a Compute type or, where a reducer says so, a HalfPair.

#include "common/numeric.cuh"

namespace shapejit::device {

/// Which end wins. A NaN beats every number if `KeepNan`, and else counts as no value.
template <bool Largest, bool KeepNan>
struct Order {
  static constexpr bool keep_nan = KeepNan;
  using Reversed = Order<!Largest, false>;

  /// The value that beats no other.
  template <class V>
  static SHAPEJIT_DEVICE V worst() {
    return Largest ? lowest<V>() : highest<V>();
  }

  template <class V>
  static SHAPEJIT_DEVICE V best(V left, V right) {
    if constexpr (Largest) {
      return maximum<KeepNan>(left, right);
    } else {
      return minimum<KeepNan>(left, right);
    }
  }

  /// False if either is NaN.
  template <class V>
  static SHAPEJIT_DEVICE bool beats(V value, V other) {
    return Largest ? value > other : value < other;
  }
};

/// Whether a value ties with the best. A NaN ties with a NaN.
template <class V>
SHAPEJIT_DEVICE bool ties_with(V value, V best) {
  return (value == best) | (is_nan(value) & is_nan(best));
}

/// The best value, also of HalfPairs. Where NaNs are ignored, the state is NaN until a number
/// comes.
template <class V, class O>
struct Extreme {
  using Value = V;
  using State = V;
  static constexpr bool rounds = false;

  SHAPEJIT_DEVICE State empty() const {
    if constexpr (O::keep_nan) {
      return O::template worst<V>();
    } else {
      return not_a_number<V>();
    }
  }
  SHAPEJIT_DEVICE State of(V value, i64) const { return value; }
  SHAPEJIT_DEVICE State add(State state, V value, i64) const { return O::best(state, value); }
  SHAPEJIT_DEVICE State merge(State left, State right) const { return O::best(left, right); }
  SHAPEJIT_DEVICE V finish(State state) const {
    return O::keep_nan ? state : O::best(state, O::template worst<V>());
  }
  SHAPEJIT_DEVICE V share(V x, V y) const { return O::keep_nan ? ties_with(x, y) : x == y; }
};

/// The best value and its position, of type `P`: that of the last NaN, or else of the first among
/// equals. With no value it is -1.
template <class V, class O, class P>
struct ArgExtreme {
  using Value = V;
  struct State {
    V value;
    P position;
  };
  static constexpr bool rounds = false;

  SHAPEJIT_DEVICE State empty() const { return {O::template worst<V>(), -1}; }
  SHAPEJIT_DEVICE State of(V value, P position) const { return add(empty(), value, position); }
  SHAPEJIT_DEVICE State add(State state, V value, P position) const {
    return add(state, value, position, state.position == P(-1));
  }
  /// For a caller that knows more cheaply whether `state` is empty.
  SHAPEJIT_DEVICE State add(State state, V value, P position, bool is_empty) const {
    const bool beats = O::beats(value, state.value);
    const bool wins =
        O::keep_nan ? beats | is_nan(value) | is_empty : beats | (is_empty & !is_nan(value));
    return {O::best(state.value, value), wins ? position : state.position};
  }
  SHAPEJIT_DEVICE State merge(State left, State right) const {
    using U = Unsigned<sizeof(P)>;  // So that -1 loses every tie.
    const bool right_wins =
        O::keep_nan && is_nan(right.value)
            ? !is_nan(left.value) || right.position > left.position
            : O::beats(right.value, left.value) ||
                  (right.value == left.value && U(right.position) < U(left.position));
    return {O::best(left.value, right.value), right_wins ? right.position : left.position};
  }
  SHAPEJIT_DEVICE V finish(State state) const { return state.value; }
};

/// ArgExtreme in fewer instructions, also of HalfPairs, whose positions share a word too. Positions
/// are below 2^16, and `merge` takes its states in order. A state with no value has some position
/// all the same. So does a NaN, unless `FindsNan` spends an instruction more.
template <class V, class O, bool FindsNan>
struct FastArgExtreme {
  using Value = V;
  using Positions = Unsigned<sizeof(V)>;
  struct State {
    V value;
    Positions positions;
  };
  static constexpr bool rounds = false;
  static constexpr Positions each = is_half_pair<V> ? 0x10001 : 1;

  SHAPEJIT_DEVICE State empty() const { return {O::template worst<V>(), 0}; }
  SHAPEJIT_DEVICE State of(V value, u32 position) const { return {value, position * each}; }
  SHAPEJIT_DEVICE State add(State state, V value, u32 position) const {
    return merge(state, of(value, position));
  }
  SHAPEJIT_DEVICE State merge(State earlier, State later) const {
    const V best = O::best(earlier.value, later.value);
    if constexpr (FindsNan && O::keep_nan) {
      return {best,
              choose(O::Reversed::best(earlier.value, later.value), later.value, earlier, later)};
    } else {
      return {best, choose(best, earlier.value, earlier, later)};
    }
  }
  SHAPEJIT_DEVICE V finish(State state) const { return Extreme<V, O>{}.finish(state.value); }

  SHAPEJIT_DEVICE u32 position(State state, int half = 0) const {
    return state.positions >> 16 * half & 0xffff;
  }

  /// The positions of `same` where two values are equal, and else those of `other`.
  static SHAPEJIT_DEVICE Positions choose(V left, V right, State same, State other) {
    if constexpr (is_half_pair<V>) {
      const u32 equal = equal_halves(left, right);
      return (same.positions & equal) | (other.positions & ~equal);
    } else {
      return left == right ? same.positions : other.positions;
    }
  }
};

/// The best value and the number of values that tie with it, of type `P`.
template <class V, class O, class P>
struct ExtremeWithTieCount {
  using Value = V;
  struct State {
    V value;
    P count;
  };
  static constexpr bool rounds = false;

  SHAPEJIT_DEVICE State empty() const { return {O::template worst<V>(), 0}; }
  SHAPEJIT_DEVICE State of(V value, P) const {
    return O::keep_nan || !is_nan(value) ? State{value, 1} : empty();
  }
  SHAPEJIT_DEVICE State add(State state, V value, P) const { return merge(state, of(value, 0)); }
  SHAPEJIT_DEVICE State merge(State left, State right) const {
    const V best = O::best(left.value, right.value);
    return {best, (ties_with(left.value, best) ? left.count : 0) +
                      (ties_with(right.value, best) ? right.count : 0)};
  }
  SHAPEJIT_DEVICE V finish(State state) const { return state.value; }
};

}  // namespace shapejit::device
