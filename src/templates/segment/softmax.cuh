#pragma once

// A softmax over segments, or its gradient, in one read. Each thread keeps `run` entries of a
// vector of columns in registers, and its neighbours the entries between. For their totals the
// entries go to shared memory, where a thread walks a run of neighbouring ones. A segment that is
// cut into several tiles only leaves its total, and a second kernel reads its entries again. For
// the gradient, `x` is the softmax's result.

#include "segment/softmax_cuts.cuh"

namespace shapejit::device {

/// The totals of a tile's segments, in shared memory. Every thread calls what is not const.
template <class Config>
class SegmentTotals {
  using Row = typename SoftmaxTile<Config>::Row;
  static constexpr u32 run = Config::run;
  static constexpr u32 groups = Config::groups;
  static constexpr u32 first_bit = 1U << 31;

 public:
  /// Returns whether any thread `votes`.
  SHAPEJIT_DEVICE bool mark_ends(const Csr& csr, const Tile& tile, const auto& votes) {
    if (threadIdx.x < groups) {
      ends_[threadIdx.x] = 0;
      first_runs_[threadIdx.x] = threadIdx.x;
    }
    __syncthreads();
#pragma unroll 1
    for (i32 index = threadIdx.x; index <= tile.last; index += Config::threads) {
      const i32 segment = tile.first_segment + index;
      const i32 begin = greater(offset_at(csr, segment) - tile.first, 0);
      const i32 end = lesser(end_of(csr, segment) - tile.first, tile.entries);
      if (begin >= end) continue;
      const u32 last = end - 1;
      atomicOr(&ends_[last / run], first_bit >> last % run);
      if (begin / run < last / run) first_runs_[last / run] = begin / run;
    }
    return __syncthreads_or(votes());
  }

  /// `value(step)` is that of entry `step * groups + group`. Leaves a segment's total at its end,
  /// and at the end of each earlier run that it is in.
  template <Reducer R>
  SHAPEJIT_DEVICE void reduce(const auto& value) {
    const u32 group = Columns<Config>::group();
    const bool takes_part = Columns<Config>::in_group();
    const Row empty = Row::of([](int) { return R{}.empty(); });
    const auto merge = [](const Row& left, const Row& right) {
      return Row::of([&](int at) { return R{}.merge(left[at], right[at]); });
    };
#pragma unroll
    for (u32 step = 0; step < run; ++step) {
      if (takes_part) cell(step * groups + group) = value(step);
    }
    __syncthreads();
    const u32 ends = takes_part ? ends_[group] : 0;
    if (takes_part) {
      Row total = empty;
#pragma unroll
      for (u32 step = 0; step < run; ++step) {
        const bool is_end = (ends & first_bit >> step) != 0;
        total = merge(total, cell(group * run + step));
        if (is_end || step == run - 1) cell(group * run + step) = total;
        if (is_end) total = empty;
      }
    }
    __syncthreads();
    if (ends != 0 && first_runs_[group] < group) {
      const u32 first = first_runs_[group];
      Row& own = cell(group * run + __clz(static_cast<i32>(ends)));
      Row total = own;
#pragma unroll 4
      for (u32 other = first; other < group; ++other) total = merge(total, cell(other * run + run - 1));
      own = total;
#pragma unroll 4
      for (u32 other = first; other < group; ++other) cell(other * run + run - 1) = total;
    }
    __syncthreads();
  }

  [[nodiscard]] SHAPEJIT_DEVICE Row of(u32 entry) {
    const u32 ends = ends_[entry / run] | first_bit >> (run - 1);
    return cell(entry + __clz(static_cast<i32>(ends << entry % run)));
  }

 private:
  /// The run is odd, which spreads the banks.
  SHAPEJIT_DEVICE Row& cell(u32 entry) {
    return cells_[entry * Config::lanes + threadIdx.x % Config::lanes];
  }

  Row cells_[groups * run * Config::lanes];
  u32 ends_[groups];        ///< For each run, from the highest bit down.
  u32 first_runs_[groups];  ///< Where the segment begins that is the first to end in each.
};

template <class Config>
SHAPEJIT_DEVICE void softmax_of_tile(const GatherParams& params, const Tile& tile, i32 number) {
  using Real = typename Config::Real;
  using Own = SoftmaxTile<Config>;
  using Row = typename Own::Row;
  constexpr int run = Config::run;
  __shared__ SegmentTotals<Config> totals;
  __shared__ GroupScan<Config> scan;
  const Columns<Config> columns(params);
  const Own part{params, columns, tile};
  const i32 group = lesser(columns.group(), Config::groups - 1);
  const auto place_of = [&](int step) { return step * Config::groups + group; };
  const auto entry_of = [&](int step) {
    return entry_at<Config>(params, tile.first + lesser(place_of(step), tile.entries - 1));
  };

  Fragment<typename Config::Value, Config> x[run];
  Fragment<typename Config::Value, Config> dy[run];
#pragma unroll
  for (int step = 0; step < run; ++step) {
    x[step] = part.load(params.x, entry_of(step));
    if constexpr (Config::backward) dy[step] = part.load(params.dy, entry_of(step));
  }
  // Sums of the exponentials of smaller scores stay far from both ends of the range as they are.
  const bool needs_maxima = totals.mark_ends(params.forward, tile, [&] {
    Real largest = 0;
#pragma unroll
    for (int index = 0; index < run * Config::vector && !Config::backward; ++index) {
      largest =
          maximum<false>(largest, magnitude(x[index / Config::vector][index % Config::vector]));
    }
    return largest > 32;
  });

  // The first group stores the piece that ends a segment, and the second the one that stays open.
  const bool is_open = columns.group() == 1;
  const u32 piece_entry = is_open ? tile.entries - 1 : 0;
  Row terms[run];
  Row scale{};
  const auto fill = [&](const auto& term) {
#pragma unroll
    for (int step = 0; step < run; ++step) terms[step] = term(step);
  };
  if constexpr (Config::backward) {
    fill([&](int step) { return Row::of([&](int at) { return x[step][at] * dy[step][at]; }); });
  } else if (needs_maxima) {
    totals.template reduce<Extreme<Real, Order<true, true>>>(
        [&](int step) { return Row::of([&](int at) { return x[step][at]; }); });
    scale = totals.of(piece_entry);
    fill([&](int step) {
      const Row largest = totals.of(place_of(step));
      return Row::of([&](int at) { return Own::term(x[step][at], largest[at]); });
    });
    __syncthreads();
  } else {
    fill([&](int step) { return Row::of([&](int at) { return quick_exp(x[step][at]); }); });
  }
  totals.template reduce<Sum<Real>>([&](int step) { return terms[step]; });

  const Join<Config, Own> join(params.tiling, part, params.tiling.items);
  if (columns.group() < 2 && (is_open ? part.open : part.ended).segment >= 0) {
    const Row sum = totals.of(piece_entry);
    typename Own::Totals piece;
#pragma unroll
    for (int at = 0; at < Config::vector; ++at) {
      if constexpr (Config::backward) {
        piece.columns[at] = sum[at];
      } else {
        piece.columns[at] = {scale[at], sum[at]};
      }
    }
    join.store_piece(number, is_open, bit_cast<Accumulator<Config>>(piece));
  }

  const u32 skipped = part.begin() - tile.first;
  const u32 whole = columns.in_group() ? part.end() - part.begin() : 0;
#pragma unroll
  for (int step = 0; step < run; ++step) {
    const Row sum = totals.of(place_of(step));
    const i32 entry = Config::ordered ? entry_of(step) : tile.first + place_of(step);
    const auto result = Row::of([&](int at) {
      return Config::backward ? x[step][at] * (dy[step][at] - sum[at])
                              : Own::share(terms[step][at], sum[at]);
    });
    if (place_of(step) - skipped < whole) part.store(entry, [&](int at) { return result[at]; });
  }
  join.arrive(scan, number, part.ended, part.open);
}

template <class Constants>
__global__ void __launch_bounds__(Constants::threads, Constants::blocks)
    softmax_tiles(const GatherParams params) {
  using Config = SoftmaxConfig<Constants>;
  wait_for_previous_kernel();
  for_each_tile(params.forward, params.tiling, Columns<Config>(params).slabs(),
                [&](const Tile& tile, i32 number) {
                  if (tile.entries > 0) softmax_of_tile<Config>(params, tile, number);
                });
}

}  // namespace shapejit::device
