#pragma once

// Reduction of narrow rows that lie one after another, read as one flat array. A thread holds
// `run` whole rows in registers, and a word whose bits say where segments end. It leaves its total
// at each such end in shared memory, and a warp scan carries on the rest. Then a thread per segment
// collects the result. A block takes `rounds` tiles in turn, and so meets other blocks less often.

#include "gather/join.cuh"

namespace shapejit::device {

template <class Config>
class FlatTile {
  using Value = typename Config::Value;
  using Total = Accumulator<Config>;
  static constexpr int run = Config::run;
  static constexpr int per_vector = 16 / sizeof(Value);

 public:
  /// Rows between two that begin on a 16-byte boundary.
  static constexpr int alignment =
      per_vector / lesser<int>(Config::width & -Config::width, per_vector);

  struct Shared {
    Total at_ends[run][Config::threads];
    u32 ends[Config::threads];  ///< Zero between tiles.
  };

  SHAPEJIT_DEVICE FlatTile(const Tile& tile, Shared& shared, Total* tails)
      : tile_(tile), base_(tile.first - tile.first % alignment), shared_(shared), tails_(tails) {}

  /// Every thread calls it.
  SHAPEJIT_DEVICE void scan(const GatherParams& params, bool more_follows) const {
    Vector<Value, per_vector> vectors[run * Config::width / per_vector];
    load(params, vectors, more_follows);
    mark_ends(params.forward);
    __syncthreads();

    const u32 ends = shared_.ends[threadIdx.x];
    shared_.ends[threadIdx.x] = 0;
    Total total = Total::empty();
#pragma unroll
    for (int row = 0; row < run; ++row) {
      Compute<Value> terms[Config::width];
#pragma unroll
      for (int column = 0; column < Config::width; ++column) {
        const int element = row * Config::width + column;
        terms[column] = vectors[element / per_vector][element % per_vector];
      }
      total.add(static_cast<i32>(base_ + threadIdx.x * run + row), terms);
      if (ends >> row & 1) {
        shared_.at_ends[row][threadIdx.x] = total;
        total = Total::empty();
      }
    }

    const i32 lane = threadIdx.x % 32;
    const u32 closed = (__ballot_sync(~0U, ends != 0) | 1) << (31 - lane);
    const i32 reach = __clz(static_cast<i32>(closed));
#pragma unroll
    for (i32 distance = 1; distance < 32; distance *= 2) {
      const Total earlier = shuffle<true>(total, distance);
      if (distance <= reach) total.merge_before(earlier);
    }
    tails_[threadIdx.x] = total;
    __syncthreads();
  }

  /// After `scan`: the total of the part of a segment that lies in this tile.
  [[nodiscard]] SHAPEJIT_DEVICE Total collect(i32 begin, i32 end) const {
    begin = greater(begin, tile_.first);
    end = lesser(end, tile_.end());
    if (end <= begin) return Total::empty();
    const u32 last = end - 1 - base_;
    const i32 first_thread = static_cast<u32>(begin - base_) / run;
    Total total = shared_.at_ends[last % run][last / run];
#pragma unroll 1
    for (i32 thread = static_cast<i32>(last / run) - 1; thread >= first_thread;
         thread = (thread & ~31) - 1) {
      total.merge_before(tails_[thread]);
    }
    return total;
  }

 private:
  /// Rows on either side of the tile come along; the marks keep them out of every result.
  template <int Count>
  SHAPEJIT_DEVICE void load(const GatherParams& params, Vector<Value, per_vector> (&vectors)[Count],
                            bool more_follows) const {
    const u32 first = base_ + threadIdx.x * run;
    const u32 entries = params.forward.entries;
    const Value* const from = static_cast<const Value*>(params.x) + u64{first} * Config::width;
    const bool needed = first < static_cast<u32>(tile_.end());
    if (more_follows && needed && first + tile_.entries < entries) {
      prefetch(from + tile_.entries * Config::width);
    }
    if (needed && first + run <= entries) {
#pragma unroll
      for (int vector = 0; vector < Count; ++vector) {
        vectors[vector] = load_constant<per_vector>(from + vector * per_vector);
      }
      return;
    }
#pragma unroll
    for (auto& vector : vectors) vector = {};
    if (!needed) return;
    const i32 elements = (entries - first) * Config::width;
    const i32 whole = elements / per_vector;
    const auto rest = Vector<Value, per_vector>::of(
        [&](int index) { return from[lesser(whole * per_vector + index, elements - 1)]; });
#pragma unroll
    for (int vector = 0; vector < Count; ++vector) {
      vectors[vector] =
          vector < whole ? load_constant<per_vector>(from + vector * per_vector) : rest;
    }
  }

  SHAPEJIT_DEVICE void mark_ends(const Csr& csr) const {
    const auto mark = [&](i32 end) {
      const u32 last = static_cast<u32>(end) - 1 - base_;
      if (last >= static_cast<u32>(tile_.end() - base_)) return;
      atomicOr(&shared_.ends[last / run], 1U << last % run);
    };
    if (threadIdx.x < 2) mark(threadIdx.x == 0 ? tile_.first : tile_.end());
#pragma unroll 1
    for (i32 index = threadIdx.x; index < tile_.segments; index += 2 * Config::threads) {
      const i32 other = index + Config::threads;
      const i32 end = end_of(csr, tile_.first_segment + index);
      const i32 other_end = end_of(csr, tile_.first_segment + lesser(other, tile_.last));
      mark(end);
      if (other < tile_.segments) mark(other_end);
    }
  }

  const Tile& tile_;
  i32 base_;
  Shared& shared_;
  Total* tails_;
};

template <class Config>
__global__ void __launch_bounds__(Config::threads, Config::blocks)
    reduce_flat(const GatherParams params) {
  using Total = Accumulator<Config>;
  __shared__ typename FlatTile<Config>::Shared shared;
  __shared__ GroupScan<Config> groups;
  __shared__ Total carries[2];  // Of the segment that the tile before left open, and this one.

  const Csr& csr = params.forward;
  const Tiling& tiling = params.tiling;
  const Columns<Config> columns(params);
  const Join<Config> join(tiling, {params, columns}, tiling.items * params.rounds);
  shared.ends[threadIdx.x] = 0;
  if (threadIdx.x == 0) carries[0] = Total::empty();
  __syncthreads();
  wait_for_tiles(params.tiling);

  const i32 first_tile = blockIdx.x * params.rounds;
  const TileStart start = tiling.starts[first_tile];
  TileStart from = start;
  TileStart to = tiling.starts[first_tile + 1];
  const i32 segments = resolve(csr.segments);
  const TileCount count = *tiling.count;
  const i32 rounds = count.faulty != 0 ? 0 : lesser(count.tiles - first_tile, params.rounds);
  // One test of all that was read keeps the loads together.
  if ((rounds <= 0) | (from.segment == segments) | (from.segment > to.segment)) {
    return fail_rows(params, columns, count.faulty != 0 ? segments : 0);
  }

#pragma unroll 1
  for (i32 round = 0; round < rounds; ++round) {
    const Tile tile = Tile::between(from, to, segments);
    if (tile.empty()) break;
    from = to;
    if (round + 1 < rounds) to = tiling.starts[first_tile + round + 2];
    const FlatTile<Config> flat(tile, shared, groups.totals);
    flat.scan(params, round + 1 < rounds);

#pragma unroll 1
    for (i32 index = threadIdx.x; index <= tile.last; index += Config::threads) {
      const i32 segment = tile.first_segment + index;
      const i32 begin = offset_at(csr, segment);
      const i32 end = end_of(csr, segment);
      Total total = flat.collect(begin, end);
      if (index == 0) total.merge_before(carries[round % 2]);
      if (index == tile.segments) {
        carries[(round + 1) % 2] = total;
        if (round + 1 == rounds) join.store_piece(blockIdx.x, true, total);
      } else if (begin < start.position) {
        join.store_piece(blockIdx.x, false, total);
      } else {
        total.finish(params, columns, segment, begin, end);
      }
    }
  }

  const auto spanning = [&](const TileStart& cut) {
    if (cut.segment == segments) return Spanning{};
    const Spanning span{cut.segment, offset_at(csr, cut.segment), offset_at(csr, cut.segment + 1)};
    return span.begin < cut.position ? span : Spanning{};
  };
  join.arrive(groups, blockIdx.x, from.segment > start.segment ? spanning(start) : Spanning{},
              spanning(from));
}

}  // namespace shapejit::device
