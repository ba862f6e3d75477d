#pragma once

#include <shapejit/types.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace shapejit::ops {

/// A row-major array in host memory.
struct HostArray {
  DType dtype = DType::f32;
  std::vector<std::int64_t> shape{};
  std::vector<std::byte> data{};
};

/// A launch argument of one step, described so that the command can supply it by name.
struct Tensor {
  enum class Role {
    input,
    output,
    update,  ///< Read and written: `dx` under `accumulate`.
    opaque,  ///< Bytes that are no result: a workspace, or what one step hands to the next.
    status,  ///< The status buffer. It is zeroed first, and a fault in it is bad input.
  };

  std::string name;
  Role role = Role::input;
  DType dtype = DType::u8;
  std::vector<std::int64_t> shape{};
  std::vector<std::int64_t> strides{};  ///< In elements, of any sign; empty for row-major.
  /// For an output of which only the leading rows are written: the one-element output that
  /// counts them.
  std::string row_count{};
  /// How many terms a value may sum, for the tolerance of checks. 0 demands equal values.
  std::int64_t terms = 0;
};

/// Launch-time counts by name, such as "rows" and "segments".
using Sizes = std::map<std::string, std::int64_t, std::less<>>;

using HostArrays = std::map<std::string, HostArray, std::less<>>;

/// Device pointers to each tensor's first logical element, by name.
using Pointers = std::map<std::string, void*, std::less<>>;

}  // namespace shapejit::ops
