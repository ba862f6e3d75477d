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

/// Infinity, or an integer type's largest value.
template <class T>
SHAPEJIT_DEVICE T highest() {
  if constexpr (is_half<T>) {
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
  if constexpr (is_half<T>) {
    return T{is_same<T, f16> ? 0xfc00 : 0xff80};
  } else if constexpr (is_float<T>) {
    return -highest<T>();
  } else {
    return static_cast<T>(~highest<T>());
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

SHAPEJIT_DEVICE f32 square_root(f32 value) { return sqrtf(value); }
SHAPEJIT_DEVICE f64 square_root(f64 value) { return sqrt(value); }

SHAPEJIT_DEVICE f32 power(f32 base, f32 exponent) { return powf(base, exponent); }
SHAPEJIT_DEVICE f64 power(f64 base, f64 exponent) { return pow(base, exponent); }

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
