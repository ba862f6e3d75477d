#pragma once

// Sums or averages the bags of all features into y, by the walk of gather/walk.cuh.

#include "status/report.cuh"
#include "tables/staging.cuh"

namespace shapejit::device {

/// The Sink: a bag's columns of y. Its target's factor is what the sum is divided by.
template <class Config>
struct BagSink {
  using Result = typename Config::Result;
  const StagedRows<Config>& staged;
  TableColumns<Config> columns;

  [[nodiscard]] SHAPEJIT_DEVICE BagSink for_segment(i32 segment) const {
    return {staged, TableColumns<Config>(staged.target_of(segment).width())};
  }

  SHAPEJIT_DEVICE void put(const Spanning& span, const Accumulator<Config>& total) const {
    const StagedRow<Config> bag = staged.target_of(span.segment);
    auto* const y = reinterpret_cast<Result*>(const_cast<u8*>(bag.address));
    const f32 reciprocal = __fdividef(1, bag.factor);
    columns.for_each_piece(bag.width(), [&](int first, u32 column) {
      Store<false>{}.put(VectorAt<Result, Config::vector, Config::streams>{y + column},
                         [&](int index) {
                           const f32 sum = total.value(first + index);
                           return Config::mean ? divide(sum, bag.factor, reciprocal) : sum;
                         });
    });
  }
};

/// Returns whether some bag is empty.
template <class Config>
SHAPEJIT_DEVICE bool stage_bags(const TableParams& params, StagedRows<Config>& staged,
                                const Tile& tile) {
  constexpr int rounds = StagedRows<Config>::rounds;
  Index indices[rounds];
  f32 weights[rounds] = {};
#pragma unroll
  for (int round = 0; round < rounds; ++round) {
    const i32 index = round * Config::threads + threadIdx.x;
    if (index >= tile.entries) continue;
    indices[round] = index_at(params.indices, tile.first + index);
    if (Config::has_factors) weights[round] = read(params.weights + tile.first + index);
  }
  // Most tiles lie in one feature, whose place is then on its way with the indices.
  const u32 first_feature = tile.first_segment / params.batch;
  const u32 first_bag = tile.first_segment - first_feature * params.batch;
  const bool is_single = first_bag + tile.last < params.batch;
  const TablePlace first_place = params.places[first_feature];
  staged.begin(params.csr, tile);

  const auto place_of = [&](i32 segment) {
    return params.places[first_feature + (first_bag + segment) / params.batch];
  };
#pragma unroll
  for (int round = 0; round < rounds; ++round) {
    const i32 index = round * Config::threads + threadIdx.x;
    if (index >= tile.entries) continue;
    const TablePlace place =
        is_single ? first_place : place_of(tile.segment_of(tile.first + index, staged.bounds));
    const u32 width = Config::mixed ? place.width : Config::width;
    const u64 named = indices[round].value(params.indices);
    const bool inside = named < static_cast<u64>(place.rows);
    if (!inside) report(params.status, Fault::index, tile.first + index);
    const u8* const row =
        inside ? params.x + place.offset + named * row_bytes<Config>(width) : params.nan_row;
    staged.entries[index] = {row, -1, static_cast<u16>(width), weights[round]};
  }
  return staged.finish(tile, [&](i32 index) -> StagedRow<Config> {
    const TablePlace place = is_single ? first_place : place_of(index);
    const u64 bag = is_single ? first_bag + index : (first_bag + index) % params.batch;
    return {params.y + (bag * params.y_width + place.column) * sizeof(typename Config::Result), -1,
            static_cast<u16>(place.width),
            divisor_of<f32>(Scale::count, staged.bounds[index + 1] - staged.bounds[index])};
  });
}

template <class Constants>
__global__ void __launch_bounds__(Constants::threads, Constants::blocks)
    reduce_tables(const TableParams params) {
  using Config = TableConfig<Constants>;
  using Result = typename Config::Result;
  __shared__ StagedRows<Config> staged;
  wait_for_tiles(params.tiling);

  const bool sound = for_each_tile(params.csr, params.tiling, 1, [&](const Tile& tile, i32 number) {
    const bool some_empty = stage_bags(params, staged, tile);
    const TableColumns<Config> columns(staged.widest);
    walk_tile<Config>(RowSource<Config, typename Config::Stored>{staged, columns},
                      BagSink<Config>{staged, columns}, params.tiling, tile, number, some_empty);
  });
  if (sound) return;
#pragma unroll 1
  for (u64 index = u64{blockIdx.x} * Config::threads + threadIdx.x;
       index < u64{params.batch} * params.y_width; index += u64{gridDim.x} * Config::threads) {
    reinterpret_cast<Result*>(params.y)[index] = convert<Result>(not_a_number<f32>());
  }
}

}  // namespace shapejit::device
