#include "pool/random_trial.hpp"

#include "pool/windows.hpp"
#include "support/dtype.hpp"
#include "support/random.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace shapejit::test {
namespace {

using std::int64_t;

constexpr int64_t most_elements = 40'000;
constexpr int64_t most_taps = 200'000;

template <class Draw>
Dims per_axis(Random& random, std::size_t rank, double chance_of_one_value, const Draw& draw) {
  Dims values = draw();
  if (random.chance(chance_of_one_value)) return values;
  while (values.size() < rank) values.push_back(draw());
  return values;
}

/// The kernel, stride and padding of a usual layer.
void draw_layer(Random& random, Pooling& pooling, std::size_t rank) {
  const bool large = rank < 3 && random.chance(0.25);
  pooling.kernel = per_axis(random, rank, 0.8, [&] {
    return large ? random.integer(5, 13) : random.pick({1, 2, 2, 3, 3, 3, 3, 4, 5});
  });
  if (random.chance(0.75)) {
    pooling.stride = per_axis(random, rank, 0.8, [&] { return random.pick({1, 1, 1, 2, 2, 3}); });
  }
  if (random.chance(0.65)) {
    Dims half = pooling.kernel;
    for (std::size_t axis = 0; axis < half.size(); ++axis) half[axis] /= 2;
    pooling.padding = half;
  }
  if (random.chance(0.12)) pooling.dilation = 2;
  pooling.ceil_mode = random.chance(0.25);
}

/// Any window: some inputs go uncovered, and some windows hold only padding.
void draw_window(Random& random, Pooling& pooling, std::size_t rank) {
  const auto draw = [&](int64_t least, int64_t most) {
    return per_axis(random, rank, 0.2, [&] { return random.integer(least, most); });
  };
  pooling.kernel = draw(1, rank == 1 ? 31 : 6);
  pooling.stride = draw(1, 5);
  if (random.chance(0.5)) pooling.dilation = draw(1, 4);
  const Padding given = Padding::asymmetric(draw(0, 4), draw(0, 4));
  pooling.padding = random.pick({given, given, Padding::same_upper(), Padding::same_lower()});
  pooling.ceil_mode = pooling.padding == given && random.chance(0.5);
}

void draw_geometry(Random& random, Pooling& pooling) {
  const std::size_t rank = random.pick({1, 2, 2, 2, 2, 3});
  pooling.shape = {random.integer(1, 5), random.chance(0.6) ? random.pick({4, 8, 8, 16, 24, 32, 64})
                                                            : random.pick({1, 1, 2, 3, 5, 6, 33})};
  int64_t longest = rank == 1 ? 400 : rank == 2 ? 36 : 11;
  const double family = random.real();
  if (family < 0.5) {
    draw_layer(random, pooling, rank);
  } else if (family < 0.72) {
    draw_window(random, pooling, rank);
  } else if (family < 0.87) {
    pooling.output_size = 1;
  } else {
    pooling.output_size = per_axis(random, rank, 0.5, [&] { return random.integer(1, 7); });
  }
  if (random.chance(pooling.output_size.empty() ? 0.1 : 0.3)) {  // A few large planes.
    pooling.shape = {random.integer(1, 2), random.pick({1, 1, 2, 4, 8})};
    longest = rank == 1 ? most_elements : rank == 2 ? 220 : 36;
  }
  const int64_t multiple = random.pick({1, 1, 2, 8});
  while (pooling.shape.size() < 2 + rank) {
    pooling.shape.push_back((random.integer(1, longest) + multiple - 1) / multiple * multiple);
  }
}

/// One or two axes have windows, of which one is long and overlaps many others.
void draw_long_window(Random& random, Pooling& pooling) {
  const int64_t rank = random.pick({1, 1, 2, 2, 2, 3});
  const int64_t long_axis = random.integer(0, rank - 1);
  const int64_t other_axis = random.integer(0, rank - 1);
  pooling.shape = {random.integer(1, 2), random.pick({1, 1, 2, 3, 8})};
  Dims before;
  Dims after;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const bool pools = axis == long_axis || axis == other_axis;
    const int64_t stride = pools ? random.pick({1, 1, 1, 2, 3}) : 1;
    const int64_t overlap =
        axis == long_axis ? random.integer(24, rank == 1 ? 300 : 50) : random.integer(2, 26);
    const int64_t kernel = pools ? stride * overlap + random.integer(0, stride - 1) : 1;
    const bool same = random.chance(0.4);
    pooling.kernel.push_back(kernel);
    pooling.stride.push_back(stride);
    before.push_back(same ? kernel / 2 : random.pick<int64_t>({0, 0, kernel - 1}));
    after.push_back(same ? (kernel - 1) / 2 : random.integer(0, kernel / 2));
    pooling.shape.push_back(axis == long_axis ? random.integer(kernel, rank == 1 ? 5000 : 300)
                                              : random.integer(1, kernel + 12));
  }
  pooling.padding = Padding::asymmetric(before, after);
  pooling.ceil_mode = random.chance(0.25);
}

bool has_outputs(const Pooling& pooling) {
  const Dims outputs = expected_output_shape(pooling);
  return std::all_of(outputs.begin() + 2, outputs.end(), [](int64_t count) { return count > 0; });
}

bool is_affordable(const Pooling& pooling, int64_t allowance) {
  int64_t taps = element_count(expected_output_shape(pooling));
  for (std::size_t axis = 0; axis + 2 < pooling.shape.size() && !pooling.kernel.empty(); ++axis) {
    taps *= pooling.kernel[pooling.kernel.size() == 1 ? 0 : axis];
  }
  return element_count(pooling.shape) <= most_elements && taps <= allowance * most_taps;
}

void draw_options(Random& random, Pooling& pooling, Pass pass) {
  using enum DType;
  pooling.op =
      random.pick({PoolOp::max, PoolOp::max, PoolOp::max, PoolOp::avg, PoolOp::avg, PoolOp::lp});
  pooling.dtype = random.pick({f32, f32, f32, f16, f16, f16, bf16, f64});
  if (pass == Pass::forward && pooling.op != PoolOp::lp && random.chance(0.25)) {
    pooling.dtype = random.pick({i8, u8, i16, u16, i32, u32, i64, u64});
  }
  pooling.accumulate = pass == Pass::backward && random.chance(0.2);
  if (pass == Pass::backward && pooling.op != PoolOp::avg) {
    pooling.ties = random.pick({Ties::first, Ties::first, Ties::first, Ties::all, Ties::split});
  }
  if (pooling.op == PoolOp::max) {
    if (random.chance(0.3)) pooling.nan = Nan::ignore;
    pooling.argmax = random.pick({Argmax::none, Argmax::none, Argmax::window, Argmax::window,
                                  Argmax::window, Argmax::plane, Argmax::tensor});
  } else if (pooling.op == PoolOp::avg) {
    pooling.count_include_pad = random.chance(0.5);
    if (random.chance(0.12)) pooling.divisor = random.integer(1, 12);
    if (random.chance(0.12) && !pooling.kernel.empty()) pooling.divisor = Divisor::full_kernel();
    if (!is_float(pooling.dtype) && random.chance(0.5)) pooling.rounding = Rounding::truncate;
  } else {
    pooling.p = random.pick<double>({1, 2, 2, 0.5, 1.5, 3, 7.25, 50, INFINITY, INFINITY});
  }
}

/// A view of a larger tensor: perhaps sliced, stepped, permuted, reversed or broadcast.
Dims draw_strides(Random& random, const Dims& shape, Layout layout, bool may_broadcast) {
  std::vector<std::size_t> inner_first(shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (layout == Layout::channels_last) {
    std::rotate(inner_first.begin(), inner_first.end() - 2, inner_first.end() - 1);
  }
  const bool only_sliced = random.chance(0.5);
  if (!only_sliced && random.chance(0.5)) random.shuffle(inner_first);
  Dims strides = shape;
  int64_t step = only_sliced ? 1 : random.pick({1, 1, 2});
  for (const std::size_t axis : inner_first) {
    strides[axis] = !only_sliced && random.chance(0.25) ? -step : step;
    if (!only_sliced && may_broadcast && random.chance(0.15)) strides[axis] = 0;
    step = step * shape[axis] + random.pick({0, 0, 0, 8, 16, 1});
  }
  return strides;
}

void draw_memory(Random& random, Trial& trial) {
  Pooling& pooling = trial.pooling;
  pooling.layout = random.pick({Layout::channels_first, Layout::channels_last});
  if (random.chance(0.18)) {
    pooling.input_strides =
        draw_strides(random, pooling.shape, pooling.layout, trial.pass == Pass::forward);
  }
  if (random.chance(pooling.input_strides.empty() ? 0.2 : 0.5)) {
    const Layout layout = random.pick({Layout::channels_first, Layout::channels_last});
    pooling.output_strides = draw_strides(random, expected_output_shape(pooling), layout, false);
  }
  if (random.chance(0.12)) {
    pooling.alignment = std::max<int64_t>(bytes_of(pooling.dtype), random.pick({1, 2, 4, 8, 64}));
  }
  if (random.chance(0.08)) {
    trial.unaligned =
        trial.pass == Pass::forward
            ? random.pick({Tensor::x, Tensor::y, Tensor::argmax})
            : random.pick({Tensor::x, Tensor::y, Tensor::argmax, Tensor::dy, Tensor::dx});
  }
  trial.workspace = random.chance(0.8);
}

void draw_dynamic(Random& random, Trial& trial) {
  Pooling& pooling = trial.pooling;
  const bool strided = !pooling.input_strides.empty() || !pooling.output_strides.empty();
  pooling.dynamic = strided || random.chance(0.5) ? Dynamic::batch : Dynamic::batch_and_spatial;
  Pooling launched = pooling;
  do {
    for (std::size_t axis = 0; axis < pooling.shape.size(); ++axis) {
      if (axis == 1 || (axis > 1 && pooling.dynamic == Dynamic::batch)) continue;
      launched.shape[axis] = random.integer(1, pooling.shape[axis]);
    }
  } while (!has_outputs(launched));
  trial.launch_shape = launched.shape;
}

}  // namespace

Trial random_trial(Pass pass, std::uint64_t seed) {
  const bool is_long = seed % 13 == 12;
  Random random(2 * seed + static_cast<std::uint64_t>(pass));
  Trial trial{.pooling = {}, .pass = pass, .seed = seed};
  do {
    trial.pooling = {};
    (is_long ? draw_long_window : draw_geometry)(random, trial.pooling);
  } while (!has_outputs(trial.pooling) || !is_affordable(trial.pooling, is_long ? 10 : 1));
  draw_options(random, trial.pooling, pass);
  draw_memory(random, trial);
  if (random.chance(0.2)) draw_dynamic(random, trial);
  trial.data = random.pick({Data::smooth, Data::smooth, Data::negative, Data::tied, Data::special,
                            trial.pooling.op == PoolOp::max ? Data::absent : Data::smooth});
  return trial;
}

}  // namespace shapejit::test
