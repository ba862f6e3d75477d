#pragma once

// Elements of any DType, held on the host as doubles. The conversions share no code with the
// kernels.

#include <shapejit/types.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace shapejit::test {

/// Writes one element. Floats round to the nearest, ties to even; an integer must be in range.
/// The value is a long double so that it can hold every 64-bit integer.
void write_element(DType dtype, long double value, void* element);
long double read_element(DType dtype, const void* element);

std::vector<std::byte> encode(DType dtype, std::span<const double> values);
std::vector<double> decode(DType dtype, std::span<const std::byte> bytes);

struct IntegerRange {
  long double least;
  long double most;
};

IntegerRange integer_range(DType dtype);

/// The nearest value that the type holds.
double round_to(DType dtype, double value);
std::vector<double> round_to(DType dtype, std::vector<double> values);

/// The most that rounding `value` to a float type can change it.
double rounding_error(DType dtype, double value);

/// How far a sum stored as `dtype` may be from `exact`: 2^-16 (for f64, 2^-45) of the sum of its
/// terms' magnitudes, and then one rounding.
double sum_tolerance(DType dtype, double exact, double sum_of_magnitudes);

/// Whether `actual` is within `tolerance` of `exact`. NaN matches NaN, and an infinity matches
/// itself or a value that would round to it.
bool is_close(DType dtype, double actual, double exact, double tolerance);

}  // namespace shapejit::test
