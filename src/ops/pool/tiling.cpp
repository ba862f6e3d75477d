#include "ops/pool/tiling.hpp"

#include "jit/enumerator.hpp"
#include "ops/pool/constants.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace shapejit::ops::pool {
namespace {

constexpr std::int64_t longest_window = 128;
constexpr std::int64_t largest_tile = 64;

/// The merges that `slide` makes for one line.
std::int64_t slide_merges(const AxisTiling& along) {
  const int group = along.dilation == 1 ? std::max((along.kernel - 1) / along.stride, 1) : 1;
  const auto of_group = [&](int outputs) {
    return along.kernel - 1 + (outputs > 1 ? (outputs - 1) * (along.stride + 1) - 1 : 0);
  };
  const int rest = along.count % group;
  return along.count / group * of_group(group) + (rest > 0 ? of_group(rest) : 0);
}

/// The inputs and the outputs after which windows repeat.
std::pair<std::int64_t, std::int64_t> repeat_of(const Axis& axis) {
  if (!axis.adaptive) return {axis.stride, 1};
  const std::int64_t repeats = std::gcd(axis.input, axis.output);
  return {axis.input / repeats, axis.output / repeats};
}

bool has_padding(const Axis& axis) { return axis.before != 0 || axis.after != 0; }

/// Whether a window may hold no real tap, or is dilated into the padding.
bool may_be_empty(const Axis& axis) {
  if (!has_padding(axis)) return false;
  return axis.dilation > 1 || std::min(axis.before, axis.after) == device::pool::at_launch ||
         std::max(axis.before, axis.after) >= axis.kernel;
}

}  // namespace

bool can_tile(const Job& job) {
  // A tile numbers its taps in 16 bits, and its coordinates in 31.
  if (job.has_negative_stride() || tap_count(job.geometry) > 1 << 15) return false;
  for (int index = 0; index < 3; ++index) {
    const Axis& axis = job.geometry.axes[index];
    const auto [stride, per] = repeat_of(axis);
    if ((axis.adaptive && job.dynamic) ||
        std::max<std::int64_t>({axis.kernel, stride, per}) > longest_window ||
        axis.dilation > 1 << 12 || axis.input + axis.before + axis.after > 1 << 30) {
      return false;
    }
    // Under a stride of 1 there is a tile for each phase of the dilation, even an empty one.
    if (axis.stride == 1 && axis.dilation > job.destinations(index)) return false;
    if (job.backward && job.constant.axes[index].before == device::pool::at_launch) return false;
  }
  return true;
}

int window_axes(const Job& job) {
  int axes = 0;
  for (int axis = 0; axis < 3; ++axis) axes |= is_identity(job.geometry.axes[axis]) ? 0 : 1 << axis;
  return axes;
}

bool can_separate(const Job& job) {
  const GradientRule rule = job.options.rule;
  return std::popcount(static_cast<unsigned>(window_axes(job))) > 1 &&
         (!job.backward || is_linear(rule) || rule == GradientRule::by_tap);
}

AxisTiling axis_tiling(const Job& job, int axis_index, std::int64_t size) {
  const Axis& axis = job.geometry.axes[axis_index];
  const int kernel = static_cast<int>(axis.kernel);
  const int before = static_cast<int>(axis.before);
  AxisTiling along{};
  along.kernel = kernel;
  std::tie(along.stride, along.per) = repeat_of(axis);
  along.pitch = along.stride == 1 ? axis.dilation : 1;
  along.dilation = axis.dilation / along.pitch;
  along.count = static_cast<int>(size) * (job.backward ? along.stride : along.per);
  along.advance = static_cast<int>(size) * (job.backward ? along.per : along.stride);
  if (axis.adaptive) {
    along.span = along.advance;
  } else if (job.backward) {
    along.origin = static_cast<int>(ceil_div(before - (kernel - 1) * axis.dilation, axis.stride));
    along.shift = (before - along.origin * along.stride) / along.pitch;
    along.span = (along.count - 1 + along.shift) / along.stride + 1;
  } else {
    along.span = (along.count - 1) * along.stride + (kernel - 1) * along.dilation + 1;
  }

  const std::int64_t origin = job.backward ? along.origin : -before;
  const auto clamp = [](std::int64_t value, int most) {
    return static_cast<int>(std::clamp<std::int64_t>(value, 0, most));
  };
  if (job.constant.axes[axis_index].input == device::pool::at_launch) return along;
  // The last tile starts this far past the first.
  const std::int64_t groups = tiles_along(along, job.destinations(axis_index)) / along.pitch - 1;
  const std::int64_t last_source = (groups * along.advance + 1) * along.pitch - 1 + origin;
  const std::int64_t last_destination = (groups * along.count + 1) * along.pitch - 1;
  along.safe_begin = clamp(ceil_div(-origin, along.pitch), along.span);
  along.safe_end = clamp(ceil_div(job.sources(axis_index) - last_source, along.pitch), along.span);
  along.full =
      clamp(ceil_div(job.destinations(axis_index) - last_destination, along.pitch), along.count);
  return along;
}

Tiling tiling_of(const Job& job, const TileShape& shape) {
  return {axis_tiling(job, 0, shape[0]), axis_tiling(job, 1, shape[1]),
          axis_tiling(job, 2, shape[2])};
}

Tiling restrict_to(const Tiling& tiling, int axes) {
  Tiling pass = tiling;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if ((axes >> axis & 1) == 0) pass[axis] = device::pool::untiled_axis;
  }
  return pass;
}

std::int64_t tiles_along(const AxisTiling& along, std::int64_t extent) {
  return ceil_div(extent, std::int64_t{along.count} * along.pitch) * along.pitch;
}

Unrolled unrolled(const Job& job, const Tiling& tiling) {
  const auto& [d, h, w] = tiling;
  const std::int64_t merges =
      job.backward
          ? std::int64_t{d.advance} * h.advance * w.advance * d.kernel * h.kernel * w.kernel
          : std::int64_t{d.span} * (h.span * slide_merges(w) + w.count * slide_merges(h)) +
                std::int64_t{h.count} * w.count * slide_merges(d);
  return {std::int64_t{d.span} * h.span * w.span, merges,
          std::int64_t{d.count} * h.count * w.count};
}

bool is_bounded(const Job& job, const Tiling& tiling, std::int64_t lanes) {
  const Unrolled size = unrolled(job, tiling);
  // Going backward, the compiler also unrolls the pairs that turn out not to meet.
  const std::int64_t tried =
      job.backward ? size.sources * tiling[0].kernel * tiling[1].kernel * tiling[2].kernel : 0;
  return size.sources <= 400 && size.destinations * lanes <= 256 && size.merges * lanes <= 2400 &&
         tried <= 4096;
}

TileShape read_tile_shape(const Job& job, const Strategy& strategy) {
  if (!can_tile(job)) strategy.refuse("the windows do not fit register tiles");
  return {strategy.get("depth", 1, largest_tile), strategy.get("height", 1, largest_tile),
          strategy.get("width", 1, largest_tile)};
}

void add_tile_constants(jit::KernelSpec& kernel, const Job& job, const Tiling& tiling,
                        std::int64_t lanes, Placement source, Placement destination) {
  std::vector<jit::Record> records;
  for (const AxisTiling& along : tiling) {
    records.push_back(record(
        "AxisTiling",
        {integer("kernel", along.kernel), integer("stride", along.stride),
         integer("per", along.per), integer("dilation", along.dilation),
         integer("pitch", along.pitch), integer("count", along.count), integer("span", along.span),
         integer("advance", along.advance), integer("origin", along.origin),
         integer("shift", along.shift), integer("safe_begin", along.safe_begin),
         integer("safe_end", along.safe_end), integer("full", along.full)}));
  }
  const auto& axes = job.constant.axes;
  kernel.constants.insert(kernel.constants.end(),
                          {{"tiling", std::move(records)},
                           integer("lanes", lanes),
                           {"plane_lanes", lanes > 1 && job.geometry.inner.count == 1},
                           {"source_placement", jit::enumerator(source)},
                           {"destination_placement", jit::enumerator(destination)},
                           {"has_padding", std::ranges::any_of(axes, has_padding)},
                           {"has_empty_windows", std::ranges::any_of(axes, may_be_empty)}});
}

}  // namespace shapejit::ops::pool
