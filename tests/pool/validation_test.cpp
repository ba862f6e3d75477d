#include "pool/random_trial.hpp"
#include "pool/windows.hpp"
#include "support/strategies.hpp"

#include <shapejit/error.hpp>

#include <gmock/gmock.h>

#include <cmath>

namespace shapejit::test {
namespace {

using enum PoolOp;

constexpr std::int64_t too_large = std::int64_t{1} << 31;

template <class Call>
void expect_input_error(const Call& call, ErrorCode code, const std::string& field) {
  try {
    call();
    ADD_FAILURE() << "a bad " << field << " was accepted";
  } catch (const InputError& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_EQ(error.field(), field) << error.what();
    EXPECT_THAT(error.what(), testing::HasSubstr("_pool: " + field));
  }
}

/// A shape that is left out is [2, 3, 8, 8].
void expect_refused(const std::string& field, Pooling pooling, Pass pass = Pass::forward) {
  if (pooling.shape.empty()) pooling.shape = {2, 3, 8, 8};
  const Problem problem = pooling.problem(pass);
  SCOPED_TRACE(problem.to_json());
  expect_input_error([&] { problem.validate(); }, ErrorCode::invalid_problem, field);
  expect_input_error([&] { return pooling.workspace_bytes(pass); }, ErrorCode::invalid_problem,
                     field);
}

TEST(Validation, NamesABadShape) {
  const std::int64_t most = too_large - 1;
  for (const Dims& shape :
       {Dims{2, 3}, Dims{1, 1, 2, 2, 2, 2}, Dims{-1, 3, 8}, Dims{2, 3, 0}, Dims{2, 3, too_large},
        Dims{too_large, 3, 8}, Dims{most, most, most, most}}) {
    expect_refused("shape", {.shape = shape, .kernel = 1});
  }
}

TEST(Validation, NamesABadWindow) {
  for (const Dims& bad : {Dims{0}, Dims{-1}, Dims{2, 2, 2}, Dims{too_large}, Dims{2, 0}}) {
    expect_refused("kernel", {.kernel = bad});
    expect_refused("stride", {.kernel = 2, .stride = bad});
    expect_refused("dilation", {.kernel = 1, .dilation = bad});
    expect_refused("output_size", {.output_size = bad});
  }
  for (const Padding& bad : {Padding(-1), Padding({1, 1, 1}), Padding::asymmetric(0, too_large)}) {
    expect_refused("padding", {.kernel = 2, .padding = bad});
  }
  expect_refused("kernel", {});
  expect_refused("kernel", {.kernel = 9});
  EXPECT_THROW((Pooling{.shape = {1, 1, 8}, .kernel = 2, .output_size = 1}
                    .problem(Pass::forward)
                    .validate()),
               InputError);
  EXPECT_THROW(
      (Pooling{.shape = {1, 1, 8}, .kernel = 3, .padding = too_large - 1, .dilation = too_large / 2}
           .problem(Pass::forward)
           .validate()),
      InputError)
      << "a reach past the limit";
}

TEST(Validation, NamesABadOption) {
  for (const double p : {0.0, -1.0, double{NAN}, double{-INFINITY}}) {
    expect_refused("p", {.op = lp, .kernel = 2, .p = p});
  }
  expect_refused("divisor", {.op = avg, .kernel = 2, .divisor = 0});
  expect_refused("dtype", {.op = lp, .kernel = 2, .dtype = DType::i32});
  for (const std::int64_t alignment : {0, -16, 24}) {
    expect_refused("alignment", {.kernel = 2, .alignment = alignment});
  }
}

TEST(Validation, NamesBadStrides) {
  expect_refused("input_strides", {.kernel = 2, .input_strides = {64, 8, 1}});
  expect_refused("input_strides", {.kernel = 2, .input_strides = {INT64_MAX, 64, 8, 1}});
  expect_refused("input_strides", {.kernel = 2, .input_strides = {INT64_MIN, 64, 8, 1}});
  expect_refused("output_strides", {.kernel = 2, .output_strides = {48, 16, 0, 1}});
  expect_refused("output_strides", {.kernel = 2, .output_strides = {48, 16, 3, 1}});
}

TEST(Validation, BackwardRefusesIntegersAndOverlappingGradients) {
  expect_refused("dtype", {.kernel = 2, .dtype = DType::u8}, Pass::backward);
  expect_refused("input_strides", {.kernel = 2, .input_strides = {0, 64, 8, 1}}, Pass::backward);
}

TEST(Validation, ForwardNamesAMissingOrMisalignedArgument) {
  const auto plan =
      shared_engine().plan(MaxPool{.shape = {1, 1, 4}, .kernel = 2, .argmax = Argmax::plane});
  const DeviceArray<char> x(32), y(32), argmax(32);
  const auto expect = [&](const std::string& field, const PoolArguments& arguments) {
    expect_input_error([&] { plan.launch(arguments); }, ErrorCode::invalid_argument, field);
  };
  expect("x", {.y = y.data(), .argmax = argmax.data()});
  expect("y", {.x = x.data(), .argmax = argmax.data()});
  expect("argmax", {.x = x.data(), .y = y.data()});
  expect("x", {.x = x.data() + 2, .y = y.data(), .argmax = argmax.data()});
  expect("argmax", {.x = x.data(), .y = y.data(), .argmax = argmax.data() + 4});
}

TEST(Validation, BackwardNamesAMissingArgument) {
  const Backward problem{MaxPool{.shape = {1, 1, 4}, .kernel = 2, .stride = 1}};
  const auto plan = shared_engine().plan(problem);
  const DeviceArray<float> x(4), y(3), dy(3), dx(4);
  const GuardedBuffer workspace(workspace_bytes(problem));
  const PoolBackwardArguments whole{.x = x.data(),
                                    .y = y.data(),
                                    .dy = dy.data(),
                                    .dx = dx.data(),
                                    .workspace = workspace.workspace()};
  const auto expect = [&](const std::string& field, auto member) {
    PoolBackwardArguments arguments = whole;
    arguments.*member = {};
    expect_input_error([&] { plan.launch(arguments); }, ErrorCode::invalid_argument, field);
  };
  expect("x", &PoolBackwardArguments::x);
  expect("dy", &PoolBackwardArguments::dy);
  expect("dx", &PoolBackwardArguments::dx);
  if (workspace.bytes() > 0) expect("workspace", &PoolBackwardArguments::workspace);
}

TEST(Sizes, OutputShapesMatchTheReference) {
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    Trial trial = random_trial(Pass::forward, seed);
    trial.pooling.op = max;
    const Problem problem = trial.problem();
    if (!trial.launch_shape.empty()) trial.pooling.shape = trial.launch_shape;
    ASSERT_EQ(output_shape(*problem.get_if<MaxPool>(), trial.launch_shape),
              expected_output_shape(trial.pooling))
        << problem;
  }
}

TEST(Sizes, WindowArgmaxLeavesAllOnesFree) {
  const auto type_for = [](std::int64_t taps, Argmax form = Argmax::window) {
    return argmax_dtype({.shape = {1, 1, 70'000}, .kernel = taps, .argmax = form});
  };
  EXPECT_EQ(type_for(255), DType::u8);
  EXPECT_EQ(type_for(256), DType::u16);
  EXPECT_EQ(type_for(65'535), DType::u16);
  EXPECT_EQ(type_for(65'536), DType::u32);
  EXPECT_EQ(type_for(2, Argmax::plane), DType::i64);
  EXPECT_EQ(type_for(2, Argmax::tensor), DType::i64);
}

}  // namespace
}  // namespace shapejit::test
