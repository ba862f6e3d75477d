#include "segment/fixture.hpp"
#include "support/strategies.hpp"

#include <shapejit/engine.hpp>
#include <shapejit/error.hpp>

#include <gtest/gtest.h>

#include <functional>

namespace shapejit::test {
namespace {

constexpr SegmentReduce embedding_bag{.reduce = Reduce::mean,
                                      .width = 100,
                                      .gather = true,
                                      .weighted = true,
                                      .segments = Segments::lengths,
                                      .dtype = DType::f16,
                                      .index_dtype = DType::i64,
                                      .out_dtype = DType::f32,
                                      .padding_index = 1,
                                      .gradient = Gradient::sparse,
                                      .segments_dtype = DType::i32};
constexpr SegmentReduce narrow_max{
    .reduce = Reduce::max, .width = 3, .argmax = SegmentArgmax::compact};
constexpr SegmentReduce plain_bag{.width = 4, .gather = true};

SegmentData skewed_data(const SegmentReduce& problem, std::int64_t entries, std::uint64_t seed) {
  Random random(seed);
  return random_data(problem, skewed_lengths(entries, random), 300, random);
}

void launch_both(const SegmentTensors& tensors) {
  shared_engine().plan(tensors.backward.forward).launch(tensors.forward_arguments());
  shared_engine().plan(tensors.backward).launch(tensors.backward_arguments());
}

void expect_reference(const SegmentTensors& tensors, const SegmentData& data) {
  const SegmentTruth truth = segment_reference(tensors.backward.forward, data);
  tensors.expect_forward(truth);
  tensors.expect_backward(truth);
  EXPECT_TRUE(tensors.read_status().ok()) << tensors.read_status().message();
}

TEST(Launch, RepeatsBitForBit) {
  for (const SegmentReduce& problem : {embedding_bag, plain_bag, SegmentReduce{}}) {
    const std::int64_t entries = (on_gpu() ? 2000000 : 20000) / (problem.width + 3);
    const SegmentTensors tensors({problem}, skewed_data(problem, entries, 1));
    launch_both(tensors);
    const std::vector<std::byte> first = tensors.result_bytes();
    for (int repeat = 0; repeat < scaled(1); ++repeat) {
      if (repeat % 2 == 0) tensors.reset();
      launch_both(tensors);
      EXPECT_TRUE(tensors.result_bytes() == first) << Problem(problem);
    }
  }
}

TEST(Launch, AGraphReplaysBothPassesOnNewData) {
  SegmentData data = skewed_data(embedding_bag, 600, 2);
  const SegmentTensors tensors({embedding_bag}, data);
  const auto forward = shared_engine().plan(embedding_bag);
  const auto backward = shared_engine().plan(Backward{embedding_bag});
  const Graph graph([&](Stream stream) {
    forward.launch(tensors.forward_arguments(), stream);
    backward.launch(tensors.backward_arguments(), stream);
  });
  graph.replay();
  expect_reference(tensors, data);

  for (std::int64_t& segment : data.segment_of) segment = segment / 7 * 7;
  for (std::int64_t& index : data.indices) index %= 11;
  const Integers lengths = segment_list(Segments::lengths, data);
  tensors.list.upload({lengths.begin(), lengths.end()});
  tensors.indices.upload({data.indices.begin(), data.indices.end()});
  tensors.reset();
  graph.replay();
  expect_reference(tensors, data);
}

TEST(Launch, OnePlanServesEveryCountFromNone) {
  for (const Segments form : {Segments::offsets, Segments::lengths, Segments::ends,
                              Segments::sorted_ids, Segments::ids}) {
    for (SegmentReduce problem : {plain_bag, SegmentReduce{}}) {
      problem.segments = form;
      for (const Integers& lengths :
           {Integers{}, Integers{0}, Integers(2100), Integers{1}, Integers{0, 1100, 0}}) {
        SCOPED_TRACE(Problem(problem).to_json() + std::to_string(lengths.size()));
        Random random(lengths.size());
        const SegmentData data = random_data(problem, lengths, 70, random);
        const SegmentTensors tensors({problem}, data);
        launch_both(tensors);
        expect_reference(tensors, data);
      }
    }
  }
}

TEST(Launch, TakesTensorsOneElementPastAlignment) {
  for (const SegmentReduce& problem : {embedding_bag, narrow_max}) {
    const SegmentData data = skewed_data(problem, 700, 3);
    const SegmentTensors tensors({problem}, data, 1);
    launch_both(tensors);
    expect_reference(tensors, data);
  }
}

TEST(Launch, OneTranspositionServesSeveralBackwardPasses) {
  SegmentReduce sum = plain_bag;
  sum.padding_index = 2;
  sum.segments = Segments::lengths;
  SegmentReduce max = sum;
  max.reduce = Reduce::max;
  max.argmax = SegmentArgmax::entry;
  const SegmentTranspose transpose = transpose_of(sum);
  ASSERT_EQ(transpose, transpose_of(max));

  const SegmentData data = skewed_data(sum, 1500, 4);
  const SegmentTensors source({sum}, data);
  const GuardedBuffer transposed(transposed_bytes(transpose, data.sizes));
  const GuardedBuffer workspace(workspace_bytes(transpose, data.sizes));
  shared_engine().plan(transpose).launch({.sizes = data.sizes,
                                          .lengths = source.list.data(),
                                          .indices = source.indices.data(),
                                          .transposed = transposed.data(),
                                          .workspace = workspace.workspace()});
  for (const SegmentReduce& problem : {sum, max}) {
    const SegmentTensors tensors({problem}, data);
    shared_engine().plan(problem).launch(tensors.forward_arguments());
    tensors.indices.fill();  // Sorting them again would now go wrong.
    SegmentBackwardArguments arguments = tensors.backward_arguments();
    arguments.transposed = transposed.data();
    shared_engine().plan(Backward{problem}).launch(arguments);
    expect_reference(tensors, data);
  }
}

std::string refused_field(const std::function<void()>& call) {
  try {
    call();
  } catch (const InputError& error) {
    return error.field();
  }
  return "nothing was refused";
}

TEST(Launch, NamesTheArgumentThatIsWrong) {
  const SegmentTensors tensors({embedding_bag}, skewed_data(embedding_bag, 20, 5));
  const auto forward = [&](const auto& change) {
    SegmentArguments arguments = tensors.forward_arguments();
    change(arguments);
    return refused_field([&] { shared_engine().plan(embedding_bag).launch(arguments); });
  };
  EXPECT_EQ(forward([](auto& all) { all.offsets = std::exchange(all.lengths, nullptr); }),
            "lengths");
  EXPECT_EQ(forward([](auto& all) { all.indices = nullptr; }), "indices");
  EXPECT_EQ(forward([](auto& all) { all.weights = nullptr; }), "weights");
  EXPECT_EQ(forward([](auto& all) { all.y = static_cast<char*>(all.y) + 2; }), "y");
  EXPECT_EQ(forward([](auto& all) { --all.workspace.bytes; }), "workspace");
  EXPECT_EQ(forward([](auto& all) { all.sizes.segments = -1; }), "segments");
  EXPECT_EQ(forward([](auto& all) { all.sizes.rows = std::int64_t{1} << 31; }), "rows");

  SegmentBackwardArguments arguments = tensors.backward_arguments();
  const auto backward = [&] { shared_engine().plan(Backward{embedding_bag}).launch(arguments); };
  arguments.dx_row_count = nullptr;
  EXPECT_EQ(refused_field(backward), "dx_row_count");
  arguments = tensors.backward_arguments();
  arguments.x = nullptr;
  EXPECT_EQ(refused_field(backward), "x");
}

TEST(Problems, NameTheFieldThatIsWrong) {
  const std::pair<Problem, const char*> wrong[] = {
      {SegmentReduce{.width = 0}, "width"},
      {SegmentReduce{.width = std::int64_t{1} << 31}, "width"},
      {SegmentReduce{.width = 4, .row_stride = 3}, "row_stride"},
      {SegmentReduce{.reduce = static_cast<Reduce>(9)}, "reduce"},
      {SegmentReduce{.reduce = Reduce::max, .weighted = true, .nan = Nan::ignore}, "nan"},
      {SegmentReduce{.dtype = DType::i32}, "dtype"},
      {SegmentReduce{.index_dtype = DType::u32}, "index_dtype"},
      {SegmentReduce{.out_dtype = DType::f16}, "out_dtype"},
      {SegmentReduce{.padding_index = 0}, "padding_index"},
      {SegmentReduce{.gather = true, .padding_index = -1}, "padding_index"},
      {SegmentReduce{.gradient = Gradient::sparse}, "gradient"},
      {SegmentReduce{.reduce = Reduce::max, .gather = true, .gradient = Gradient::uncoalesced},
       "gradient"},
      {SegmentTranspose{.gradient = Gradient::uncoalesced}, "gradient"},
      {SegmentReduce{.argmax = SegmentArgmax::entry}, "argmax"},
      {SegmentReduce{.alignment = 3}, "alignment"},
      {SegmentReduce{.segments_dtype = DType::u8}, "segments_dtype"},
      {Backward{embedding_bag, true}, "accumulate"}};
  for (const auto& row : wrong) EXPECT_EQ(refused_field([&] { row.first.validate(); }), row.second);
}

TEST(Problems, RoundTripThroughJson) {
  for (const Problem& problem : {Problem(embedding_bag), Problem(Backward{narrow_max, true}),
                                 Problem(transpose_of(embedding_bag))}) {
    EXPECT_EQ(Problem::from_json(problem.to_json()), problem);
  }
}

TEST(Problems, NeedWorkspaceInProportionToTheirCounts) {
  const SegmentSizes small{1000000, 1000000, 50000};
  const SegmentSizes large{10000000, 10000000, 500000};
  for (const SegmentReduce& problem : {embedding_bag, narrow_max, plain_bag}) {
    EXPECT_LE(workspace_bytes(problem, large), 10 * workspace_bytes(problem, small));
    EXPECT_LE(workspace_bytes(Backward{problem}, large),
              10 * workspace_bytes(Backward{problem}, small));
  }
  const SegmentSizes huge_table{2000000000, small.entries, small.segments};
  EXPECT_EQ(workspace_bytes(Backward{embedding_bag}, huge_table),
            workspace_bytes(Backward{embedding_bag}, small));
}

TEST(Problems, OfEveryWidthHaveASpecializedStrategy) {
  for (std::int64_t width = 1; width < 2000000000; width += 1 + width / 50) {
    for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
      for (const bool gather : {false, true}) {
        const SegmentReduce mean{
            .reduce = Reduce::mean, .width = width, .gather = gather, .dtype = dtype};
        SegmentReduce max = mean;
        max.reduce = Reduce::max;
        max.argmax = SegmentArgmax::entry;
        for (const Problem& problem :
             {Problem(mean), Problem(max), Problem(Backward{mean}), Problem(Backward{max})}) {
          ASSERT_NE(all_strategies(problem, 1).front().algorithm, "general") << problem;
        }
      }
    }
  }
}

}  // namespace
}  // namespace shapejit::test
