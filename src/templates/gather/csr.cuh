#pragma once

// Reading a CSR and its tiles. The partition checks the offsets, and gives a faulty CSR no tiles.
// Offsets are clamped all the same, since a gradient reads some that no partition of its own saw.

#include "common/vector.cuh"
#include "gather/params.cuh"
#include "sort/tile_scan.cuh"

namespace shapejit::device {

/// `Fresh` memory may have been written since this kernel began, by one that it overlaps. Only a
/// plain load of it is ordered by `wait_for_previous_kernel`.
template <bool Fresh = false, class T>
SHAPEJIT_DEVICE T read(const T* from) {
  return Fresh ? *from : load_constant<1>(from).words[0];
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

/// An element of an IndexList, as it was read. Any work on it waits for the load, so a thread reads
/// all its elements first.
struct Index {
  u32 low = 0;
  u32 high = 0;  ///< Stays 0 for an i32.

  /// The value if it is from 0 to 2^31 - 1, and else something larger.
  [[nodiscard]] SHAPEJIT_DEVICE u32 narrow() const { return high != 0 ? ~0U : low; }
  [[nodiscard]] SHAPEJIT_DEVICE i64 value(const IndexList& list) const {
    return list.wide ? static_cast<i64>(u64{high} << 32 | low) : static_cast<i32>(low);
  }
};

template <bool Fresh = false>
SHAPEJIT_DEVICE Index index_at(const IndexList& list, u32 position) {
  const u32* const word = reinterpret_cast<const u32*>(word_of(list, position));
  Index index{read<Fresh>(word)};
  if (list.wide) index.high = read<Fresh>(word + 1);
  return index;
}

SHAPEJIT_DEVICE void store_index(void* list, bool wide, i64 position, i32 value) {
  if (wide) {
    static_cast<i64*>(list)[position] = value;
  } else {
    static_cast<i32*>(list)[position] = value;
  }
}

/// Where a segment begins, from 0 to `csr.entries`. The one after the last begins where that ends.
SHAPEJIT_DEVICE i32 offset_at(const Csr& csr, u32 segment) {
  const u32 place = segment - csr.first_listed;
  const u32 offset = place < csr.listed ? read(word_of(csr.offsets, place)) : segment * csr.step;
  return static_cast<i32>(lesser<u32>(offset, csr.entries));
}

SHAPEJIT_DEVICE i32 end_of(const Csr& csr, u32 segment) { return offset_at(csr, segment + 1); }

template <class Config>
SHAPEJIT_DEVICE i32 entry_at(const GatherParams& params, i32 position) {
  if (!Config::ordered) return position;
  const u32 entry = read(params.forward.order + position);
  return static_cast<i32>(lesser<u32>(entry, params.forward.entries - 1));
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
  i32 first_segment;
  i32 segments;
  i32 first;
  i32 entries;
  i32 last;  ///< Counted from `first_segment`: the last segment that can hold an entry.

  /// Empty past the last segment. Cuts are read before it is known that they were written, and so
  /// may be anything.
  static SHAPEJIT_DEVICE Tile between(TileStart from, TileStart to, i32 all_segments) {
    const auto ordered = [](i32 begin, i32 end) { return begin >= 0 && begin <= end; };
    if (!ordered(from.segment, to.segment) || !ordered(from.position, to.position)) {
      return {0, 0, 0, 0, -1};
    }
    const i32 segments = to.segment - from.segment;
    return {from.segment, segments, from.position, to.position - from.position,
            lesser(segments, all_segments - 1 - from.segment)};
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

/// Waits for the partition, and meanwhile prefetches the tiling's `early` arrays.
SHAPEJIT_DEVICE void wait_for_tiles(const Tiling& tiling) {
#pragma unroll
  for (const Prefetch& early : tiling.early) {
    if (threadIdx.x == 0 && blockIdx.x < early.blocks) {
      prefetch(early.data + blockIdx.x * early.bytes, early.bytes);
    }
  }
  wait_for_previous_kernel();
}

/// Calls `visit(tile, number)` for this block's tiles, with a barrier between calls. Returns false
/// if the CSR is faulty.
template <class Visit>
SHAPEJIT_DEVICE bool for_each_tile(const Csr& csr, const Tiling& tiling, u32 slabs,
                                   const Visit& visit) {
#pragma unroll 1
  for (u32 number = blockIdx.x / slabs;;) {
    const TileCount found = *tiling.count;
    const u32 count = found.faulty != 0 ? 0 : found.tiles;
    const Tile tile =
        Tile::between(tiling.starts[number], tiling.starts[number + 1], resolve(csr.segments));
    if (number >= count) return found.faulty == 0;
    if (!tile.empty()) visit(tile, static_cast<i32>(number));
    number += gridDim.x / slabs;
    if (number >= count) return true;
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
