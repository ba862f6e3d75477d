#include "segment/fixture.hpp"
#include "support/strategies.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace shapejit::test {
namespace {

constexpr std::int64_t past_i32 = std::int64_t{1} << 32;

SegmentReduce bag(Segments form, DType index_dtype = DType::i32) {
  return {.width = 4, .gather = true, .segments = form, .index_dtype = index_dtype};
}

void expect_fault(const SegmentTensors& tensors, Fault fault, std::int64_t position) {
  const Status status = tensors.read_status();
  EXPECT_EQ(status.fault(), fault) << status.message();
  EXPECT_EQ(status.position(), position) << status.message();
  tensors.status.upload({Status{}});
}

/// NaN throughout, with no argmax. A backward pass leaves a sparse gradient with no rows, and one
/// that it adds to as it was.
SegmentTruth failed(const Backward<SegmentReduce>& gradients, const SegmentData& data) {
  SegmentTruth truth = segment_reference(gradients.forward, data);
  for (Sums* sums : {&truth.y, &truth.dx, &truth.entry_dx, &truth.dweights}) {
    *sums = Sums(sums->values.size());
    std::ranges::fill(sums->values, NAN);
  }
  if (gradients.accumulate) truth.dx.values = data.old_dx;
  std::ranges::fill(truth.argmax, -1);
  truth.dx_rows.clear();
  return truth;
}

/// Launches both passes into poisoned memory, with the first strategies and the general one. Only
/// the first launches have a status.
void expect_passes(const SegmentTensors& tensors, const SegmentTruth& forward,
                   const SegmentTruth& backward, Fault fault, std::int64_t position) {
  const auto launch = [&](const auto& problem, auto arguments, bool general) {
    if (general) arguments.status = nullptr;
    (general ? plan_with(problem, Strategy::general()) : shared_engine().plan(problem))
        .launch(arguments);
    if (!general) expect_fault(tensors, fault, position);
  };
  for (const bool general : {false, true}) {
    tensors.reset();
    launch(tensors.backward.forward, tensors.forward_arguments(), general);
    tensors.expect_forward(forward);
    launch(tensors.backward, tensors.backward_arguments(), general);
    tensors.expect_backward(backward);
  }
}

/// With nothing poisoned in between, the launch meets all that a faulty one left in its workspace.
void expect_recovery(const SegmentTensors& tensors, const SegmentData& data) {
  const SegmentTruth truth = segment_reference(tensors.backward.forward, data);
  shared_engine().plan(tensors.backward.forward).launch(tensors.forward_arguments());
  tensors.expect_forward(truth);
  shared_engine().plan(tensors.backward).launch(tensors.backward_arguments());
  tensors.expect_backward(truth);
  EXPECT_TRUE(tensors.read_status().ok());
}

struct BadList {
  Segments form;
  Integers list;
  Fault fault;
  std::int64_t position;
};

// Each has five entries in two segments.
const BadList bad_lists[] = {
    {Segments::offsets, {0, -7, 5}, Fault::offset, 1},
    {Segments::offsets, {-1, 2, 5}, Fault::offset, 0},
    {Segments::offsets, {0, 4, 3}, Fault::offset, 2},
    {Segments::offsets, {0, 6, 5}, Fault::offset, 1},
    {Segments::offsets, {0, past_i32 + 2, 5}, Fault::offset, 1},
    {Segments::starts, {0, 6}, Fault::offset, 1},
    {Segments::ends, {-1, 5}, Fault::offset, 0},
    {Segments::ends, {2, 6}, Fault::offset, 1},
    {Segments::lengths, {-1, 3}, Fault::length, 0},
    {Segments::lengths, {3, 3}, Fault::length, 1},
    {Segments::lengths, {2, past_i32}, Fault::length, 1},
    {Segments::sorted_ids, {0, 1, 0, 1, 0}, Fault::segment_id, 2},
    {Segments::sorted_ids, {-1, 0, 0, 1, 1}, Fault::segment_id, 0},
    {Segments::sorted_ids, {0, 0, 1, 2, 2}, Fault::segment_id, 3},
    {Segments::ids, {1, 0, 2, -1, 0}, Fault::segment_id, 2},
    {Segments::ids, {1, past_i32, 0, 0, 0}, Fault::segment_id, 1},
};

TEST(Faults, BadSegmentsMakeEveryResultNanAndTheNextLaunchWorks) {
  const SegmentData data{.sizes = {2, 5, 2},
                         .segment_of = {0, 0, 1, 1, 1},
                         .indices = {0, 1, 1, 0, 1},
                         .x = {1, 2, 3, 4, 5, 6, 7, 8},
                         .dy = {1, 2, 3, 4, 5, 6, 7, 8}};
  for (const auto& [form, list, fault, position] : bad_lists) {
    const SegmentReduce problem =
        bag(form, std::ranges::max(list) < past_i32 ? DType::i32 : DType::i64);
    SCOPED_TRACE(Problem(problem).to_json() + testing::PrintToString(list));
    SegmentTensors tensors({problem}, data);
    const DeviceValues good = std::exchange(tensors.list, index_array(problem.index_dtype, list));
    const SegmentTruth truth = failed({problem}, data);
    expect_passes(tensors, truth, truth, fault, position);
    tensors.list = good;
    expect_recovery(tensors, data);
  }
}

const Backward<SegmentReduce> gathers[] = {
    {bag(Segments::offsets)},
    {bag(Segments::ids, DType::i64), true},
    {{.width = 2, .gather = true, .segments = Segments::starts, .gradient = Gradient::uncoalesced}},
    {{.reduce = Reduce::max, .width = 3, .gather = true, .argmax = SegmentArgmax::entry}},
    {{.reduce = Reduce::min, .width = 8, .gather = true, .dtype = DType::f16, .nan = Nan::ignore}},
    {{.reduce = Reduce::logsumexp, .width = 2, .gather = true, .padding_index = 60}},
    {{.reduce = Reduce::mean,
      .width = 70,
      .gather = true,
      .weighted = true,
      .padding_index = 7,
      .gradient = Gradient::sparse}}};

TEST(Faults, ABadIndexMakesItsSegmentNanAndTheLowestIsReported) {
  Random random(3);
  for (const Backward<SegmentReduce>& gradients : gathers) {
    const SegmentReduce& problem = gradients.forward;
    SCOPED_TRACE(Problem(gradients).to_json());
    // The longest is added up in two levels of tiles.
    Integers lengths = skewed_lengths(1500, random);
    lengths.insert(lengths.begin() + 9, {700, problem.width == 4 ? 20000 : 700, 700});
    SegmentData data = random_data(problem, lengths, 50, random);
    if (gradients.accumulate) data.old_dx.assign(data.x.size(), 5);
    SegmentTensors tensors(gradients, data);

    SegmentData faulty = data;
    const std::int64_t past = problem.index_dtype == DType::i64 ? past_i32 + 1 : 50;
    std::int64_t lowest = data.sizes.entries;
    for (const int step : {0, 3, 9, 10, 40, 41}) {
      const auto last = std::ranges::find(data.segment_of.rbegin(), data.segment_of.rend(), step);
      if (last == data.segment_of.rend()) continue;
      const std::int64_t entry = data.segment_of.rend() - last - 1;
      faulty.indices[entry] = step % 2 == 0 ? past : -1;
      lowest = std::min(lowest, entry);
    }
    const DeviceValues good =
        std::exchange(tensors.indices, index_array(problem.index_dtype, faulty.indices));
    expect_passes(tensors, segment_reference(problem, faulty), failed(gradients, data),
                  Fault::index, lowest);
    tensors.indices = good;
    expect_recovery(tensors, data);
  }
}

TEST(Faults, AFaultyTranspositionFailsEveryPassThatItServes) {
  const SegmentReduce problem = bag(Segments::offsets);
  const SegmentData data{
      .sizes = {1, 2, 1}, .segment_of = {0, 0}, .indices = {0, 1}, .x = {1, 2, 3, 4}};
  const SegmentTensors tensors({problem}, data);
  const GuardedBuffer transposed(transposed_bytes(transpose_of(problem), data.sizes));
  SegmentBackwardArguments arguments = tensors.backward_arguments();
  shared_engine()
      .plan(transpose_of(problem))
      .launch({.sizes = data.sizes,
               .offsets = arguments.offsets,
               .indices = arguments.indices,
               .transposed = transposed.data(),
               .workspace = arguments.workspace});
  arguments.transposed = transposed.data();
  shared_engine().plan(Backward{problem}).launch(arguments);
  tensors.expect_backward(failed({problem}, data));
}

TEST(Faults, AnEmptyTableIsNeverRead) {
  SegmentReduce problem = bag(Segments::offsets);
  problem.padding_index = 3;
  const SegmentData data{.sizes = {0, 3, 2}, .segment_of = {0, 0, 1}, .indices = {0, 0, 3}};
  const SegmentTensors tensors({problem}, data);
  SegmentArguments arguments = tensors.forward_arguments();
  arguments.x = nullptr;
  shared_engine().plan(problem).launch(arguments);
  tensors.expect_forward(segment_reference(problem, data));
  expect_fault(tensors, Fault::index, 0);
}

TEST(Faults, AnIndexThatSharesOnlyItsLowWordWithThePaddingIsBad) {
  SegmentReduce problem = bag(Segments::offsets, DType::i64);
  problem.padding_index = 1;
  const SegmentData data{.sizes = {2, 3, 2},
                         .segment_of = {0, 0, 1},
                         .indices = {0, 1, past_i32 + 1},
                         .x = {1, 2, 3, 4, 5, 6, 7, 8},
                         .dy = {1, 2, 3, 4, 5, 6, 7, 8}};
  expect_passes(SegmentTensors({problem}, data), segment_reference(problem, data),
                failed({problem}, data), Fault::index, 2);
}

TEST(Faults, AStatusKeepsItsFaultUntilItIsReset) {
  const SegmentReduce problem = bag(Segments::offsets);
  const SegmentTensors tensors(
      {problem}, {.sizes = {1, 2, 1}, .segment_of = {0, 0}, .indices = {0, -1}, .x = {1, 2, 3, 4}});
  const auto plan = shared_engine().plan(problem);
  SegmentArguments unwatched = tensors.forward_arguments();
  unwatched.status = nullptr;
  plan.launch(unwatched);
  EXPECT_EQ(tensors.read_status().message(), "no fault");

  plan.launch(tensors.forward_arguments());
  tensors.indices.upload({0, 0});
  plan.launch(tensors.forward_arguments());
  EXPECT_EQ(tensors.read_status().message(), "the index at position 1 names no row");
}

/// Where the first offset is that is out of range or below the one before it.
std::int64_t first_bad_offset(const Integers& offsets, std::int64_t entries) {
  std::int64_t position = 0;
  for (std::int64_t before = 0; offsets[position] >= before && offsets[position] <= entries;) {
    before = offsets[position++];
  }
  return position;
}

// The offsets are more than one block checks, and half the rounds meet an earlier launch's tiles.
TEST(Faults, ScrambledOffsetsMakeEveryResultNan) {
  const SegmentReduce problems[] = {
      {.reduce = Reduce::max, .width = 3, .argmax = SegmentArgmax::compact},
      {.reduce = Reduce::max, .width = 3, .gather = true, .argmax = SegmentArgmax::compact},
      {.reduce = Reduce::sqrt_n, .width = 20, .weighted = true},
      {.reduce = Reduce::max,
       .width = 4,
       .gather = true,
       .gradient = Gradient::sparse,
       .ties = Ties::all}};
  for (int round = 0; round < scaled(8); ++round) {
    Random random(round);
    const SegmentReduce& problem = problems[round % std::size(problems)];
    Integers lengths = skewed_lengths(3000, random);
    lengths.insert(lengths.end(), 2500, 1);
    const SegmentData data = random_data(problem, lengths, 100, random);
    SegmentTensors tensors({problem}, data);
    if (round % 8 < 4) expect_recovery(tensors, data);

    Integers offsets = segment_list(Segments::offsets, data);
    const double share = random.pick({0.002, 0.05, 1.0});
    for (std::int64_t& offset : offsets) {
      if (random.chance(share)) offset = random.integer(-2, data.sizes.entries + 2);
    }
    offsets.back() = -1;
    tensors.list = index_array(DType::i32, offsets);
    const SegmentTruth truth = failed({problem}, data);
    shared_engine().plan(problem).launch(tensors.forward_arguments());
    tensors.expect_forward(truth);
    expect_passes(tensors, truth, truth, Fault::offset,
                  first_bad_offset(offsets, data.sizes.entries));
  }
}

}  // namespace
}  // namespace shapejit::test
