#include "ops/pool/job.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace shapejit::ops::pool {
namespace {

constexpr Axis unit_axis{1, 1, 0, 0, 1, 0, 0, 1, 1, 1, 0, false};

/// The inverse of `value` modulo `modulus`, to which it is coprime.
std::int64_t modular_inverse(std::int64_t value, std::int64_t modulus) {
  std::int64_t remainder = modulus;
  std::int64_t factor = 1;
  std::int64_t previous = 0;
  while (value != 0) {
    const std::int64_t quotient = remainder / value;
    remainder = std::exchange(value, remainder - quotient * value);
    previous = std::exchange(factor, previous - quotient * factor);
  }
  return (previous % modulus + modulus) % modulus;
}

/// Whether every launch has one window along the axis, which is the axis itself.
bool is_whole(const Description& problem, const Extent& extent) {
  if (problem.adaptive()) return extent.output == 1;
  return problem.dynamic != Dynamic::batch_and_spatial && extent.output == 1 &&
         extent.kernel == extent.input && extent.before == 0 &&
         (extent.dilation == 1 || extent.kernel == 1);
}

Axis axis_of(const Description& problem, const Extent& extent) {
  // One tap has no spacing, whatever the problem says.
  const std::int64_t dilation = extent.kernel == 1 ? 1 : extent.dilation;
  const std::int64_t gcd = std::gcd(extent.stride, dilation);
  Axis axis{extent.input,
            extent.output,
            0,
            0,
            extent.kernel,
            extent.before,
            extent.after,
            static_cast<int>(extent.stride),
            static_cast<int>(dilation),
            static_cast<int>(gcd),
            static_cast<int>(modular_inverse(extent.stride / gcd, dilation / gcd)),
            problem.adaptive()};
  if (is_whole(problem, extent)) {
    axis = unit_axis;
    axis.input = axis.kernel = extent.input;
    axis.adaptive = true;
  }
  return axis;
}

/// Adaptive windows that tile the axis evenly are ordinary windows.
void make_regular(Axis& axis) {
  if (!axis.adaptive || axis.input % axis.output != 0) return;
  if (axis.kernel > std::numeric_limits<int>::max()) return;
  axis.stride = static_cast<int>(axis.kernel);
  axis.adaptive = false;
}

}  // namespace

Arrangement::Arrangement(const Description& problem) {
  const Dims& shape = problem.shape;
  const Dims x = input_strides(problem, shape);
  const Dims y = output_strides(problem, shape);
  channels_inner_ = shape[1] > 1;
  // Under dynamic extents, only a layout keeps neighbouring dimensions contiguous.
  const bool fixed = problem.dynamic != Dynamic::batch_and_spatial;
  const bool x_follows = fixed || problem.input_strides.empty();

  double taps = 1;
  std::size_t whole_after = 0;  // The axis after this one, if that is whole.
  for (std::size_t axis = shape.size() - 1; axis >= 2; --axis) {
    const Extent extent = extent_of(problem, axis - 2, shape[axis]);
    const bool whole = is_whole(problem, extent);
    AxisMapping& mapping = mappings_[axis - 2];
    single_output_[axis - 2] = extent.output == 1;
    taps *= static_cast<double>(extent.kernel);
    if (extent.input == 1 && extent.output == 1 && extent.kernel == 1 && extent.before == 0) {
      mapping = AxisMapping::dropped;
      continue;
    }
    if (extent.input > 1 && std::abs(x[axis]) < std::abs(x[1])) channels_inner_ = false;
    if (whole && whole_after != 0 && x_follows && x[axis] == x[whole_after] * shape[whole_after]) {
      mapping = AxisMapping::merged;
    }
    whole_after = whole ? axis : 0;
  }
  // Boxes transpose whichever side needs it, and take small windows only.
  const std::size_t last = shape.size() - 1;
  const bool turns_inward = y[1] == 1 && x[last] == 1 && y[last] > 1 && !single_output_[last - 2];
  channels_inner_ |= shape[1] > 1 && turns_inward && taps <= 64 && fixed && !problem.fused();
  planes_merged_ = shape[0] <= 1 || (x[0] == x[1] * shape[1] && y[0] == y[1] * shape[1]);
}

Geometry Arrangement::geometry(const Description& problem, const Dims& shape) const {
  const Dims x = input_strides(problem, shape);
  const Dims y = output_strides(problem, shape);
  // A dimension that never has a second element gets no stride, so that it constrains nothing.
  const auto planes = [&](std::size_t axis) {
    return problem.shape[axis] > 1 ? PlaneAxis{shape[axis], x[axis], y[axis]}
                                   : PlaneAxis{shape[axis], 0, 0};
  };
  constexpr PlaneAxis none{1, 0, 0};
  Geometry geometry{none, planes(0), none, {unit_axis, unit_axis, unit_axis}};
  if (channels_inner_) {
    geometry.inner = planes(1);
  } else if (shape[1] > 1 && planes_merged_) {
    geometry.outer = {shape[0] * shape[1], x[1], y[1]};
  } else if (shape[1] > 1) {
    geometry.group = planes(0);
    geometry.outer = planes(1);
  }

  int slot = 3;
  for (std::size_t axis = shape.size() - 1; axis >= 2; --axis) {
    if (mappings_[axis - 2] == AxisMapping::kept) {
      Axis& kept = geometry.axes[--slot];
      kept = axis_of(problem, extent_of(problem, axis - 2, shape[axis]));
      kept.x_stride = problem.shape[axis] > 1 ? x[axis] : 0;
      kept.y_stride = single_output_[axis - 2] ? 0 : y[axis];
    } else if (mappings_[axis - 2] == AxisMapping::merged) {
      geometry.axes[slot].kernel = geometry.axes[slot].input *= shape[axis];
    }
  }
  if (problem.dynamic != Dynamic::batch_and_spatial) {
    for (Axis& axis : geometry.axes) make_regular(axis);
  }
  return geometry;
}

}  // namespace shapejit::ops::pool
