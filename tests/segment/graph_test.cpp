// What graph networks need beyond sums: a stable variance, ids that are sorted once, and a softmax.

#include "segment/fixture.hpp"
#include "support/strategies.hpp"
#include "support/values.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

namespace shapejit::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

TEST(Variance, IsStableUnderALargeMean) {
  const SegmentReduce problem{.reduce = {Reduce::var, Reduce::mean}};
  SegmentData data{.sizes = {0, 30003, 2}, .dy = {1, 0, 1, 0}};
  for (int entry = 0; entry < data.sizes.entries; ++entry) {
    data.segment_of.push_back(entry < 3 ? 0 : 1);
    data.x.push_back(10000 + entry % 3);
  }
  const SegmentTensors tensors({problem}, data);
  plan_with(problem, strategy_sample(problem, 1, 0)[0]).launch(tensors.forward_arguments());
  EXPECT_THAT(tensors.y.download(),
              ElementsAre(DoubleNear(2.0 / 3, 1e-7), 10001, DoubleNear(2.0 / 3, 1e-6),
                          DoubleNear(10001, 0.01)));
  data.x[2] = 10005.25;  // Now no f32 holds the mean.
  check_against_reference({problem}, data, 2);
}

TEST(Statistics, RefuseWhatOnlyALoneReductionHas) {
  const Reductions list{Reduce::sum, Reduce::max};
  const std::pair<SegmentReduce, std::string> cases[] = {
      {{.reduce = {Reduce::max, Reduce::max}}, "reduce"},
      {{.reduce = std::initializer_list<Reduce>{}}, "reduce"},
      {{.reduce = Reduce::max, .weighted = true, .argmax = SegmentArgmax::entry}, "argmax"},
      {{.reduce = list, .nan = Nan::ignore}, "nan"},
      {{.reduce = list, .ties = Ties::all}, "ties"},
      {{.reduce = list, .argmax = SegmentArgmax::entry}, "argmax"},
      {{.reduce = Reduce::var, .initial = 1}, "initial"},
      {{.reduce = list, .width = 1 << 30}, "width"},
      {{.width = 6, .weighted = true, .heads = 4}, "heads"},
      {{.width = 6, .heads = 2}, "heads"},
      {{.zero_ties = true}, "zero_ties"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { Problem(each.first).validate(); },
                testing::Throws<InputError>(testing::Property(&InputError::field, each.second)));
  }
}

TEST(Heads, ManyEntriesTakeSeveralRounds) {
  if (!on_gpu()) GTEST_SKIP() << "needs a real GPU";
  const SegmentReduce problem{.width = 32, .gather = true, .weighted = true, .heads = 32};
  Random random(1);
  check_against_reference({problem},
                          random_data(problem, skewed_lengths(400001, random), 50, random), 1);
}

TEST(Grouped, ABadIdFailsEveryLaterLaunch) {
  const Backward<SegmentReduce> gradients{
      {.reduce = {Reduce::sum, Reduce::std}, .segments = Segments::grouped}};
  for (const std::int64_t segments : {2, 100}) {
    const SegmentTensors tensors(gradients, {.sizes = {0, 3, segments},
                                             .segment_of = {segments - 1, segments, segments - 1},
                                             .x = {1, 2, 3}});
    plan_with(gradients.forward, Strategy::general()).launch(tensors.forward_arguments());
    plan_with(gradients, Strategy::general()).launch(tensors.backward_arguments());
    EXPECT_THAT(tensors.y.download(), Each(IsNan()));
    EXPECT_THAT(tensors.dx.download(), Each(IsNan()));
    EXPECT_EQ(tensors.read_status().fault(), Fault::segment_id);
    EXPECT_EQ(tensors.read_status().position(), 1);
  }
}

/// Runs both passes, under the planner's strategy for rank 0 and else the general one, and gives y
/// and dx.
std::pair<std::vector<double>, std::vector<double>> run_softmax(const SegmentSoftmax& problem,
                                                                const SegmentData& data,
                                                                std::size_t rank) {
  SegmentData inputs = data;
  inputs.dy.clear();
  const SegmentTensors tensors(
      {{.width = problem.width, .segments = problem.segments, .dtype = problem.dtype}}, inputs);
  const DeviceValues y(problem.dtype, data.x.size());
  const DeviceValues dy(problem.dtype, data.dy);
  const Backward gradients{problem};
  const GuardedBuffer workspace(workspace_bytes(problem, data.sizes));
  const GuardedBuffer backward_workspace(workspace_bytes(gradients, data.sizes));

  SegmentArguments forward = tensors.forward_arguments();
  forward.y = y.data();
  forward.workspace = workspace.workspace();
  plan_with(problem, rank == 0 ? strategy_sample(problem, 1, 0)[0] : Strategy::general())
      .launch(forward);
  SegmentBackwardArguments backward = tensors.backward_arguments();
  backward.y = y.data();
  backward.dy = dy.data();
  backward.workspace = backward_workspace.workspace();
  plan_with(gradients, rank == 0 ? strategy_sample(gradients, 1, 0)[0] : Strategy::general())
      .launch(backward);
  return {y.download(), tensors.dx.download()};
}

TEST(Softmax, IsRightAtTheEndsOfTheRange) {
  const double inf = HUGE_VAL;
  const SegmentData data{.sizes = {0, 9, 6},
                         .segment_of = {0, 0, 2, 2, 3, 3, 4, 4, 5},
                         .x = {3e38, 3e38, -inf, -1e30, -inf, -inf, inf, 5, NAN},
                         .dy = {1, 3, 1, 3, 1, 3, 1, 3, 1}};
  const auto [y, dx] = run_softmax({}, data, 0);
  EXPECT_THAT(y, ElementsAre(0.5, 0.5, 0, 1, 0, 0, 1, 0, IsNan()));
  EXPECT_THAT(dx, ElementsAre(-0.5, 0.5, 0, 0, 0, 0, 0, 0, IsNan()));
}

TEST(Softmax, ABadIdMakesEveryResultNan) {
  const SegmentData data{
      .sizes = {0, 3, 2}, .segment_of = {0, 2, 1}, .x = {1, 2, 3}, .dy = {1, 2, 3}};
  const auto [y, dx] = run_softmax({.segments = Segments::ids}, data, 1);
  EXPECT_THAT(y, Each(IsNan()));
  EXPECT_THAT(dx, Each(IsNan()));
}

class RandomSoftmax : public testing::TestWithParam<SegmentSoftmax> {};

TEST_P(RandomSoftmax, AgreesWithTheFormula) {
  const SegmentSoftmax& problem = GetParam();
  Random random(problem.width);
  SegmentData data =
      random_data({.width = problem.width, .segments = problem.segments, .dtype = problem.dtype},
                  skewed_lengths(40000 / (problem.width + 1), random), 0, random);
  data.dy = round_to(problem.dtype, random.reals(data.x.size()));
  for (double& score : data.x) score = random.chance(0.0002) ? random.pick({40.0, -40.0}) : score;
  const auto each_value = [&](const auto& visit) {
    for (std::int64_t at = 0; at < std::ssize(data.x); ++at) {
      const std::int64_t segment = data.segment_of[at / problem.width];
      if (segment >= 0 && segment < data.sizes.segments)
        visit(at, segment * problem.width + at % problem.width);
    }
  };
  for (std::size_t rank = 0; rank < 2; ++rank) {
    const auto results = run_softmax(problem, data, rank);
    std::vector<double> sums(data.sizes.segments * problem.width);
    std::vector<double> products(sums.size());
    each_value([&](std::int64_t at, std::int64_t out) {
      sums[out] += std::exp(data.x[at]);
      products[out] += results.first[at] * data.dy[at];
    });
    std::vector<double> y(data.x.size());
    std::vector<double> dx(data.x.size());
    each_value([&](std::int64_t at, std::int64_t out) {
      y[at] = std::exp(data.x[at]) / sums[out];
      dx[at] = results.first[at] * (data.dy[at] - products[out]);
    });
    for (std::size_t at = 0; at < y.size(); ++at) {
      ASSERT_NEAR(results.first[at], y[at], sum_tolerance(problem.dtype, y[at], y[at])) << at;
      ASSERT_NEAR(results.second[at], dx[at], sum_tolerance(problem.dtype, dx[at], 2 * y[at]))
          << at;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Segment, RandomSoftmax,
                         testing::Values(SegmentSoftmax{1}, SegmentSoftmax{36, Segments::starts},
                                         SegmentSoftmax{2, Segments::fixed, DType::bf16},
                                         SegmentSoftmax{8, Segments::grouped},
                                         SegmentSoftmax{3, Segments::lengths, DType::f16},
                                         SegmentSoftmax{70, Segments::ids, DType::f64}));

}  // namespace
}  // namespace shapejit::test
