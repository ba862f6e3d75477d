#pragma once

// What the scan and sort kernels take. Plain C++, shared with the host.

#include "common/types.cuh"

namespace shapejit::device {

/// A number of items: `capacity`, or what `on_device` holds, clamped to [0, capacity].
struct Count {
  i32 capacity = 0;
  const i32* on_device = nullptr;
};

struct ScanParams {
  const void* input;
  void* output;
  Count count;
  u64* chain;
};

inline constexpr int radix_bits = 8;
inline constexpr int radix_size = 1 << radix_bits;

/// Up to so many keys, a thread takes half its items, and a tile's longest path is shorter.
inline constexpr u32 few_keys = 1 << 19;

/// The zeroed head of a sort's workspace, for one pass.
struct alignas(16) RadixTotals {
  u32 digits[radix_size];
  u32 next_tile;
};

struct RadixCountParams {
  const void* keys;
  Count count;
  i32 passes;
  i32 digit_bits;
  RadixTotals* totals;  ///< One per pass.
  u32* chain;           ///< `radix_size` words per tile and pass.
};

struct RadixPassParams {
  const void* keys;
  const u32* values;  ///< Null for each key's position.
  void* sorted_keys;
  u32* sorted_values;
  Count count;
  i32 pass;
  i32 digit_bits;
  RadixTotals* totals;
  u32* chain;
};

}  // namespace shapejit::device
