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
      if (takes_part) cell(step * (groups / run) + group / run, group % run) = value(step);
    }
    __syncthreads();
    const u32 ends = takes_part ? ends_[group] : 0;
    if (takes_part) {
      Row total = empty;
#pragma unroll
      for (u32 step = 0; step < run; ++step) {
        const bool is_end = (ends & first_bit >> step) != 0;
        total = merge(total, cell(group, step));
        if (is_end || step == run - 1) cell(group, step) = total;
        if (is_end) total = empty;
      }
    }
    __syncthreads();
    if (ends != 0 && first_runs_[group] < group) {
      const u32 first = first_runs_[group];
      Row& own = cell(group, __clz(static_cast<i32>(ends)));
      Row total = own;
#pragma unroll 4
      for (u32 other = first; other < group; ++other) total = merge(total, cell(other, run - 1));
      own = total;
#pragma unroll 4
      for (u32 other = first; other < group; ++other) cell(other, run - 1) = total;
    }
    __syncthreads();
  }

  /// That of entry `step * groups + group`.
  [[nodiscard]] SHAPEJIT_DEVICE Row of(u32 step, u32 group) {
    const u32 own_run = step * (groups / run) + group / run;
    const u32 later = (ends_[own_run] | first_bit >> (run - 1)) << group % run;
    return cell(own_run, group % run + __clz(static_cast<i32>(later)));
  }

 private:
  static_assert(groups % run == 0);
  static constexpr u32 pitch = run | 1;  ///< It spreads the runs over the banks.

  SHAPEJIT_DEVICE Row& cell(u32 of_run, u32 place) {
    return cells_[(of_run * pitch + place) * Config::lanes + threadIdx.x % Config::lanes];
  }

  Row cells_[groups * pitch * Config::lanes];
  u32 ends_[groups];        ///< For each run, from the highest bit down.
  u32 first_runs_[groups];  ///< Where the segment begins that is the first to end in each.
};

/// Sums of the exponentials of smaller scores stay far from both ends of the range as they are.
template <class Config>
SHAPEJIT_DEVICE bool is_large(const auto& x) {
  typename Config::Real largest = 0;
#pragma unroll
  for (int index = 0; index < Config::run * Config::vector && !Config::backward; ++index) {
    largest = maximum<false>(largest, magnitude(x[index / Config::vector][index % Config::vector]));
  }
  return largest > 32;
}

template <class Config>
SHAPEJIT_DEVICE void softmax_of_tile(const GatherParams& params, const Tile& tile, i32 number) {
  using Value = typename Config::Value;
  using Real = typename Config::Real;
  using Own = SoftmaxTile<Config>;
  using Row = typename Own::Row;
  constexpr int run = Config::run;
  __shared__ SegmentTotals<Config> totals;
  __shared__ GroupScan<Config> scan;
  const Columns<Config> columns(params);
  const Own part{params, columns, tile};
  const i32 group = lesser(columns.group(), Config::groups - 1);
  // Entries in order lie at constant distances, which then take no registers.
  const auto first_in = [&](const void* rows) {
    const u64 first = Config::ordered ? 0 : tile.first + group;
    return opaque(static_cast<const Value*>(rows) + first * columns.width() + columns.column(0));
  };
  const auto distance = [&](int step) {
    const i32 ahead = step * Config::groups;
    return u64{columns.width()} *
           static_cast<u32>(
               Config::ordered
                   ? entry_at<Config>(params, tile.first + lesser(ahead + group, tile.entries - 1))
                   : ahead);
  };

  const Value* const own_x = first_in(params.x);
  const Value* const own_dy = Config::backward ? first_in(params.dy) : nullptr;
  const i32 remaining = columns.has(0) ? tile.entries - group : 0;
  Vector<Value, Config::vector> x[run]{};
  Vector<Value, Config::vector> dy[run]{};
#pragma unroll
  for (int step = 0; step < run; ++step) {
    const u64 at = distance(step);
    if (step * Config::groups >= remaining) continue;
    x[step] = load_constant<Config::vector>(own_x + at);
    if constexpr (Config::backward) dy[step] = load_constant<Config::vector>(own_dy + at);
  }
  const bool needs_maxima =
      totals.mark_ends(params.forward, tile, [&] { return is_large<Config>(x); });

  // The first group stores the piece that ends a segment, and the second the one that stays open.
  const bool is_open = columns.group() == 1;
  const auto of_piece = [&] {
    const u32 entry = is_open ? tile.entries - 1 : 0;
    return totals.of(entry / Config::groups, entry % Config::groups);
  };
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
    scale = of_piece();
    fill([&](int step) {
      const Row largest = totals.of(step, group);
      return Row::of([&](int at) { return Own::term(x[step][at], largest[at]); });
    });
    __syncthreads();
  } else {
    fill([&](int step) { return Row::of([&](int at) { return quick_exp<false>(x[step][at]); }); });
  }
  totals.template reduce<Sum<Real>>([&](int step) { return terms[step]; });

  const Join<Config, Own> join(params.tiling, part, params.tiling.items);
  if (columns.group() < 2 && (is_open ? part.open : part.ended).segment >= 0) {
    const Row sum = of_piece();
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

  const u32 place = tile.first + group - part.begin();
  const u32 whole = columns.in_group() && columns.has(0) ? part.end() - part.begin() : 0;
  Value* const out = const_cast<Value*>(first_in(params.out));
#pragma unroll
  for (int step = 0; step < run; ++step) {
    const Row sum = totals.of(step, group);
    const u64 ahead = distance(step);
    const auto result = Row::of([&](int at) {
      return Config::backward ? x[step][at] * (dy[step][at] - sum[at])
                              : Own::share(terms[step][at], sum[at]);
    });
    if (place + step * Config::groups >= whole) continue;
    Store<Config::accumulate>{}.put(VectorAt<Value, Config::vector>{out + ahead},
                                    [&](int at) { return result[at]; });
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
