#include "ops/gather/partition.hpp"

#include "support/arithmetic.hpp"

#include <algorithm>

namespace shapejit::ops::gather {
namespace {

constexpr std::int64_t partition_threads = 256;
/// With the offset that ends it, eight a thread.
constexpr std::int64_t span = 8 * partition_threads - 1;
constexpr std::string_view entry = "shapejit::device::partition";

std::int64_t cut_bytes(std::int64_t tiles) { return 16 + round_up(8 * (tiles + 1), 16); }

}  // namespace

std::int64_t fitted_items(std::int64_t all, std::int64_t most, std::int64_t least,
                          std::int64_t wave) {
  const std::int64_t waves = std::max<std::int64_t>(ceil_div(all, wave * most), 1);
  return std::min(std::max(ceil_div(all, waves * wave), least), most);
}

device::Prefetch prefetch_of(const void* data, std::int64_t bytes, std::int64_t blocks) {
  // On an H100, rows that are not gathered reached 70, 74, 75 and 75% of the roof with 0, 4, 8 and
  // 12 MiB.
  constexpr std::int64_t most = 8 << 20;
  const auto skipped = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(data) % 16);
  const std::int64_t each = (std::min(bytes, most) - skipped) / blocks / 16 * 16;
  if (data == nullptr || each <= 0) return {};
  return {static_cast<const device::u8*>(data) + skipped, static_cast<device::u32>(each),
          static_cast<device::u32>(blocks)};
}

std::int64_t resident_threads(const Target& target) {
  const int architecture = target.architecture;
  const bool full = architecture == 80 || architecture == 90 || architecture == 100;
  return full ? 2048 : architecture < 80 ? 1024 : 1536;
}

std::int64_t resident_blocks(std::int64_t wished, std::int64_t threads, int registers) {
  // Each quarter of a multiprocessor has 512 registers for a lane, and deals them in eights.
  const std::int64_t warps = 4 * (512 / round_up(std::max(registers, 1), 8));
  return std::clamp<std::int64_t>(warps / ceil_div(threads, 32), 1, wished);
}

Partition::Partition(Program& program) {
  auto& kernels = program.kernels;
  kernel_ = static_cast<std::size_t>(std::ranges::find(kernels, entry, &jit::KernelSpec::entry) -
                                     kernels.begin());
  if (kernel_ < kernels.size()) return;
  kernels.push_back({.source = jit::builtin_template("gather/partition.cuh"),
                     .entry = std::string(entry),
                     .label = "Partition",
                     .constants = {{"threads", partition_threads}, {"span", span}},
                     .general = true});
}

std::size_t Partition::workspace_bytes(std::int64_t items, std::int64_t tile_items) {
  return static_cast<std::size_t>(cut_bytes(ceil_div(items, tile_items)));
}

device::Tiling Partition::launch(const Queue& queue, const device::Csr& csr, const TileSize& size,
                                 void* workspace, device::Status* status) const {
  const std::int64_t tiles =
      ceil_div(std::int64_t{csr.entries} + csr.segments.capacity, size.items);
  auto* const count = static_cast<std::byte*>(workspace);
  std::byte* const arrivals = count + cut_bytes(tiles);
  const device::Tiling tiling{.items = static_cast<device::i32>(size.items),
                              .tiles = static_cast<device::i32>(tiles),
                              .slabs = static_cast<device::i32>(size.slabs),
                              .count = reinterpret_cast<device::TileCount*>(count),
                              .starts = reinterpret_cast<device::TileStart*>(count + 16),
                              .arrivals = reinterpret_cast<device::u32*>(arrivals),
                              .partials = arrivals + round_up(4 * tiles * size.slabs, 16)};

  const std::int64_t blocks = csr.segments.capacity / span + 1;
  LaunchShape shape = overlapping(linear_launch(blocks, partition_threads));
  shape.grid[1] = static_cast<unsigned>(
      std::min<std::int64_t>(ceil_div(tiles, blocks * partition_threads), 256));
  queue.launch(
      kernel_, shape,
      device::PartitionParams{csr, tiling, static_cast<device::i32>(size.max_unsplit), status});
  return tiling;
}

}  // namespace shapejit::ops::gather
