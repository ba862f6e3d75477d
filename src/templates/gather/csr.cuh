#pragma once

// Reading a CSR and its tiles. Only the partition reports bad offsets. Everything here clamps what
// it reads, so that the kernels after it stay inside their arrays whatever those hold.

#include "common/vector.cuh"
#include "gather/params.cuh"
#include "sort/tile_scan.cuh"

namespace shapejit::device {

template <class T>
SHAPEJIT_DEVICE T read(const T* from) {
  return load_constant<1>(from).words[0];
}

template <class T>
SHAPEJIT_DEVICE T clamp(T value, T least, T most) {
  return lesser(greater(value, least), most);
}

/// The address of an element's low word.
SHAPEJIT_DEVICE const i32* word_of(const IndexList& list, u32 position) {
  const u32 step = 4U << list.wide;
  return reinterpret_cast<const i32*>(static_cast<const u8*>(list.data) + u64{position} * step);
}

/// Reads by words, so that both widths take the same path and loads can be batched.
SHAPEJIT_DEVICE i64 index_at(const IndexList& list, u32 position) {
  const i32* const word = word_of(list, position);
  const i32 low = read(word);
  const i32 high = list.wide ? read(word + 1) : low >> 31;
  return static_cast<i64>(static_cast<u64>(high) << 32 | static_cast<u32>(low));
}

SHAPEJIT_DEVICE void store_index(void* list, bool wide, i64 position, i32 value) {
  if (wide) {
    static_cast<i64*>(list)[position] = value;
  } else {
    static_cast<i32*>(list)[position] = value;
  }
}

/// Where a segment ends, from 0 to `csr.entries`.
SHAPEJIT_DEVICE i32 end_of(const Csr& csr, i32 segment) {
  const u32 offset = read(word_of(csr.offsets, segment + !csr.ends));
  return static_cast<i32>(lesser<u32>(offset, csr.entries));
}

/// Where it begins. The segment after the last begins where that ends.
SHAPEJIT_DEVICE i32 offset_at(const Csr& csr, i32 segment) {
  return segment == 0 && csr.ends ? 0 : end_of(csr, segment - 1);
}

/// The largest i from 0 to `last` whose `key(i)` is at most `value`, or 0. Keys ascend.
template <class T, class Key>
SHAPEJIT_DEVICE i32 last_at_most(T value, i32 last, const Key& key) {
  i32 low = 0;
#pragma unroll 1
  for (i32 count = last + 1; count > 1; count -= count / 2) {
    if (key(low + count / 2) <= value) low += count / 2;
  }
  return low;
}

/// The segments that end in a tile, and the entries in it. The first segment may have begun in an
/// earlier tile, and the last entries may belong to the one after these.
struct Tile {
  i32 first_segment = 0;
  i32 segments = 0;
  i32 first = 0;
  i32 entries = 0;
  i32 last = -1;  ///< Counted from `first_segment`: the last segment that can hold an entry.

  /// Empty if the cuts are not those of a valid CSR with up to `capacity` items between them.
  SHAPEJIT_DEVICE Tile(const Csr& csr, i32 all_segments, Cut from, Cut to, i32 capacity) {
    const auto ordered = [capacity](i32 begin, i32 end, i32 limit) {
      return begin >= 0 && begin <= end && end <= limit && end - begin <= capacity;
    };
    if (!ordered(from.segment, to.segment, all_segments) || from.segment == all_segments ||
        !ordered(from.position, to.position, csr.entries)) {
      return;
    }
    first_segment = from.segment;
    segments = to.segment - from.segment;
    first = from.position;
    entries = to.position - from.position;
    last = lesser(segments, all_segments - 1 - first_segment);
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool empty() const { return last < 0; }
  [[nodiscard]] SHAPEJIT_DEVICE i32 end() const { return first + entries; }

  /// Copies `last + 2` offsets into shared memory, for use after a barrier.
  SHAPEJIT_DEVICE void stage_bounds(const Csr& csr, i32* bounds, int threads) const {
#pragma unroll 1
    for (i32 index = threadIdx.x; index <= last + 1; index += threads) {
      bounds[index] = offset_at(csr, first_segment + index);
    }
  }

  /// The segment that holds a position, counted from `first_segment`.
  [[nodiscard]] SHAPEJIT_DEVICE i32 segment_of(i32 position, const i32* bounds) const {
    return last_at_most(position, last, [bounds](i32 index) { return bounds[index]; });
  }
};

/// Calls `visit(tile, number)` for this block's tiles, with a barrier between calls.
template <class Visit>
SHAPEJIT_DEVICE void for_each_tile(const Csr& csr, const Tiling& tiling, u32 slabs, i32 capacity,
                                   const Visit& visit) {
#pragma unroll 1
  for (u32 number = blockIdx.x / slabs;;) {
    const i32 count = lesser(*tiling.count, tiling.tiles);
    const Tile tile(csr, resolve(csr.segments), tiling.cuts[number], tiling.cuts[number + 1],
                    capacity);
    if (static_cast<i32>(number) >= count) return;
    if (!tile.empty()) visit(tile, static_cast<i32>(number));
    number += gridDim.x / slabs;
    if (number >= static_cast<u32>(count)) return;
    __syncthreads();
  }
}

/// Calls `visit(position)` for every `step`-th of the entries that lie before the first offset or
/// past the last, and so belong to no segment.
template <class Visit>
SHAPEJIT_DEVICE void for_each_stray(const Csr& csr, u64 from, u64 step, const Visit& visit) {
  const u32 before = offset_at(csr, 0);
  const u32 after = greater<u32>(offset_at(csr, resolve(csr.segments)), before);
#pragma unroll 1
  for (u64 stray = from; stray < before + (csr.entries - after); stray += step) {
    visit(static_cast<i32>(stray < before ? stray : stray - before + after));
  }
}

}  // namespace shapejit::device
