#pragma once

// The steps before and after the sort that transposes a CSR. A block takes `list_tile` items.

#include "segment/number_rows.cuh"
#include "status/report.cuh"

namespace shapejit::device {

/// Finds each entry's segment, and checks the row that it names.
template <class Config>
__global__ void __launch_bounds__(list_threads) label_entries(const LabelParams params) {
  __shared__ i32 bounds[list_tile + 3];
  __shared__ u32 touched;
  const Csr& csr = params.csr;
  const Labels& labels = params.labels;
  const bool gathers = params.indices.data != nullptr;
  const auto entry_at = [&](i32 position) {
    return csr.order == nullptr ? position : clamp(read(csr.order + position), 0, csr.entries - 1);
  };
  const auto write = [&](i32 position, i32 segment, i32 row) {
    labels.segments[position] = segment;
    if (params.keys != nullptr) params.keys[position] = row;
  };
  if (threadIdx.x == 0) touched = 0;
  wait_for_previous_kernel();

  const FaultVote vote(labels.faulty);
  bool some_bad = false;
  const bool sound = for_each_tile(csr, params.tiling, 1, [&](const Tile& tile, i32) {
    Index rows[list_items];
#pragma unroll
    for (int item = 0; item < list_items; ++item) {
      const i32 index = item * list_threads + threadIdx.x;
      if (gathers && index < tile.entries) {
        rows[item] = index_at(params.indices, entry_at(tile.first + index));
      }
    }
    tile.stage_bounds(csr, bounds, list_threads);
    __syncthreads();
#pragma unroll
    for (int item = 0; item < list_items; ++item) {
      const i32 index = item * list_threads + threadIdx.x;
      if (index >= tile.entries) break;
      const i32 position = tile.first + index;
      const i32 segment = tile.first_segment + tile.segment_of(position, bounds);
      const u32 row = rows[item].narrow();
      const bool padding = row == params.padding_index;
      const bool bad = gathers && !padding && row >= static_cast<u32>(params.rows);
      if (bad) report(params.status, Fault::index, entry_at(position));
      some_bad |= bad;
      if (padding) atomicAdd(labels.skipped + segment, 1);
      if (labels.touched != nullptr && !bad && !padding) atomicMax(&touched, row + 1);
      write(position, bad || padding ? -1 : segment,
            bad || padding ? params.rows : static_cast<i32>(row));
    }
  });
  vote.cast(some_bad || !sound);
  if (threadIdx.x == 0 && touched != 0) atomicMax(labels.touched, touched);
  for_each_stray(csr, u64{blockIdx.x} * list_threads + threadIdx.x, u64{gridDim.x} * list_threads,
                 [&](i32 position) { write(position, -1, params.rows); });
}

SHAPEJIT_DEVICE void write_links(const LinkParams& params, u32 tile) {
  const Csr& csr = params.csr;
  const u32 entries = csr.entries;
  const u32 first = tile * list_tile + threadIdx.x;
  if (first >= entries) return;
  ForwardPosition links[list_items];
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    const u32 sorted = lesser(first + item * list_threads, entries - 1);
    const i32 position = read(params.positions + sorted);
    const i32 segment = read(params.labels.segments + position);
    const bool valid = static_cast<u32>(segment) < static_cast<u32>(csr.segments.capacity);
    links[item] = {valid ? segment : -1, position - offset_at(csr, valid ? segment : 0)};
  }
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    const u32 sorted = first + item * list_threads;
    if (sorted < entries) params.links[sorted] = links[item];
  }
}

/// Tells each sorted entry where it came from. With a chain, it also lists the distinct rows.
template <class Config>
__global__ void __launch_bounds__(list_threads) link_entries(const LinkParams params) {
  if (params.chain != nullptr) {
    const u32 entries = *params.labels.faulty != 0 ? 0 : params.csr.entries;
    number_rows<u32>(Chain(params.chain), params.keys, entries, params.rows, params.offsets,
                     params.row_ids, params.row_count);
  }
  write_links(params, blockIdx.x);
}

/// Hands the distinct rows to the caller, as its own index type.
template <class Config>
__global__ void __launch_bounds__(list_threads) copy_row_ids(const RowIdsParams params) {
  const u32 count = resolve(params.count);
  const u32 first = blockIdx.x * list_tile + threadIdx.x;
  if (first == 0) store_index(params.dx_row_count, params.wide, 0, static_cast<i32>(count));
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    const u32 index = first + item * list_threads;
    if (index < count)
      store_index(params.dx_rows, params.wide, index, read(params.row_ids + index));
  }
}

}  // namespace shapejit::device
