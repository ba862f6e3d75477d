#pragma once

#include <cstdint>
#include <optional>

namespace shapejit {

/// Rounds towards minus infinity. `divisor` is positive, as in the next two.
constexpr std::int64_t floor_div(std::int64_t value, std::int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t divisor) {
  return ceil_div(value, divisor) * divisor;
}

/// Empty when the product overflows.
constexpr std::optional<std::int64_t> checked_multiply(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(left, right, &product) ? std::nullopt : std::optional(product);
}

}  // namespace shapejit
