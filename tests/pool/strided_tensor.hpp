#pragma once

#include "pool/reference.hpp"
#include "support/device.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shapejit::test {

/// The strides of a tensor with no gaps.
Dims dense_strides(const Dims& shape, Layout layout);

/// A tensor on the device, in an allocation that ends at its outermost elements. Gaps hold poison.
class StridedTensor {
 public:
  /// The first logical element lies `misalignment` bytes past a 256-byte boundary. With `copies`,
  /// the memory holds that many of the tensor back to back.
  StridedTensor(DType dtype, const Dims& shape, const Dims& strides, std::size_t misalignment,
                std::int64_t copies);

  /// The first logical element.
  [[nodiscard]] void* data() const;

  /// In an unsigned type, -1 stands for all ones.
  void write(const Values& values) const;
  void poison() const { memory_.fill(); }

  /// The memory of the first copy and of the last.
  [[nodiscard]] std::vector<std::byte> bytes() const;
  [[nodiscard]] Values values() const;

  /// Whether every element is as expected and every gap still holds poison.
  [[nodiscard]] testing::AssertionResult holds(const Expected& expected) const;

 private:
  [[nodiscard]] long double representable(long double value) const;

  DType dtype_;
  Dims shape_;
  std::int64_t copies_;
  std::vector<std::size_t> offsets_;  ///< In bytes, of each logical element.
  std::size_t copy_bytes_ = 0;
  GuardedBuffer memory_;
};

}  // namespace shapejit::test
