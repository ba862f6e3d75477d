#include "segment/fixture.hpp"
#include "support/strategies.hpp"

#include <gtest/gtest.h>

#include <algorithm>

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

TEST(Faults, BadSegmentsAreReportedAndTheNextLaunchWorks) {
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
    shared_engine().plan(problem).launch(tensors.forward_arguments());
    expect_fault(tensors, fault, position);
    shared_engine().plan(Backward{problem}).launch(tensors.backward_arguments());
    expect_fault(tensors, fault, position);

    tensors.list = good;
    shared_engine().plan(problem).launch(tensors.forward_arguments());
    tensors.expect_forward(segment_reference(problem, data));
    EXPECT_TRUE(tensors.read_status().ok());
  }
}

TEST(Faults, ABadIndexIsSkippedAndTheLowestIsReported) {
  for (const Segments form : {Segments::offsets, Segments::ids}) {
    for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{50}, past_i32 + 1}) {
      Random random(3);
      const SegmentReduce problem = bag(form, bad < past_i32 ? DType::i32 : DType::i64);
      SegmentData data = random_data(problem, skewed_lengths(3000, random), 50, random);
      for (const std::int64_t entry : {2900, 700, 701, 1800}) data.indices[entry] = bad;
      const SegmentTruth truth = segment_reference(problem, data);
      const SegmentTensors tensors({problem}, data);
      shared_engine().plan(problem).launch(tensors.forward_arguments());
      tensors.expect_forward(truth);
      expect_fault(tensors, Fault::index, 700);
      shared_engine().plan(Backward{problem}).launch(tensors.backward_arguments());
      tensors.expect_backward(truth);
      expect_fault(tensors, Fault::index, 700);
    }
  }
}

TEST(Faults, AnEmptyTableIsNeverRead) {
  const SegmentReduce problem = bag(Segments::offsets);
  const SegmentData data{.sizes = {0, 2, 1}, .segment_of = {0, 0}, .indices = {0, 0}};
  const SegmentTensors tensors({problem}, data);
  SegmentArguments arguments = tensors.forward_arguments();
  arguments.x = nullptr;
  shared_engine().plan(problem).launch(arguments);
  tensors.expect_forward(segment_reference(problem, data));
  expect_fault(tensors, Fault::index, 0);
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

// After a bad offset, the kernels meet the tiles of an earlier launch. Any access outside a tensor
// fails under ASan, the guard bands or compute-sanitizer.
TEST(Faults, ScrambledSegmentsNeverLeadOutsideTheTensors) {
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
    const auto both_passes = [&] {
      shared_engine().plan(problem).launch(tensors.forward_arguments());
      shared_engine().plan(Backward{problem}).launch(tensors.backward_arguments());
    };
    if (round % 8 < 4) both_passes();

    Integers offsets = segment_list(Segments::offsets, data);
    const double share = random.pick({0.002, 0.05, 1.0});
    for (std::int64_t& offset : offsets) {
      if (random.chance(share)) offset = random.integer(-2, data.sizes.entries + 2);
    }
    offsets.back() = -1;
    tensors.list = index_array(DType::i32, offsets);
    both_passes();
    expect_fault(tensors, Fault::offset, first_bad_offset(offsets, data.sizes.entries));
  }
}

}  // namespace
}  // namespace shapejit::test
