#pragma once

// The numbers that a user's expression computes on: a value with its slope along one variable. The
// compiler drops whichever of the two is not used. No step is contracted into a fused multiply-add,
// so that every kernel gets the same bits for a value, as ties need.

#include "common/numeric.cuh"

#ifndef SHAPEJIT_REAL
#define SHAPEJIT_REAL f32
#endif

namespace shapejit_expression {

namespace device = shapejit::device;
using Real = device::SHAPEJIT_REAL;

struct Number {
  Real value;
  Real slope = -0.0F;   ///< Adding this zero changes nothing, and so costs nothing.
  bool moves = false;   ///< With the one variable. If not, no infinite factor makes its slope NaN.
  bool varies = false;  ///< With any variable.

  SHAPEJIT_DEVICE Number() : value(0) {}
  template <class Constant>
    requires(!__is_class(Constant))
  SHAPEJIT_DEVICE Number(Constant constant) : value(static_cast<Real>(constant)) {}
  SHAPEJIT_DEVICE Number(Real given, bool is_the_variable)
      : value(given), slope(1), moves(is_the_variable), varies(true) {}

  SHAPEJIT_DEVICE explicit operator bool() const { return value != 0; }
  [[nodiscard]] SHAPEJIT_DEVICE Real times(Real factor) const {
    return moves ? slope * factor : -0.0F;
  }
};

/// A function's value, from its derivative by each argument.
SHAPEJIT_DEVICE Number chain(Real value, Number a, Real by_a, Number b = {}, Real by_b = 0) {
  Number result = value;
  result.slope = a.times(by_a) + b.times(by_b);
  result.moves = a.moves | b.moves;
  result.varies = a.varies | b.varies;
  return result;
}

/// A value that changes only in steps.
SHAPEJIT_DEVICE Number flat(Real value) {
  Number result = value;
  result.varies = true;
  return result;
}

using shapejit::device::rounded_product;
using shapejit::device::rounded_sum;

SHAPEJIT_DEVICE Number operator+(Number a) { return a; }
SHAPEJIT_DEVICE Number operator-(Number a) { return chain(-a.value, a, -1); }
SHAPEJIT_DEVICE Number operator+(Number a, Number b) {
  return chain(rounded_sum(a.value, b.value), a, 1, b, 1);
}
SHAPEJIT_DEVICE Number operator-(Number a, Number b) { return a + -b; }
SHAPEJIT_DEVICE Number operator*(Number a, Number b) {
  return chain(rounded_product(a.value, b.value), a, b.value, b, a.value);
}
SHAPEJIT_DEVICE Number operator/(Number a, Number b) {
  const Real quotient = a.value / b.value;
  return chain(quotient, a, 1 / b.value, b, -quotient / b.value);
}

SHAPEJIT_DEVICE bool operator==(Number a, Number b) { return a.value == b.value; }
SHAPEJIT_DEVICE bool operator!=(Number a, Number b) { return a.value != b.value; }
SHAPEJIT_DEVICE bool operator<(Number a, Number b) { return a.value < b.value; }
SHAPEJIT_DEVICE bool operator>(Number a, Number b) { return a.value > b.value; }
SHAPEJIT_DEVICE bool operator<=(Number a, Number b) { return a.value <= b.value; }
SHAPEJIT_DEVICE bool operator>=(Number a, Number b) { return a.value >= b.value; }
SHAPEJIT_DEVICE bool isnan(Number a) { return device::is_nan(a.value); }

/// At a tie a constant wins, as in a ReLU, and two variables share the slope.
SHAPEJIT_DEVICE Number extreme(Real value, Number a, bool a_loses, Number b, bool b_loses) {
  const bool tie = a.value == b.value;
  const bool shared = tie & a.varies & b.varies;
  a.moves &= !a_loses & (!tie | shared);
  b.moves &= !b_loses & (!tie | shared);
  return chain(value, a, shared ? 0.5F : 1, b, shared ? 0.5F : 1);
}

SHAPEJIT_DEVICE Number max(Number a, Number b) {
  return extreme(device::maximum<true>(a.value, b.value), a, a < b, b, b < a);
}
SHAPEJIT_DEVICE Number min(Number a, Number b) {
  return extreme(device::minimum<true>(a.value, b.value), a, b < a, b, a < b);
}
SHAPEJIT_DEVICE Number varying(Number a) { return chain(a.value, a, 1, flat(0)); }
SHAPEJIT_DEVICE Number maximum(Number a, Number b) { return max(varying(a), varying(b)); }
SHAPEJIT_DEVICE Number minimum(Number a, Number b) { return min(varying(a), varying(b)); }
SHAPEJIT_DEVICE Number fmax(Number a, Number b) { return isnan(a) ? b : isnan(b) ? a : max(a, b); }
SHAPEJIT_DEVICE Number fmin(Number a, Number b) { return isnan(a) ? b : isnan(b) ? a : min(a, b); }
SHAPEJIT_DEVICE Number relu(Number a) { return max(a, 0); }

/// The bounds themselves have a slope of 1, and NaN has none.
SHAPEJIT_DEVICE Number clamp(Number a, Number low, Number high) {
  const Real value = min(max(a, low), high).value;
  low.moves &= a < low && low < high;
  high.moves &= a > high || high < low;
  a.moves &= a >= low && a <= high;
  return chain(value, a, 1, chain(0, low, 1, high, 1), 1);
}

SHAPEJIT_DEVICE Number abs(Number a) {
  return chain(device::magnitude(a.value), a, Real(a.value > 0) - Real(a.value < 0));
}
SHAPEJIT_DEVICE Number floor(Number a) { return flat(::floor(a.value)); }
SHAPEJIT_DEVICE Number ceil(Number a) { return flat(::ceil(a.value)); }

SHAPEJIT_DEVICE Number fma(Number a, Number b, Number c) {
  return chain(::fma(a.value, b.value, c.value), a * b, 1, c, 1);
}

#define SHAPEJIT_FUNCTION(name, function, derivative) \
  SHAPEJIT_DEVICE Number name(Number a) {             \
    const Real x = a.value;                           \
    const Real y = function;                          \
    return chain(y, a, derivative);                   \
  }
SHAPEJIT_FUNCTION(sqrt, ::sqrt(x), 1 / (2 * y))
SHAPEJIT_FUNCTION(rsqrt, ::rsqrt(x), -0.5F * y * y * y)
SHAPEJIT_FUNCTION(cbrt, ::cbrt(x), 1 / (3 * y * y))
SHAPEJIT_FUNCTION(exp, ::exp(x), y)
SHAPEJIT_FUNCTION(expm1, ::expm1(x), y + 1)
SHAPEJIT_FUNCTION(log, ::log(x), 1 / x)
SHAPEJIT_FUNCTION(log1p, ::log1p(x), 1 / (1 + x))
SHAPEJIT_FUNCTION(sin, ::sin(x), ::cos(x))
SHAPEJIT_FUNCTION(cos, ::cos(x), -::sin(x))
SHAPEJIT_FUNCTION(tanh, ::tanh(x), 1 - y * y)
SHAPEJIT_FUNCTION(erf, ::erf(x), Real(1.1283791670955126) * ::exp(-x * x))
SHAPEJIT_FUNCTION(sigmoid, device::reciprocal(rounded_sum(Real(1), ::exp(-x))), (1 - y) * y)
#undef SHAPEJIT_FUNCTION

SHAPEJIT_DEVICE Number pow(Number a, Number b) {
  if (!b.varies && b == 2) return a * a;
  if (!b.varies && b == 3) return a * a * a;
  const Real y = device::power(a.value, b.value);
  return chain(y, a, b == 0 ? 0 : b.value * device::power(a.value, b.value - 1), b,
               a == 0 && b >= 0 ? 0 : y * ::log(a.value));
}

// C's names for the same.
#define SHAPEJIT_ALIAS(alias, name)                                           \
  SHAPEJIT_DEVICE auto alias(auto... all) -> decltype(name(Number(all)...)) { \
    return name(Number(all)...);                                              \
  }
SHAPEJIT_ALIAS(fabs, abs)
SHAPEJIT_ALIAS(fabsf, abs)
SHAPEJIT_ALIAS(fmaxf, fmax)
SHAPEJIT_ALIAS(fminf, fmin)
SHAPEJIT_ALIAS(floorf, floor)
SHAPEJIT_ALIAS(ceilf, ceil)
SHAPEJIT_ALIAS(fmaf, fma)
SHAPEJIT_ALIAS(sqrtf, sqrt)
SHAPEJIT_ALIAS(rsqrtf, rsqrt)
SHAPEJIT_ALIAS(cbrtf, cbrt)
SHAPEJIT_ALIAS(expf, exp)
SHAPEJIT_ALIAS(expm1f, expm1)
SHAPEJIT_ALIAS(logf, log)
SHAPEJIT_ALIAS(log1pf, log1p)
SHAPEJIT_ALIAS(sinf, sin)
SHAPEJIT_ALIAS(cosf, cos)
SHAPEJIT_ALIAS(tanhf, tanh)
SHAPEJIT_ALIAS(erff, erf)
SHAPEJIT_ALIAS(powf, pow)
#undef SHAPEJIT_ALIAS

}  // namespace shapejit_expression

#define INFINITY (::shapejit::device::highest<float>())
#define NAN (::shapejit::device::not_a_number<float>())
