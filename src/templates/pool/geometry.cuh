#pragma once

// Windows, positions and argmax forms. `I` is i32 where the plan proves that every offset and
// product fits, and else i64. With a constant Geometry most of this folds away.

#include "common/vector.cuh"
#include "pool/params.cuh"

namespace shapejit::device::pool {

SHAPEJIT_DEVICE void resolve(i64& value, i64 launched) {
  if (value == at_launch) value = launched;
}

SHAPEJIT_DEVICE void resolve(PlaneAxis& planes, const PlaneAxis& launched) {
  resolve(planes.count, launched.count);
  resolve(planes.x_stride, launched.x_stride);
  resolve(planes.y_stride, launched.y_stride);
}

SHAPEJIT_DEVICE void resolve(Axis& axis, const Axis& launched) {
  resolve(axis.input, launched.input);
  resolve(axis.output, launched.output);
  resolve(axis.x_stride, launched.x_stride);
  resolve(axis.y_stride, launched.y_stride);
  resolve(axis.kernel, launched.kernel);
  resolve(axis.before, launched.before);
  resolve(axis.after, launched.after);
}

/// The kernel's constant geometry, with the launch's values for dynamic spatial extents. Without
/// those it is read in place, which compiles a fifth faster than a copy. Its batch may be
/// `at_launch` either way: `outer_count` and `Place::take_planes` resolve that.
template <class Config>
SHAPEJIT_DEVICE decltype(auto) geometry_of(const Params& params) {
  if constexpr (Config::dynamic) {
    Geometry geometry = Config::geometry;
    resolve(geometry.group, params.geometry.group);
    resolve(geometry.outer, params.geometry.outer);
    resolve(geometry.inner, params.geometry.inner);
    resolve(geometry.axes[0], params.geometry.axes[0]);
    resolve(geometry.axes[1], params.geometry.axes[1]);
    resolve(geometry.axes[2], params.geometry.axes[2]);
    return geometry;
  } else {
    return (Config::geometry);
  }
}

SHAPEJIT_DEVICE i64 outer_count(const Geometry& geometry, const Params& params) {
  return geometry.outer.count == at_launch ? params.geometry.outer.count : geometry.outer.count;
}

/// Divides values that are not negative; unsigned division is the cheaper kind.
template <class I>
SHAPEJIT_DEVICE I quotient(I value, i64 divisor) {
  return static_cast<Unsigned<sizeof(I)>>(value) / static_cast<Unsigned<sizeof(I)>>(divisor);
}

template <class I>
SHAPEJIT_DEVICE I quotient_up(I value, i64 divisor) {
  return quotient<I>(value + static_cast<I>(divisor) - 1, divisor);
}

/// Removes the lowest digit, of base `extent`, from `number`.
template <class I>
SHAPEJIT_DEVICE I take(I& number, i64 extent) {
  using U = Unsigned<sizeof(I)>;
  const U whole = number;
  number = quotient(number, extent);
  return whole - static_cast<U>(number) * static_cast<U>(extent);
}

template <class I>
SHAPEJIT_DEVICE bool within(I index, I size) {
  return static_cast<Unsigned<sizeof(I)>>(index) < static_cast<Unsigned<sizeof(I)>>(size);
}

template <class I>
SHAPEJIT_DEVICE I thread_number(int threads) {
  return static_cast<I>(blockIdx.x) * threads + static_cast<I>(threadIdx.x);
}

/// One element of x or of y.
template <class I>
struct Place {
  I group;
  I outer;
  I inner;
  I at[3];

  /// Sets the group and the outer index from what is left of the number of a thread or block that
  /// takes `step` outer indices. False past the last.
  SHAPEJIT_DEVICE bool take_planes(I number, const Geometry& geometry, const Params& params,
                                   int step = 1) {
    const I outers = quotient_up<I>(outer_count(geometry, params), step);
    if (geometry.group.count == 1) {
      group = 0;
      outer = number * step;
      return number < outers;
    }
    outer = take(number, outers) * step;
    group = number;
    return number < static_cast<I>(params.geometry.group.count);
  }

  /// Sets all but the inner index from an output's number. False past the last.
  SHAPEJIT_DEVICE bool take_output(I number, const Geometry& geometry, const Params& params) {
    at[2] = take(number, geometry.axes[2].output);
    at[1] = take(number, geometry.axes[1].output);
    at[0] = take(number, geometry.axes[0].output);
    return take_planes(number, geometry, params);
  }

  SHAPEJIT_DEVICE I x_offset(const Geometry& g) const {
    return group * I(g.group.x_stride) + outer * I(g.outer.x_stride) + inner * I(g.inner.x_stride) +
           at[0] * I(g.axes[0].x_stride) + at[1] * I(g.axes[1].x_stride) +
           at[2] * I(g.axes[2].x_stride);
  }

  SHAPEJIT_DEVICE I y_offset(const Geometry& g) const {
    return group * I(g.group.y_stride) + outer * I(g.outer.y_stride) + inner * I(g.inner.y_stride) +
           at[0] * I(g.axes[0].y_stride) + at[1] * I(g.axes[1].y_stride) +
           at[2] * I(g.axes[2].y_stride);
  }
};

/// Which neighbours the lanes of a thread's vectors are.
enum class Along { inner, outer, width };

/// A problem's expressions, for one thread. Only the kernels of such a problem reach its header.
template <class Config, int Lanes = 1, Along Way = Along::inner>
class Fusion;

template <class Config>
concept Fused = requires { typename Config::Expressions; };

/// A stage calls this first, since a plain pool overlaps the kernel before it. A fused one does
/// not: it reads between its stores, which took up to 22% longer without `load_constant`.
template <class Config>
SHAPEJIT_DEVICE void wait_for_inputs() {
  if constexpr (!Fused<Config>) wait_for_previous_kernel();
}

template <class Config, int N, class T>
SHAPEJIT_DEVICE Vector<T, N> load_input(const T* from) {
  return Fused<Config> ? load_constant<N>(from) : load_fresh<N>(from);
}

/// A kernel that sums operands' gradients takes its items plane by plane; see plane_sums.cuh.
template <class Config>
concept SumsPlanes = requires { Config::sums_planes; };

template <class Config, int Lanes, Along Way>
struct PlaneSums;

/// One output's window along one axis.
template <class I>
struct Window {
  I start;    ///< Where tap 0 lies, perhaps in the padding.
  I size;     ///< All taps.
  I first;    ///< The first real tap.
  I real;     ///< The number of real taps.
  I counted;  ///< The taps that an average counts; at least 1.
};

template <class I>
SHAPEJIT_DEVICE Window<I> window_of(const Axis& axis, Count count, I output) {
  const I input = axis.input;
  if (axis.adaptive) {
    const I start = quotient<I>(output * input, axis.output);
    const I size = quotient_up<I>((output + 1) * input, axis.output) - start;
    return {start, size, 0, size, size};
  }
  const I start = output * axis.stride - I(axis.before);
  const auto taps_below = [&](I limit) {
    return lesser<I>(axis.kernel, quotient_up(greater<I>(limit - start, 0), axis.dilation));
  };
  const I first = axis.before == 0 ? 0 : taps_below(0);
  const I real = taps_below(input) - first;
  const I counted = count == Count::padded_taps ? taps_below(input + I(axis.after)) : real;
  return {start, I(axis.kernel), first, real, greater<I>(counted, 1)};
}

template <class I>
struct Windows {
  Window<I> axes[3];

  SHAPEJIT_DEVICE Windows(const Geometry& geometry, const Options& options, const Place<I>& output)
      : axes{window_of(geometry.axes[0], options.count, output.at[0]),
             window_of(geometry.axes[1], options.count, output.at[1]),
             window_of(geometry.axes[2], options.count, output.at[2])} {}

  SHAPEJIT_DEVICE const Window<I>& operator[](int axis) const { return axes[axis]; }

  SHAPEJIT_DEVICE I tap(I depth, I height, I width) const {
    return (depth * axes[1].size + height) * axes[2].size + width;
  }
};

/// The taps that an average counts along each axis.
template <class I>
struct Counts {
  I axes[3];
};

template <class I>
SHAPEJIT_DEVICE Counts<I> counts_of(const Windows<I>& window) {
  return {window[0].counted, window[1].counted, window[2].counted};
}

/// Its options are constants. Leaving out the code of other options compiles faster than folding
/// it away.
template <class Config>
concept Specialized = requires { Config::options; };

template <class Config, GradientRule Rule>
concept MayHave = !Specialized<Config> || Config::options.rule == Rule;

template <class Config>
concept MayMarkPositions = !Specialized<Config> || is_position(Config::options.format);

/// The first element of a plane in the row-major logical tensor, if the mark counts from there.
template <class I>
SHAPEJIT_DEVICE i64 mark_base(const Geometry& g, const Options& options, const Place<I>& place) {
  if (options.format != MarkFormat::tensor) return 0;
  return ((place.group * g.outer.count + place.outer) * g.inner.count + place.inner) *
         g.axes[0].input * g.axes[1].input * g.axes[2].input;
}

/// The mark for a window's tap. -1 means no tap on both sides.
template <class I>
SHAPEJIT_DEVICE i64 encode_mark(const Geometry& g, const Options& options, const Place<I>& output,
                                I tap) {
  if (!is_position(options.format) || tap < 0) return tap;
  const Windows<I> window(g, options, output);
  const I width = window[2].start + take(tap, window[2].size) * g.axes[2].dilation;
  const I height = window[1].start + take(tap, window[1].size) * g.axes[1].dilation;
  const I depth = window[0].start + tap * g.axes[0].dilation;
  return mark_base(g, options, output) + (depth * g.axes[1].input + height) * g.axes[2].input +
         width;
}

/// The inverse of `encode_mark`. A window mark of all ones stays a number that no tap has.
template <class I>
SHAPEJIT_DEVICE i64 decode_mark(const Geometry& g, const Options& options, const Place<I>& output,
                                i64 mark) {
  if (!is_position(options.format) || mark < 0) return mark;
  const Windows<I> window(g, options, output);
  I position = mark - mark_base(g, options, output);
  const I width = take(position, g.axes[2].input) - window[2].start;
  const I height = take(position, g.axes[1].input) - window[1].start;
  return window.tap(quotient<I>(position - window[0].start, g.axes[0].dilation),
                    quotient(height, g.axes[1].dilation), quotient(width, g.axes[2].dilation));
}

template <class I>
SHAPEJIT_DEVICE void store_mark(void* marks, const Options& options, I offset, i64 mark) {
  if (options.mark_bytes == 1) static_cast<u8*>(marks)[offset] = mark;
  if (options.mark_bytes == 2) static_cast<u16*>(marks)[offset] = mark;
  if (options.mark_bytes == 4) static_cast<u32*>(marks)[offset] = mark;
  if (options.mark_bytes == 8) static_cast<u64*>(marks)[offset] = mark;
}

template <class I>
SHAPEJIT_DEVICE i64 load_mark(const void* marks, const Options& options, I offset) {
  if (options.mark_bytes == 1) return static_cast<const u8*>(marks)[offset];
  if (options.mark_bytes == 2) return static_cast<const u16*>(marks)[offset];
  if (options.mark_bytes == 4) return static_cast<const u32*>(marks)[offset];
  return static_cast<const i64*>(marks)[offset];
}

/// `value` over an average's divisor. The reciprocal is taken by axis, so that a tile's outputs
/// share it. With `Refine`, a Newton step makes the f32 average of a constant that constant.
template <class T, bool Refine, class I>
SHAPEJIT_DEVICE Compute<T> divide_by_count(Compute<T> value, const Options& options,
                                           const Counts<I>& counts) {
  using C = Compute<T>;
  const bool fixed = options.count == Count::fixed;
  const C depth = fixed ? C(options.divisor) : C(counts.axes[0]);
  const C height = fixed ? 1 : C(counts.axes[1]);
  const C width = fixed ? 1 : C(counts.axes[2]);
  if constexpr (is_same<T, f64>) {
    return value / (depth * height * width);
  } else {
    const f32 inverse =
        fixed ? 1 / depth : reciprocal(depth) * reciprocal(width) * reciprocal(height);
    const f32 rough = value * inverse;
    if (!Refine || is_half<T> || (fixed && (options.divisor & (options.divisor - 1)) == 0))
      return rough;
    const f32 refined = fmaf(fmaf(-rough, depth * width * height, value), inverse, rough);
    return is_nan(refined) ? rough : refined;
  }
}

}  // namespace shapejit::device::pool
