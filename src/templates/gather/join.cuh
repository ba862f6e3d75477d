#pragma once

// Putting the pieces of a segment together: across the groups of a block, and across tiles. Pieces
// always combine in the same order, so results repeat bit for bit.

#include "gather/accumulator.cuh"
#include "gather/faults.cuh"

namespace shapejit::device {

/// Shared memory through which groups hand on their accumulators.
template <class Config>
struct GroupScan {
  Accumulator<Config> totals[Config::threads];
  bool open[Config::threads];

  /// A segmented scan over groups. An `open` accumulator continues that of the group before.
  /// Every thread calls it; afterwards `totals` holds each thread's result.
  SHAPEJIT_DEVICE void run(Accumulator<Config>& own, bool is_open, i32 lanes) {
#pragma unroll 1
    for (i32 distance = lanes;; distance *= 2) {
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

/// The Sink of whole segments that writes each to its row of `out`.
template <class Config>
struct RowSink {
  const GatherParams& params;
  const Columns<Config>& columns;

  /// The same with the threads as they would be for that segment alone.
  [[nodiscard]] SHAPEJIT_DEVICE RowSink for_segment(i32) const { return *this; }

  SHAPEJIT_DEVICE void put(const Spanning& span, const Accumulator<Config>& total) const {
    total.finish(params, columns, span.segment, span.begin, span.end);
  }
};

/// Each tile stores its piece of such a segment and counts itself in. The last of `fan_in` tiles to
/// arrive adds up their pieces and counts that sum in at the next level, so no block waits for
/// another, and none has much to add however long the segment is.
template <class Config, class Output = RowSink<Config>>
class Join {
  using Total = Accumulator<Config>;
  static constexpr u32 fan_bits = 6;
  static constexpr u32 fan_in = 1 << fan_bits;
  /// In the word of a segment's first tile. No count reaches it, as a tile holds 32 items or more.
  static constexpr u32 failed = 1U << 31;
  static constexpr u32 batch = greater<u32>(lesser<u32>(128 / sizeof(Total), 4), 1);

 public:
  /// `items` is the size of the tiles that store pieces.
  SHAPEJIT_DEVICE Join(const Tiling& tiling, const Output& sink, u32 items)
      : tiling_(tiling), sink_(sink), items_(items) {
    static_assert(sizeof(Total) == Config::accumulator_bytes);
  }

  /// Stores the piece that ends a segment, or the one that leaves it `open`.
  SHAPEJIT_DEVICE void store_piece(u32 tile, bool open, const Total& total) const {
    if (sink_.columns.has(0)) *piece(sink_.columns, tile, open) = total;
  }

  /// Before `arrive`: the segment's result is to be that of faulty input.
  SHAPEJIT_DEVICE void fail(const Spanning& span) const {
    atomicOr(arrivals((static_cast<u32>(span.begin) + span.segment) / items_), failed);
  }

  /// Every thread calls it, once the tile's pieces are stored.
  SHAPEJIT_DEVICE void arrive(GroupScan<Config>& scan, u32 tile, const Spanning& ended,
                              const Spanning& open) const {
    __shared__ bool complete[2];
    if (ended.segment < 0 && open.segment < 0) return;
    __syncthreads();
    if (threadIdx.x < 2) complete[threadIdx.x] = is_last(threadIdx.x == 0 ? ended : open, tile, 0);
    __syncthreads();
#pragma unroll 1
    for (int side = 0; side < 2; ++side) {
      if (complete[side]) climb(scan, side == 0 ? ended : open, tile);
    }
  }

 private:
  /// The pieces that are added up together at one level. Their sum replaces the first.
  struct Node {
    u32 first;
    u32 step;
    u32 count;
    u32 last_tile;  ///< Of the segment.
    bool root;
  };

  [[nodiscard]] SHAPEJIT_DEVICE Node node_of(const Spanning& span, u32 tile, u32 level) const {
    const u32 first_tile = (static_cast<u32>(span.begin) + span.segment) / items_;
    const u32 last_tile = (static_cast<u32>(span.end - 1) + span.segment) / items_;
    const u32 shift = fan_bits * level;
    const u32 first = tile - (tile - first_tile) % (fan_in << shift);
    return {first, 1U << shift, lesser(((last_tile - first) >> shift) + 1, +fan_in), last_tile,
            (last_tile - first_tile) >> shift < fan_in};
  }

  [[nodiscard]] SHAPEJIT_DEVICE Total* piece(const auto& columns, u32 tile, bool open) const {
    return static_cast<Total*>(tiling_.partials) + (2 * u64{tile} + open) * columns.row_lanes() +
           columns.row_lane();
  }

  [[nodiscard]] SHAPEJIT_DEVICE u32* arrivals(u32 tile) const {
    return tiling_.arrivals + u64{tile} * sink_.columns.slabs() + sink_.columns.slab();
  }

  /// A node counts in its first tile's word, where each level has bits of its own. A node of
  /// several pieces begins in a tile that its segment leaves open, so the word is no other's.
  [[nodiscard]] SHAPEJIT_DEVICE bool is_last(const Spanning span, u32 tile, u32 level) const {
    if (span.segment < 0) return false;
    const Node node = node_of(span, tile, level);
    if (node.count == 1) return true;
    const u32 shift = (fan_bits + 1) * level;
    const u32 before = add_releasing(arrivals(node.first), 1U << shift) & ~failed;
    if ((before >> shift) % (2 * fan_in) != node.count - 1) return false;
    acquire(arrivals(node.first));
    return true;
  }

  SHAPEJIT_DEVICE void climb(GroupScan<Config>& scan, const Spanning span, u32 tile) const {
    // Any of the segment's tiles may be the last to arrive, and all must add in one order.
    const Output sink = sink_.for_segment(span.segment);
    const auto& columns = sink.columns;
#pragma unroll 1
    for (u32 level = 0;; ++level) {
      const Node node = node_of(span, tile, level);
      const bool fails = Config::checks_indices &&
                         (*static_cast<volatile u32*>(arrivals(node.first)) & failed) != 0;
      // Each group that takes part has a full batch, so that few pieces need no scan.
      const u32 run = greater(divide_up<u32>(node.count, columns.groups()), +batch);
      const u32 begin = columns.group() * run;
      const bool has_sum = begin < node.count && begin + run >= node.count;
      Total total = add_run(columns, node, begin, lesser(begin + run, node.count));
      scan.run(total, begin < node.count, columns.lanes());
      if (node.root) {
        if (has_sum) sink.put(span, total);
        if constexpr (Config::checks_indices) {
          if (has_sum && fails) fail_row(sink.params, columns, span.segment);
        }
        return;
      }
      if (has_sum && columns.has(0))
        *piece(columns, node.first, node.first < node.last_tile) = total;
      __syncthreads();
      if (!__syncthreads_or(threadIdx.x == 0 && is_last(span, tile, level + 1))) return;
    }
  }

  /// A run of the node's pieces, a batch at a time.
  [[nodiscard]] SHAPEJIT_DEVICE Total add_run(const auto& columns, const Node& node, u32 begin,
                                              u32 end) const {
    Total total = Total::empty();
    typename Total::Real errors[Total::elements] = {};
#pragma unroll 1
    for (u32 index = begin; index < end && columns.has(0); index += batch) {
      Total pieces[batch];
#pragma unroll
      for (u32 next = 0; next < batch; ++next) {
        const u32 tile = node.first + (index + next) * node.step;
        pieces[next] = Total::empty();
        if (index + next < end) pieces[next] = *piece(columns, tile, tile < node.last_tile);
      }
#pragma unroll
      for (u32 next = 1; next < batch; ++next) pieces[0].merge(pieces[next]);
      total.merge(pieces[0], errors);
    }
    return total;
  }

  const Tiling& tiling_;
  Output sink_;
  u32 items_;
};

}  // namespace shapejit::device
