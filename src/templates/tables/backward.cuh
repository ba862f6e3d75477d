#pragma once

// The backward pass of embedding tables, which lists the gradient's entries and changes no row.

#include "gather/accumulator.cuh"
#include "status/report.cuh"
#include "tables/params.cuh"

namespace shapejit::device {

/// A block takes a tile of `list_tile` items. A faulty entry names row -1, and one that is in no
/// bag the row after the last.
template <class Config>
__global__ void __launch_bounds__(list_threads) label_table_entries(const TableLabelParams params) {
  using Row = typename Config::Row;
  __shared__ i32 bounds[list_tile + 3];
  const TableParams& tables = params.tables;
  const Csr& csr = tables.csr;
  const auto write = [&](i32 position, i64 row, u32 bag, f32 factor) {
    static_cast<Row*>(params.gradient.rows)[position] = static_cast<Row>(row);
    params.gradient.bags[position] = bag;
    if (params.gradient.factors != nullptr) params.gradient.factors[position] = factor;
  };
  wait_for_previous_kernel();

  const FaultVote vote(params.faulty);
  bool some_bad = false;
  const bool sound = for_each_tile(csr, tables.tiling, 1, [&](const Tile& tile, i32) {
    Index indices[list_items];
#pragma unroll
    for (int item = 0; item < list_items; ++item) {
      const i32 index = item * list_threads + threadIdx.x;
      if (index < tile.entries) indices[item] = index_at(tables.indices, tile.first + index);
    }
    tile.stage_bounds(csr, bounds, list_threads);
    __syncthreads();
#pragma unroll
    for (int item = 0; item < list_items; ++item) {
      const i32 index = item * list_threads + threadIdx.x;
      if (index >= tile.entries) break;
      const i32 position = tile.first + index;
      const i32 segment = tile.segment_of(position, bounds);
      const u32 feature = (tile.first_segment + segment) / tables.batch;
      const u32 sample = tile.first_segment + segment - feature * tables.batch;
      const TablePlace place = tables.places[feature];
      const i64 row = indices[item].value(tables.indices);
      const bool bad = static_cast<u64>(row) >= static_cast<u64>(place.rows);
      if (bad) report(tables.status, Fault::index, position);
      some_bad |= bad;
      f32 factor = tables.weights != nullptr ? read(tables.weights + position) : 1;
      if (Config::mean) factor /= static_cast<f32>(bounds[segment + 1] - bounds[segment]);
      write(position, bad ? -1 : place.first_row + row, sample * tables.features + feature, factor);
    }
  });
  vote.cast(some_bad || !sound);
  const u64 first = u64{blockIdx.x} * list_threads + threadIdx.x;
  const u64 step = u64{gridDim.x} * list_threads;
  if (sound) {
    for_each_stray(csr, first, step, [&](i32 position) { write(position, tables.all_rows, 0, 0); });
  } else {
    for (u64 at = first; at < static_cast<u64>(csr.entries); at += step) write(at, -1, 0, 0);
  }
}

/// Each weight's gradient. A group of `lanes` threads takes an entry, and strides over its columns.
template <class Config>
__global__ void __launch_bounds__(list_threads)
    table_weight_gradient(const TableLabelParams params) {
  using Stored = typename Config::Stored;
  const TableParams& tables = params.tables;
  const u64 entry = (u64{blockIdx.x} * list_threads + threadIdx.x) / Config::lanes;
  const u32 lane = threadIdx.x % Config::lanes;
  const bool exists = entry < static_cast<u64>(tables.csr.entries);
  const bool faulty = *params.faulty != 0;
  const auto* const rows = static_cast<const typename Config::Row*>(params.gradient.rows);
  f32 sum = faulty ? not_a_number<f32>() : 0;
  f32 divisor = 1;
  if (const i64 row = exists && !faulty ? read(rows + entry) : tables.all_rows;
      row < tables.all_rows) {
    const u32 bag = read(params.gradient.bags + entry);
    const u32 sample = bag / tables.features;
    const TablePlace place = tables.places[bag % tables.features];
    const auto* const x = reinterpret_cast<const Stored*>(tables.x + place.offset) +
                          (row - place.first_row) * place.width;
    const auto* const dy = reinterpret_cast<const typename Config::Result*>(tables.y) +
                           u64{sample} * tables.y_width + place.column;
    for (u32 at = lane * Config::vector; at < place.width; at += Config::lanes * Config::vector) {
      const auto values = load_constant<Config::vector>(x + at);
      const auto gradients = load_constant<Config::vector>(dy + at);
#pragma unroll
      for (int index = 0; index < Config::vector; ++index) sum += values[index] * gradients[index];
    }
    const u32 segment = bag % tables.features * tables.batch + sample;
    if (Config::mean) divisor = end_of(tables.csr, segment) - offset_at(tables.csr, segment);
  }
#pragma unroll
  for (int distance = Config::lanes / 2; distance > 0; distance /= 2) sum += shuffle(sum, distance);
  if (exists && lane == 0) params.dweights[entry] = sum / divisor;
}

}  // namespace shapejit::device
