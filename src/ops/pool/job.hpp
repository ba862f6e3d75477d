#pragma once

#include "ops/pool/description.hpp"
#include "ops/pool/expressions.hpp"
#include "pool/params.cuh"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

namespace shapejit::ops::pool {

using device::NegativePower;
using device::ReducerKind;
using device::pool::Axis;
using device::pool::Count;
using device::pool::Geometry;
using device::pool::GradientRule;
using device::pool::MarkFormat;
using device::pool::Options;
using device::pool::Params;
using device::pool::PlaneAxis;

/// Maps a problem's logical axes to a Geometry, in the same way for each shape that it allows.
class Arrangement {
 public:
  explicit Arrangement(const Description& problem);

  [[nodiscard]] Geometry geometry(const Description& problem, const Dims& shape) const;

 private:
  enum class AxisMapping { kept, dropped, merged };

  bool channels_inner_ = false;
  bool planes_merged_ = false;  ///< Batch and channels form one plane axis.
  std::array<AxisMapping, 3> mappings_{};
  std::array<bool, 3> single_output_{};
};

/// One pass over the data, forward or backward, as kernels see it.
struct Job {
  DType dtype;
  Reduction reduction;
  bool backward;
  Options options;
  Geometry geometry;  ///< At the problem's own shape: the largest.
  Geometry constant;  ///< The same with `at_launch` for whatever a launch may change.
  bool dynamic;       ///< Whether that includes spatial extents.
  bool any_batch;     ///< Whether a launch may have a smaller batch.
  bool even_planes;   ///< Whether the outer plane axis has an even count in every launch.
  std::int64_t alignment;
  std::shared_ptr<const Expressions> expressions;  ///< Null for a plain pool.

  /// Whether its kernel sums the gradients of broadcast operands, plane by plane.
  [[nodiscard]] bool sums_planes() const {
    return backward && expressions && expressions->sums_before;
  }

  [[nodiscard]] std::int64_t element_bytes() const;
  [[nodiscard]] std::int64_t sources(int axis) const;
  [[nodiscard]] std::int64_t destinations(int axis) const;

  /// The bytes that the job moves for each element of x and of y.
  [[nodiscard]] std::int64_t x_side_bytes() const;
  [[nodiscard]] std::int64_t y_side_bytes() const;

  /// Whether marks are read or written.
  [[nodiscard]] bool has_marks() const;

  /// Whether it must scan windows again for want of marks, as only the general kernel can.
  [[nodiscard]] bool lacks_marks() const;

  /// Negative strides are left to the general kernel.
  [[nodiscard]] bool has_negative_stride() const;

  /// The most elements of x that the pointers' alignment lets one access move.
  [[nodiscard]] std::int64_t aligned_lanes() const;

  /// The most neighbouring channels that one access can move in every tensor.
  [[nodiscard]] std::int64_t channel_lanes() const {
    return std::min(side_lanes(true), side_lanes(false));
  }
  [[nodiscard]] std::int64_t side_lanes(bool x_side) const;
};

/// The job that gives the problem's result.
Job main_job(const Description& problem, const Arrangement& arrangement);

/// The forward job that must first put marks or the pool's own results in the workspace, if the
/// gradient needs any that the caller does not have.
std::optional<Job> marking_job(const Description& problem, const Arrangement& arrangement);

std::int64_t plane_count(const Geometry& geometry);
std::int64_t input_count(const Geometry& geometry);
std::int64_t output_count(const Geometry& geometry);
std::int64_t tap_count(const Geometry& geometry);

/// The most taps of one window that lie in the input.
std::int64_t real_taps(const Axis& axis);
std::int64_t real_taps(const Geometry& geometry);

/// Elements from the first to just past the last, for strides that are not negative.
std::int64_t x_span(const Geometry& geometry);
std::int64_t y_span(const Geometry& geometry);

bool is_adaptive(const Geometry& geometry);

/// An axis along which each output is just its input.
bool is_identity(const Axis& axis);

}  // namespace shapejit::ops::pool
