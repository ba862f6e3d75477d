#include "pool/fused_reference.hpp"
#include "pool/random_trial.hpp"
#include "pool/windows.hpp"
#include "support/dtype.hpp"
#include "support/random.hpp"
#include "support/strategies.hpp"

#include <shapejit/error.hpp>

#include <gmock/gmock.h>

#include <map>

namespace shapejit::test {
namespace {

using At = const Variables&;

constexpr Expression just_x{"", [](At v) { return v[the_x]; }};
constexpr Expression just_y{"", [](At v) { return v[the_y]; }};

// Each `before` is exact in f32 on the values that `quarters` gives, so ties are the reference's.
constexpr Recipe recipes[] = {
    {{"max(x * channel + plane + 0.03125, 0) + input * scalar",
      [](At v) {
        return std::max(v[the_x] * v[channel] + v[plane] + 0.03125L, 0.0L) + v[input] * v[scalar];
      }},
     just_y},
    {just_x,
     {"y * y * channel + output * scalar - plane",
      [](At v) { return v[the_y] * v[the_y] * v[channel] + v[output] * v[scalar] - v[plane]; }}},
    {{"x * channel - plane", [](At v) { return v[the_x] * v[channel] - v[plane]; }},
     {"y + output * channel", [](At v) { return v[the_y] + v[output] * v[channel]; }}},
    {{"x * channel + input", [](At v) { return v[the_x] * v[channel] + v[input]; }},
     {"y * x + before * scalar + input * output",
      [](At v) { return v[the_y] * v[the_x] + v[the_before] * v[scalar] + v[input] * v[output]; }},
     true},
    {just_x, {"y - x", [](At v) { return v[the_y] - v[the_x]; }}, true}};

const Recipe& recipe_of(const Trial& trial) { return recipes[trial.seed % std::size(recipes)]; }

/// Empty where the recipe does not suit the pool, or a window with no tap would give it -inf.
std::optional<Trial> fused_trial(Pass pass, std::uint64_t seed) {
  Trial trial = random_trial(pass, seed);
  Pooling& pooling = trial.pooling;
  const Recipe& recipe = recipe_of(trial);
  if (!is_float(pooling.dtype) || std::ranges::count(pooling.input_strides, 0) > 0) return {};
  if (pooling.op == PoolOp::lp && pooling.p < 1) return {};
  if (pooling.op == PoolOp::max &&
      (pooling.dilation != Dims(1) || pooling.padding.before() != pooling.padding.after())) {
    return {};
  }
  pooling.before = recipe.before.text;
  pooling.after = recipe.after.text;
  pooling.operands = {{"scalar", Per::scalar},
                      {"channel", Per::channel},
                      {"plane", Per::plane},
                      {"input", Per::input},
                      {"output", Per::output}};
  const bool follows = pooling.output_size.empty() || pooling.dynamic != Dynamic::batch_and_spatial;
  if (recipe.keeps_shape && (expected_output_shape(pooling) != pooling.shape || !follows))
    return {};
  return trial;
}

Values quarters(Random& random, std::int64_t count, std::int64_t most) {
  Values values(count);
  for (long double& value : values) value = random.integer(-4 * most, 4 * most) / 4.0L;
  return values;
}

class FusedStage {
 public:
  explicit FusedStage(const Trial& trial) : trial_(trial), pooling_(launched(trial)) {
    Random random(trial.seed);
    FusedInputs values;
    for (std::size_t variable = 0; variable < values.size(); ++variable) {
      values[variable] = quarters(random, element_count(shape_of(variable)), 2);
      inputs_.push_back(place(variable, variable == the_x ? Tensor::x : Tensor::y));
      inputs_.back().write(values[variable]);
      gradients_.push_back(place(variable, Tensor::dx));
    }
    const bool backward = trial.pass == Pass::backward;
    const Values dy = quarters(random, backward ? std::ssize(values[output]) : 0, 2);
    dx_ = quarters(random, pooling_.accumulate ? std::ssize(values[input]) : 0, 2);
    expected_ = fused_reference(pooling_, recipe_of(trial), values, dy, dx_);
    if (pooling_.argmax != Argmax::none) {
      argmax_ = place(output, Tensor::argmax,
                      argmax_dtype(*trial.pooling.problem(Pass::forward).get_if<MaxPool>()));
    }
    if (!backward) return;
    dy_.write(dy);
    y_.write(exact_values(expected_.forward.y));
    if (argmax_) argmax_->write(exact_values(expected_.forward.argmax));
  }

  void check(const Strategy& strategy) const {
    SCOPED_TRACE(trial_.describe() + "\n  " + strategy.to_string());
    const auto plan = core_of(shared_engine()).load(trial_.problem(), strategy);
    const GuardedBuffer workspace(trial_.pooling.workspace_bytes(trial_.pass), 16);
    PoolArguments forward{.x = inputs_[the_x].data(),
                          .y = y_.data(),
                          .argmax = argmax_ ? argmax_->data() : nullptr,
                          .workspace = workspace.workspace(),
                          .shape = trial_.launch_shape};
    for (std::size_t operand = 0; operand < the_x; ++operand)
      forward.operands[operand] = inputs_[operand].data();
    if (trial_.pass == Pass::backward) return check_backward(*plan, forward);
    y_.poison();
    detail::launch(*plan, &forward, nullptr);
    ASSERT_TRUE(y_.holds(expected_.forward.y));
    ASSERT_TRUE(!argmax_ || argmax_->holds(expected_.forward.argmax));
  }

 private:
  void check_backward(const detail::LoadedPlan& plan, PoolArguments forward) const {
    PoolBackwardArguments backward{
        forward.x,         forward.y,     forward.argmax,  dy_.data(), gradients_[the_x].data(),
        forward.workspace, forward.shape, forward.operands};
    const StridedTensor pooled = place(output, Tensor::none, pooled_dtype());
    const GuardedBuffer scratch(trial_.pooling.workspace_bytes(Pass::forward), 16);
    if (trial_.seed % 3 == 0) {
      backward.pooled = forward.pooled = pooled.data();
      forward.workspace = scratch.workspace();
      detail::launch(*core_of(shared_engine())
                          .load(trial_.pooling.problem(Pass::forward), Strategy::general()),
                     &forward, nullptr);
    }
    const std::size_t unwanted = trial_.seed % 11;
    for (std::size_t variable = 0; variable <= the_x; ++variable) {
      gradients_[variable].poison();
      if (variable != the_x && variable != unwanted)
        backward.doperands[variable] = gradients_[variable].data();
    }
    if (!dx_.empty()) gradients_[the_x].write(dx_);
    detail::launch(plan, &backward, nullptr);
    for (std::size_t variable = 0; variable <= the_x; ++variable) {
      if (variable != the_x && variable == unwanted) continue;
      ASSERT_TRUE(gradients_[variable].holds(expected_.gradients[variable]))
          << "\n  of variable " << variable;
    }
  }

  [[nodiscard]] DType pooled_dtype() const {
    return pooling_.op == PoolOp::avg && pooling_.dtype != DType::f64 ? DType::f32 : pooling_.dtype;
  }

  [[nodiscard]] Dims shape_of(std::size_t variable) const {
    const Dims& x = pooling_.shape;
    if (variable >= input) return variable == output ? expected_output_shape(pooling_) : x;
    return {1, 1, variable == scalar ? 1 : variable == channel ? x[1] : x[0] * x[1]};
  }

  [[nodiscard]] StridedTensor place(std::size_t variable, Tensor which,
                                    std::optional<DType> other = {}) const {
    const bool is_wide = variable < input && pooling_.dtype != DType::f64;
    const DType dtype = other.value_or(is_wide ? DType::f32 : pooling_.dtype);
    const Dims shape = shape_of(variable);
    const Dims& given = variable == output ? pooling_.output_strides : pooling_.input_strides;
    const Dims strides =
        given.empty() || variable < input ? dense_strides(shape, pooling_.layout) : given;
    return {dtype, shape, strides, which == trial_.unaligned ? size_of(dtype) : 16, 1};
  }

  static Pooling launched(const Trial& trial) {
    Pooling pooling = trial.pooling;
    if (!trial.launch_shape.empty()) pooling.shape = trial.launch_shape;
    return pooling;
  }

  const Trial& trial_;
  Pooling pooling_;
  std::vector<StridedTensor> inputs_;
  std::vector<StridedTensor> gradients_;
  StridedTensor y_ = place(output, Tensor::y);
  StridedTensor dy_ = place(output, Tensor::dy);
  std::optional<StridedTensor> argmax_;
  Values dx_;
  FusedReference expected_;
};

class Fusion : public testing::TestWithParam<std::size_t> {
 protected:
  /// Runs the recipe under each algorithm, on as many pools as the effort asks.
  static void check_every_algorithm(Pass pass) {
    const std::size_t algorithms = pass == Pass::forward ? 5 : 4;
    std::map<std::string, int> runs;
    const auto is_done = [&] {
      return runs.size() == algorithms &&
             std::ranges::all_of(runs, [](const auto& each) { return each.second == scaled(1); });
    };
    Random random(GetParam());
    const std::uint64_t first = random.integer(0, 1'000'000) * std::size(recipes) + GetParam();
    for (std::uint64_t turn = 0; turn < 4000 && !HasFailure() && !is_done(); ++turn) {
      const std::optional<Trial> trial = fused_trial(pass, first + turn * std::size(recipes));
      if (!trial) continue;
      std::vector<Strategy> strategies = all_strategies(trial->problem());
      random.shuffle(strategies);
      const auto wanted = std::ranges::find_if(
          strategies, [&](const Strategy& each) { return runs[each.algorithm] < scaled(1); });
      if (wanted == strategies.end()) continue;
      ++runs[wanted->algorithm];
      FusedStage(*trial).check(*wanted);
    }
    EXPECT_EQ(runs.size(), algorithms);
  }
};

TEST_P(Fusion, ForwardEveryAlgorithm) { check_every_algorithm(Pass::forward); }
TEST_P(Fusion, BackwardEveryAlgorithm) { check_every_algorithm(Pass::backward); }

INSTANTIATE_TEST_SUITE_P(Recipe, Fusion, testing::Range<std::size_t>(0, std::size(recipes)));

TEST(Expressions, AnEmptyBatchGivesItsOperandsZeros) {
  const Backward problem{AvgPool{.shape = {0, 3, 4},
                                 .kernel = 2,
                                 .before = "x * scale",
                                 .operands = {{"scale", Per::channel}}}};
  const StridedTensor scale(DType::f32, 3, 1, 0, 1);
  const StridedTensor gradient(DType::f32, 3, 1, 0, 1);
  plan_with(problem, Strategy::general())
      .launch({.operands = {scale.data()}, .doperands = {gradient.data()}});
  EXPECT_EQ(gradient.values(), Values(3));
}

TEST(Expressions, PooledIsKeptOnlyWhereASlopeDependsOnY) {
  const auto keeps = [](const char* after) {
    const AvgPool pool{.shape = {1, 1, 4}, .kernel = 1, .after = after};
    const OperandTable table = detail::ProblemAccess::operands(pool);
    const AnyArguments arguments(table, {});
    return std::ranges::count(arguments.operands(), "pooled", &Operand::name) > 0;
  };
  for (const char* after : {"y", "y - x", "(y - x)", "((y - x) + (x > 0) * x)"}) {
    EXPECT_FALSE(keeps(after)) << after;
  }
  for (const char* after : {"(y - x) * x", "y - x > 0", "(y + x) ? x : 0", "y + y * x", "x / y"}) {
    EXPECT_TRUE(keeps(after)) << after;
  }
}

TEST(Expressions, ErrorsNameTheField) {
  const auto expect = [](MaxPool problem, std::string_view field, const std::string& words) {
    problem.shape = {1, 2, 8};
    problem.kernel = 2;
    try {
      static_cast<void>(plan_with(problem, Strategy::general()));
      ADD_FAILURE() << Problem(problem) << " was accepted";
    } catch (const InputError& error) {
      EXPECT_EQ(error.field(), field) << error.what();
      EXPECT_THAT(error.what(), testing::HasSubstr(words));
    }
  };
  expect({.before = "x * scael"}, "before", "scael");
  expect({.before = "y"}, "before", "does not compile");
  expect({.before = "x", .after = "y +"}, "after", "does not compile");
  expect({.before = "max(x, 0"}, "before", "no partner");
  expect({.before = "x); return (x"}, "before", "no partner");
  expect({.after = "y // half"}, "after", "no comment");
  expect({.after = "y\n#include <x>"}, "after", "one expression");
  expect({.after = std::string(4097, 'y')}, "after", "the limit is 4096");
  expect({.after = std::string(65, '(')}, "after", "64 deep");
  expect({.after = "y - x"}, "after", "the shape of x");
  expect({.before = "x + o", .operands = {{"o", Per::output}}}, "before", "per output");
  expect({.dtype = DType::i32, .before = "x"}, "dtype", "floating-point");
  expect({.operands = {{"a = 1, b", Per::scalar}}}, "operands", "no identifier");
  expect({.operands = {{"float", Per::scalar}}}, "operands", "does not compile");
  expect({.operands = {{"dy", Per::scalar}}}, "operands", "taken");
  expect({.operands = {{"a", Per::scalar}, {"a", Per::plane}}}, "operands", "twice");
  expect({.operands = {{"a", Per::scalar}, {"da", Per::plane}}}, "operands", "gradient da");
  expect({.operands = std::vector<PoolOperand>(9)}, "operands", "the limit is 8");
}

TEST(Expressions, OperandsKeepTheirOrderThroughJson) {
  const MaxPool problem{.shape = {1, 2, 8},
                        .kernel = 2,
                        .before = "max(x * z + a,\n0)",
                        .operands = {{"z", Per::channel}, {"a", Per::input}}};
  EXPECT_EQ(Problem::from_json(Problem(problem).to_json()), Problem(problem));
}

}  // namespace
}  // namespace shapejit::test
