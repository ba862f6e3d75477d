#include "pool/windows.hpp"

#include "support/arithmetic.hpp"

#include <algorithm>
#include <array>

namespace shapejit::test {
namespace {

using std::int64_t;

/// One window along one axis: `size` taps, `step` apart.
struct Span {
  int64_t start = 0;
  int64_t size = 1;
  int64_t step = 1;

  /// How many of the taps lie below `position`.
  [[nodiscard]] int64_t taps_below(int64_t position) const {
    return std::clamp<int64_t>(ceil_div(position - start, step), 0, size);
  }
};

struct Axis {
  int64_t length = 1;
  int64_t outputs = 1;
  bool adaptive = true;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;

  [[nodiscard]] Span span(int64_t output) const {
    if (!adaptive) return {output * stride - before, kernel, dilation};
    const int64_t start = output * length / outputs;
    return {start, ceil_div((output + 1) * length, outputs) - start, 1};
  }
};

Axis axis_of(const Pooling& pooling, std::size_t index) {
  const auto field = [&](const Dims& values) { return values[values.size() == 1 ? 0 : index]; };
  Axis axis{.length = pooling.shape[2 + index], .adaptive = !pooling.output_size.empty()};
  if (axis.adaptive) {
    axis.outputs = field(pooling.output_size);
    return axis;
  }
  axis.kernel = field(pooling.kernel);
  axis.stride = pooling.stride.empty() ? axis.kernel : field(pooling.stride);
  axis.dilation = field(pooling.dilation);
  const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
  if (pooling.padding.mode() == Padding::Mode::given) {
    axis.before = field(pooling.padding.before());
    axis.after = field(pooling.padding.after());
  } else {
    const int64_t total = std::max<int64_t>(
        0, (ceil_div(axis.length, axis.stride) - 1) * axis.stride + reach - axis.length);
    axis.before = (total + (pooling.padding.mode() == Padding::Mode::same_lower ? 1 : 0)) / 2;
    axis.after = total - axis.before;
  }
  const int64_t room = axis.length + axis.before + axis.after - reach;
  axis.outputs = floor_div(room + (pooling.ceil_mode ? axis.stride - 1 : 0), axis.stride) + 1;
  if (pooling.ceil_mode && (axis.outputs - 1) * axis.stride >= axis.length + axis.before) {
    --axis.outputs;
  }
  return axis;
}

/// Makes a window of the axes so far into one of those and `axis`.
void extend(const Window& from, const Axis& axis, int64_t output, Window& to) {
  const Span span = axis.span(output);
  to.output = from.output * axis.outputs + output;
  to.padded_taps = from.padded_taps * span.taps_below(axis.length + axis.after);
  to.all_taps = from.all_taps * span.size;
  to.taps.clear();
  const int64_t first = span.taps_below(0);
  const int64_t end = span.taps_below(axis.length);
  for (const Tap& outer : from.taps) {
    for (int64_t tap = first; tap < end; ++tap) {
      to.taps.push_back({outer.input * axis.length + span.start + tap * span.step,
                         outer.number * span.size + tap});
    }
  }
}

}  // namespace

Dims expected_output_shape(const Pooling& pooling) {
  Dims shape = pooling.shape;
  for (std::size_t i = 2; i < shape.size(); ++i) shape[i] = axis_of(pooling, i - 2).outputs;
  return shape;
}

void for_each_window(const Pooling& pooling, const std::function<void(const Window&)>& visit) {
  std::array<Axis, 3> axes{};
  for (std::size_t i = 2; i < pooling.shape.size(); ++i) axes[i - 2] = axis_of(pooling, i - 2);
  std::array<Window, 3> windows;
  for (int64_t plane = 0; plane < pooling.shape[0] * pooling.shape[1]; ++plane) {
    const Window point{.output = plane, .taps = {{plane, 0}}, .padded_taps = 1, .all_taps = 1};
    for (int64_t first = 0; first < axes[0].outputs; ++first) {
      extend(point, axes[0], first, windows[0]);
      for (int64_t second = 0; second < axes[1].outputs; ++second) {
        extend(windows[0], axes[1], second, windows[1]);
        for (int64_t third = 0; third < axes[2].outputs; ++third) {
          extend(windows[1], axes[2], third, windows[2]);
          visit(windows[2]);
        }
      }
    }
  }
}

}  // namespace shapejit::test
