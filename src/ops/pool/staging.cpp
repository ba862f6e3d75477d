#include "ops/pool/staging.hpp"

#include "ops/pool/constants.hpp"
#include "ops/pool/operand_sums.hpp"
#include "support/arithmetic.hpp"
#include "support/dtype.hpp"

#include <algorithm>

namespace shapejit::ops::pool {
namespace {

using Five = std::array<std::int64_t, 5>;

/// One side's extents and strides as [outer][depth][height][width][inner].
struct SideShape {
  Five extent;
  Five stride;
};

bool is_transposed(const Geometry& g, bool x_side) {
  return g.inner.count > 1 && (x_side ? g.inner.x_stride : g.inner.y_stride) != 1;
}

SideShape side_shape(const Geometry& g, bool x_side) {
  const auto& [d, h, w] = g.axes;
  const bool transposed = is_transposed(g, x_side);
  const PlaneAxis& first = transposed ? g.inner : g.outer;
  const std::int64_t last = transposed ? 1 : g.inner.count;
  if (x_side) {
    return {{first.count, d.input, h.input, w.input, last},
            {first.x_stride, d.x_stride, h.x_stride, w.x_stride, 1}};
  }
  return {{first.count, d.output, h.output, w.output, last},
          {first.y_stride, d.y_stride, h.y_stride, w.y_stride, 1}};
}

/// Sizes beyond this are only compared with the budget.
constexpr std::int64_t too_large = std::int64_t{1} << 24;

class BoxFitter {
 public:
  BoxFitter(const Job& job, const Geometry& geometry, const BoxRule& rule)
      : job_(job),
        rule_(rule),
        slabs_(geometry.group.count * ceil_div(geometry.inner.count, rule.channels)),
        source_(side_shape(geometry, !job.backward)),
        destination_(side_shape(geometry, job.backward)),
        carry_bytes_(carry_bytes(job, rule.lanes)) {
    grain_[0] = has_plane_lanes(job, rule) ? rule.lanes : 1;
    total_[0] = ceil_div(geometry.outer.count, grain_[0]);
    for (std::size_t axis = 1; axis < 4; ++axis) {
      const AxisTiling& along = rule.tiling[axis - 1];
      grain_[axis] = along.pitch;
      total_[axis] = tiles_along(along, destination_.extent[axis]) / along.pitch;
    }
  }

  std::optional<Boxes> fit() {
    const AxisTiling& across = rule_.tiling[2];
    const std::int64_t widest =
        rule_.columns > 0 ? ceil_div(rule_.columns, std::int64_t{across.count} * across.pitch)
                          : total_[3];
    if (grow(3, widest) && grow(2, total_[2]) && grow(1, total_[1]) && !is_mixed(job_))
      grow(0, total_[0]);
    Boxes boxes{};
    boxes.shared_bytes = lay_out(boxes.staging);
    if (boxes.shared_bytes > most_shared_bytes) return std::nullopt;
    boxes.blocks = slabs_;
    for (std::size_t axis = 0; axis < 4; ++axis)
      boxes.blocks *= ceil_div(total_[axis], count_[axis]);
    return boxes;
  }

 private:
  /// Takes up to `most` grains of the axis, as far as the budget allows. True if it took them all.
  bool grow(std::size_t axis, std::int64_t most) {
    const std::int64_t total = total_[axis];
    if (total == 1) return true;
    Staging scratch{};
    const auto bytes_with = [&](std::int64_t count) {
      count_[axis] = count;
      return lay_out(scratch);
    };
    const auto even = [&](std::int64_t count) { return ceil_div(total, ceil_div(total, count)); };
    most = even(std::min(most, total));
    if (bytes_with(most) <= rule_.budget) return true;
    const std::int64_t one = bytes_with(1);
    const std::int64_t each = std::max<std::int64_t>(bytes_with(2) - one, 1);
    std::int64_t count = std::clamp<std::int64_t>(1 + (rule_.budget - one) / each, 1, most);
    while (count > 1 && bytes_with(count) > rule_.budget) count = count * 7 / 8;
    // Evening out the planes would tie the kernel to the batch, for little gain.
    count_[axis] = axis == 0 ? count : even(count);
    return false;
  }

  /// Returns the elements that the region takes.
  std::int64_t fill_region(Region& region, const SideShape& side, bool is_source) const {
    const bool x_side = is_source != job_.backward;
    std::int64_t smallest = job_.element_bytes();
    if (!x_side && job_.has_marks()) {
      smallest = std::min<std::int64_t>(smallest, job_.options.mark_bytes);
    }
    const std::int64_t period = 16 / smallest;

    const bool transposed = is_transposed(job_.geometry, x_side);
    std::int64_t elements = transposed ? 1 : rule_.channels;
    region.size[4] = region.run_size = static_cast<int>(elements);
    region.pitch[4] = 1;
    region.run_axis = 4;
    region.runs = 1;
    bool contiguous = elements == side.extent[4];
    for (std::size_t axis = 4; axis-- > 0;) {
      const bool whole = count_[axis] == total_[axis];
      const std::int64_t size = axis == 0 && transposed ? rule_.channels
                                : whole && axis > 0
                                    ? side.extent[axis]
                                    : std::min(box_extent(axis, is_source), side.extent[axis]);
      const bool unused = side.extent[axis] == 1 && side.stride[axis] == 0;
      contiguous = contiguous && (unused || side.stride[axis] == elements);
      const std::int64_t gap =
          !contiguous && region.runs == 1 && (size > 1 || axis == 3) ? period : 0;
      const std::int64_t pitch =
          unused ? elements : elements + gap + ((side.stride[axis] - elements) & (period - 1));
      if (contiguous) region.run_axis = static_cast<int>(axis);
      contiguous = contiguous && whole;
      region.size[axis] = static_cast<int>(std::min(size, too_large));
      region.pitch[axis] = static_cast<int>(pitch);
      elements = std::min(pitch * region.size[axis], too_large);
      if (region.run_axis == static_cast<int>(axis)) {
        region.run_size = static_cast<int>(elements);
      } else {
        region.runs =
            static_cast<int>(std::min(std::int64_t{region.runs} * region.size[axis], too_large));
      }
    }
    return elements;
  }

  [[nodiscard]] std::int64_t box_extent(std::size_t axis, bool is_source) const {
    const std::int64_t tiles = count_[axis] * grain_[axis];
    if (axis == 0) return tiles;
    const AxisTiling& along = rule_.tiling[axis - 1];
    return is_source
               ? (tiles - along.pitch) * along.advance + std::int64_t{along.span} * along.pitch
               : tiles * along.count;
  }

  /// The carries once the axes in `done` are reduced; `carry_pitches` in the kernel is its twin.
  [[nodiscard]] std::int64_t carry_count(const Staging& staging, int done) const {
    std::int64_t count = count_[0] * grain_[0] * rule_.channels / rule_.lanes;
    for (int axis = 0; axis < 3; ++axis) {
      const Region& region = (done >> axis & 1) != 0 ? staging.destination : staging.source;
      count = std::min(count * (region.size[axis + 1] | (axis == 2 ? 1 : 0)), too_large);
    }
    return count;
  }

  /// Returns the bytes of shared memory.
  std::int64_t lay_out(Staging& staging) const {
    const std::int64_t sources = fill_region(staging.source, source_, true);
    const std::int64_t destinations = fill_region(staging.destination, destination_, false);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      staging.tiles[axis] =
          static_cast<int>(std::min(count_[axis + 1] * grain_[axis + 1], too_large));
    }

    std::int64_t bytes = 0;
    // A buffer has 16 bytes to spare, since its box starts where it does in global memory.
    const auto reserve = [&](bool needed, std::int64_t size) {
      const std::int64_t start = bytes;
      if (needed) bytes += round_up(size, 16) + 16;
      return static_cast<int>(std::min(start, too_large));
    };
    const Options& options = job_.options;
    const bool backward = job_.backward;
    const std::int64_t x_bytes = (backward ? destinations : sources) * job_.element_bytes();
    const std::int64_t outputs = backward ? sources : destinations;
    const std::int64_t y_bytes = outputs * job_.element_bytes();
    const bool has_x = placement_of(job_, rule_, true) != Placement::global;
    const bool has_y = placement_of(job_, rule_, false) != Placement::global;
    staging.x = reserve(has_x && (!backward || needs_x(options)), x_bytes);
    staging.y = reserve(has_y && (backward ? reads_y(options.rule) : options.writes_y), y_bytes);
    staging.mark = reserve(has_y && job_.has_marks(), outputs * options.mark_bytes);
    staging.dy = reserve(has_y && backward, y_bytes);
    staging.dx = reserve(has_x && backward, x_bytes);

    const int axes = rule_.separate ? window_axes(job_) : 0;
    int* carry = staging.carries;
    for (int step = 0, done = 0; step < 3; ++step) {
      const int axis = axes & 1 << (backward ? step : 2 - step);
      done |= axis;
      if (axis != 0 && done != axes) {
        *carry++ = reserve(true, carry_count(staging, done) * carry_bytes_);
      }
    }
    return bytes;
  }

  const Job& job_;
  const BoxRule& rule_;
  std::int64_t slabs_;
  SideShape source_;
  SideShape destination_;
  std::int64_t carry_bytes_;
  // Along outer, depth, height and width: the planes or tiles that stay together, how many such
  // grains there are, and how many a box takes.
  std::array<std::int64_t, 4> grain_{};
  std::array<std::int64_t, 4> total_{};
  std::array<std::int64_t, 4> count_{1, 1, 1, 1};
};

}  // namespace

bool is_mixed(const Job& job) {
  return is_transposed(job.geometry, true) != is_transposed(job.geometry, false);
}

bool can_stage(const Job& job) {
  const Geometry& g = job.geometry;
  if (!is_mixed(job)) return !is_transposed(g, true);
  // An expression reads its operands in vectors of channels.
  return (is_transposed(g, true) ? g.axes[2].x_stride : g.axes[2].y_stride) == 1 && !job.dynamic &&
         !job.expressions;
}

std::int64_t staged_lanes(const Job& job) {
  if (!is_mixed(job)) return job.channel_lanes();
  return job.side_lanes(!is_transposed(job.geometry, true));
}

Placement placement_of(const Job& job, const BoxRule& rule, bool x_side) {
  if (is_transposed(job.geometry, x_side)) return Placement::transposed;
  return rule.direct || is_mixed(job) ? Placement::global : Placement::shared;
}

bool can_pair_planes(const Job& job) {
  return is_float(job.dtype) && job.element_bytes() == 2 && job.even_planes;
}

std::optional<Boxes> fit_boxes(const Job& job, const Geometry& geometry, const BoxRule& rule) {
  return BoxFitter(job, geometry, rule).fit();
}

std::int64_t carry_bytes(const Job& job, std::int64_t lanes) {
  const std::int64_t word = std::max<std::int64_t>(job.element_bytes(), 4);
  if (job.backward) return lanes * word * (job.options.rule == GradientRule::by_tap ? 2 : 1);
  const ReducerKind kind = job.options.reducer;
  const bool selects = kind == ReducerKind::extreme || kind == ReducerKind::arg_extreme;
  const bool paired = selects && is_float(job.dtype) && job.element_bytes() == 2;
  const std::int64_t value = kind == ReducerKind::sum ? std::max(word, sum_bytes(job)) : word;
  return ceil_div(lanes, paired ? 2 : 1) *
         state_bytes(kind, static_cast<int>(value), selects ? 4 : 8);
}

bool runs_are_aligned(const Job& job, const Tiling& tiling, const Staging& staging, bool x_side,
                      std::int64_t element_bytes) {
  if (job.dynamic || job.alignment < 16) return false;
  const Region& region = x_side == job.backward ? staging.destination : staging.source;
  const SideShape side = side_shape(job.geometry, x_side);
  const auto run = static_cast<std::size_t>(region.run_axis);
  std::int64_t offsets = x_side ? job.geometry.group.x_stride : job.geometry.group.y_stride;
  if (is_mixed(job)) offsets |= x_side ? job.geometry.outer.x_stride : job.geometry.outer.y_stride;
  for (std::size_t axis = 0; axis < run; ++axis) offsets |= side.stride[axis];
  if (run == 4) {
    offsets |= region.size[4] | side.extent[4];
  } else {
    std::int64_t bounds = 1;
    if (run > 0) {
      const AxisTiling& along = tiling[run - 1];
      const std::int64_t tiles = staging.tiles[run - 1];
      bounds = side.extent[run];
      if (tiles < tiles_along(along, job.destinations(region.run_axis - 1))) {
        const std::int64_t origin = job.backward ? along.origin : job.geometry.axes[run - 1].before;
        bounds |= x_side == job.backward
                      ? tiles * along.count
                      : tiles * along.advance | origin | (along.span - along.advance) * along.pitch;
      }
    }
    offsets |= region.pitch[run] * (bounds & -bounds);
  }
  return offsets * element_bytes % 16 == 0;
}

std::int64_t boxes_per_plane(const Geometry& geometry, const Boxes& boxes) {
  const Region& region = boxes.staging.source;
  return boxes.blocks / (geometry.group.count * ceil_div(geometry.outer.count, region.size[0]) *
                         ceil_div(geometry.inner.count, region.size[4]));
}

bool has_slots(const Job& job, const Geometry& geometry, const Boxes& boxes) {
  return !job.sums_planes() ||
         boxes_per_plane(geometry, boxes) <= most_slots(inputs_per_plane(geometry));
}

}  // namespace shapejit::ops::pool
