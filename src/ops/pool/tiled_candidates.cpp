#include "ops/pool/planner.hpp"
#include "ops/pool/stage.hpp"
#include "ops/pool/staging.hpp"
#include "support/arithmetic.hpp"
#include "support/dtype.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

// The variants of `tile` and `staged`, with what each asks of the GPU.
namespace shapejit::ops::pool {
namespace {

/// A few tile sizes for one axis, each with its walk.
class AxisChoices {
 public:
  AxisChoices(const Job& job, int axis, std::initializer_list<std::int64_t> targets) {
    const Walk unit = walk_of(job, axis, 1);
    const std::int64_t extent = tiles_along(unit, job.destinations(axis)) / unit.pitch;
    for (const std::int64_t target : targets) {
      // The same number of tiles, as even as they can be.
      const std::int64_t size =
          job.dynamic ? std::min(target, extent) : ceil_div(extent, ceil_div(extent, target));
      if (choices_.empty() || choices_.back().first < size) {
        choices_.emplace_back(size, walk_of(job, axis, size));
      }
    }
  }

  [[nodiscard]] auto begin() const { return choices_.begin(); }
  [[nodiscard]] auto end() const { return choices_.end(); }

 private:
  std::vector<std::pair<std::int64_t, Walk>> choices_;
};

template <class Visit>
void for_each_tile(const AxisChoices& depths, const AxisChoices& heights, const AxisChoices& widths,
                   const Visit& visit) {
  for (const auto& [depth, d] : depths) {
    for (const auto& [height, h] : heights) {
      for (const auto& [width, w] : widths) visit(TileShape{depth, height, width}, Walks{d, h, w});
    }
  }
}

bool overlaps(const Axis& axis) { return (axis.kernel - 1) * axis.dilation >= axis.stride; }

/// What one tile costs its thread, in instructions, loads, stores and registers.
struct Effort {
  double instructions;
  double loads;
  double stores;
  double registers;
};

/// The instructions that reading, merging and finishing take for a whole vector of lanes.
struct Prices {
  double source;
  double merge;
  double destination;
  double state_words;
};

Prices forward_prices(const Job& job, double lanes) {
  const bool half = is_float(job.dtype) && job.element_bytes() == 2;
  const double unpack = job.element_bytes() < 4 ? lanes : 0;
  const double words = half ? std::ceil(lanes / 2) : lanes;
  const double encode = job.options.mark_bytes == 8 ? 12 * lanes : 2 * lanes;
  switch (job.options.fold) {
    case Fold::largest:
      return {half ? 0 : unpack, 1.5 * words, half ? 0 : unpack, words};
    case Fold::winner:
      return {half ? 0 : unpack, 4.5 * words, 2 * words + encode, 2 * words};
    case Fold::tally:
      return {unpack, 10 * lanes, 3 * lanes + encode, 2 * lanes};
    case Fold::scaled_power:
      return {unpack + 2 * lanes, 24 * lanes, 60 * lanes, 2 * lanes};
    case Fold::square_sum:
      return {unpack, lanes, 9 * lanes, lanes};
    default:
      return {unpack, lanes, (half ? 1.5 : 5) * lanes + (job.options.count == Count::fixed ? 0 : 4),
              lanes};
  }
}

Prices backward_prices(const Job& job, double lanes) {
  const double unpack = job.element_bytes() < 4 ? lanes : 0;
  const double decode = job.options.mark_bytes == 8 ? 12 * lanes : lanes;
  switch (job.options.route) {
    case Route::average:
      return {unpack + (job.options.count == Count::fixed ? 0 : 4), lanes, unpack / 2, lanes};
    case Route::by_tap:
      return {unpack + 2 * decode, 1.8 * lanes, lanes + unpack / 2, 2 * lanes};
    case Route::norm_one:
    case Route::norm_two:
      return {2 * unpack + 4 * lanes, lanes, 1.5 * unpack + 4 * lanes, lanes};
    case Route::norm_any:
      return {2 * unpack, 20 * lanes, 1.5 * unpack + 4 * lanes, 2 * lanes};
    default:
      return {2 * unpack + 4 * lanes, 4 * lanes, 1.5 * unpack + lanes, 2 * lanes};
  }
}

double tensor_count(const Job& job, bool x_side) {
  const std::int64_t marks = x_side ? 0 : job.options.mark_bytes;
  return real(((x_side ? job.x_side_bytes() : job.y_side_bytes()) - marks) / job.element_bytes()) +
         (marks > 0 ? 1 : 0);
}

/// `pieces` is the number of accesses that a vector of lanes takes.
Effort effort_of(const Job& job, const Walks& walks, std::int64_t lanes, double pieces, bool first,
                 bool last) {
  const Unrolled size = unrolled(job, walks);
  const Prices price =
      job.backward ? backward_prices(job, real(lanes)) : forward_prices(job, real(lanes));
  double safe = 1;
  for (const Walk& walk : walks) safe *= std::max(walk.safe_end - walk.safe_begin, 0);
  const double sources = real(size.sources);
  const double destinations = real(size.destinations);
  const double loads = sources * (first ? tensor_count(job, !job.backward) * pieces : 1);
  const double stores = destinations * (last ? tensor_count(job, job.backward) * pieces : 1);
  const double source_bytes = real(job.backward ? job.y_side_bytes() : job.x_side_bytes());
  const double source_words = std::ceil(source_bytes * real(lanes) / 4);
  const double wide = job.element_bytes() == 8 ? 2 : 1;
  return {50 + (loads + stores) * (pieces > 1 ? 1.5 : 1) + (sources - safe) * (1 + source_words) +
              wide * ((first ? sources * price.source : 0) + real(size.merges) * price.merge +
                      (last ? destinations * price.destination : 0)),
          loads, stores,
          20 + 0.5 * sources * source_words + 0.5 * wide * destinations * price.state_words};
}

/// The times that each source is read, if a block holds `tiles` tiles along an axis.
double reread(const Walk& walk, double tiles, std::int64_t extent) {
  const double advance = tiles * walk.advance;
  if (advance >= real(extent)) return 1;
  return std::max(1 + (walk.span - walk.advance) * walk.pitch / advance, 1.0);
}

double source_share(const Job& job) {
  const double x = real(input_count(job.geometry)) * real(job.x_side_bytes()) / least_bytes(job);
  return job.backward ? 1 - x : x;
}

double warp_turns(const Job& job, const Walks& walks, std::int64_t lanes, std::int64_t chunk,
                  bool source) {
  const bool x_side = source != job.backward;
  const Geometry& g = job.geometry;
  const double each = real(lanes * job.element_bytes());
  const double inner = real(x_side ? g.inner.x_stride : g.inner.y_stride);
  if (inner > 1) return std::min(32.0, real(chunk) + 32 * each / 128);
  const Walk& w = walks[2];
  const double step = w.pitch > 1 ? 1 : (source ? w.advance : w.count);
  const double stride = real(x_side ? g.axes[2].x_stride : g.axes[2].y_stride);
  const double spacing = std::max(step * stride * real(job.element_bytes()), real(chunk) * each);
  // A warp that is wider than a row of tiles reaches into further rows.
  const double rows = 32 / real(chunk * tiles_along(w, job.destinations(2)));
  const double turns =
      global_wavefronts(each, real(chunk) * each, spacing) + (rows > 1 ? std::min(rows, 8.0) : 0);
  // A store goes through to the L2 by sectors, however little of each it fills.
  return source ? turns
                : std::max(turns, std::min(32 * spacing / (real(chunk) * 32), 32 / real(chunk)));
}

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
    std::size_t axis = 5;
    while (axis-- > 0 && ++index[axis] == sizes[axis]) {
      address -= (sizes[axis] - 1) * steps[axis];
      index[axis] = 0;
    }
    if (axis > 4) break;
    address += steps[axis];
  }
  return worst * std::max(real(each) / 4, 1.0);
}

/// One pass of a staged block.
struct PassLoad {
  double items;
  Effort effort;
  double wavefronts;  ///< Per warp and item.
};

PassLoad pass_load(const Job& job, const BoxRule& rule, const Staging& staging, int axes,
                   int done) {
  const bool first = done == 0;
  const bool last = !rule.separate || (axes | done) == window_axes(job);
  const bool paired = has_plane_lanes(job, rule);
  const std::int64_t vector = paired ? 1 : rule.lanes;
  const Walks walks = restrict_to(rule.walks, axes);
  std::array<std::int64_t, 5> sizes{staging.source.size[0] / (rule.lanes / vector), 0, 0, 0,
                                    rule.channels / vector};
  for (int axis = 0; axis < 3; ++axis) {
    const Region& region = (done >> axis & 1) != 0 ? staging.destination : staging.source;
    sizes[static_cast<std::size_t>(axis) + 1] =
        (axes >> axis & 1) != 0 ? staging.tiles[axis] : region.size[axis + 1];
  }
  const auto turns = [&](bool source, bool in_tensor) {
    if (!in_tensor) return std::max(real(carry_bytes(job, rule.lanes)) / 4, 1.3);
    if (rule.direct) return warp_turns(job, walks, rule.lanes, rule.channels / rule.lanes, source);
    const Region& region = source ? staging.source : staging.destination;
    std::array<std::int64_t, 5> steps{region.pitch[0] * (rule.lanes / vector), 0, 0, 0, vector};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const Walk& walk = walks[axis];
      steps[axis + 1] = std::int64_t{region.pitch[axis + 1]} * (source ? walk.advance : walk.count);
    }
    for (std::int64_t& step : steps) step *= job.element_bytes();
    return bank_conflicts(sizes, steps, vector * job.element_bytes());
  };
  const Effort effort = effort_of(job, walks, rule.lanes, paired ? 2 : 1, first, last);
  return {real(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies())),
          effort, effort.loads * turns(true, first) + effort.stores * turns(false, last)};
}

/// A block's copies of one side: its 16-byte chunks and its runs.
std::pair<double, double> copy_load(const Job& job, const Region& region, bool x_side) {
  const double elements = real(region.runs) * region.run_size;
  return {elements * real(x_side ? job.x_side_bytes() : job.y_side_bytes()) / 16, region.runs};
}

void add_boxes(const Job& job, const TileShape& shape, const BoxRule& rule, const Boxes& boxes,
               std::vector<Candidate>& candidates) {
  const Staging& staging = boxes.staging;
  std::array<PassLoad, 3> passes{};
  std::size_t count = 0;
  for (int step = 0, done = 0; step < (rule.separate ? 3 : 1); ++step) {
    const int axes = rule.separate ? window_axes(job) & 1 << (job.backward ? step : 2 - step) : 7;
    if (axes != 0) passes[count++] = pass_load(job, rule, staging, axes, done);
    done |= axes;
  }

  Load common{.regime = rule.direct ? Regime::direct_passes : Regime::staged,
              .blocks = real(boxes.blocks),
              .shared_bytes = real(boxes.shared_bytes),
              .code = 200};
  double copying = 0;  // Thread instructions per block.
  double copied = 0;
  double moved = 0;
  for (const bool source : {true, false}) {
    const bool x_side = source != job.backward;
    const auto [chunks, runs] =
        copy_load(job, source ? staging.source : staging.destination, x_side);
    moved += 16 * chunks;
    if (rule.direct) continue;
    const bool aligned = runs_are_aligned(job, rule.walks, staging, x_side, job.element_bytes());
    const double ends =
        aligned ? 0 : runs * tensor_count(job, x_side) * 32 / real(job.element_bytes());
    copying += chunks * (runs > 1 ? 22 : 9) + ends * 28;
    copied += chunks;
    if (!aligned) moved += 32 * runs;
    if (source) common.round_trips += ends / 128;
  }
  common.traffic = std::max(moved * common.blocks / least_bytes(job), 1.0);

  for (const std::int64_t threads : {64, 128, 256}) {
    if (threads > 64 && std::max(passes[0].items, copied / 4) < real(threads) * 0.6) break;
    Load load = common;
    load.threads = real(threads);
    load.instructions = 70 + copying / load.threads;
    load.wavefronts = 4 * copied / load.threads;
    if (rule.direct) load.round_trips = std::ceil(passes[0].items / load.threads);
    for (const PassLoad& pass : std::span(passes.data(), count)) {
      const double turns = std::ceil(pass.items / 32) * 32 / load.threads;
      load.instructions += turns * pass.effort.instructions;
      load.wavefronts += turns * pass.wavefronts;
      load.registers =
          std::max(load.registers,
                   std::clamp(pass.effort.registers * (rule.direct && job.has_marks() ? 1.25 : 1),
                              32.0, 168.0));
      load.code += pass.effort.instructions;
    }
    candidates.push_back(
        {Algorithm::staged,
         {rule.lanes, shape[0], shape[1], shape[2], rule.channels, rule.columns,
          (rule.separate ? 1 : 0) + (rule.direct ? 1 : 0), rule.budget >> 10, threads},
         load});
  }
}

void add_staged_tile(const Job& job, const TileShape& shape, BoxRule rule,
                     std::vector<Candidate>& candidates) {
  for (int axis = 0; axis < (rule.separate ? 3 : 1); ++axis) {
    const Walks pass = restrict_to(rule.walks, rule.separate ? 1 << axis : 7);
    if (!is_bounded(job, pass, rule.lanes) ||
        effort_of(job, pass, rule.lanes, 1, true, true).registers > 150) {
      return;
    }
  }
  // A wide, flat box is mostly border under a tall window.
  const Walk& down = rule.walks[1];
  const std::int64_t border = std::int64_t{down.span - down.advance} * down.pitch;
  const std::int64_t narrow =
      rule.channels > 4 ? 4 * border : 256 / job.element_bytes() + 2 * border;
  if (border >= 4 && job.destinations(2) > 2 * narrow) rule.columns = narrow;

  std::int64_t previous = 0;
  for (const std::int64_t kilobytes : {7, 14, 27, 54}) {
    rule.budget = kilobytes << 10;
    const std::optional<Boxes> boxes = fit_boxes(job, job.geometry, rule);
    if (!boxes) return;
    if (boxes->blocks != previous && boxes->blocks <= most_blocks) {
      add_boxes(job, shape, rule, *boxes, candidates);
    }
    previous = boxes->blocks;
  }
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
  for_each_tile(
      choices(0), choices(1), choices(2), [&](const TileShape& shape, const Walks& walks) {
        std::array<double, 3> tiles{};
        for (int axis = 0; axis < 3; ++axis) {
          const auto index = static_cast<std::size_t>(axis);
          tiles[index] = real(tiles_along(walks[index], job.destinations(axis)));
        }
        for (std::int64_t lanes = widest; lanes >= narrowest; lanes /= 2) {
          const Effort effort = effort_of(job, walks, lanes, 1, true, true);
          if (!is_bounded(job, walks, lanes) || effort.registers > 170) continue;
          const std::int64_t vectors = job.geometry.inner.count / lanes;
          const std::int64_t line = std::gcd(vectors, 128 / (lanes * job.element_bytes()));
          for (const std::int64_t chunk : {vectors, line}) {
            constexpr std::int64_t threads = 128;
            const double items =
                real(plane_count(job.geometry) / lanes) * tiles[0] * tiles[1] * tiles[2];
            if (items > real(most_blocks) * threads) break;
            const double across = std::max(real(threads) / real(chunk), 1.0);
            const double rereads =
                reread(walks[2], across, job.sources(2)) *
                reread(walks[1], std::max(across / tiles[2], 1.0), job.sources(1)) *
                reread(walks[0], 1, job.sources(0));
            candidates.push_back(
                {Algorithm::tile,
                 {lanes, shape[0], shape[1], shape[2], chunk, threads},
                 {.regime =
                      chunk * lanes * job.element_bytes() < 32 || lanes * job.element_bytes() < 4
                          ? Regime::narrow_tile
                          : Regime::tile,
                  .blocks = std::ceil(items / threads),
                  .threads = threads,
                  .registers = std::clamp(effort.registers, 24.0, 168.0),
                  .instructions = effort.instructions,
                  .wavefronts = effort.loads * warp_turns(job, walks, lanes, chunk, true) +
                                effort.stores * warp_turns(job, walks, lanes, chunk, false),
                  .traffic = share * rereads + 1 - share,
                  .code = effort.instructions}});
            // Cutting pixels costs about 3% in DRAM locality, which only much rereading repays.
            if (line == vectors || line * lanes * job.element_bytes() < 64 || rereads < 1.6) break;
          }
        }
      });
}

void add_staged_candidates(const Job& job, std::vector<Candidate>& candidates) {
  const Geometry& g = job.geometry;
  if (!can_tile(job)) return;
  if (g.inner.count > 1 && (g.inner.x_stride != 1 || g.inner.y_stride != 1)) return;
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
        choices(0), choices(1), choices(2), [&](const TileShape& shape, const Walks& walks) {
          for (std::int64_t lanes = g.inner.count == 1 ? 1 : widest; lanes <= most; lanes *= 2) {
            add_staged_tile(job, shape, {walks, lanes, g.inner.count, 0, false, false, 0},
                            candidates);
          }
        });
  }

  if (!can_separate(job) || !overlapping || tap_count(g) < 16) return;
  const auto choices = [&](int axis) {
    if (is_identity(g.axes[axis])) return AxisChoices(job, axis, {1});
    if (axis == 0) return AxisChoices(job, axis, {4, 8});
    return g.axes[axis].kernel > 7 ? AxisChoices(job, axis, {10, 21})
                                   : AxisChoices(job, axis, {5, 11});
  };
  // A narrow pixel is staged whole. Of a wide one, a box takes a sector or two straight from
  // memory.
  const bool direct = wide_lanes || pixel > 32;
  const std::int64_t sector = 32 / job.element_bytes();
  const std::int64_t most = g.inner.count == 1 ? (can_pair_planes(job) ? 2 : 1) : widest;
  for_each_tile(
      choices(0), choices(1), choices(2), [&](const TileShape& shape, const Walks& walks) {
        for (std::int64_t lanes = std::max<std::int64_t>(most / 4, 1); lanes <= most; lanes *= 2) {
          add_staged_tile(job, shape,
                          {walks, lanes, direct ? sector : g.inner.count, 0, true, direct, 0},
                          candidates);
          if (pixel >= 64)
            add_staged_tile(job, shape, {walks, lanes, 2 * sector, 0, true, true, 0}, candidates);
        }
      });
}

}  // namespace shapejit::ops::pool
