#pragma once

// Checks a CSR's offsets and cuts it into tiles of equal work. Segment s begins at item
// offset(s) + s, and tile t at item t * items. A block stages `span` offsets, and its threads then
// search them for the tiles that begin there; where segments are few and long, the blocks along
// grid y share those tiles. It admits the next kernel only once the one before has finished, so
// that one may take all but the tiling for constant.

#include "gather/csr.cuh"
#include "status/report.cuh"

namespace shapejit::device {

/// By the whole grid.
template <class Config>
SHAPEJIT_DEVICE void clear_arrivals(const Tiling& tiling) {
  const u64 words = static_cast<u64>(tiling.tiles) * tiling.slabs;
#pragma unroll 1
  for (u64 word = (u64{blockIdx.y} * gridDim.x + blockIdx.x) * Config::threads + threadIdx.x;
       word < words; word += u64{gridDim.x} * gridDim.y * Config::threads) {
    tiling.arrivals[word] = 0;
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::threads) partition(const PartitionParams params) {
  __shared__ i32 bounds[Config::span + 1];
  wait_for_previous_kernel();
  admit_next_kernel();
  const Csr& csr = params.csr;
  const Tiling& tiling = params.tiling;
  const i32 first = blockIdx.x * Config::span;
  clear_arrivals<Config>(tiling);
  const i32 remaining = resolve(csr.segments) - first;
  const FaultVote vote(&tiling.count->faulty);
  if (remaining < 0) return static_cast<void>(vote.cast(false));
  static_assert((Config::span + 1) % Config::threads == 0);
  const i32 count = lesser(remaining, Config::span);

  constexpr int rounds = divide_up(Config::span + 1, Config::threads);
  const auto segment_in = [&](int round) -> u32 {
    return first + lesser<i32>(round * Config::threads + threadIdx.x, count);
  };
  // Every thread reads some listed offset in each round: loads under branches would go one by one.
  const i64 listed_end = lesser(i64{first} + count + 1 - csr.first_listed, i64{csr.listed});
  Index listed[rounds];
  if (listed_end > 0) {
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const u32 place = lesser<u32>(segment_in(round) - csr.first_listed, listed_end - 1);
      listed[round] = index_at<true>(csr.offsets, place);
    }
  }
  bool bad = is_raised(csr.faulty);
  u32 offsets[rounds];
  bool in_order = true;
#pragma unroll
  for (int round = 0; round < rounds; ++round) {
    offsets[round] = segment_in(round) - csr.first_listed < csr.listed
                         ? listed[round].narrow()
                         : lesser<u32>(segment_in(round) * csr.step, csr.entries);
    const bool in_range = offsets[round] <= static_cast<u32>(csr.entries);
    bounds[round * Config::threads + threadIdx.x] = in_range ? offsets[round] : -1;
    in_order &= in_range;
  }
  __syncthreads();

#pragma unroll
  for (int round = 0; round < rounds; ++round) {
    const i32 before = greater<i32>(round * Config::threads + threadIdx.x - 1, 0);
    in_order &= bounds[before] <= static_cast<i32>(offsets[round]);
  }
#pragma unroll 1
  for (i32 index = threadIdx.x; !in_order && index <= count && !bad; index += Config::threads) {
    bad = bounds[index] < 0 || (index > 0 && bounds[index] < bounds[index - 1]);
    if (bad) report(params.status, Fault::offset, first + index - csr.first_listed + csr.unread);
  }
  if (vote.cast(bad)) return;

  const u32 items = tiling.items;
  const auto item_of = [&](i32 index) { return static_cast<u32>(bounds[index]) + first + index; };
  const auto tiles_before = [&](u32 item) { return item / items + (item % items != 0); };
  const u32 end = tiles_before(item_of(count));
  const u32 begin = first == 0 ? 0 : tiles_before(item_of(0));
  i32 index = 0;
#pragma unroll 1
  for (u32 tile = begin + blockIdx.y * Config::threads + threadIdx.x; tile < end;
       tile += gridDim.y * Config::threads) {
    if (tile * items >= item_of(index + 1)) index = last_at_most(tile * items, count - 1, item_of);
    TileStart start{first + index, bounds[index]};
    if (tile * items > item_of(index)) {
      const i32 length = bounds[index + 1] - bounds[index];
      const i32 reached = static_cast<i32>(tile * items - item_of(index));
      if (reached == length) {
        start = {start.segment + 1, start.position + length};
      } else if (length > params.max_unsplit) {
        start.position += reached;
      }
    }
    tiling.starts[tile] = start;
  }

  if (remaining < Config::span && blockIdx.y == 0 && threadIdx.x == 0) {
    tiling.starts[end] = {first + count, bounds[count]};
    tiling.count->tiles = static_cast<i32>(end);
  }
}

}  // namespace shapejit::device
