#include "support/values.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace shapejit::test {
namespace {

struct FloatFormat {
  int fraction_bits;
  int least_exponent;  ///< Of the smallest normal value.

  /// The distance between neighbours near `value`, as a power of two.
  [[nodiscard]] int spacing(double value) const {
    return std::max(std::ilogb(value), least_exponent) - fraction_bits;
  }
};

FloatFormat format_of(DType dtype) {
  if (dtype == DType::f16) return {10, -14};
  if (dtype == DType::bf16) return {7, -126};
  return dtype == DType::f32 ? FloatFormat{23, -126} : FloatFormat{52, -1022};
}

int infinity_bits(FloatFormat format) { return 0x7fff & -(1 << format.fraction_bits); }

std::uint16_t half_bits(FloatFormat format, double value) {
  if (std::isnan(value)) return 0x7fff;
  double bits = infinity_bits(format);
  if (std::isfinite(value)) {
    // Counting in steps of the local spacing carries a rounded-up fraction into the exponent.
    const int spacing = format.spacing(value);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), -spacing));
    const int binade = spacing + format.fraction_bits - format.least_exponent;
    bits = std::min(bits, steps + std::ldexp(binade, format.fraction_bits));
  }
  return static_cast<std::uint16_t>(static_cast<int>(bits) | (std::signbit(value) ? 0x8000 : 0));
}

double half_value(FloatFormat format, std::uint16_t bits) {
  const int magnitude = bits & 0x7fff;
  if (magnitude > infinity_bits(format)) return std::numeric_limits<double>::quiet_NaN();
  const int binade = std::max((magnitude >> format.fraction_bits) - 1, 0);
  const double value = magnitude == infinity_bits(format)
                           ? std::numeric_limits<double>::infinity()
                           : std::ldexp(magnitude - (binade << format.fraction_bits),
                                        binade + format.least_exponent - format.fraction_bits);
  return bits == magnitude ? value : -value;
}

bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// Calls `visit` with a value of the type that stores `dtype`.
template <class Visit>
auto with_storage(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::f32:
      return visit(float{});
    case DType::f64:
      return visit(double{});
    case DType::i8:
      return visit(std::int8_t{});
    case DType::u8:
      return visit(std::uint8_t{});
    case DType::i16:
      return visit(std::int16_t{});
    case DType::i32:
      return visit(std::int32_t{});
    case DType::u32:
      return visit(std::uint32_t{});
    case DType::i64:
      return visit(std::int64_t{});
    case DType::u64:
      return visit(std::uint64_t{});
    default:
      return visit(std::uint16_t{});
  }
}

}  // namespace

void write_element(DType dtype, long double value, void* element) {
  if (is_half(dtype)) value = half_bits(format_of(dtype), static_cast<double>(value));
  with_storage(dtype, [&](auto stored) {
    stored = static_cast<decltype(stored)>(value);
    std::memcpy(element, &stored, sizeof(stored));
  });
}

long double read_element(DType dtype, const void* element) {
  const long double value = with_storage(dtype, [&](auto stored) {
    std::memcpy(&stored, element, sizeof(stored));
    return static_cast<long double>(stored);
  });
  return is_half(dtype) ? half_value(format_of(dtype), static_cast<std::uint16_t>(value)) : value;
}

std::vector<std::byte> encode(DType dtype, std::span<const double> values) {
  const std::size_t size = size_of(dtype);
  std::vector<std::byte> bytes(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) write_element(dtype, values[i], &bytes[i * size]);
  return bytes;
}

std::vector<double> decode(DType dtype, std::span<const std::byte> bytes) {
  const std::size_t size = size_of(dtype);
  std::vector<double> values(bytes.size() / size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<double>(read_element(dtype, &bytes[i * size]));
  }
  return values;
}

IntegerRange integer_range(DType dtype) {
  return with_storage(dtype, [](auto stored) {
    using Limits = std::numeric_limits<decltype(stored)>;
    return IntegerRange{Limits::lowest(), Limits::max()};
  });
}

double round_to(DType dtype, double value) {
  std::uint64_t element = 0;
  write_element(dtype, value, &element);
  return static_cast<double>(read_element(dtype, &element));
}

std::vector<double> round_to(DType dtype, std::vector<double> values) {
  for (double& value : values) value = round_to(dtype, value);
  return values;
}

double rounding_error(DType dtype, double value) {
  return std::isfinite(value) ? std::ldexp(0.5, format_of(dtype).spacing(value)) : 0;
}

double sum_tolerance(DType dtype, double exact, double sum_of_magnitudes) {
  const double slack = std::ldexp(sum_of_magnitudes, dtype == DType::f64 ? -45 : -16);
  return slack + rounding_error(dtype, std::abs(exact) + slack);
}

bool is_close(DType dtype, double actual, double exact, double tolerance) {
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) && std::isnan(actual);
  if (std::isinf(exact)) return actual == exact;
  if (std::isinf(actual)) {
    return round_to(dtype, exact + std::copysign(tolerance, actual)) == actual;
  }
  return std::abs(actual - exact) <= tolerance;
}

}  // namespace shapejit::test
