#include "segment/fixture.hpp"

#include "support/strategies.hpp"
#include "support/values.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace shapejit::test {
namespace {

constexpr double gap = 77;  // Between strided rows.

bool is_extreme(const SegmentReduce& problem) {
  return problem.reduce == Reduce::max || problem.reduce == Reduce::min;
}
DType result_type(const SegmentReduce& problem) {
  return problem.out_dtype.value_or(problem.dtype);
}
std::int64_t out_width(const SegmentReduce& problem) {
  return problem.width * static_cast<std::int64_t>(problem.reduce.size());
}
bool is_unsorted(Segments form) { return form == Segments::ids || form == Segments::grouped; }
std::int64_t stride_of(const SegmentReduce& problem) {
  return problem.row_stride.value_or(problem.width);
}

/// The last row ends with its last element.
std::vector<double> strided(const SegmentReduce& problem, const std::vector<double>& packed) {
  std::vector<double> values;
  for (std::size_t index = 0; index < packed.size(); ++index) {
    if (index > 0 && index % problem.width == 0) {
      values.insert(values.end(), stride_of(problem) - problem.width, gap);
    }
    values.push_back(packed[index]);
  }
  return values;
}

double extreme_value(Random& random) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (random.chance(0.002)) return std::numeric_limits<double>::quiet_NaN();
  if (random.chance(0.004)) return random.pick({-infinity, infinity});
  return random.chance(0.5) ? random.pick({-2.0, -0.0, 0.0, 2.0}) : random.real(-2.01, 2.01);
}

void expect_sums(const char* name, DType dtype, const std::vector<double>& actual,
                 const std::vector<double>& exact, const std::vector<double>& magnitudes) {
  ASSERT_EQ(actual.size(), exact.size()) << name;
  for (std::size_t index = 0; index < exact.size(); ++index) {
    const double tolerance =
        magnitudes[index] == 0 ? 0 : sum_tolerance(dtype, exact[index], magnitudes[index]);
    if (!is_close(dtype, actual[index], exact[index], tolerance)) {
      FAIL() << name << '[' << index << "] is " << actual[index] << ", not " << exact[index];
    }
  }
}

}  // namespace

Integers skewed_lengths(std::int64_t entries, Random& random) {
  Integers lengths;
  for (std::int64_t left = entries; left > 0;) {
    if (random.chance(0.01)) lengths.insert(lengths.end(), random.integer(1, 300), 0);
    const std::int64_t most = random.chance(0.02) ? entries / 2 : random.pick({1, 4, 4, 12, 70});
    lengths.push_back(std::min(left, random.integer(0, std::max<std::int64_t>(most, 1))));
    left -= lengths.back();
  }
  lengths.insert(lengths.end(), random.pick({0, 0, 2, 70}), 0);
  random.shuffle(lengths);
  return lengths;
}

SegmentData random_data(const SegmentReduce& problem, Integers lengths, std::int64_t rows,
                        Random& random) {
  if (problem.segments == Segments::fixed) {
    const std::int64_t length = random.pick({1, 3, 20, 700});
    lengths.assign(std::reduce(lengths.begin(), lengths.end()) / length + 1, length);
  }
  SegmentData data;
  const auto segments = static_cast<std::int64_t>(lengths.size());
  const bool has_strays = problem.segments == Segments::offsets ||
                          problem.segments == Segments::lengths ||
                          problem.segments == Segments::ends;
  if (problem.segments == Segments::offsets)
    data.segment_of.assign(random.pick({0, 0, 3, 200}), -1);
  for (std::int64_t segment = 0; segment < segments; ++segment) {
    data.segment_of.insert(data.segment_of.end(), lengths[segment], segment);
  }
  if (has_strays) data.segment_of.insert(data.segment_of.end(), random.pick({0, 0, 5}), segments);
  if (is_unsorted(problem.segments)) random.shuffle(data.segment_of);

  const auto entries = static_cast<std::int64_t>(data.segment_of.size());
  data.sizes = {problem.gather ? rows : 0, entries, segments};
  for (std::int64_t entry = 0; problem.gather && entry < entries; ++entry) {
    const std::int64_t row = random.chance(0.3) ? rows / 2 : random.integer(0, rows - 1);
    data.indices.push_back(random.chance(0.2) ? problem.padding_index.value_or(row) : row);
  }
  data.x = random.reals((problem.gather ? rows : entries) * problem.width);
  if (is_extreme(problem)) std::ranges::generate(data.x, [&] { return extreme_value(random); });
  for (double& value : data.x) {
    if (problem.reduce.size() > 1 && random.chance(0.3)) value = random.pick({-1.0, 0.0, 1.0});
  }
  data.x = round_to(problem.dtype, data.x);
  if (problem.weighted)
    data.weights = round_to(result_type(problem), random.reals(entries * problem.heads));
  data.dy = round_to(result_type(problem), random.reals(segments * out_width(problem)));
  return data;
}

Integers segment_list(Segments form, const SegmentData& data) {
  if (form == Segments::sorted_ids || is_unsorted(form)) return data.segment_of;
  Integers list(data.sizes.segments + 1);
  for (const std::int64_t segment : data.segment_of) {
    if (segment < data.sizes.segments) ++list[segment + 1];
  }
  if (form != Segments::lengths) std::partial_sum(list.begin(), list.end(), list.begin());
  if (form == Segments::starts) {
    list.pop_back();
    list.front() = 1;  // It is not read.
  } else if (form != Segments::offsets) {
    list.erase(list.begin());
  }
  return list;
}

DeviceValues index_array(DType dtype, const Integers& values) {
  DeviceValues array(dtype, values.size());
  const std::vector<std::int32_t> narrow(values.begin(), values.end());
  array.write(dtype == DType::i64 ? std::as_bytes(std::span(values))
                                  : std::as_bytes(std::span(narrow)));
  return array;
}

SegmentTensors::SegmentTensors(const Backward<SegmentReduce>& gradients, const SegmentData& data,
                               std::size_t offset)
    : backward(gradients), sizes(data.sizes) {
  const SegmentReduce& problem = gradients.forward;
  const DType result = result_type(problem);
  const auto results = static_cast<std::size_t>(sizes.segments * out_width(problem));
  x = DeviceValues(problem.dtype, strided(problem, data.x), offset);
  list = index_array(problem.segments_dtype.value_or(problem.index_dtype),
                     segment_list(problem.segments, data));
  indices = index_array(problem.index_dtype, data.indices);
  weights = DeviceValues(result, data.weights, offset);
  y = DeviceValues(result, results, offset);
  dy = DeviceValues(result, data.dy.empty() ? std::vector<double>(results) : data.dy, offset);
  dweights = DeviceValues(result, data.weights.size(), offset);
  const bool entry_argmax = problem.argmax == SegmentArgmax::entry;
  argmax = GuardedBuffer(argmax_bytes(problem, sizes),
                         entry_argmax ? offset * size_of(problem.index_dtype) : 0);
  if (problem.gradient != Gradient::dense) {
    const auto rows = static_cast<std::size_t>(
        problem.gradient == Gradient::sparse ? std::min(sizes.rows, sizes.entries) : sizes.entries);
    old_dx.assign(rows * problem.width, gap);
    dx_rows = DeviceValues(problem.index_dtype, rows);
    dx_row_count = DeviceValues(problem.index_dtype, 1);
  } else {
    old_dx = strided(problem, gradients.accumulate ? data.old_dx : std::vector(data.x.size(), gap));
  }
  dx = DeviceValues(problem.dtype, old_dx, offset);
  forward_workspace = GuardedBuffer(workspace_bytes(problem, sizes));
  backward_workspace = GuardedBuffer(workspace_bytes(gradients, sizes));
  if (problem.segments != Segments::grouped) return;
  const SegmentGroup group{problem.segments_dtype.value_or(problem.index_dtype)};
  const GuardedBuffer workspace(workspace_bytes(group, sizes));
  grouped = GuardedBuffer(grouped_bytes(sizes));
  plan_with(group, Strategy::general())
      .launch({sizes, list.data(), grouped.data(), workspace.workspace(), status.data()});
  static_cast<void>(read_status());  // The workspace must outlast the launch.
}

SegmentArguments SegmentTensors::forward_arguments() const {
  const Segments form = backward.forward.segments;
  const auto list_if = [&](bool used) { return used ? list.data() : nullptr; };
  return {.sizes = sizes,
          .x = x.data(),
          .offsets = list_if(form == Segments::offsets || form == Segments::starts),
          .lengths = list_if(form == Segments::lengths),
          .ends = list_if(form == Segments::ends),
          .segment_ids = list_if(form == Segments::sorted_ids || form == Segments::ids),
          .indices = indices.data(),
          .weights = weights.data(),
          .y = y.data(),
          .argmax = argmax.data(),
          .workspace = forward_workspace.workspace(),
          .status = status.data(),
          .grouped = grouped.data()};
}

SegmentBackwardArguments SegmentTensors::backward_arguments() const {
  const SegmentReduce& problem = backward.forward;
  const SegmentArguments forward = forward_arguments();
  const bool statistics = problem.reduce.size() > 1 || problem.reduce >= Reduce::var ||
                          problem.zero_ties || problem.weighted;
  const bool compares = !statistics && (problem.reduce == Reduce::logsumexp ||
                                        (is_extreme(problem) && problem.ties != Ties::first));
  const bool reads_x = problem.weighted || compares || statistics ||
                       (is_extreme(problem) && problem.argmax == SegmentArgmax::none);
  return {.sizes = sizes,
          .x = reads_x ? forward.x : nullptr,
          .offsets = forward.offsets,
          .lengths = forward.lengths,
          .ends = forward.ends,
          .segment_ids = forward.segment_ids,
          .indices = forward.indices,
          .weights = forward.weights,
          .y = compares ? forward.y : nullptr,
          .argmax = reads_x ? nullptr : forward.argmax,
          .dy = dy.data(),
          .dx = dx.data(),
          .dx_rows = dx_rows.data(),
          .dx_row_count = dx_row_count.data(),
          .dweights = problem.weighted ? dweights.data() : nullptr,
          .workspace = backward_workspace.workspace(),
          .status = status.data(),
          .grouped = grouped.data()};
}

void SegmentTensors::reset() const {
  for (const GuardedBuffer* buffer :
       std::initializer_list<const GuardedBuffer*>{&y, &argmax, &dx_rows, &dx_row_count, &dweights,
                                                   &forward_workspace, &backward_workspace}) {
    if (buffer->bytes() > 0) buffer->fill();
  }
  dx.upload(old_dx);
}

std::vector<std::byte> SegmentTensors::result_bytes() const {
  std::vector<std::byte> bytes;
  for (const DeviceValues* buffer : {&y, &dx, &dweights}) {
    const std::vector<std::byte> more = buffer->read();
    bytes.insert(bytes.end(), more.begin(), more.end());
  }
  return bytes;
}

void SegmentTensors::expect_forward(const SegmentTruth& truth) const {
  const SegmentReduce& problem = backward.forward;
  expect_sums("y", result_type(problem), y.download(), truth.y.values, truth.y.magnitudes);
  if (problem.argmax == SegmentArgmax::entry) {
    expect_sums("argmax", DType::f64, decode(problem.index_dtype, argmax.read()), truth.argmax,
                std::vector<double>(truth.argmax.size()));
  }
}

void SegmentTensors::expect_backward(const SegmentTruth& truth) const {
  const SegmentReduce& problem = backward.forward;
  if (problem.weighted) {
    expect_sums("dweights", result_type(problem), dweights.download(), truth.dweights.values,
                truth.dweights.magnitudes);
  }
  if (problem.gradient == Gradient::uncoalesced) {
    expect_sums("dx", problem.dtype, dx.download(), truth.entry_dx.values,
                truth.entry_dx.magnitudes);
    const std::vector<double> rows = dx_rows.download();
    for (std::size_t entry = 0; entry < rows.size(); ++entry) {
      ASSERT_TRUE(rows[entry] >= 0 && rows[entry] < static_cast<double>(sizes.rows)) << entry;
      if (truth.dx_rows.empty()) continue;
      ASSERT_TRUE(truth.entry_rows[entry] < 0
                      ? std::ranges::binary_search(truth.dx_rows, rows[entry])
                      : rows[entry] == truth.entry_rows[entry])
          << entry;
    }
    return;
  }
  // Gaps between rows, and rows past the count, must keep what they held.
  Sums expected(old_dx.size());
  expected.values = old_dx;
  const auto expect_row = [&](std::int64_t row, std::int64_t first) {
    std::copy_n(&truth.dx.values[row * problem.width], problem.width, &expected.values[first]);
    std::copy_n(&truth.dx.magnitudes[row * problem.width], problem.width,
                &expected.magnitudes[first]);
  };
  if (problem.gradient == Gradient::sparse) {
    ASSERT_EQ(dx_row_count.download().front(), static_cast<double>(truth.dx_rows.size()));
    ASSERT_EQ(dx_rows.download(0, truth.dx_rows.size()), truth.dx_rows);
    for (std::int64_t row = 0; row < std::ssize(truth.dx_rows); ++row) {
      expect_row(std::llround(truth.dx_rows[row]), row * problem.width);
    }
  } else {
    for (std::int64_t row = 0; row * problem.width < std::ssize(truth.dx.values); ++row) {
      expect_row(row, row * stride_of(problem));
    }
  }
  expect_sums("dx", problem.dtype, dx.download(), expected.values, expected.magnitudes);
}

void check_against_reference(const Backward<SegmentReduce>& gradients, const SegmentData& data,
                             std::size_t strategies, std::uint64_t seed) {
  const SegmentTruth truth = segment_reference(gradients.forward, data);
  const SegmentTensors tensors(gradients, data);
  const auto forwards = strategy_sample(gradients.forward, strategies, seed);
  const auto backwards = strategy_sample(gradients, strategies, seed);
  for (std::size_t rank = 0; rank < std::max(forwards.size(), backwards.size()); ++rank) {
    const Strategy& forward = forwards[rank % forwards.size()];
    const Strategy& backward = backwards[rank % backwards.size()];
    SCOPED_TRACE(describe(gradients, backward) + " after " + forward.to_string());
    tensors.reset();
    plan_with(gradients.forward, forward).launch(tensors.forward_arguments());
    tensors.expect_forward(truth);
    plan_with(gradients, backward).launch(tensors.backward_arguments());
    tensors.expect_backward(truth);
    EXPECT_TRUE(tensors.read_status().ok()) << tensors.read_status().message();
  }
}

}  // namespace shapejit::test
