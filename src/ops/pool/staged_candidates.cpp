#include "ops/pool/planner.hpp"
#include "ops/pool/stage.hpp"
#include "ops/pool/staging.hpp"
#include "ops/pool/tile_cost.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

// The variants of `staged`, with what each asks of the GPU.
namespace shapejit::ops::pool {
namespace {

/// The most threads of the first warp that meet in one bank. Threads count through `sizes`, the
/// last first, and each step moves them `steps` bytes.
double bank_conflicts(const std::array<std::int64_t, 5>& sizes,
                      const std::array<std::int64_t, 5>& steps, std::int64_t each) {
  std::array<std::int64_t, 5> index{};
  std::array<int, 32> hits{};
  std::int64_t address = 0;
  std::int64_t previous = -1;
  int worst = 1;
  const std::int64_t threads = 32 / std::max<std::int64_t>(std::min<std::int64_t>(each, 16) / 4, 1);
  for (std::int64_t thread = 0; thread < threads; ++thread) {
    if (address / 4 != previous)
      worst = std::max(worst, ++hits[static_cast<std::size_t>(address / 4 % 32)]);
    previous = address / 4;
    std::size_t axis = 4;
    for (; axis > 0 && index[axis] + 1 == sizes[axis]; --axis) {
      address -= std::exchange(index[axis], 0) * steps[axis];
    }
    if (++index[axis] == sizes[axis]) break;
    address += steps[axis];
  }
  return worst * std::max(real(each) / 4, 1.0);
}

/// One pass of a staged block.
struct PassEstimate {
  double items;
  TileCost cost;
  double wavefronts;  ///< Per warp and item.
};

PassEstimate pass_estimate(const Job& job, const BoxRule& rule, const Staging& staging, int axes,
                           int done) {
  const bool first = done == 0;
  const bool last = !rule.separate || (axes | done) == window_axes(job);
  const bool paired = has_plane_lanes(job, rule);
  const std::int64_t vector = paired ? 1 : rule.lanes;
  const Tiling tiling = restrict_to(rule.tiling, axes);
  const std::int64_t outers = is_mixed(job) ? 1 : staging.source.size[0] / (rule.lanes / vector);
  std::array<std::int64_t, 5> sizes{outers, 0, 0, 0, rule.channels / vector};
  for (int axis = 0; axis < 3; ++axis) {
    const Region& region = (done >> axis & 1) != 0 ? staging.destination : staging.source;
    sizes[static_cast<std::size_t>(axis) + 1] =
        (axes >> axis & 1) != 0 ? staging.tiles[axis] : region.size[axis + 1];
  }
  const auto turns = [&](bool source, bool in_tensor) {
    if (!in_tensor) return std::max(real(carry_bytes(job, rule.lanes)) / 4, 1.3);
    const Placement placement = placement_of(job, rule, source != job.backward);
    if (placement == Placement::global)
      return warp_turns(job, tiling, rule.lanes, rule.channels / rule.lanes, source);
    const Region& region = source ? staging.source : staging.destination;
    std::array<std::int64_t, 5> steps{region.pitch[0] * (rule.lanes / vector), 0, 0, 0, vector};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const AxisTiling& along = tiling[axis];
      steps[axis + 1] =
          std::int64_t{region.pitch[axis + 1]} * (source ? along.advance : along.count);
    }
    const bool transposed = placement == Placement::transposed;
    if (transposed) steps[4] *= region.pitch[0];
    for (std::int64_t& step : steps) step *= job.element_bytes();
    return real(transposed ? vector : 1) *
           bank_conflicts(sizes, steps, (transposed ? 1 : vector) * job.element_bytes());
  };
  const bool scatters =
      rule.separate && job.backward && job.options.rule == GradientRule::by_tap &&
      std::ranges::any_of(tiling, &AxisTiling::is_long) &&
      !(last && (placement_of(job, rule, true) == Placement::global || needs_x(job.options) ||
                 job.options.accumulate || job.expressions));
  TileCost cost = tile_cost(job, tiling, rule.lanes, paired ? 2 : 1, first, last, scatters);
  if (rule.separate) cost.instructions += 30;  // Finding its place among the carries.
  return {real(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies())),
          cost, cost.loads * turns(true, first) + cost.stores * turns(false, last)};
}

/// A block's copies of one side: its 16-byte chunks and its runs.
std::pair<double, double> copy_load(const Job& job, const Region& region, bool x_side) {
  const double elements = real(region.runs) * region.run_size;
  return {elements * real(x_side ? job.x_side_bytes() : job.y_side_bytes()) / 16, region.runs};
}

void add_boxes(const Job& job, const TileShape& shape, const BoxRule& rule, const Boxes& boxes,
               std::vector<Candidate>& candidates) {
  const Staging& staging = boxes.staging;
  std::array<PassEstimate, 3> passes{};
  std::size_t count = 0;
  for (int step = 0, done = 0; step < (rule.separate ? 3 : 1); ++step) {
    const int axes = rule.separate ? window_axes(job) & 1 << (job.backward ? step : 2 - step) : 7;
    if (axes != 0) passes[count++] = pass_estimate(job, rule, staging, axes, done);
    done |= axes;
  }

  const Regime separated = rule.direct ? Regime::direct_passes : Regime::staged_passes;
  ResourceEstimate common{.regime = rule.separate ? separated : Regime::staged,
                          .blocks = real(boxes.blocks),
                          .shared_bytes = real(boxes.shared_bytes),
                          .round_trips = static_cast<double>(count),
                          .code = 200};
  double copying = 0;  // Thread instructions per block.
  double copied = 0;
  double moved = 0;
  for (const bool source : {true, false}) {
    const bool x_side = source != job.backward;
    const auto [chunks, runs] =
        copy_load(job, source ? staging.source : staging.destination, x_side);
    moved += 16 * chunks;
    if (placement_of(job, rule, x_side) == Placement::global) continue;
    const bool aligned = runs_are_aligned(job, rule.tiling, staging, x_side, job.element_bytes());
    const double ends =
        aligned || source ? 0 : runs * tensor_count(job, x_side) * 32 / real(job.element_bytes());
    copying += (chunks + (aligned ? 0 : runs)) * (runs > 1 ? 22 : 9) + ends * 28;
    copied += chunks;
    if (!aligned) moved += 32 * runs;
  }
  common.traffic = std::max(moved * common.blocks / least_bytes(job), 1.0);

  for (const std::int64_t threads : {64, 128, 256}) {
    if (threads > 64 && std::max(passes[0].items, copied / 4) < real(threads) * 0.6) break;
    ResourceEstimate estimate = common;
    estimate.threads = real(threads);
    estimate.instructions = 70 + copying / estimate.threads;
    estimate.wavefronts = 4 * copied / estimate.threads;
    if (placement_of(job, rule, !job.backward) == Placement::global)
      estimate.round_trips = std::ceil(passes[0].items / estimate.threads);
    for (const PassEstimate& pass : std::span(passes.data(), count)) {
      const double turns = std::ceil(pass.items / 32) * 32 / estimate.threads;
      estimate.instructions += turns * pass.cost.instructions;
      estimate.wavefronts += turns * pass.wavefronts;
      // Idle warps wait for the last turn, in which 500 instructions last as long as a round trip.
      estimate.round_trips +=
          (std::ceil(pass.items / estimate.threads) - turns) * pass.cost.instructions / 500;
      estimate.registers =
          std::max(estimate.registers, std::clamp(pass.cost.registers, 32.0, 168.0));
      estimate.code += pass.cost.instructions;
    }
    candidates.push_back(
        {&staged_algorithm,
         {rule.lanes, shape[0], shape[1], shape[2], rule.channels, rule.columns,
          (rule.separate ? 1 : 0) + (rule.direct ? 1 : 0), rule.budget >> 10, threads},
         estimate});
  }
}

void add_staged_tile(const Job& job, const TileShape& shape, BoxRule rule,
                     std::vector<Candidate>& candidates) {
  for (int axis = 0; axis < (rule.separate ? 3 : 1); ++axis) {
    const Tiling pass = restrict_to(rule.tiling, rule.separate ? 1 << axis : 7);
    if (!is_bounded(job, pass, rule.lanes) ||
        tile_cost(job, pass, rule.lanes, 1, true, true).registers > 150) {
      return;
    }
  }
  // A wide, flat box is mostly border under a tall window.
  const AxisTiling& down = rule.tiling[1];
  const std::int64_t border = std::int64_t{down.span - down.advance} * down.pitch;
  const std::int64_t narrow =
      rule.channels > 4 ? 4 * border : 256 / job.element_bytes() + 2 * border;
  if (border >= 4 && job.destinations(2) > 2 * narrow) rule.columns = narrow;

  std::int64_t previous = 0;
  for (const std::int64_t kilobytes : {7, 14, 27, 54}) {
    rule.budget = kilobytes << 10;
    const std::optional<Boxes> boxes = fit_boxes(job, job.geometry, rule);
    if (!boxes) return;
    if (boxes->blocks != previous && boxes->blocks <= most_blocks &&
        has_slots(job, job.geometry, *boxes)) {
      add_boxes(job, shape, rule, *boxes, candidates);
    }
    previous = boxes->blocks;
  }
}

/// A box takes a few sectors of each pixel straight from memory.
void add_mixed_candidates(const Job& job, std::vector<Candidate>& candidates) {
  const Geometry& g = job.geometry;
  const std::int64_t widest = staged_lanes(job);
  for (const bool separate : {false, true}) {
    if (separate && !(can_separate(job) && std::ranges::any_of(g.axes, overlaps))) break;
    const auto choices = [&](int axis) {
      if (!overlaps(g.axes[axis])) return AxisChoices(job, axis, {1});
      return separate ? AxisChoices(job, axis, {axis == 0 ? 4 : 7})
                      : AxisChoices(job, axis, {1, 2, 4});
    };
    for_each_tile(
        choices(0), choices(1), choices(2), [&](const TileShape& shape, const Tiling& tiling) {
          for (std::int64_t lanes = std::max<std::int64_t>(widest / 4, 1); lanes <= widest;
               lanes *= 2) {
            for (const std::int64_t bytes : {32, 64, 128}) {
              const std::int64_t channels =
                  std::min<std::int64_t>(bytes / job.element_bytes(), g.inner.count);
              add_staged_tile(job, shape, {tiling, lanes, channels, 0, separate, false, 0},
                              candidates);
              if (channels == g.inner.count) break;
            }
          }
        });
  }
}

}  // namespace

void add_staged_candidates(const Job& job, std::vector<Candidate>& candidates) {
  const Geometry& g = job.geometry;
  if (!can_tile(job) || !can_stage(job)) return;
  if (is_mixed(job)) return add_mixed_candidates(job, candidates);
  const std::int64_t pixel = g.inner.count * job.element_bytes();
  const std::int64_t widest = job.channel_lanes();
  const bool wide_lanes = widest * job.element_bytes() >= 8 && pixel >= 32;
  const bool overlapping = overlaps(g.axes[0]) || overlaps(g.axes[1]) || overlaps(g.axes[2]);

  if (!wide_lanes && g.inner.count <= 1024) {
    const auto choices = [&](int axis) {
      const Axis& shape = g.axes[axis];
      if (is_identity(shape)) return AxisChoices(job, axis, {1});
      if (axis == 2 && window_axes(job) == 4) return AxisChoices(job, axis, {1, 3, 5, 9, 15});
      if (axis == 2)
        return overlaps(shape) ? AxisChoices(job, axis, {1, 2, 3, 5}) : AxisChoices(job, axis, {1});
      if (axis == 0)
        return overlaps(shape) ? AxisChoices(job, axis, {2, 4}) : AxisChoices(job, axis, {1});
      return shape.stride > 1 ? AxisChoices(job, axis, {2, 4, 7})
                              : AxisChoices(job, axis, {4, 7, 14});
    };
    const std::int64_t most =
        can_pair_planes(job) && g.inner.count == 1 && overlapping ? 2 : widest;
    for_each_tile(
        choices(0), choices(1), choices(2), [&](const TileShape& shape, const Tiling& tiling) {
          for (std::int64_t lanes = g.inner.count == 1 ? 1 : widest; lanes <= most; lanes *= 2) {
            add_staged_tile(job, shape, {tiling, lanes, g.inner.count, 0, false, false, 0},
                            candidates);
          }
        });
  }

  if (!can_separate(job) || !overlapping || (tap_count(g) < 16 && !is_adaptive(g))) return;
  const auto choices = [&](int axis) {
    if (is_identity(g.axes[axis])) return AxisChoices(job, axis, {1});
    if (axis == 0) return AxisChoices(job, axis, {4, 8});
    return g.axes[axis].kernel > 7 ? AxisChoices(job, axis, {10, 21})
                                   : AxisChoices(job, axis, {5, 11, 21});
  };
  // A narrow pixel is staged whole. Of a wide one, a box takes a sector or two straight from
  // memory.
  const bool direct = wide_lanes || pixel > 32;
  const std::int64_t sector = 32 / job.element_bytes();
  const std::int64_t most = g.inner.count == 1 ? (can_pair_planes(job) ? 2 : 1) : widest;
  for_each_tile(
      choices(0), choices(1), choices(2), [&](const TileShape& shape, const Tiling& tiling) {
        for (std::int64_t lanes = std::max<std::int64_t>(most / 4, 1); lanes <= most; lanes *= 2) {
          add_staged_tile(job, shape,
                          {tiling, lanes, direct ? sector : g.inner.count, 0, true, direct, 0},
                          candidates);
          if (pixel >= 64)
            add_staged_tile(job, shape, {tiling, lanes, 2 * sector, 0, true, true, 0}, candidates);
        }
      });
}

}  // namespace shapejit::ops::pool
