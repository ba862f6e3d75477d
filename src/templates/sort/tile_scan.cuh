#pragma once

// The pieces of a single-pass scan, for kernels that produce or consume its values in place. A
// block takes a tile, scans it, and learns what precedes it from a chain of words in global memory
// (decoupled look-back). Blocks are one-dimensional and hold whole warps.

#include "common/numeric.cuh"
#include "sort/params.cuh"

namespace shapejit::device {

SHAPEJIT_DEVICE i32 resolve(const Count& count) {
  if (count.on_device == nullptr) return count.capacity;
  return lesser(greater(*count.on_device, 0), count.capacity);
}

/// Scans take any associative, commutative operator whose identity is 0.
struct Plus {
  template <class T>
  SHAPEJIT_DEVICE T operator()(T left, T right) const {
    return left + right;
  }
};

template <class T, class Operator = Plus>
SHAPEJIT_DEVICE T warp_inclusive_scan(T value, Operator combine = {}) {
#pragma unroll
  for (u32 distance = 1; distance < 32; distance *= 2) {
    const T below = __shfl_up_sync(~0U, value, distance);
    if (threadIdx.x % 32 >= distance) value = combine(below, value);
  }
  return value;
}

template <class T>
struct Scanned {
  T before;  ///< Of the threads before this one.
  T total;   ///< Of those, this one and the rest of the block.
};

/// Every thread calls it. Two calls with the same template arguments need a barrier between them.
template <int Threads, class T, class Operator = Plus>
SHAPEJIT_DEVICE Scanned<T> block_scan(T value, Operator combine = {}) {
  __shared__ T warp_totals[Threads / 32];
  const u32 lane = threadIdx.x % 32;
  const u32 warp = threadIdx.x / 32;
  const T inclusive = warp_inclusive_scan(value, combine);
  const T below = __shfl_up_sync(~0U, inclusive, 1);
  if (lane == 31) warp_totals[warp] = inclusive;
  __syncthreads();
  Scanned<T> result{lane == 0 ? T{0} : below, 0};
#pragma unroll
  for (u32 other = 0; other < Threads / 32; ++other) {
    if (other == warp) result.before = combine(result.total, result.before);
    result.total = combine(result.total, warp_totals[other]);
  }
  return result;
}

/// The block's tile. Tiles go out in the order that blocks start, so a block only ever waits for
/// one that is running. `next` starts at 0. Call it once per kernel.
template <class T>
SHAPEJIT_DEVICE u32 take_tile(T* next) {
  __shared__ u32 tile;
  if (threadIdx.x == 0) tile = static_cast<u32>(atomicAdd(next, T{1}));
  __syncthreads();
  return tile;
}

/// The zeroed words through which tiles pass on their totals: a counter, then one per tile. A word
/// holds its state beside a 62-bit value, so that no fence is needed.
class Chain {
 public:
  static constexpr u64 value_mask = ~0ULL >> 2;

  SHAPEJIT_DEVICE explicit Chain(u64* words) : words_(words), tile_(take_tile(words)) {}

  [[nodiscard]] SHAPEJIT_DEVICE u32 tile() const { return tile_; }

  /// Scans one value per thread across this tile and all before it. Every thread calls it once.
  template <int Threads, class T, class Operator = Plus>
  SHAPEJIT_DEVICE Scanned<T> scan(T value, Operator combine = {}) const {
    __shared__ T earlier;
    const Scanned<T> own = block_scan<Threads>(value, combine);
    if (threadIdx.x < 32) {
      if (threadIdx.x == 0) publish(tile_only, own.total);
      const T found = look_back<T>(combine);
      if (threadIdx.x == 0) {
        publish(through_tile, combine(found, own.total));
        earlier = found;
      }
    }
    __syncthreads();
    return {combine(earlier, own.before), combine(earlier, own.total)};
  }

 private:
  static constexpr u64 tile_only = 1ULL << 62;
  static constexpr u64 through_tile = 2ULL << 62;

  SHAPEJIT_DEVICE void publish(u64 state, u64 value) const {
    words_[1 + tile_] = state | (value & value_mask);
  }

  /// A warp reads 32 tiles at a time, back to the nearest that knows all before it.
  template <class T, class Operator>
  SHAPEJIT_DEVICE T look_back(Operator combine) const {
    T found = 0;
    for (i32 tile = static_cast<i32>(tile_ - 1 - threadIdx.x);; tile -= 32) {
      u64 word = through_tile;
      if (tile >= 0) {
        do word = words_[1 + tile];
        while (word == 0);
      }
      const u32 complete = __ballot_sync(~0U, word >= through_tile);
      const bool needed = (complete & ((1U << threadIdx.x) - 1)) == 0;
      const T part = needed ? static_cast<T>(word & value_mask) : T{0};
      found = combine(__shfl_sync(~0U, warp_inclusive_scan(part, combine), 31), found);
      if (complete != 0) return found;
    }
  }

  volatile u64* words_;
  u32 tile_;
};

}  // namespace shapejit::device
