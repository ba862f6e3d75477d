#include "segment/fixture.hpp"
#include "support/strategies.hpp"
#include "support/values.hpp"

#include <gtest/gtest.h>

#include <numeric>

namespace shapejit::test {
namespace {

Backward<SegmentReduce> random_problem(Random& random) {
  SegmentReduce problem{
      .reduce = random.pick(
          {Reduce::sum, Reduce::mean, Reduce::sqrt_n, Reduce::max, Reduce::min, Reduce::logsumexp}),
      .width = random.chance(0.4) ? random.integer(1, 8)
                                  : random.pick({12, 16, 17, 32, 48, 64, 100, 101, 128, 300, 520}),
      .gather = random.chance(0.5),
      .segments = random.pick({Segments::offsets, Segments::offsets, Segments::lengths,
                               Segments::ends, Segments::sorted_ids, Segments::ids,
                               Segments::starts, Segments::fixed, Segments::grouped}),
      .dtype = random.pick({DType::f16, DType::bf16, DType::f32, DType::f64}),
      .index_dtype = random.pick({DType::i32, DType::i64}),
      .empty = random.pick({Empty::zero, Empty::identity}),
      .typical_length = random.pick({0, 0, 1, 5000}),
      .alignment = random.pick({16, 16, 16, 16, 4})};
  if (random.chance(0.2)) problem.row_stride = problem.width + random.pick({1, 2, 8});
  if (size_of(problem.dtype) == 2 && random.chance(0.3)) problem.out_dtype = DType::f32;
  const bool statistics = random.chance(0.25);
  if (statistics) {
    std::vector all{Reduce::sum, Reduce::mean,      Reduce::sqrt_n, Reduce::max,
                    Reduce::min, Reduce::logsumexp, Reduce::var,    Reduce::std};
    random.shuffle(all);
    problem.reduce = all[0];
    for (const Reduce reduce : std::span(all).subspan(1, random.pick({1, 2, 3, 7})))
      problem.reduce.push_back(reduce);
  } else if (problem.reduce == Reduce::max || problem.reduce == Reduce::min) {
    problem.nan = random.pick({Nan::propagate, Nan::ignore});
    problem.ties = random.pick({Ties::first, Ties::first, Ties::all, Ties::split});
    problem.argmax =
        random.pick({SegmentArgmax::none, SegmentArgmax::entry, SegmentArgmax::compact});
  }
  if (statistics || problem.reduce <= Reduce::sqrt_n) {
    problem.weighted = random.chance(0.4);
    if (problem.weighted) problem.heads = std::gcd(problem.width, random.pick({1, 2, 8, 600}));
  }
  if (!statistics && problem.reduce != Reduce::logsumexp && random.chance(0.2)) problem.initial = 2;
  problem.segments_dtype = random.pick({problem.index_dtype, DType::i32, DType::i64});
  if (problem.gather) {
    problem.gradient = random.pick({Gradient::dense, Gradient::sparse});
    if (!statistics && problem.reduce <= Reduce::sqrt_n && random.chance(0.3))
      problem.gradient = Gradient::uncoalesced;
    if (random.chance(0.4)) problem.padding_index = random.pick({0, 2, 100000});
  }
  return {problem, problem.gradient == Gradient::dense && random.chance(0.25)};
}

/// Enough to fill several tiles, which hold more entries the narrower the rows are.
std::int64_t entries_for(const SegmentReduce& problem) {
  return (problem.width <= 2 ? 24000 : problem.width <= 8 ? 6000 : 1500) * (on_gpu() ? 3 : 1);
}

void check(const Backward<SegmentReduce>& gradients, std::size_t strategies, std::uint64_t seed) {
  Random random(seed);
  const SegmentReduce& problem = gradients.forward;
  SegmentData data = random_data(problem, skewed_lengths(entries_for(problem), random),
                                 random.pick({3, 200, 2500}), random);
  if (gradients.accumulate) data.old_dx = round_to(problem.dtype, random.reals(data.x.size()));
  check_against_reference(gradients, data, strategies, seed);
}

class RandomProblems : public testing::TestWithParam<int> {};

TEST_P(RandomProblems, AgreeWithTheReference) {
  for (int round = 0; round < scaled(2) && !HasFailure(); ++round) {
    const std::uint64_t seed = 1000 * GetParam() + round;
    Random random(seed);
    check(random_problem(random), round % 4 == 3 ? 3 : 1, seed);
  }
}

INSTANTIATE_TEST_SUITE_P(Segment, RandomProblems, testing::Range(0, 8));

/// Between them, these take every algorithm through every kind of term.
const Backward<SegmentReduce> every_term[] = {
    {{.reduce = Reduce::mean, .width = 1, .segments = Segments::starts, .dtype = DType::f16}},
    {{.reduce = Reduce::max,
      .width = 3,
      .segments = Segments::fixed,
      .argmax = SegmentArgmax::compact}},
    {{.reduce = Reduce::min, .width = 2, .nan = Nan::ignore, .ties = Ties::split}, true},
    {{.reduce = Reduce::max, .width = 64, .dtype = DType::bf16, .argmax = SegmentArgmax::entry}},
    {{.reduce = Reduce::sqrt_n, .width = 20, .weighted = true, .segments = Segments::ids}},
    {{.reduce = Reduce::mean,
      .width = 100,
      .gather = true,
      .weighted = true,
      .segments = Segments::lengths,
      .dtype = DType::f16,
      .index_dtype = DType::i64,
      .out_dtype = DType::f32,
      .padding_index = 1,
      .gradient = Gradient::sparse}},
    {{.reduce = Reduce::mean,
      .width = 24,
      .gather = true,
      .weighted = true,
      .dtype = DType::f16,
      .index_dtype = DType::i64,
      .padding_index = 1,
      .gradient = Gradient::uncoalesced}},
    {{.reduce = Reduce::mean, .width = 8, .gather = true, .segments = Segments::fixed}},
    {{.width = 130,
      .gather = true,
      .segments = Segments::starts,
      .index_dtype = DType::i64,
      .gradient = Gradient::uncoalesced}},
    {{.reduce = Reduce::max, .width = 16, .gather = true, .segments = Segments::sorted_ids}},
    {{.reduce = Reduce::max,
      .width = 4,
      .gather = true,
      .segments = Segments::ends,
      .gradient = Gradient::sparse,
      .ties = Ties::all}},
    {{.reduce = Reduce::min,
      .width = 260,
      .gather = true,
      .segments = Segments::ids,
      .dtype = DType::f64,
      .padding_index = 1,
      .ties = Ties::split}},
    {{.reduce = Reduce::mean, .width = 2, .initial = -3}},
    {{.reduce = Reduce::min, .width = 16, .dtype = DType::f16, .nan = Nan::ignore, .initial = -2}},
    {{.reduce = Reduce::logsumexp, .width = 2, .dtype = DType::bf16}},
    {{.reduce = Reduce::logsumexp,
      .width = 40,
      .gather = true,
      .dtype = DType::f64,
      .padding_index = 100000},
     true},
    {{.reduce = Reduce::std, .width = 2, .empty = Empty::identity}},
    {{.reduce = {Reduce::mean, Reduce::min, Reduce::max, Reduce::std},
      .width = 24,
      .segments = Segments::grouped,
      .dtype = DType::bf16,
      .zero_ties = true}},
    {{.reduce = {Reduce::var, Reduce::logsumexp, Reduce::sqrt_n},
      .width = 6,
      .gather = true,
      .padding_index = 1},
     true},
    {{.reduce = Reduce::mean,
      .width = 48,
      .gather = true,
      .weighted = true,
      .segments = Segments::grouped,
      .dtype = DType::f16,
      .heads = 4}},
    {{.width = 6, .weighted = true, .heads = 2}},
    {{.reduce = Reduce::max, .width = 16, .gather = true, .weighted = true, .dtype = DType::bf16}},
    {{.reduce = {Reduce::mean, Reduce::min, Reduce::logsumexp, Reduce::std},
      .width = 6,
      .weighted = true,
      .segments = Segments::ids,
      .heads = 3}},
    {{.reduce = Reduce::logsumexp, .width = 1, .weighted = true}},
};

class EveryTerm : public testing::TestWithParam<std::size_t> {};

TEST_P(EveryTerm, AgreesWithTheReference) { check(every_term[GetParam()], scaled(3), GetParam()); }

INSTANTIATE_TEST_SUITE_P(Segment, EveryTerm, testing::Range<std::size_t>(0, std::size(every_term)));

}  // namespace
}  // namespace shapejit::test
