// Forms of `staged` that few random trials reach.

#include "pool/trial.hpp"
#include "support/environment.hpp"
#include "support/random.hpp"
#include "support/strategies.hpp"

#include <gtest/gtest.h>

namespace shapejit::test {
namespace {

class Boxes : public testing::TestWithParam<Pass> {
 protected:
  /// Under one strategy that separates the axes, if there is any, and one that does not.
  static void check_staged(const Pooling& pooling, Data data) {
    const Trial trial{.pooling = pooling, .pass = GetParam(), .data = data};
    std::vector<Strategy> all = all_strategies(trial.problem());
    std::erase_if(all, [](const Strategy& each) { return each.algorithm != "staged"; });
    ASSERT_FALSE(all.empty()) << trial.describe();
    Random(all.size()).shuffle(all);
    std::vector<Strategy> chosen;
    for (const bool separate : {false, true}) {
      int wanted = scaled(1);
      for (const Strategy& each : all) {
        if ((each.get("separate", 0, 2) > 0) == separate && wanted-- > 0) chosen.push_back(each);
      }
    }
    check(trial, chosen);
  }
};

TEST_P(Boxes, EveryStrategyTakesAdaptiveWindowsThatDoNotDivide) {
  check_staged({.op = PoolOp::max,
                .shape = {2, 6, 17, 23},
                .output_size = 7,
                .dtype = DType::bf16,
                .argmax = Argmax::window},
               Data::special);
  check_staged({.op = PoolOp::max,
                .shape = {2, 16, 5, 13, 6},
                .output_size = {3, 5, 4},
                .layout = Layout::channels_last,
                .nan = Nan::ignore,
                .argmax = Argmax::plane},
               Data::absent);
  check_staged({.op = PoolOp::avg, .shape = {1, 3, 150, 4}, .output_size = {112, 6}}, Data::smooth);
}

TEST_P(Boxes, EveryStrategyEnlargesAnyAxis) {
  const Pooling enlarged[] = {
      {.shape = {2, 4, 1, 8, 8}, .output_size = {2, 4, 4}, .argmax = Argmax::plane},
      {.op = PoolOp::avg,
       .shape = {2, 4, 2, 6, 6},
       .output_size = {4, 3, 3},
       .layout = Layout::channels_last},
      {.op = PoolOp::avg, .shape = {2, 3, 4, 1, 2}, .output_size = {2, 3, 4}}};
  for (const Pooling& pooling : enlarged) {
    check({.pooling = pooling, .pass = GetParam()});
    check_staged(pooling, Data::smooth);
  }
}

TEST_P(Boxes, EveryStrategyTransposesEitherSide) {
  check_staged({.op = PoolOp::avg,
                .shape = {2, 40, 5, 9, 14},
                .kernel = 3,
                .stride = 1,
                .padding = 1,
                .dtype = DType::f16,
                .layout = Layout::channels_last,
                .output_strides = {25200, 630, 126, 14, 1}},
               Data::smooth);
  check_staged({.op = PoolOp::max,
                .shape = {2, 12, 61, 90},
                .kernel = 3,
                .stride = 2,
                .padding = 1,
                .output_strides = {16740, 1, 540, 12},
                .argmax = Argmax::window},
               Data::absent);
}

INSTANTIATE_TEST_SUITE_P(Pool, Boxes, testing::Values(Pass::forward, Pass::backward));

}  // namespace
}  // namespace shapejit::test
