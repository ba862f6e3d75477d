#pragma once

// From lengths or segment ids to i32 offsets. A block takes `list_tile` items.

#include "gather/csr.cuh"
#include "segment/params.cuh"
#include "status/report.cuh"

namespace shapejit::device {

/// A thread sums `list_items` neighbours. Sums stop at one past the entries, which a bad length
/// reaches at once, so no value can wrap into a plausible offset.
template <class Config>
__global__ void __launch_bounds__(list_threads) sum_lengths(const LengthsParams params) {
  const u32 entries = params.entries;
  const auto add = [too_many = entries + 1](u32 left, u32 right) {
    return lesser(left, too_many - right) + right;
  };
  const FaultVote vote(params.faulty);
  const Chain chain(params.chain);
  const u32 first = chain.tile() * list_tile + threadIdx.x * list_items;

  Index given[list_items];
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    if (first + item < static_cast<u32>(params.segments))
      given[item] = index_at(params.lengths, first + item);
  }
  u32 lengths[list_items];
  u32 sum = 0;
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    lengths[item] = lesser(given[item].narrow(), entries + 1);
    sum = add(sum, lengths[item]);
  }
  const Scanned<u32> scanned = chain.scan<list_threads>(sum, add);
  vote.cast(scanned.total > entries);
  sum = scanned.before;
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    if (first + item > static_cast<u32>(params.segments)) return;
    params.offsets[first + item] = static_cast<i32>(lesser(sum, entries));
    const u32 next = add(sum, lengths[item]);
    if (sum <= entries && next > entries) report(params.status, Fault::length, first + item);
    sum = next;
  }
}

/// Sort keys for ids in any order. A bad id sorts past the last segment.
template <class Config>
__global__ void __launch_bounds__(list_threads) make_keys(const KeysParams params) {
  const u32 first = blockIdx.x * list_tile + threadIdx.x;
  const u32 entries = params.entries;
  const FaultVote vote(params.faulty);
  bool bad = false;
  u32 keys[list_items];
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    const Index id = index_at(params.ids, lesser(first + item * list_threads, entries - 1));
    keys[item] = lesser<u32>(id.narrow(), params.segments);
  }
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    const u32 entry = first + item * list_threads;
    if (entry >= entries) break;
    params.keys[entry] = keys[item];
    if (keys[item] == static_cast<u32>(params.segments)) {
      report(params.status, Fault::segment_id, entry);
      bad = true;
    }
  }
  vote.cast(bad);
}

SHAPEJIT_DEVICE void store_offset(const OffsetsParams& params, u32 segment, i32 offset) {
  params.offsets[segment] = segment == 0 && is_raised(params.spoiled) ? -1 : offset;
}

/// Fills the chunk if no key falls inside it. The search reads several keys at a time, since its
/// steps are most of a small launch.
SHAPEJIT_DEVICE void fill_empty_chunk(const OffsetsParams& params, u32 chunk) {
  constexpr int probes = 7;
  const u64 first = u64{chunk} * offset_chunk;
  const u64 last = first + offset_chunk - 1;
  if (last > static_cast<u64>(params.segments)) return;
  u32 below = 0;
#pragma unroll 1
  for (u32 end = params.entries; below < end;) {
    const auto place = [below, step = (end - below + probes) / (probes + 1), end](int probe) {
      return lesser(below + (probe + 1) * step, end) - 1;
    };
    Index keys[probes];
#pragma unroll
    for (int probe = 0; probe < probes; ++probe) keys[probe] = index_at(params.keys, place(probe));
#pragma unroll
    for (int probe = 0; probe < probes; ++probe) {
      if (keys[probe].narrow() < first) {
        below = place(probe) + 1;
      } else if (keys[probe].narrow() < last) {
        return;
      } else {
        end = lesser(end, place(probe));
      }
    }
  }
#pragma unroll 1
  for (u64 segment = first; segment <= last; ++segment) store_offset(params, segment, below);
}

/// Each position is the offset of the segments after the key before it, up to its own key. It
/// writes those, but for whole chunks, which a thread each finds by searching.
template <class Config>
__global__ void __launch_bounds__(list_threads) find_offsets(const OffsetsParams params) {
  const u32 entries = params.entries;
  const u32 first = blockIdx.x * list_tile + threadIdx.x;
  const FaultVote vote(params.faulty);
  bool bad = false;
  Index befores[list_items];
  Index keys[list_items];
#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    const u32 position = first + item * list_threads;
    if (position - 1 < entries) befores[item] = index_at(params.keys, position - 1);
    if (position < entries) keys[item] = index_at(params.keys, position);
  }

#pragma unroll
  for (int item = 0; item < list_items; ++item) {
    const u32 position = first + item * list_threads;
    if (position > entries) break;
    const i64 before = position > 0 ? befores[item].value(params.keys) : -1;
    const i64 key = position < entries ? keys[item].value(params.keys) : params.segments;
    if (position < entries) {
      if (key < greater<i64>(before, 0) || key >= params.segments) {
        report(params.status, Fault::segment_id, position);
        bad = true;
      }
      if (params.values != nullptr) params.order[position] = read(params.values + position);
    }
    const u32 end = clamp<i64>(key, -1, params.segments) + 1;
    u32 segment = clamp<i64>(before, -1, params.segments) + 1;
#pragma unroll 1
    for (; segment < end; ++segment) {
      if (segment % offset_chunk == 0) segment = end - end % offset_chunk;
      if (segment < end) store_offset(params, segment, position);
    }
  }
  if (params.faulty != nullptr) vote.cast(bad);
  fill_empty_chunk(params, blockIdx.x * list_threads + threadIdx.x);
}

}  // namespace shapejit::device
