#pragma once

// The rulebook of strided and global pooling. The pairs are listed site by site, sorted by output
// and tap, and linked; nothing is sized by the grid.

#include "sparse/cloud.cuh"

namespace shapejit::device {

/// A thread counts one site's windows. The block then shares out its pairs evenly, so that they
/// are written in order.
template <class Config>
__global__ void __launch_bounds__(Config::threads) list_pairs(const ListPairsParams params) {
  __shared__ u32 starts[Config::threads];
  const Cloud& cloud = params.cloud;
  const SparseGeometry geometry = geometry_of<Config>(cloud);
  const u32 sites = resolve(cloud.sites);
  if (blockIdx.x > sites / Config::threads) return;
  const Chain chain(params.chain);
  const u32 first_row = chain.tile() * Config::threads;
  const u32 row = first_row + threadIdx.x;

  u32 windows = 0;
  if (row < sites) {
    const Site site = site_at(cloud, geometry, row);
    if (site.inside(geometry, cloud.batches)) {
      windows = SiteWindows::of(site, geometry).count();
    } else {
      report(cloud.status, Fault::coordinate, row);
    }
  }
  const Scanned<u32> pairs = chain.scan<Config::threads>(windows);
  starts[threadIdx.x] = pairs.before;
  if (row <= sites) cloud.rulebook.site_offsets[row] = static_cast<i32>(pairs.before);
  if (row == sites) cloud.rulebook.counts->pairs = static_cast<i32>(pairs.before);
  __syncthreads();

  for (u32 pair = starts[0] + threadIdx.x; pair < pairs.total; pair += Config::threads) {
    const u32 owner = owner_of(starts, pair);
    const PairKey key = SiteWindows::of(site_at(cloud, geometry, first_row + owner), geometry)
                            .key(pair - starts[owner], geometry);
    params.pair_sites[pair] = first_row + owner;
    if (params.form == KeyForm::packed) {
      params.words[0][pair] = static_cast<u32>(key.cell) * geometry.low_tap_orders() + key.taps[0];
      continue;
    }
#pragma unroll
    for (u32 word = 0; word < sparse_axes; ++word) {
      if (word < geometry.tap_words()) params.words[word][pair] = key.taps[word];
      if (word + 1 != geometry.tap_words()) continue;
      params.words[word + 1][pair] = static_cast<u32>(key.cell);
      if (params.form == KeyForm::wide) params.words[word + 2][pair] = key.cell >> 32;
    }
  }
}

/// The outputs that have begun (high half), and where the latest of them began (low half).
struct Heads {
  static constexpr int half = 31;
  static constexpr u64 low = (1ULL << half) - 1;

  SHAPEJIT_DEVICE u64 operator()(u64 left, u64 right) const {
    return (left & ~low) + (right & ~low) + greater(left & low, right & low);
  }

  /// Of the 32 pairs from `first`, given a bit for each that begins an output.
  static SHAPEJIT_DEVICE u64 of(u32 bits, u32 first) {
    return bits == 0 ? 0 : static_cast<u64>(__popc(bits)) << half | (first + 31 - __clz(bits));
  }
};

SHAPEJIT_DEVICE u64 cell_of(const LinkPairsParams& params, const SparseGeometry& geometry, u32 pair,
                            u32 key) {
  if (params.form == KeyForm::wide) return u64{key} << 32 | params.low_cells[params.order[pair]];
  return params.form == KeyForm::packed ? key / geometry.low_tap_orders() : key;
}

/// A warp takes `32 * items` sorted pairs, and votes on which begin an output. A scan of those
/// gives each pair its output's number and its rank there. Global pooling numbers outputs by
/// batch, and leaves the rest to `list_batches`.
template <class Config>
__global__ void __launch_bounds__(Config::threads)
    link_pairs(const __grid_constant__ LinkPairsParams params) {
  constexpr u32 items = Config::items;
  constexpr u32 tile_size = Config::threads * items;
  const Cloud& cloud = params.cloud;
  const RulebookView& rulebook = cloud.rulebook;
  const SparseGeometry geometry = geometry_of<Config>(cloud);
  wait_for_previous_kernel();
  const u32 pairs = rulebook.counts->pairs;
  if (blockIdx.x > pairs / tile_size) return;
  const Chain chain(params.chain);
  const u32 lane = threadIdx.x % 32;
  const u32 first = chain.tile() * tile_size + threadIdx.x / 32 * 32 * items;

  u32 cells[items];  // Their low halves. With more registers, fewer blocks are resident.
  u32 listed[items];
  u32 begins[items];
#pragma unroll
  for (u32 item = 0; item < items; ++item) {
    const u32 pair = first + 32 * item + lane;
    if (pair >= pairs) continue;
    listed[item] = params.order[pair];
    cells[item] = params.keys[pair];
    begins[item] = params.keys[pair - (pair > 0)];
  }
#pragma unroll
  for (u32 item = 0; item < items; ++item) {
    const u32 pair = first + 32 * item + lane;
    if (pair >= pairs) {
      begins[item] = 0;
      continue;
    }
    const u64 cell = cell_of(params, geometry, pair, cells[item]);
    cells[item] = static_cast<u32>(cell);
    begins[item] = pair == 0 || cell != cell_of(params, geometry, pair - 1, begins[item]);
  }
  u32 sites[items];
  u64 heads = 0;
#pragma unroll
  for (u32 item = 0; item < items; ++item) {
    if (first + 32 * item + lane < pairs) sites[item] = params.pair_sites[listed[item]];
    begins[item] = __ballot_sync(~0U, begins[item] != 0);
    heads = Heads{}(heads, Heads::of(begins[item], first + 32 * item));
  }
  const Scanned<u64> scanned = chain.scan<Config::threads>(lane == 31 ? heads : 0, Heads{});

  heads = scanned.before;
#pragma unroll
  for (u32 item = 0; item < items; ++item) {
    const u32 pair = first + 32 * item + lane;
    if (pair >= pairs) break;
    const u64 own = Heads{}(heads, Heads::of(begins[item] & ~0U >> (31 - lane), pair - lane));
    heads = Heads{}(heads, Heads::of(begins[item], pair - lane));
    const auto output = static_cast<i32>(Config::global ? cells[item] : (own >> Heads::half) - 1);
    const auto rank = static_cast<i32>(pair - (own & Heads::low));
    const bool kept = output < cloud.output_capacity;
    rulebook.inputs[pair] = static_cast<i32>(sites[item]);
    rulebook.links[listed[item]] = {kept ? output : -1, rank};
    if (Config::global || rank != 0 || output > cloud.output_capacity) continue;
    rulebook.output_offsets[output] = static_cast<i32>(pair);
    if (!kept) continue;
    if (params.form == KeyForm::wide) {
      const SparseGeometry& launched = cloud.geometry;
      write_output(cloud, launched, output,
                   output_at(cell_of(params, launched, pair, params.keys[pair]), launched));
    } else {
      write_output(cloud, geometry, output, output_at(cells[item], geometry));
    }
  }

  if (!Config::global && threadIdx.x == 0 && chain.tile() == pairs / tile_size) {
    const auto outputs = static_cast<i32>(scanned.total >> Heads::half);
    if (publish_counts(cloud, outputs) == outputs) {
      rulebook.output_offsets[outputs] = static_cast<i32>(pairs);
    }
  }
}

/// The outputs of global pooling, a thread for each. A batch with no site has a row too.
template <class Config>
__global__ void __launch_bounds__(Config::threads) list_batches(const LinkPairsParams params) {
  const Cloud& cloud = params.cloud;
  const u32 batch = blockIdx.x * Config::threads + threadIdx.x;
  const u32 kept = lesser<u32>(cloud.batches, cloud.output_capacity);
  if (batch > kept) return;
  const u32 scale = params.form == KeyForm::packed ? cloud.geometry.low_tap_orders() : 1;
  cloud.rulebook.output_offsets[batch] =
      keys_below(params.keys, cloud.rulebook.counts->pairs, u64{batch} * scale);
  if (batch < kept) {
    write_output(cloud, cloud.geometry, batch, Site{.batch = batch});
  } else {
    publish_counts(cloud, static_cast<i32>(cloud.batches));
  }
}

}  // namespace shapejit::device
