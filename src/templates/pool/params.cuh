#pragma once

// What the host tells the dense pooling kernels, as constants or at launch. Plain C++.

#include "reduce/kinds.cuh"

namespace shapejit::device::pool {

/// In a constant Geometry: the value comes with the launch.
inline constexpr i64 at_launch = -1;

/// A run of independent planes.
struct PlaneAxis {
  i64 count;
  i64 x_stride;
  i64 y_stride;
};

struct Axis {
  i64 input;
  i64 output;
  i64 x_stride;
  i64 y_stride;
  i64 kernel;  ///< On an adaptive axis, the largest window.
  i64 before;
  i64 after;
  i32 stride;
  i32 dilation;
  // The outputs whose windows hold an input lie `dilation / gcd` apart. `inverse`, that of
  // `stride / gcd` modulo this period, finds the first.
  i32 gcd;
  i32 inverse;
  bool adaptive;
};

/// Every problem is arranged as [group][outer][depth][height][width][inner], close to its order
/// in memory. Batch and channels go to the three plane axes, in their logical order.
struct Geometry {
  PlaneAxis group;
  PlaneAxis outer;
  PlaneAxis inner;
  Axis axes[3];
};

/// How a backward kernel hands an output's gradient to its taps; see gradient.cuh.
enum class GradientRule {
  average,
  by_tap,
  by_value,
  shared_by_value,
  norm_one,
  norm_two,
  norm_any,
  norm_by_state,  ///< From the reducer's state, where `p` would multiply the rounding of y.
};

/// Whether every tap of a window gets the same share.
constexpr bool is_linear(GradientRule rule) {
  return rule == GradientRule::average || rule == GradientRule::norm_one ||
         rule == GradientRule::norm_two;
}

constexpr bool divides_by_y(GradientRule rule) {
  return rule == GradientRule::norm_two || rule == GradientRule::norm_any;
}

/// For any `p` but 1 and infinity.
constexpr bool is_smooth_norm(GradientRule rule) {
  return divides_by_y(rule) || rule == GradientRule::norm_by_state;
}

constexpr bool reads_mark(GradientRule rule) {
  return rule == GradientRule::by_tap || rule == GradientRule::shared_by_value ||
         rule == GradientRule::norm_by_state;
}

constexpr bool reads_y(GradientRule rule) {
  return divides_by_y(rule) || rule == GradientRule::by_value ||
         rule == GradientRule::shared_by_value;
}

constexpr bool reads_x(GradientRule rule, bool absolute) {
  return absolute || (rule != GradientRule::average && rule != GradientRule::by_tap);
}

/// What a mark, the integer beside each output, holds: a form of argmax, the number of tied taps,
/// or the state of a norm.
enum class MarkFormat { none, window, plane, tensor, tie_count, norm_state };

constexpr bool is_position(MarkFormat format) {
  return format == MarkFormat::plane || format == MarkFormat::tensor;
}

/// What an average divides by.
enum class Count { fixed, real_taps, padded_taps };

struct Options {
  ReducerKind reducer;
  GradientRule rule;
  MarkFormat format;
  i32 mark_bytes;
  Count count;
  bool writes_y;  ///< False when a backward plan runs forward only for the marks.
  bool absolute;  ///< Taps count by their magnitudes, for a p of 1 or infinity.
  bool ignore_nan;
  bool truncate;
  bool accumulate;
  bool has_before;  ///< Taps are an expression of x.
  i64 divisor;
  f64 p;
  NegativePower negative;
};

/// Whether a backward kernel reads x, for its rule or for the slope of `before`.
constexpr bool needs_x(const Options& options) {
  return options.has_before || reads_x(options.rule, options.absolute);
}

inline constexpr int most_operands = 8;

/// What an operand of the expressions has one value for.
enum class Per { scalar, channel, plane, input, output };

/// The gradient of such an operand is a sum.
constexpr bool is_broadcast(Per per) { return per < Per::input; }

/// What is compiled in of a problem with expressions.
struct FusionOptions {
  i32 operands;
  i64 kinds;  ///< Four bits for each operand.
  bool has_before;
  bool after_reads_input;  ///< It names x, `before` or an operand per input.
  bool needs_pooled;       ///< The slopes of `after` may depend on y.
  bool selects;            ///< The pool is a maximum, whose taps are rounded to the tensor's type.
  bool averages;           ///< Its result is not, since it may lie outside that type's range.

  [[nodiscard]] constexpr Per per(int operand) const { return Per(kinds >> 4 * operand & 15); }
};

struct FusionParams {
  void* operands[most_operands];
  /// Null for one that is not wanted. That of a broadcast operand is left in pieces, as
  /// [batch][slot][channel].
  void* gradients[most_operands];
  void* pooled;  ///< The pool's results before `after`, laid out as y; or null.
  i64 channels;
  i64 before_slots;
  i64 after_slots;
  i64 slots_per_box;
};

/// How a warp shares planes whose items it sums: `team` threads for each of `chunk` vectors.
struct PlaneTeams {
  i32 chunk;
  i32 team;

  constexpr PlaneTeams(i64 vectors, i64 items)
      : chunk((vectors & 7) == 0 ? 8 : static_cast<i32>(vectors & -vectors)), team(32 / chunk) {
    while (team > 1 && team / 2 >= items) team /= 2;
  }
};

/// How a thread's tile lies along one axis. The source is x going forward and y going backward;
/// the destination is the other. Under a stride of 1 a tile takes every `pitch`-th position of
/// both, which turns a dilated window into a dense one. Adaptive windows repeat, `per` of them in
/// each `stride` of inputs, and a tile holds whole repeats.
struct AxisTiling {
  i32 kernel;  ///< The largest window.
  i32 stride;
  i32 per;
  i32 dilation;  ///< What is left of it, in steps of `pitch`.
  i32 pitch;
  i32 count;       ///< Destinations in a tile.
  i32 span;        ///< Sources that they depend on.
  i32 advance;     ///< Sources from one tile to the next.
  i32 origin;      ///< Backward: the first source of the first tile.
  i32 shift;       ///< Backward: source f's tap k is destination start(f) + k * dilation - shift.
  i32 safe_begin;  ///< Sources from here to `safe_end` exist in every tile.
  i32 safe_end;
  i32 full;  ///< So do the destinations below this.

  /// Whether a maximum's gradient is cheaper to scatter along this axis alone than to collect.
  [[nodiscard]] constexpr bool is_long() const { return kernel > 7 && dilation == 1 && per == 1; }
};

/// The tiling of an axis that a separated pass leaves alone.
inline constexpr AxisTiling untiled_axis{1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 1, 1};

/// Where tiles find the tensors of one side. If it alone has its channels outermost, they are so in
/// shared memory too, and its Region is [inner][depth][height][width][1].
enum class Placement { global, shared, transposed };

/// A block's part of one side in shared memory, as [outer][depth][height][width][inner]. Each
/// pitch equals the global stride modulo 16 bytes, so that both sides of a copy align alike, and
/// runs lie at least that far apart.
struct Region {
  i32 size[5];
  i32 pitch[5];
  i32 run_axis;  ///< From this axis on, the region is contiguous in global memory.
  i32 runs;
  i32 run_size;
};

struct Staging {
  Region source;
  Region destination;
  i32 tiles[3];  ///< Per block.
  // Byte offsets in shared memory.
  i32 x;
  i32 y;
  i32 mark;
  i32 dy;
  i32 dx;
  i32 carries[2];  ///< The results between separated axes.
};

/// The most bytes that a reducer's state takes in the workspace.
inline constexpr int most_state_bytes = 16;

struct Params {
  void* x;
  void* y;
  void* mark;
  void* dy;
  void* dx;
  void* partials;  ///< The states of split windows, or those between two axes.
  i64 splits;
  i64 run;     ///< The inputs that a thread of the general kernel takes, for a norm.
  i64 x_span;  ///< Elements from x to its end.
  Geometry geometry;
  Options options;
  Staging staging;
  FusionParams fusion;
};

}  // namespace shapejit::device::pool
