#pragma once

// How an output's gradient reaches its taps, for each Route.

#include "pool/reducers.cuh"

namespace shapejit::device::pool {

template <class T, class I>
struct Gradient {
  using C = Compute<T>;
  const Options& options;

  /// What an output sends to each tap of its window.
  struct Signal {
    C weight;
    C y;
    I tap;
  };

  /// `mark` is decoded. Arguments that the route does not read may hold anything.
  SHAPEJIT_DEVICE Signal signal(C dy, C y, I mark, const Counts<I>& counts) const {
    C weight = dy;
    if (options.route == Route::average) weight = divide_by_count<T, false>(dy, options, counts);
    if (options.route == Route::shared_by_value) weight = dy / C(mark);
    // The root of an f32 sum of squares lies well within the reciprocal's range.
    if (options.route == Route::norm_two) {
      weight = y == 0 ? 0 : is_same<C, f32> ? dy * reciprocal(y) : dy / y;
    }
    return {weight, y, mark};
  }

  /// Adds the part of `signal` that belongs to its tap number `tap`, whose value is `x`.
  SHAPEJIT_DEVICE void receive(C& sum, const Signal& signal, I tap, C x) const {
    if (options.route == Route::by_tap) {
      if (signal.tap == tap) sum += signal.weight;
    } else if (options.route == Route::by_value || options.route == Route::shared_by_value) {
      if (ties_with(options.absolute ? magnitude(x) : x, signal.y)) sum += signal.weight;
    } else if (options.route == Route::norm_any) {
      if (signal.y != 0) {
        sum += signal.weight * unit_power(magnitude(x) / signal.y, C(options.p - 1));
      }
    } else {
      sum += signal.weight;
    }
  }

  /// An input's gradient from all that it received.
  SHAPEJIT_DEVICE C finish(C sum, C x) const {
    const bool norm = options.route == Route::norm_one || options.route == Route::norm_two ||
                      options.route == Route::norm_any;
    if (!norm && !options.absolute) return sum;
    if (x == 0 || sum == 0) return 0;
    if (options.route == Route::norm_two || is_nan(x)) return x * sum;
    return x < 0 ? -sum : sum;
  }
};

}  // namespace shapejit::device::pool
