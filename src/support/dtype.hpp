#pragma once

#include <shapejit/types.hpp>

namespace shapejit {

constexpr bool is_float(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::f64;
}

/// `size_of` as the signed type that sizes are computed in.
inline std::int64_t bytes_of(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

}  // namespace shapejit
