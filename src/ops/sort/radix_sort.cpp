#include "ops/sort/radix_sort.hpp"

#include "support/arithmetic.hpp"
#include "support/dtype.hpp"

#include <algorithm>
#include <bit>

namespace shapejit::ops {
namespace {

// On an H100, a million pairs with 32-bit keys take 77 us, and CUB 74.
constexpr std::int64_t sort_threads = 256;
constexpr std::int64_t resident_blocks = 3;
constexpr std::int64_t window = 8;
/// Each counting block ends with an atomic per digit and pass, so few blocks share the tiles.
constexpr std::int64_t most_counting_blocks = 528;

std::int64_t items_for(DType key) { return key == DType::u64 ? 12 : 16; }

/// The most for any count up to the capacity.
std::int64_t most_sort_tiles(std::int64_t capacity, std::int64_t tile_size) {
  return ceil_div(std::max(capacity, 2 * std::min<std::int64_t>(capacity, device::few_keys)),
                  tile_size);
}

}  // namespace

RadixSort::RadixSort(Program& program, DType key)
    : first_kernel_(program.kernels.size()), tile_size_(sort_threads * items_for(key)) {
  for (const char* entry : {"shapejit::device::radix_count", "shapejit::device::radix_pass"}) {
    program.kernels.push_back({.source = jit::builtin_template("sort/radix_sort.cuh"),
                               .entry = entry,
                               .label = "RadixSort",
                               .constants = {{"Key", key},
                                             {"threads", sort_threads},
                                             {"items", items_for(key)},
                                             {"resident_blocks", resident_blocks},
                                             {"window", window}},
                               .general = true});
  }
}

std::size_t RadixSort::workspace_bytes(std::int64_t capacity, DType key) {
  const auto tiles =
      static_cast<std::size_t>(most_sort_tiles(capacity, sort_threads * items_for(key)));
  const std::size_t passes = 8 * size_of(key) / device::radix_bits;
  return passes * (sizeof(device::RadixTotals) + tiles * device::radix_size * sizeof(device::u32));
}

SortBuffer RadixSort::launch(const Queue& queue, const SortArguments& arguments) const {
  const std::int64_t tiles = most_sort_tiles(arguments.count.capacity, tile_size_);
  if (tiles == 0) return arguments.data;

  // Digits of even width: narrower ones give longer runs to write.
  const int bits = std::max(arguments.bits, 1);
  const auto passes = static_cast<int>(ceil_div(bits, device::radix_bits));
  const auto digit_bits = static_cast<int>(ceil_div(bits, passes));
  auto* const totals = static_cast<device::RadixTotals*>(arguments.workspace);
  auto* const chain = reinterpret_cast<device::u32*>(totals + passes);

  const SortBuffer& source = arguments.source;
  const SortBuffer input{source.keys != nullptr ? source.keys : arguments.data.keys,
                         source.values != nullptr ? source.values : arguments.data.values};

  queue.fill(totals, 0, static_cast<std::size_t>(passes) * sizeof(device::RadixTotals));
  queue.launch(
      first_kernel_, linear_launch(std::min(tiles, most_counting_blocks), sort_threads),
      device::RadixCountParams{input.keys, arguments.count, passes, digit_bits, totals, chain});

  const LaunchShape shape = overlapping(linear_launch(tiles, sort_threads));
  SortBuffer from = arguments.data;
  SortBuffer to = arguments.spare;
  for (int pass = 0; pass < passes; ++pass) {
    const bool numbers = pass == 0 && arguments.number_values;
    const SortBuffer& read = pass == 0 ? input : from;
    queue.launch(
        first_kernel_ + 1, shape,
        device::RadixPassParams{read.keys, numbers ? nullptr : read.values, to.keys, to.values,
                                arguments.count, pass, digit_bits, totals, chain});
    std::swap(from, to);
  }
  return from;
}

int bits_for(std::uint64_t largest) { return static_cast<int>(std::bit_width(largest)); }

}  // namespace shapejit::ops
