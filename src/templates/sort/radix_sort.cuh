#pragma once

// A stable radix sort from the lowest digit up. One kernel counts the digits of every pass; each
// pass then reads and writes the data once, and its tiles learn their places by looking back.

#include "sort/tile_scan.cuh"

namespace shapejit::device {

template <class Key>
SHAPEJIT_DEVICE u32 radix_digit(Key key, i32 pass, i32 digit_bits) {
  return static_cast<u32>(key >> pass * digit_bits) & ((1U << digit_bits) - 1);
}

template <class Config>
SHAPEJIT_DEVICE u32 items_for(u32 count) {
  return count <= few_keys ? Config::items / 2 : Config::items;
}

/// A block counts every `gridDim.x`-th tile, and clears those tiles' words of the chain.
template <class Config>
__global__ void __launch_bounds__(Config::threads) radix_count(const RadixCountParams params) {
  using Key = typename Config::Key;
  __shared__ u32 counts[sizeof(Key) * radix_size];

  admit_next_kernel();
  const u32 count = resolve(params.count);
  const u32 tile_size = Config::threads * items_for<Config>(count);
  const u32 tiles = divide_up(count, tile_size);
  if (blockIdx.x >= tiles) return;
  const u32 bins = params.passes * radix_size;
  for (u32 bin = threadIdx.x; bin < bins; bin += Config::threads) counts[bin] = 0;
  __syncthreads();

  for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const u32 first = tile * tile_size + threadIdx.x;
    const u32 end = lesser(count, (tile + 1) * tile_size);
    Key keys[Config::items];
#pragma unroll
    for (u32 item = 0; item < Config::items; ++item) {
      const u32 index = first + item * Config::threads;
      keys[item] = index < end ? static_cast<const Key*>(params.keys)[index] : 0;
    }
    for (i32 pass = 0; pass < params.passes; ++pass) {
      if (threadIdx.x < radix_size) {
        params.chain[(u64{tiles} * pass + tile) * radix_size + threadIdx.x] = 0;
      }
#pragma unroll
      for (u32 item = 0; item < Config::items; ++item) {
        if (first + item * Config::threads >= end) break;
        atomicAdd(&counts[pass * radix_size + radix_digit(keys[item], pass, params.digit_bits)],
                  1U);
      }
    }
  }
  __syncthreads();
  for (u32 bin = threadIdx.x; bin < bins; bin += Config::threads) {
    if (counts[bin] == 0) continue;
    atomicAdd(&params.totals[bin / radix_size].digits[bin % radix_size], counts[bin]);
  }
}

/// One digit's words of a pass's chain. A word is 0, or one more than its tile's count, or the
/// count through that tile with the top bit set.
class DigitChain {
 public:
  SHAPEJIT_DEVICE DigitChain(u32* words, u32 tile) : words_(words), tile_(static_cast<i32>(tile)) {}

  SHAPEJIT_DEVICE void announce(u32 count) const { words_[tile_ * radix_size] = count + 1; }

  /// The count in earlier tiles. Tiles that start together must walk far back, so `Window` words
  /// are read at a time.
  template <int Window>
  SHAPEJIT_DEVICE u32 complete(u32 count) const {
    u32 earlier = 0;
    for (i32 nearest = tile_ - 1;; nearest -= Window) {
      u32 window[Window];
#pragma unroll
      for (i32 step = 0; step < Window; ++step) {
        window[step] = nearest >= step ? words_[(nearest - step) * radix_size] : u32{through_tile};
      }
#pragma unroll
      for (i32 step = 0; step < Window; ++step) {
        while (window[step] == 0) window[step] = words_[(nearest - step) * radix_size];
        if (window[step] >= through_tile) {
          earlier += window[step] - through_tile;
          words_[tile_ * radix_size] = through_tile + earlier + count;
          return earlier;
        }
        earlier += window[step] - 1;
      }
    }
  }

 private:
  static constexpr u32 through_tile = 1U << 31;

  volatile u32* words_;
  i32 tile_;
};

/// The lanes that hold the same digit. Votes take the same time however many digits differ.
SHAPEJIT_DEVICE u32 lanes_with_digit(u32 digit) {
#if SHAPEJIT_SM
  u32 lanes = ~0U;
#pragma unroll
  for (int bit = 0; bit < radix_bits; ++bit) {
    const bool set = (digit & 1U << bit) != 0;
    const u32 votes = __ballot_sync(~0U, set);
    lanes &= set ? votes : ~votes;
  }
  return lanes;
#else
  return __match_any_sync(~0U, digit);
#endif
}

/// A warp holds `32 * items` consecutive pairs and ranks them 32 at a time. The block orders its
/// tile in shared memory, and writes each digit's run in one piece. Thread d serves digit d.
template <class Config>
__global__ void __launch_bounds__(Config::threads, Config::resident_blocks)
    radix_pass(const RadixPassParams params) {
  using Key = typename Config::Key;
  constexpr u32 items = Config::items;
  constexpr u32 warps = Config::threads / 32;
  constexpr u32 room = Config::threads * items;
  static_assert(Config::threads >= radix_size && room < 1 << 16);
  __shared__ u16 places[warps][radix_size];
  __shared__ u32 destinations[radix_size];
  __shared__ Key staged_keys[room];
  __shared__ u32 staged_values[room];

  const u32 lane = threadIdx.x % 32;
  u16* const warp_places = places[threadIdx.x / 32];
  for (u32 digit = lane; digit < radix_size; digit += 32) warp_places[digit] = 0;
  wait_for_previous_kernel();
  admit_next_kernel();
  const u32 count = resolve(params.count);
  const u32 used = items_for<Config>(count);
  const u32 tile_size = Config::threads * used;
  const auto is_unused = [&](u32 item) { return item == items / 2 && used < items; };
  const u32 tiles = divide_up(count, tile_size);
  if (blockIdx.x >= tiles) return;
  RadixTotals& totals = params.totals[params.pass];
  const bool serves_digit = threadIdx.x < radix_size;
  const u32 digit_total = serves_digit ? totals.digits[threadIdx.x] : 0;
  const u32 tile = take_tile(&totals.next_tile);
  const auto digit_of = [&](Key key) { return radix_digit(key, params.pass, params.digit_bits); };

  // Keys of all ones pad the last tile. They rank behind every real key and are never written.
  const u32 first = tile * tile_size + threadIdx.x / 32 * 32 * used + lane;
  Key keys[items];
  u32 values[items];
#pragma unroll
  for (u32 item = 0; item < items; ++item) {
    const u32 index = item < items / 2 || used == items ? first + 32 * item : count;
    keys[item] = index < count ? static_cast<const Key*>(params.keys)[index] : ~Key{0};
    values[item] = index < count && params.values != nullptr ? params.values[index] : index;
  }

  const bool warp_has_keys = first - lane < count;
  u32 ranks[items];
  if (warp_has_keys) {
#pragma unroll
    for (u32 item = 0; item < items; ++item) {
      if (is_unused(item)) break;
      const u32 digit = digit_of(keys[item]);
      const u32 peers = lanes_with_digit(digit);
      ranks[item] = warp_places[digit] + __popc(peers & ((1U << lane) - 1));
      __syncwarp();
      if (peers >> lane == 1) warp_places[digit] = static_cast<u16>(ranks[item] + 1);
      __syncwarp();
    }
  }
  __syncthreads();

  const DigitChain chain(params.chain + u64{tiles} * params.pass * radix_size + threadIdx.x, tile);
  u32 digit_count = 0;
  if (serves_digit) {
#pragma unroll
    for (u32 warp = 0; warp < warps; ++warp) digit_count += places[warp][threadIdx.x];
    chain.announce(digit_count);
  }
  // One scan finds where the digit starts in the output (high word) and in the tile (low word).
  const u64 starts = block_scan<Config::threads>(u64{digit_total} << 32 | digit_count).before;
  if (serves_digit) {
    u32 place = static_cast<u32>(starts);
#pragma unroll
    for (u32 warp = 0; warp < warps; ++warp) {
      const u32 in_warp = places[warp][threadIdx.x];
      places[warp][threadIdx.x] = static_cast<u16>(place);
      place += in_warp;
    }
  }
  __syncthreads();

  if (warp_has_keys) {
#pragma unroll
    for (u32 item = 0; item < items; ++item) {
      if (is_unused(item)) break;
      const u32 place = warp_places[digit_of(keys[item])] + ranks[item];
      staged_keys[place] = keys[item];
      staged_values[place] = values[item];
    }
  }
  // No tile waits for a digit that no key has.
  if (digit_total != 0) {
    destinations[threadIdx.x] = static_cast<u32>(starts >> 32) - static_cast<u32>(starts) +
                                chain.complete<Config::window>(digit_count);
  }
  __syncthreads();

#pragma unroll
  for (u32 item = 0; item < items; ++item) {
    const u32 place = item * Config::threads + threadIdx.x;
    if (is_unused(item) || tile * tile_size + place >= count) break;
    const Key key = staged_keys[place];
    const u32 destination = destinations[digit_of(key)] + place;
    static_cast<Key*>(params.sorted_keys)[destination] = key;
    params.sorted_values[destination] = staged_values[place];
  }
}

}  // namespace shapejit::device
