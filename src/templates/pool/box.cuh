#pragma once

// Moves a block's box of one tensor between global and shared memory. The box is a set of
// contiguous runs, which move in aligned chunks of 16 bytes, so that any width and any start cost
// the same. Ends are written by element, and read so if the tensor's own start is not aligned.

#include "common/vector.cuh"
#include "pool/geometry.cuh"

namespace shapejit::device::pool {

/// The part of one side that a block holds, as [outer][depth][height][width][inner]. `OneRun`
/// promises that it is contiguous.
template <class I, bool OneRun>
struct Box {
  const Region& region;
  I offset;     ///< Of its first element in the tensor.
  I stride[5];  ///< In the tensor.
  int begin[3];
  int size[5];  ///< At most the region's: less at the tensor's edges.
  int length;   ///< Of each run.

  /// Where the box starts in a buffer: at the same address modulo 16 as in the tensor.
  template <class E, bool Aligned>
  SHAPEJIT_DEVICE E* place_in(u8* buffer, const void* tensor) const {
    if (Aligned) return reinterpret_cast<E*>(buffer);
    return reinterpret_cast<E*>(buffer + (reinterpret_cast<u64>(tensor) + offset * sizeof(E)) % 16);
  }

  /// A contiguous part of the box: its offsets in the tensor and in the buffer, and its elements.
  struct Run {
    I global;
    int shared;
    int length;
  };

  SHAPEJIT_DEVICE void step_along(int axis, Run& run, int& number) const {
    if (axis >= region.run_axis) return;
    const int index = axis == 0 ? number : take(number, region.size[axis]);
    run.global += index * stride[axis];
    run.shared += index * region.pitch[axis];
    if (index >= size[axis]) run.length = 0;
  }

  /// The run that holds part `number`, where each has `parts`. Leaves the part within that run.
  SHAPEJIT_DEVICE Run run_of(int& number, int parts) const {
    Run run{offset, 0, length};
    if constexpr (!OneRun) {
      int rest = number;
      number = take(rest, parts);
      step_along(3, run, rest);
      step_along(2, run, rest);
      step_along(1, run, rest);
      step_along(0, run, rest);
    }
    return run;
  }

  /// The elements from `start` to the next multiple of 16 bytes.
  template <class E>
  static SHAPEJIT_DEVICE int head_of(const E* start) {
    return (0 - reinterpret_cast<u64>(start)) % 16 / sizeof(E);
  }

  /// A run brings along what shares a chunk with it, up to the tensor's `last` element.
  template <int Threads, class E>
  SHAPEJIT_DEVICE void copy_whole_chunks(const E* elements, E* buffer, I last) const {
    constexpr int per_chunk = 16 / sizeof(E);
    const int chunks = divide_up(region.run_size - 1, per_chunk) + 1;
#pragma unroll 1
    for (int next = threadIdx.x; next < region.runs * chunks; next += Threads) {
      int chunk = next;
      const Run run = run_of(chunk, chunks);
      const int at = chunk * per_chunk - static_cast<int>(run.global & (per_chunk - 1));
      if (run.length == 0 || at >= run.length) continue;
      if (last - (run.global + at) >= per_chunk - 1) {
        copy_async(buffer + run.shared + at, elements + run.global + at);
      } else {
#pragma unroll 1
        for (int i = at; i < run.length; ++i) buffer[run.shared + i] = elements[run.global + i];
      }
    }
  }

  /// `Aligned` promises that every run starts and ends on a multiple of 16 bytes. Copies into
  /// shared memory are complete after `wait_for_copies` and a barrier.
  template <int Threads, bool Aligned, bool Inward, class E>
  SHAPEJIT_DEVICE void copy(void* tensor, E* buffer) const {
    constexpr int per_chunk = 16 / sizeof(E);
    E* const elements = static_cast<E*>(tensor);
    const int chunks = region.run_size / per_chunk;
#pragma unroll 1
    for (int next = threadIdx.x; next < region.runs * chunks; next += Threads) {
      int chunk = next;
      const Run run = run_of(chunk, chunks);
      const int at = (Aligned ? 0 : head_of(elements + run.global)) + chunk * per_chunk;
      if (at + per_chunk > run.length) continue;
      if constexpr (Inward) {
        copy_async(buffer + run.shared + at, elements + run.global + at);
      } else {
        store(elements + run.global + at, load<per_chunk>(buffer + run.shared + at));
      }
    }
    if constexpr (OneRun && !Aligned) {
      if (threadIdx.x < 2 * per_chunk) copy_end<Inward>(elements, buffer, threadIdx.x);
    } else if constexpr (!Aligned) {
#pragma unroll 1
      for (int next = threadIdx.x; next < region.runs * 2 * per_chunk; next += Threads) {
        copy_end<Inward>(elements, buffer, next);
      }
    }
  }

  /// Copies one of the elements before or after a run's whole chunks, if there is such a one.
  template <bool Inward, class E>
  SHAPEJIT_DEVICE void copy_end(E* elements, E* buffer, int part) const {
    constexpr int per_chunk = 16 / sizeof(E);
    const Run run = run_of(part, 2 * per_chunk);
    const int head = lesser(head_of(elements + run.global), run.length);
    const bool tail = part >= per_chunk;
    const int at =
        tail ? run.length - ((run.length - head) & (per_chunk - 1)) + part - per_chunk : part;
    if (at >= (tail ? run.length : head)) return;
    if constexpr (Inward) {
      buffer[run.shared + at] = elements[run.global + at];
    } else {
      elements[run.global + at] = buffer[run.shared + at];
    }
  }
};

}  // namespace shapejit::device::pool
