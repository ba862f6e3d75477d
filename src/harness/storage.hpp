#pragma once

#include "ops/tensor.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

/// A strided tensor's storage: the memory from its lowest element to its highest, gaps included.
namespace shapejit::harness {

/// All in elements.
struct Extent {
  std::int64_t elements = 0;  ///< The product of the shape.
  std::int64_t span = 0;      ///< The length of the storage.
  std::int64_t first = 0;     ///< Where in it the first logical element lies.
};

/// Throws InputError if the storage would pass 2^60 bytes.
Extent extent_of(const ops::Tensor& tensor);

/// The tensor's strides, or row-major ones if it has none.
std::vector<std::int64_t> strides_of(const ops::Tensor& tensor);

/// Lays row-major values out as the tensor's storage, with zeros in the gaps.
std::vector<std::byte> to_storage(std::span<const std::byte> values, const ops::Tensor& tensor);

/// The reverse.
ops::HostArray from_storage(std::span<const std::byte> storage, const ops::Tensor& tensor);

/// "[2, 3]".
std::string shape_text(std::span<const std::int64_t> shape);

}  // namespace shapejit::harness
