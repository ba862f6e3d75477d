// What a plan does with its launch arguments: alignment, dynamic extents, graphs and huge tensors.

#include "pool/trial.hpp"
#include "support/environment.hpp"
#include "support/strategies.hpp"

#include <shapejit/error.hpp>

#include <gmock/gmock.h>

namespace shapejit::test {
namespace {

constexpr std::array both_layouts{Layout::channels_first, Layout::channels_last};

Pooling stem(Layout layout, std::int64_t batch = 2) {
  return {.shape = {batch, 8, 6, 8},
          .kernel = 3,
          .stride = 2,
          .padding = 1,
          .dtype = DType::f16,
          .layout = layout,
          .argmax = Argmax::window};
}

// A launch may start before the last has ended, but must read and write nothing until then.
TEST(Launches, InOneStreamSeeEachOthersResults) {
  const std::int64_t side = on_gpu() ? 96 : 8;
  const std::int64_t steps = side - 2;
  for (const Layout layout : both_layouts) {
    const MaxPool spread{
        .shape = {1, side, side, side}, .kernel = 3, .stride = 1, .padding = 1, .layout = layout};
    std::vector<float> start(side * side * side);
    start[0] = 1;
    const std::array buffers{DeviceArray<float>(start), DeviceArray<float>(start)};
    const auto plan = shared_engine().plan(spread);
    const Graph graph([&](Stream stream) {
      for (std::int64_t step = 0; step < steps; ++step) {
        plan.launch({.x = buffers[step % 2].data(), .y = buffers[1 - step % 2].data()}, stream);
      }
    });
    graph.replay();
    EXPECT_EQ(std::ranges::count(buffers[0].download(), 1), (steps + 1) * (steps + 1));
  }
}

class Launch : public testing::TestWithParam<Pass> {};

TEST_P(Launch, AnyTensorMayStartOneElementPastAlignment) {
  for (const Layout layout : both_layouts) {
    for (const Tensor tensor : {Tensor::x, Tensor::y, Tensor::argmax, Tensor::dy, Tensor::dx}) {
      Trial trial{.pooling = stem(layout), .pass = GetParam(), .unaligned = tensor};
      check(trial, 1);
      trial.pooling.argmax = Argmax::none;
      check(trial, 1);
    }
  }
}

TEST_P(Launch, AnEmptyBatchDoesNothing) {
  Trial trial{.pooling = stem(Layout::channels_last, 0), .pass = GetParam()};
  check(trial);
  trial.launch_shape = trial.pooling.shape;
  trial.pooling.shape[0] = 4;
  trial.pooling.dynamic = Dynamic::batch;
  check(trial);
}

TEST_P(Launch, TwoHundredBatchSizesNeedAtMostFourKernels) {
  for (const Layout layout : both_layouts) {
    const Engine engine;
    Trial trial{.pooling = stem(layout, 200), .pass = GetParam()};
    trial.pooling.shape = {200, 8, 3, 2};
    trial.pooling.dynamic = Dynamic::batch;
    trial.launch_shape = trial.pooling.shape;
    for (std::int64_t batch = 1; batch <= 200; ++batch) {
      trial.launch_shape[0] = batch;
      const Stage stage(trial);
      stage.launch(*core_of(engine).load(trial.problem()));
      ASSERT_TRUE(stage.is_right()) << trial.describe();
    }
    EXPECT_THAT(engine.counters().loads, testing::AllOf(testing::Ge(1), testing::Le(4)));
  }
}

TEST_P(Launch, OnePlanServesEverySpatialExtent) {
  for (const Layout layout : both_layouts) {
    for (Pooling pooling :
         {stem(layout), Pooling{.op = PoolOp::avg, .output_size = 1, .layout = layout}}) {
      pooling.shape = {3, 8, 24, 33};
      pooling.dynamic = Dynamic::batch_and_spatial;
      for (const Dims& shape : {Dims{}, Dims{1, 8, 1, 1}, Dims{2, 8, 23, 16}, Dims{3, 8, 8, 31}}) {
        check({.pooling = pooling, .pass = GetParam(), .launch_shape = shape});
      }
    }
  }
}

TEST_P(Launch, AShapeOutsideTheDynamicRangeIsRefused) {
  Trial planned{.pooling = stem(Layout::channels_last), .pass = GetParam()};
  planned.pooling.dynamic = Dynamic::batch;
  const auto plan = core_of(shared_engine()).load(planned.problem());
  for (const Dims& shape : {Dims{3, 8, 6, 8}, Dims{2, 4, 6, 8}, Dims{2, 8, 5, 8}, Dims{2, 8, 6}}) {
    Trial other = planned;
    other.pooling.shape = other.launch_shape = shape;
    const Stage stage(other);
    EXPECT_THAT([&] { stage.launch(*plan); },
                testing::Throws<InputError>(testing::Property(&InputError::field, "shape")));
  }
}

TEST_P(Launch, ItIsCapturedInAGraphWithNoWarmUp) {
  const Pooling global{.shape = {1, 2, 160, 160}, .output_size = 1};
  for (const Pooling& pooling : {stem(Layout::channels_first), global}) {
    for (const Tensor unaligned : {Tensor::none, Tensor::y}) {
      const Trial trial{.pooling = pooling, .pass = GetParam(), .unaligned = unaligned};
      SCOPED_TRACE(trial.describe());
      const Stage stage(trial);
      const auto plan = core_of(Engine()).load(trial.problem());
      const Graph graph([&](Stream stream) { stage.launch(*plan, stream); });
      EXPECT_FALSE(stage.is_right()) << "some of the work ran outside the graph";
      for (int replay = 0; replay < 2; ++replay) {
        stage.reset();
        graph.replay();
        EXPECT_TRUE(stage.is_right());
      }
    }
  }
}

class Huge : public Launch {
  void SetUp() override {
    SHAPEJIT_SKIP_WITHOUT_GPU();
    ensure_context();
    if (cuda::free_device_bytes() < std::size_t{14} << 30)
      GTEST_SKIP() << "needs 14 GiB of GPU memory";
  }
};

TEST_P(Huge, EachPlaneKeepsItsConstant) {
  Values planes;
  for (const long double constant : {3, -5, 7}) planes.insert(planes.end(), 1 << 20, constant);
  check({.pooling = {.shape = {2049, 1, 1024, 1024}, .kernel = 2, .dtype = DType::f16},
         .pass = GetParam(),
         .x = planes,
         .copies = 683},
        2);
}

TEST_P(Huge, OffsetsPassThirtyOneBits) {
  constexpr std::int64_t items = 60'000;
  for (const Layout layout : both_layouts) {
    Pooling window = stem(layout);
    Pooling global{.op = PoolOp::avg, .output_size = 1, .dtype = DType::f16, .layout = layout};
    for (Pooling pooling : {window, global}) {
      pooling.shape = {items, 24, 38, 40};
      check({.pooling = pooling, .pass = GetParam(), .copies = items / 3});
    }
  }
}

std::string pass_name(const testing::TestParamInfo<Pass>& info) {
  return info.param == Pass::forward ? "Forward" : "Backward";
}

INSTANTIATE_TEST_SUITE_P(Pass, Launch, testing::Values(Pass::forward, Pass::backward), pass_name);
INSTANTIATE_TEST_SUITE_P(Pass, Huge, testing::Values(Pass::forward, Pass::backward), pass_name);

TEST(HugeForward, OnePlanePassesThirtyTwoBits) {
  SHAPEJIT_SKIP_WITHOUT_GPU();
  constexpr std::int64_t side = 66'000;
  constexpr std::int64_t peak = side * side - 12'345;
  const DeviceArray<std::uint8_t> x(side * side);
  x.upload({200}, peak);
  const MaxPool problem{
      .shape = {1, 1, side, side}, .output_size = 1, .dtype = DType::u8, .argmax = Argmax::plane};
  const DeviceArray<std::uint8_t> y(1);
  const DeviceArray<std::int64_t> argmax(1);
  const GuardedBuffer workspace(workspace_bytes(problem));
  shared_engine().plan(problem).launch(
      {.x = x.data(), .y = y.data(), .argmax = argmax.data(), .workspace = workspace.workspace()});
  EXPECT_EQ(y.download()[0], 200);
  EXPECT_EQ(argmax.download()[0], peak);
}

}  // namespace
}  // namespace shapejit::test
