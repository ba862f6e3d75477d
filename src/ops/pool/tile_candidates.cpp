#include "ops/pool/planner.hpp"
#include "ops/pool/stage.hpp"
#include "ops/pool/staging.hpp"
#include "ops/pool/tile_cost.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

// The variants of `tile`, with what each asks of the GPU.
namespace shapejit::ops::pool {
namespace {

/// The times that each source is read, if a block holds `tiles` tiles along an axis.
double reread(const AxisTiling& along, double tiles, std::int64_t extent) {
  const double advance = tiles * along.advance;
  if (advance >= real(extent)) return 1;
  return std::max(1 + (along.span - along.advance) * along.pitch / advance, 1.0);
}

/// How many stores it takes to fill a sector, where threads store `run` neighbouring elements.
double stores_per_sector(const Job& job, const AxisTiling& across, std::int64_t run) {
  const double bytes = real(run * job.element_bytes());
  return across.pitch > 1 ? 1 : std::clamp(32 / bytes, 1.0, real(across.count));
}

double source_share(const Job& job) {
  const double x = real(input_count(job.geometry)) * real(job.x_side_bytes()) / least_bytes(job);
  return job.backward ? 1 - x : x;
}

}  // namespace

void add_tile_candidates(const Job& job, std::vector<Candidate>& candidates) {
  if (!can_tile(job)) return;
  const auto choices = [&](int axis) {
    const Axis& shape = job.geometry.axes[axis];
    if (!overlaps(shape)) return AxisChoices(job, axis, {1, axis == 0 ? 1 : 2});
    return shape.stride > 1 ? AxisChoices(job, axis, {1, 2, 4})
                            : AxisChoices(job, axis, {1, 2, 3, 4, 7});
  };
  const std::int64_t widest = job.channel_lanes();
  // Large windows may fit the registers only with narrower vectors.
  const std::int64_t narrowest =
      std::max<std::int64_t>(widest / (tap_count(job.geometry) > 16 ? 4 : 2), 1);
  const double share = source_share(job);
  const bool is_staged_too = can_stage(job) && !is_mixed(job) && job.geometry.inner.count <= 1024;
  for_each_tile(
      choices(0), choices(1), choices(2), [&](const TileShape& shape, const Tiling& tiling) {
        std::array<double, 3> tiles{};
        for (int axis = 0; axis < 3; ++axis) {
          const auto index = static_cast<std::size_t>(axis);
          tiles[index] = real(tiles_along(tiling[index], job.destinations(axis)));
        }
        for (std::int64_t lanes = widest; lanes >= narrowest; lanes /= 2) {
          const TileCost cost = tile_cost(job, tiling, lanes, 1, true, true);
          if (!is_bounded(job, tiling, lanes) || cost.registers > 170) continue;
          const std::int64_t vectors = job.geometry.inner.count / lanes;
          const std::int64_t line = std::gcd(vectors, 128 / (lanes * job.element_bytes()));
          for (const std::int64_t chunk : {vectors, line}) {
            constexpr std::int64_t threads = 128;
            const double items =
                real(plane_count(job.geometry) / lanes) * tiles[0] * tiles[1] * tiles[2];
            if (items > real(most_blocks) * threads) break;
            const bool narrow =
                chunk * lanes * job.element_bytes() < 32 || lanes * job.element_bytes() < 4;
            // On an H100 such a tile was the fastest in one problem of fifty.
            if (narrow && cost.registers > 80 && is_staged_too) break;
            const double across = std::max(real(threads) / real(chunk), 1.0);
            const double rereads =
                reread(tiling[2], across, job.sources(2)) *
                reread(tiling[1], std::max(across / tiles[2], 1.0), job.sources(1)) *
                reread(tiling[0], 1, job.sources(0));
            candidates.push_back(
                {&tile_algorithm,
                 {lanes, shape[0], shape[1], shape[2], chunk, threads},
                 {.regime = narrow ? Regime::narrow_tile : Regime::tile,
                  .blocks = std::ceil(items / threads),
                  .threads = threads,
                  .registers = std::clamp(cost.registers, 24.0, 168.0),
                  .instructions = cost.instructions,
                  .wavefronts = cost.loads * warp_turns(job, tiling, lanes, chunk, true) +
                                cost.stores * warp_turns(job, tiling, lanes, chunk, false),
                  .traffic = share * rereads +
                             (1 - share) * stores_per_sector(job, tiling[2], chunk * lanes),
                  .code = cost.instructions}});
            // Cutting pixels costs about 3% in DRAM locality, which only much rereading repays.
            if (job.sums_planes() || line == vectors || line * lanes * job.element_bytes() < 64 ||
                rereads < 1.6)
              break;
          }
        }
      });
}

}  // namespace shapejit::ops::pool
