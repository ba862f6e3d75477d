#pragma once

// Gather-reduce of whole rows of one table. A block stages a tile's entries in shared memory, each
// with the segment that it ends, if any, and then walks them.

#include "gather/source.cuh"
#include "gather/walk.cuh"
#include "status/report.cuh"

namespace shapejit::device {

/// A tile's entries and bounds in shared memory.
template <class Config>
struct StagedTile {
  using Input = EntrySource<Config>;
  using EntryScalar = typename Input::EntryScalar;

  struct alignas(8) Entry {
    i32 source;  ///< The row of x, or for a gradient that of dy. Negative to skip the entry.
    i32 ends;    ///< The segment that ends here, counted from the tile's first; or -1.
  };

  static constexpr i32 bad_index = -2;  ///< As a source.

  Entry entries[Config::capacity];
  /// For a term that compares, the scalar is the entry's other row: that of y, or of x.
  EntryScalar scalars[Input::has_scalar ? Config::capacity : 1];
  i32 numbers[Config::headed ? Config::capacity : 1];  ///< Of the entries, for their weights.
  i32 bounds[Config::capacity + 2];
  Tile tile;  ///< From here, it takes no registers during the walk.
  bool has_bad_index;

  /// Every thread calls it. Returns whether some segment is empty.
  SHAPEJIT_DEVICE bool fill(const Input& input, const Csr& csr, const Tile& tile) {
    const i32 own = threadIdx.x;
    const i32 bound = offset_at(csr, tile.first_segment + lesser(own, tile.last + 1));
    const bool bad =
        tile.entries > 0 && fill_entries(input, tile) && mark_outside(input.params, tile);
    if (own <= tile.last + 1) bounds[own] = bound;
#pragma unroll 1
    for (i32 index = own + Config::threads; index <= tile.last + 1; index += Config::threads) {
      bounds[index] = end_of(csr, tile.first_segment + index - 1);
    }
    const bool some_bad = __syncthreads_or(bad);
    if (own == 0) this->tile = tile;
    if (Config::checks_indices && own == 0) has_bad_index = some_bad;

    const bool empty = mark_ends<Config::threads>(*this, tile);
    if constexpr (Input::compares) stage_other_rows(input.params, tile);
    return __syncthreads_or(empty);
  }

 private:
  static constexpr int rounds = divide_up<int>(Config::capacity, Config::threads);

  /// Reads for all rounds before it writes, so that the loads overlap. Returns whether this
  /// thread met an index outside the table.
  SHAPEJIT_DEVICE bool fill_entries(const Input& input, const Tile& tile) {
    const GatherParams& params = input.params;
    Index sources[rounds];
    EntryScalar own_scalars[rounds];
    i32 own_numbers[rounds];
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const i32 position =
          tile.first + lesser<i32>(round * Config::threads + threadIdx.x, tile.entries - 1);
      if constexpr (Input::gradient) {
        sources[round].low =
            linked_segment(input, position, own_scalars[round], own_numbers[round]);
      } else {
        const i32 entry = own_numbers[round] = entry_at<Config>(params, position);
        own_scalars[round] = input.weight_of(entry);
        sources[round] =
            Config::gather ? index_at(params.indices, entry) : Index{static_cast<u32>(entry)};
      }
    }
    bool outside = false;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const i32 index = round * Config::threads + threadIdx.x;
      i32 source = sources[round].low;
      if constexpr (Config::gather && !Input::gradient) {
        outside |= sources[round].narrow() >= static_cast<u32>(params.rows);
        if (source == static_cast<i32>(params.padding_index)) source = -1;
      }
      if (index >= tile.entries) continue;
      entries[index] = {source, -1};
      if constexpr (Input::has_scalar && !Input::compares) scalars[index] = own_scalars[round];
      if constexpr (Config::headed) numbers[index] = own_numbers[round];
    }
    return outside;
  }

  /// Goes over this thread's entries again, for those outside the table. Returns whether one is
  /// bad, and not padding.
  SHAPEJIT_DEVICE bool mark_outside(const GatherParams& params, const Tile& tile) {
    u32 fault = ~0U;
#pragma unroll 1
    for (i32 index = threadIdx.x; index < tile.entries; index += Config::threads) {
      const i32 entry = entry_at<Config>(params, tile.first + index);
      const u32 row = index_at(params.indices, entry).narrow();
      if (row < static_cast<u32>(params.rows)) continue;
      const bool padding = row == params.padding_index;
      entries[index].source = padding ? -1 : bad_index;
      if (!padding) fault = lesser<u32>(fault, entry);
    }
    if (fault != ~0U) report(params.status, Fault::index, fault);
    return fault != ~0U;
  }

  static SHAPEJIT_DEVICE i32 linked_segment(const Input& input, i32 position, EntryScalar& scalar,
                                            i32& number) {
    const GatherParams& params = input.params;
    const Csr& forward = params.forward;
    const auto link =
        bit_cast<ForwardPosition>(read(reinterpret_cast<const u64*>(params.links) + position));
    const bool valid = static_cast<u32>(link.segment) < static_cast<u32>(forward.segments.capacity);
    if constexpr ((Input::has_scalar && !Input::compares) || Config::headed) {
      const i32 segment = valid ? link.segment : 0;
      const u32 begin = offset_at(forward, segment);
      const i32 end = offset_at(forward, lesser(segment + 1, forward.segments.capacity));
      const u32 place = lesser<u32>(begin + link.rank, forward.entries - 1);
      scalar = input.scalar_of(place, link.rank, input.scale_of(segment, end - begin));
      if constexpr (Config::headed) number = entry_at<Config>(params, place);
    }
    return valid ? link.segment : -1;
  }

  SHAPEJIT_DEVICE void stage_other_rows(const GatherParams& params, const Tile& tile) {
#pragma unroll 1
    for (i32 index = threadIdx.x; index < tile.entries; index += Config::threads) {
      i32 row = tile.first_segment + tile.segment_of(tile.first + index, bounds);
      if (Input::gradient && params.row_ids != nullptr) {
        row = clamp(read(params.row_ids + row), 0, params.rows - 1);
      }
      scalars[index] = row;
    }
  }
};

/// An EntrySource by the numbers of staged entries. A skipped entry reads row 0.
template <class Config>
struct StagedSource {
  using Input = EntrySource<Config>;
  const Input& input;
  const StagedTile<Config>& staged;

  static SHAPEJIT_DEVICE bool skips(const auto& entry) {
    return Config::gather && entry.source < 0;
  }

  [[nodiscard]] SHAPEJIT_DEVICE auto load(i32 index) const {
    const i32 source = greater(staged.entries[index].source, 0);
    i32 other = 0;
    if constexpr (Input::compares) other = staged.scalars[index];
    const i32 entry = Config::headed ? staged.numbers[index] : 0;
    return input.load(Input::gradient ? EntryRows{other, source, entry}
                                      : EntryRows{source, other, entry});
  }

  [[nodiscard]] SHAPEJIT_DEVICE auto decode(const typename Input::Loaded& loaded, i32 index) const {
    return input.decode(loaded, staged.entries[index].source,
                        Input::has_scalar ? staged.scalars[index] : 0);
  }
};

template <class Config>
__global__ void __launch_bounds__(Config::threads, Config::blocks)
    reduce_rows(const GatherParams params) {
  __shared__ StagedTile<Config> staged;
  const Csr& csr = EntrySource<Config>::gradient ? params.transposed : params.forward;
  const Columns<Config> columns(params);
  const EntrySource<Config> input{params, columns};
  wait_for_tiles(params.tiling);

  const auto reduce_tile = [&](const Tile& found, i32 number) {
    const bool some_empty = staged.fill(input, csr, found);
    walk_tile<Config>(StagedSource<Config>{input, staged}, RowSink<Config>{params, columns},
                      params.tiling, found, number, some_empty && !Config::accumulate);
  };
  if (!for_each_tile(csr, params.tiling, columns.slabs(), reduce_tile)) {
    fail_rows(params, columns, resolve(csr.segments));
  }
}

}  // namespace shapejit::device
