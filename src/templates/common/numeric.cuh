#pragma once

// Scalar conversions and limits.

#include "common/ptx.cuh"

namespace shapejit::device {

/// Converts between element types, rounding a float to the nearest. Halves go through f32.
template <class To, class From>
SHAPEJIT_DEVICE To convert(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(to_f32(value));
  } else if constexpr (is_half<To>) {
    return to_half<To>(static_cast<f32>(value));
  } else {
    return static_cast<To>(value);
  }
}

/// Two halves in one word, the first in the low bits. Extremes take both in one instruction.
template <class H>
struct HalfPair {
  using Half = H;
  u32 bits;

  SHAPEJIT_DEVICE f32 operator[](int index) const { return from_pair<H>(bits, index); }
};

template <class T>
inline constexpr bool is_half_pair = is_same<T, HalfPair<f16>> || is_same<T, HalfPair<bf16>>;

template <bool KeepNan, class H>
SHAPEJIT_DEVICE HalfPair<H> maximum(HalfPair<H> left, HalfPair<H> right) {
  return {pair_maximum<KeepNan, H>(left.bits, right.bits)};
}

template <bool KeepNan, class H>
SHAPEJIT_DEVICE HalfPair<H> minimum(HalfPair<H> left, HalfPair<H> right) {
  return {pair_minimum<KeepNan, H>(left.bits, right.bits)};
}

/// All ones in each half where the pairs are equal.
template <class H>
SHAPEJIT_DEVICE u32 equal_halves(HalfPair<H> left, HalfPair<H> right) {
  return pair_equal<H>(left.bits, right.bits);
}

/// Infinity, or an integer type's largest value.
template <class T>
SHAPEJIT_DEVICE T highest() {
  if constexpr (is_half_pair<T>) {
    return {highest<typename T::Half>().bits * 0x10001U};
  } else if constexpr (is_half<T>) {
    return T{is_same<T, f16> ? 0x7c00 : 0x7f80};
  } else if constexpr (is_float<T>) {
    return bit_cast<f32>(0x7f800000U);
  } else {
    return static_cast<T>(~0ULL >> (64 - 8 * sizeof(T) + (is_unsigned<T> ? 0 : 1)));
  }
}

/// Minus infinity, or an integer type's lowest value.
template <class T>
SHAPEJIT_DEVICE T lowest() {
  if constexpr (is_half_pair<T>) {
    return {lowest<typename T::Half>().bits * 0x10001U};
  } else if constexpr (is_half<T>) {
    return T{is_same<T, f16> ? 0xfc00 : 0xff80};
  } else if constexpr (is_float<T>) {
    return -highest<T>();
  } else {
    return static_cast<T>(~highest<T>());
  }
}

/// Of f32, f64 or a HalfPair.
template <class T>
SHAPEJIT_DEVICE T not_a_number() {
  if constexpr (is_half_pair<T>) {
    return {0x7fff7fffU};
  } else {
    return bit_cast<f32>(0x7fffffffU);
  }
}

// The rest take a Compute type.

template <class T>
SHAPEJIT_DEVICE bool is_nan(T value) {
  return value != value;
}

SHAPEJIT_DEVICE f32 magnitude(f32 value) { return fabsf(value); }
SHAPEJIT_DEVICE f64 magnitude(f64 value) { return fabs(value); }

template <class T>
SHAPEJIT_DEVICE bool is_finite(T value) {
  return magnitude(value) < highest<T>();
}

/// These are never contracted into a fused multiply-add, so every kernel gets the same bits.
SHAPEJIT_DEVICE f32 rounded_sum(f32 a, f32 b) { return __fadd_rn(a, b); }
SHAPEJIT_DEVICE f64 rounded_sum(f64 a, f64 b) { return __dadd_rn(a, b); }
SHAPEJIT_DEVICE f32 rounded_product(f32 a, f32 b) { return __fmul_rn(a, b); }
SHAPEJIT_DEVICE f64 rounded_product(f64 a, f64 b) { return __dmul_rn(a, b); }

SHAPEJIT_DEVICE f32 square_root(f32 value) { return sqrtf(value); }
SHAPEJIT_DEVICE f64 square_root(f64 value) { return sqrt(value); }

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

SHAPEJIT_DEVICE f32 power(f32 base, f32 exponent) { return powf(base, exponent); }
SHAPEJIT_DEVICE f64 power(f64 base, f64 exponent) { return pow(base, exponent); }

/// (1 + `change`) to a power, with none of the rounding of that sum.
template <class T>
__device__ __noinline__ T power_near_one(T change, T exponent) {
  return exp(exponent * log1p(change));
}

/// (`part` / `whole`) to a power, for magnitudes with `part` the lesser. Two zeros or infinities
/// have a ratio of 1.
template <class T>
SHAPEJIT_DEVICE T ratio_power(T part, T whole, T exponent) {
  // A large exponent would multiply the rounding of a ratio that is near 1.
  if (exponent > 16 && part < whole && part > whole * T(0.875)) {
    return power_near_one((part - whole) / whole, exponent);
  }
  return unit_power(part == whole ? 1 : part / whole, exponent);
}

template <class T>
__host__ __device__ constexpr T lesser(T left, T right) {
  return right < left ? right : left;
}

template <class T>
__host__ __device__ constexpr T greater(T left, T right) {
  return left < right ? right : left;
}

/// Rounds the quotient up. `value` is not negative.
template <class T>
__host__ __device__ constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

}  // namespace shapejit::device
