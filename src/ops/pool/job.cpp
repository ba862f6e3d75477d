#include "ops/pool/job.hpp"

#include "support/arithmetic.hpp"
#include "support/dtype.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace shapejit::ops::pool {
namespace {

bool is_padded(const Description& problem) {
  const auto positive = [](const Dims& pads) {
    return std::any_of(pads.begin(), pads.end(), [](std::int64_t pad) { return pad > 0; });
  };
  return problem.padding.mode() != Padding::Mode::given || positive(problem.padding.before()) ||
         positive(problem.padding.after());
}

/// Whether every window of every launch counts all of its taps.
bool counts_are_equal(const Description& problem) {
  const bool dynamic = problem.dynamic == Dynamic::batch_and_spatial;
  if (is_padded(problem) && !problem.count_include_pad) return false;
  if (dynamic) return !problem.adaptive() && !problem.ceil_mode;
  for (std::size_t axis = 0; axis < problem.spatial_rank(); ++axis) {
    const Extent e = extent_of(problem, axis, problem.shape[axis + 2]);
    const bool uneven = problem.adaptive()
                            ? e.input % e.output != 0
                            : (e.output - 1) * e.stride + (e.kernel - 1) * e.dilation >=
                                  e.before + e.input + e.after;
    if (uneven) return false;
  }
  return true;
}

void set_divisor(Options& options, const Description& problem) {
  options.truncate = problem.rounding == Rounding::truncate;
  if (problem.divisor.mode() == Divisor::Mode::number) {
    options.divisor = problem.divisor.number();
  } else if (counts_are_equal(problem) ||
             (problem.divisor.mode() == Divisor::Mode::full_kernel && !problem.adaptive())) {
    options.divisor = window_taps(problem);
  } else {
    options.count = problem.count_include_pad ? Count::padded_taps : Count::real_taps;
  }
}

void set_mark(Options& options, MarkFormat mark, const Description& problem) {
  options.format = mark;
  options.reducer = mark == MarkFormat::tie_count ? ReducerKind::extreme_with_tie_count
                                                  : ReducerKind::arg_extreme;
  options.mark_bytes = is_position(mark) ? 8 : static_cast<int>(size_of(tap_dtype(problem)));
}

void set_extreme(Options& options, const Description& problem) {
  options.reducer = ReducerKind::extreme;
  options.absolute = problem.reduction == Reduction::norm;
  options.ignore_nan = problem.nan == Nan::ignore;
  MarkFormat mark = MarkFormat::window;
  if (problem.argmax == Argmax::plane) mark = MarkFormat::plane;
  if (problem.argmax == Argmax::tensor) mark = MarkFormat::tensor;
  if (!problem.backward) {
    if (problem.argmax != Argmax::none) set_mark(options, mark, problem);
  } else if (problem.ties == Ties::first) {
    options.rule = GradientRule::by_tap;
    set_mark(options, mark, problem);
  } else if (problem.ties == Ties::all) {
    options.rule = GradientRule::by_value;
  } else {
    options.rule = GradientRule::shared_by_value;
    set_mark(options, MarkFormat::tie_count, problem);
  }
}

void set_norm(Options& options, const Description& problem) {
  if (problem.p == 1) {
    options.absolute = true;
    options.rule = GradientRule::norm_one;
    return;
  }
  // Beyond these, p or its inverse would leave f32, and the result no longer changes.
  options.p = std::clamp(problem.p, 1e-30, 1e30);
  if (problem.signed_powers && std::fmod(problem.p, 2) != 0) {
    options.negative = std::fmod(problem.p, 2) == 1 ? NegativePower::negative : NegativePower::nan;
  }
  options.reducer = ReducerKind::norm;
  options.rule = GradientRule::norm_any;
  // A gradient that is taken from y has p - 1 times its rounding. Up to here that is one unit in
  // the last place of a half, and less than the bound on a sum in the wider types.
  const double most_from_y = size_of(problem.dtype) == 2 ? 3 : 16;
  if (problem.p == 2) {
    options.reducer = problem.dtype == DType::f16 && !problem.fused()
                          ? ReducerKind::square_sum
                          : ReducerKind::checked_square_sum;
    options.rule = GradientRule::norm_two;
  } else if (problem.backward && problem.p > (problem.dtype == DType::f64 ? 128 : most_from_y)) {
    options.rule = GradientRule::norm_by_state;
    if (problem.dtype == DType::f64) return;  // Its state does not fit a mark.
    options.format = MarkFormat::norm_state;
    options.mark_bytes = 8;
  }
}

Options options_of(const Description& problem) {
  Options options{};
  options.reducer = ReducerKind::sum;
  options.writes_y = true;
  options.accumulate = problem.accumulate;
  options.has_before = !problem.before.empty();
  options.divisor = 1;
  if (problem.reduction == Reduction::average) {
    set_divisor(options, problem);
  } else if (problem.reduction == Reduction::max || std::isinf(problem.p)) {
    set_extreme(options, problem);
  } else {
    set_norm(options, problem);
  }
  return options;
}

/// The batch is always left to the launch: it only bounds the grid, and so batches share kernels.
Geometry constant_geometry(const Description& problem, Geometry geometry) {
  using device::pool::at_launch;
  (geometry.group.count == 1 ? geometry.outer : geometry.group).count = at_launch;
  if (problem.dynamic != Dynamic::batch_and_spatial) return geometry;

  const auto release = [&](auto& dimension) {
    if (problem.input_strides.empty() && dimension.x_stride != 0) dimension.x_stride = at_launch;
    if (problem.output_strides.empty() && dimension.y_stride != 0) dimension.y_stride = at_launch;
  };
  const Axis width = geometry.axes[2];
  release(geometry.group);
  release(geometry.outer);
  if (geometry.inner.y_stride > 1 && problem.output_strides.empty()) {
    geometry.inner.y_stride = at_launch;
  }
  for (Axis& axis : geometry.axes) {
    if (axis.input == 1 && is_identity(axis)) continue;
    release(axis);
    axis.input = at_launch;
    (axis.adaptive ? axis.kernel : axis.output) = at_launch;
    if (problem.padding.mode() != Padding::Mode::given && axis.stride > 1) {
      axis.before = axis.after = at_launch;
    }
  }
  // In either layout, no spatial extent lies inside the last axis.
  geometry.axes[2].x_stride = width.x_stride;
  geometry.axes[2].y_stride = width.y_stride;
  return geometry;
}

template <class Function>
void for_each_dimension(const Geometry& geometry, const Function& visit) {
  for (const PlaneAxis& planes : {geometry.group, geometry.outer, geometry.inner}) {
    visit(planes.count, planes.x_stride, planes.count, planes.y_stride);
  }
  for (const Axis& axis : geometry.axes) {
    visit(axis.input, axis.x_stride, axis.output, axis.y_stride);
  }
}

}  // namespace

Job main_job(const Description& problem, const Arrangement& arrangement) {
  Dims shape = problem.shape;
  shape[0] = std::max<std::int64_t>(shape[0], 1);
  const Geometry geometry = arrangement.geometry(problem, shape);
  return {.dtype = problem.dtype,
          .reduction = problem.reduction,
          .backward = problem.backward,
          .options = options_of(problem),
          .geometry = geometry,
          .constant = constant_geometry(problem, geometry),
          .dynamic = problem.dynamic == Dynamic::batch_and_spatial,
          .any_batch = problem.dynamic != Dynamic::none,
          .even_planes =
              geometry.outer.count % 2 == 0 && (problem.dynamic == Dynamic::none ||
                                                (geometry.inner.count == 1 && shape[1] % 2 == 0)),
          .alignment = std::clamp<std::int64_t>(problem.alignment, bytes_of(problem.dtype), 16),
          .expressions = problem.fused() ? std::make_shared<const Expressions>(problem) : nullptr};
}

std::optional<Job> marking_job(const Description& problem, const Arrangement& arrangement) {
  if (!problem.backward) return std::nullopt;
  Job job = main_job(problem, arrangement);
  const bool given = job.options.rule == GradientRule::by_tap && problem.argmax != Argmax::none;
  if (!job.has_marks() || given) {
    if (!job.expressions || !job.expressions->options.needs_pooled) return std::nullopt;
    if (given) job.options.reducer = ReducerKind::extreme;
    job.options.format = MarkFormat::none;
    job.options.mark_bytes = 0;
  }
  job.backward = false;
  job.options.writes_y = false;
  job.options.accumulate = false;
  return job;
}

std::int64_t Job::element_bytes() const { return bytes_of(dtype); }

std::int64_t Job::sources(int axis) const {
  return backward ? geometry.axes[axis].output : geometry.axes[axis].input;
}

std::int64_t Job::destinations(int axis) const {
  return backward ? geometry.axes[axis].input : geometry.axes[axis].output;
}

std::int64_t Job::x_side_bytes() const {
  return element_bytes() * (backward && needs_x(options) ? 2 : 1);
}

std::int64_t Job::y_side_bytes() const {
  const int values = backward ? 1 + (reads_y(options.rule) ? 1 : 0) : (options.writes_y ? 1 : 0);
  return values * element_bytes() + options.mark_bytes;
}

bool Job::has_marks() const { return options.format != MarkFormat::none; }

bool Job::lacks_marks() const { return backward && reads_mark(options.rule) && !has_marks(); }

bool Job::has_negative_stride() const {
  bool negative = false;
  for_each_dimension(geometry, [&](auto, auto x_stride, auto, auto y_stride) {
    negative = negative || x_stride < 0 || y_stride < 0;
  });
  return negative;
}

std::int64_t Job::aligned_lanes() const { return alignment / element_bytes(); }

std::int64_t Job::side_lanes(bool x_side) const {
  if ((x_side ? geometry.inner.x_stride : geometry.inner.y_stride) != 1) return 1;
  std::int64_t lanes = aligned_lanes();
  if (alignment < 16 && has_marks()) {
    lanes = std::clamp<std::int64_t>(alignment / options.mark_bytes, 1, lanes);
  }
  Geometry others = geometry;
  others.inner.x_stride = others.inner.y_stride = geometry.inner.count;
  for_each_dimension(others, [&](auto, std::int64_t x_stride, auto, std::int64_t y_stride) {
    lanes = std::gcd(lanes, x_side ? x_stride : y_stride);
  });
  return lanes;
}

std::int64_t plane_count(const Geometry& geometry) {
  return geometry.group.count * geometry.outer.count * geometry.inner.count;
}

std::int64_t input_count(const Geometry& geometry) {
  const auto& axes = geometry.axes;
  return plane_count(geometry) * axes[0].input * axes[1].input * axes[2].input;
}

std::int64_t output_count(const Geometry& geometry) {
  const auto& axes = geometry.axes;
  return plane_count(geometry) * axes[0].output * axes[1].output * axes[2].output;
}

std::int64_t tap_count(const Geometry& geometry) {
  return geometry.axes[0].kernel * geometry.axes[1].kernel * geometry.axes[2].kernel;
}

std::int64_t real_taps(const Axis& axis) {
  return std::min<std::int64_t>(axis.kernel, ceil_div(axis.input, axis.dilation));
}

std::int64_t real_taps(const Geometry& geometry) {
  return real_taps(geometry.axes[0]) * real_taps(geometry.axes[1]) * real_taps(geometry.axes[2]);
}

std::int64_t x_span(const Geometry& geometry) {
  std::int64_t span = 1;
  for_each_dimension(geometry,
                     [&](auto extent, auto stride, auto, auto) { span += (extent - 1) * stride; });
  return span;
}

std::int64_t y_span(const Geometry& geometry) {
  std::int64_t span = 1;
  for_each_dimension(geometry,
                     [&](auto, auto, auto extent, auto stride) { span += (extent - 1) * stride; });
  return span;
}

bool is_adaptive(const Geometry& geometry) {
  return std::ranges::any_of(geometry.axes, &Axis::adaptive);
}

bool is_identity(const Axis& axis) {
  return !axis.adaptive && axis.kernel == 1 && axis.stride == 1 && axis.before == 0 &&
         axis.after == 0;
}

}  // namespace shapejit::ops::pool
