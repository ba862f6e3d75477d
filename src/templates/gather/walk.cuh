#pragma once

// The walk over a tile whose entries and bounds are staged in shared memory. Every group takes an
// equal run of entries with `batch` rows in flight, wherever the segments' bounds fall. A segment
// that ends in the run where it began goes to the Sink at once; the others are put together after.
//
// A staged tile has `tile`, `bounds` and `entries`. An entry's `ends` is the segment that ends
// there, counted from the tile's first, or -1. The Source takes an entry's number in the tile.

#include "gather/join.cuh"

namespace shapejit::device {

/// Sets each `ends`, once the entries and bounds are staged. Returns whether this thread met an
/// empty segment.
template <int Threads>
SHAPEJIT_DEVICE bool mark_ends(auto& staged, const Tile& tile) {
  bool empty = false;
#pragma unroll 1
  for (i32 index = threadIdx.x; index < tile.segments; index += Threads) {
    const i32 end = staged.bounds[index + 1];
    if (end == staged.bounds[index]) {
      empty = true;
    } else {
      staged.entries[end - 1 - tile.first].ends = index;
    }
  }
  return empty;
}

/// Adds up entries [begin, end) of a tile. At the end of each segment it calls `end_segment` with
/// the segment's number in the tile, and starts again.
template <class Config, Source<i32, i32> Input, class EndSegment>
SHAPEJIT_DEVICE void walk_entries(const Input& input, i32 first_position, i32 begin, i32 end,
                                  Accumulator<Config>& total, const EndSegment& end_segment) {
  // Most batches of a long segment need no test. That does not pay where a warp has many groups,
  // which seldom agree, or where a second copy of the loop would take many registers.
  constexpr bool has_plain_batches = Config::lanes >= 8 && Config::light;
#pragma unroll 1
  for (i32 index = begin; index < end; index += Config::batch) {
    // Loads have no conditions, which would triple their cost: a short batch reads its last row
    // again.
    decltype(input.load(0)) loaded[Config::batch];
    bool plain = has_plain_batches && index + Config::batch <= end;
#pragma unroll
    for (int next = 0; next < Config::batch; ++next) {
      const i32 place = lesser(index + next, end - 1);
      loaded[next] = input.load(place);
      const auto entry = input.staged.entries[place];
      plain &= !input.skips(entry) & (entry.ends < 0);
    }
    const auto add = [&](int next) {
      total.add(first_position + index + next, input.decode(loaded[next], index + next));
    };
    if (plain) {
#pragma unroll
      for (int next = 0; next < Config::batch; ++next) add(next);
      continue;
    }
#pragma unroll
    for (int next = 0; next < Config::batch; ++next) {
      if (index + next >= end) break;
      const auto entry = input.staged.entries[index + next];
      if (!input.skips(entry)) add(next);
      if (entry.ends >= 0) {
        end_segment(entry.ends);
        total = Accumulator<Config>::empty();
      }
    }
  }
}

/// Every thread calls it. `found` is the staged tile again, and `number` its place in the tiling.
template <class Config, class Input, class Output>
SHAPEJIT_DEVICE void walk_tile(const Input& input, const Output& sink, const Tiling& tiling,
                               const Tile& found, i32 number, bool puts_empty) {
  using Total = Accumulator<Config>;
  __shared__ GroupScan<Config> scan;
  __shared__ Total heads[Config::threads];  // What each group had when its first segment ended.

  const auto& staged = input.staged;
  const auto& columns = sink.columns;
  const Tile& tile = staged.tile;
  const Join<Config, Output> join(tiling, sink, tiling.items);
  const i32 group = columns.group();
  const auto finish = [&](const Total& total, i32 index) {
    sink.put({found.first_segment + index, staged.bounds[index], staged.bounds[index + 1]}, total);
  };
  if (puts_empty && columns.in_group()) {
#pragma unroll 1
    for (i32 index = group; index < tile.segments; index += columns.groups()) {
      if (staged.bounds[index] == staged.bounds[index + 1]) finish(Total::empty(), index);
    }
  }

  // With many groups in a warp, an odd run keeps their entries in different banks.
  const i32 run = divide_up(found.entries, columns.groups()) | (columns.lanes() < 8 ? 1 : 0);
  Total total = Total::empty();
  i32 head = -1;
  walk_entries(input, found.first, group * run, lesser((group + 1) * run, found.entries), total,
               [&](i32 index) {
                 if (head >= 0) return finish(total, index);
                 heads[threadIdx.x] = total;
                 head = index;
               });
  scan.run(total, head < 0 && columns.in_group(), columns.lanes());

  const auto spanning = [&](bool spans, i32 index) {
    if (!spans) return Spanning{};
    return Spanning{tile.first_segment + index, staged.bounds[index], staged.bounds[index + 1]};
  };
  const bool continues = tile.segments > 0 && staged.bounds[0] < tile.first;
  const bool stays_open = tile.last == tile.segments && staged.bounds[tile.last] < tile.end();
  if (stays_open && group == columns.groups() - 1) join.store_piece(number, true, total);
  if (head >= 0) {
    total = heads[threadIdx.x];
    if (group > 0) total.merge_before(scan.totals[threadIdx.x - columns.lanes()]);
    if (head == 0 && continues) {
      join.store_piece(number, false, total);
    } else {
      finish(total, head);
    }
  }
  if constexpr (Config::checks_indices) {
    if (staged.has_bad_index) {
      __syncthreads();
#pragma unroll 1
      for (i32 index = group; index < tile.entries && columns.in_group(); index += Config::groups) {
        if (staged.entries[index].source != staged.bad_index) continue;
        const i32 owner = tile.segment_of(tile.first + index, staged.bounds);
        if (owner == tile.segments || (owner == 0 && continues)) {
          join.fail(spanning(true, owner));
        } else {
          fail_row(sink.params, columns, tile.first_segment + owner);
        }
      }
    }
  }
  join.arrive(scan, number, spanning(continues, 0), spanning(stays_open, tile.last));
}

}  // namespace shapejit::device
