#pragma once

// Putting the pieces of a segment together: across the groups of a block, and across tiles. Pieces
// always combine in the same order, so results repeat bit for bit.

#include "gather/accumulator.cuh"

namespace shapejit::device {

/// Shared memory through which groups hand on their accumulators.
template <class Config>
struct Relay {
  Accumulator<Config> totals[Config::threads];
  bool open[Config::threads];

  /// A segmented scan over groups. An `open` accumulator continues that of the group before.
  /// Every thread calls it; afterwards `totals` holds each thread's result.
  SHAPEJIT_DEVICE void scan(Accumulator<Config>& own, bool is_open) {
#pragma unroll 1
    for (i32 distance = Config::lanes;; distance *= 2) {
      totals[threadIdx.x] = own;
      open[threadIdx.x] = is_open;
      const i32 earlier = static_cast<i32>(threadIdx.x) - distance;
      const bool reaches = is_open && earlier >= 0;
      if (!__syncthreads_or(reaches)) return;
      if (reaches) {
        own.merge_before(totals[earlier]);
        is_open = open[earlier];
      }
      __syncthreads();
    }
  }
};

/// A segment that lies in several tiles, or none if `segment` is negative.
struct Spanning {
  i32 segment = -1;
  i32 begin = 0;
  i32 end = 0;
};

/// Each tile stores its piece of such a segment and counts itself in. The last to arrive adds
/// them all up, so no block waits for another.
template <class Config>
class Join {
  using Total = Accumulator<Config>;

 public:
  /// `items` is the size of the tiles that store pieces.
  SHAPEJIT_DEVICE Join(const GatherParams& params, const Columns<Config>& columns, u32 items)
      : params_(params), columns_(columns), items_(items) {
    static_assert(sizeof(Total) == Config::accumulator_bytes);
  }

  /// Stores the piece that ends a segment, or the one that leaves it `open`.
  SHAPEJIT_DEVICE void store_piece(u32 tile, bool open, const Total& total) const {
    if (columns_.has(0)) *piece(tile, open) = total;
  }

  /// Every thread calls it, once the tile's pieces are stored.
  SHAPEJIT_DEVICE void arrive(Relay<Config>& relay, const Spanning& ended,
                              const Spanning& open) const {
    __shared__ bool complete[2];
    if (ended.segment < 0 && open.segment < 0) return;
    __syncthreads();
    if (threadIdx.x < 2) complete[threadIdx.x] = is_last(threadIdx.x == 0 ? ended : open);
    __syncthreads();
#pragma unroll 1
    for (int side = 0; side < 2; ++side) {
      if (complete[side]) add_up(relay, side == 0 ? ended : open);
    }
  }

 private:
  [[nodiscard]] SHAPEJIT_DEVICE u32 first_tile(const Spanning& span) const {
    return (static_cast<u32>(span.begin) + span.segment) / items_;
  }
  [[nodiscard]] SHAPEJIT_DEVICE u32 last_tile(const Spanning& span) const {
    return (static_cast<u32>(span.end - 1) + span.segment) / items_;
  }

  [[nodiscard]] SHAPEJIT_DEVICE Total* piece(u32 tile, bool open) const {
    const u32 lanes = lesser(columns_.slabs() * Config::lanes, columns_.width() / Config::vector);
    return static_cast<Total*>(params_.tiling.partials) + (2 * u64{tile} + open) * lanes +
           columns_.slab() * Config::lanes + threadIdx.x % Config::lanes;
  }

  [[nodiscard]] SHAPEJIT_DEVICE bool is_last(const Spanning span) const {
    if (span.segment < 0 || span.end <= span.begin) return false;
    const u32 first = first_tile(span);
    __threadfence();
    const u32 earlier =
        atomicAdd(params_.tiling.arrivals + u64{first} * columns_.slabs() + columns_.slab(), 1U);
    if (earlier != last_tile(span) - first) return false;
    __threadfence();
    return true;
  }

  /// Each group takes a run of tiles, a few at a time.
  SHAPEJIT_DEVICE void add_up(Relay<Config>& relay, const Spanning span) const {
    constexpr u32 batch = greater<u32>(lesser<u32>(96 / sizeof(Total), 8), 1);
    const u32 last = last_tile(span);
    const u32 run = (last - first_tile(span)) / Config::groups + 1;
    const u32 begin = first_tile(span) + columns_.group() * run;
    const u32 end = columns_.has(0) ? lesser(begin + run, last + 1) : 0;

    Total total = Total::empty();
    typename Total::Real errors[Total::elements] = {};
#pragma unroll 1
    for (u32 tile = begin; tile < end; tile += batch) {
      Total pieces[batch];
#pragma unroll
      for (u32 next = 0; next < batch; ++next) {
        pieces[next] = Total::empty();
        if (tile + next < end) pieces[next] = *piece(tile + next, tile + next < last);
      }
#pragma unroll
      for (u32 next = 1; next < batch; ++next) pieces[0].merge(pieces[next]);
      total.merge(pieces[0], errors);
    }
    relay.scan(total, columns_.in_group());
    if (columns_.group() == Config::groups - 1) {
      total.finish(params_, columns_, span.segment, span.begin, span.end);
    }
  }

  const GatherParams& params_;
  const Columns<Config>& columns_;
  u32 items_;
};

}  // namespace shapejit::device
