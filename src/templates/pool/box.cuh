#pragma once

// Moves a block's box of one tensor between global and shared memory. The box is a set of
// contiguous runs. Their aligned middles move 16 bytes at a time and their ends by element, so
// any width and any start cost the same, and no byte outside the box is touched.

#include "common/vector.cuh"
#include "pool/geometry.cuh"

namespace shapejit::device::pool {

/// The part of one side that a block holds, as [outer][depth][height][width][inner].
template <class I>
struct Box {
  const Region& region;
  I offset;     ///< Of its first element in the tensor.
  I stride[5];  ///< In the tensor.
  int begin[3];
  int size[5];  ///< At most the region's: less at the tensor's edges.

  /// Where the box starts in a buffer: at the same address modulo 16 as in the tensor.
  template <class E, bool Aligned>
  SHAPEJIT_DEVICE E* place_in(u8* buffer, const void* tensor) const {
    if (Aligned) return reinterpret_cast<E*>(buffer);
    return reinterpret_cast<E*>(buffer + (reinterpret_cast<u64>(tensor) + offset * sizeof(E)) % 16);
  }

  /// Calls `visit(global, shared, length, part)` for `parts` parts of each run, over the block.
  template <int Threads, class Visit>
  SHAPEJIT_DEVICE void for_parts(int parts, const Visit& visit) const {
    int runs = 1;
    int length = 1;
    bool empty = false;
#pragma unroll
    for (int axis = 0; axis < 5; ++axis) {
      empty |= size[axis] <= 0;
      if (axis < region.run_axis) {
        runs *= region.size[axis];
      } else {
        length += (size[axis] - 1) * region.pitch[axis];
      }
    }
    if (empty) return;
#pragma unroll 1
    for (int next = threadIdx.x; next < runs * parts; next += Threads) {
      int run = next;
      const int part = runs == 1 ? next : take(run, parts);
      I global = offset;
      int shared = 0;
      bool exists = true;
#pragma unroll
      for (int axis = 3; axis >= 0; --axis) {
        if (runs == 1 || axis >= region.run_axis) continue;
        const int index = axis == 0 ? run : take(run, region.size[axis]);
        exists &= index < size[axis];
        global += index * stride[axis];
        shared += index * region.pitch[axis];
      }
      if (exists) visit(global, shared, length, part);
    }
  }

  /// `Aligned` promises that every run starts and ends on a multiple of 16 bytes. Copies into
  /// shared memory are complete after `wait_for_copies` and a barrier.
  template <int Threads, bool Aligned, bool Inward, class E>
  SHAPEJIT_DEVICE void copy(void* tensor, E* buffer) const {
    constexpr int per_chunk = 16 / sizeof(E);
    E* const elements = static_cast<E*>(tensor);
    const auto head_of = [&](I global) -> int {
      return Aligned ? 0 : (0 - reinterpret_cast<u64>(elements + global)) % 16 / sizeof(E);
    };
    int capacity = 1;
#pragma unroll
    for (int axis = 0; axis < 5; ++axis) {
      if (axis >= region.run_axis) capacity += (region.size[axis] - 1) * region.pitch[axis];
    }

    for_parts<Threads>(capacity / per_chunk, [&](I global, int shared, int length, int chunk) {
      const int at = head_of(global) + chunk * per_chunk;
      if (at + per_chunk > length) return;
      if constexpr (Inward) {
        copy_async(buffer + shared + at, elements + global + at);
      } else {
        store(elements + global + at, load<per_chunk>(buffer + shared + at));
      }
    });
    if constexpr (!Aligned) {
      for_parts<Threads>(2 * per_chunk, [&](I global, int shared, int length, int part) {
        const int head = lesser(head_of(global), length);
        const bool tail = part >= per_chunk;
        const int at = tail ? length - (length - head) % per_chunk + part - per_chunk : part;
        if (at >= (tail ? length : head)) return;
        if constexpr (Inward) {
          buffer[shared + at] = elements[global + at];
        } else {
          elements[global + at] = buffer[shared + at];
        }
      });
    }
  }
};

}  // namespace shapejit::device::pool
