#include "fixture.hpp"

#include <shapejit/error.hpp>

#include <gtest/gtest.h>

namespace shapejit::test {
namespace {

constexpr std::int64_t largest = 0x7fffffff;

/// The field that an InputError blames.
template <class Call>
std::string culprit(const Call& call) {
  try {
    static_cast<void>(call());
  } catch (const InputError& error) {
    EXPECT_NE(std::string(error.what()).find(error.field()), std::string::npos) << error.what();
    return error.field();
  }
  return "nothing";
}

std::string invalid_field(const Problem& problem) {
  return culprit([&] { problem.validate(); });
}

TEST(SparseProblem, ImpossibleWindowsNameTheirField) {
  const std::pair<SparseRulebook, const char*> cases[] = {
      {{.kernel = 2}, "grid"},
      {{.grid = {2, 2, 2, 2, 2}, .kernel = 2}, "grid"},
      {{.grid = {4, 0}, .kernel = 1}, "grid"},
      {{.grid = largest + 1, .kernel = 1}, "grid"},
      {{.grid = {largest, largest, largest}, .kernel = 1}, "grid"},
      {{.grid = 8}, "kernel"},
      {{.grid = 8, .kernel = 9}, "kernel"},
      {{.grid = {8, 8, 8}, .kernel = {2, 2}}, "kernel"},
      {{.grid = {200000, 200000}, .kernel = 100000, .stride = 1}, "kernel"},
      {{.grid = 8, .kernel = 2, .stride = 0}, "stride"},
      {{.grid = 8, .kernel = 2, .padding = -1}, "padding"},
      {{.grid = 8, .kernel = 1, .padding = largest}, "padding"},
      {{.grid = 8, .kernel = 3, .dilation = largest}, "dilation"},
      {{.grid = 8, .kernel = 2, .submanifold = true}, "kernel"},
      {{.grid = 8, .kernel = 3, .stride = 2, .submanifold = true}, "stride"},
      {{.grid = 8, .kernel = 3, .padding = 2, .submanifold = true}, "padding"},
      {{.grid = 8, .kernel = 3, .padding = 1, .submanifold = true}, "nothing"},
      {{.grid = 8, .kernel = 2, .global = true}, "kernel"},
      {{.grid = 8, .submanifold = true, .global = true}, "submanifold"}};
  for (const auto& [window, field] : cases) {
    EXPECT_EQ(invalid_field(window), field) << Problem(window);
    EXPECT_EQ(invalid_field(Backward{with_window({.channels = 1}, window)}), field);
  }
}

TEST(SparseProblem, ImpossibleFeaturesNameTheirField) {
  const std::pair<SparsePool, const char*> cases[] = {
      {{.channels = 0}, "channels"},
      {{.channels = largest}, "channels"},
      {{.channels = 4, .spconv = SpconvLayout::pair_fwd}, "spconv"},
      {{.channels = 4, .dtype = DType::i32}, "dtype"},
      {{.reduce = SparseReduce{7}, .channels = 4}, "reduce"},
      {{.channels = 4, .alignment = 12}, "alignment"},
      {{.reduce = SparseReduce::avg, .channels = 4, .floor_at_zero = true}, "floor_at_zero"},
      {{.reduce = SparseReduce::sum, .channels = 4, .argmax = SparseArgmax::compact}, "argmax"}};
  for (const auto& [features, field] : cases) {
    const SparsePool pool = with_window(features, {.grid = 8, .kernel = 2});
    EXPECT_EQ(invalid_field(pool), field);
    EXPECT_EQ(invalid_field(SparseUnpool{pool}), field);
  }
  EXPECT_EQ(invalid_field(SpconvRulebook{}), "spconv");
}

TEST(SparseProblem, EveryKindRoundTripsThroughJson) {
  const SparsePool pool{.channels = 6,
                        .grid = {9, 8},
                        .kernel = {3, 2},
                        .stride = 2,
                        .padding = Padding::asymmetric({1, 0}, {0, 1}),
                        .dtype = DType::bf16,
                        .floor_at_zero = true,
                        .argmax = SparseArgmax::compact};
  const SparsePool imported{.channels = 2, .spconv = SpconvLayout::indice_pairs_k2n};
  for (const Problem& problem :
       {Problem(pool), Problem(Backward{pool, true}), Problem(SparseUnpool{pool}),
        Problem(rulebook_of(pool)), Problem(imported), Problem(SpconvRulebook{imported.spconv})}) {
    EXPECT_EQ(Problem::from_json(problem.to_json()), problem);
  }
}

TEST(SparseSizes, FollowFromTheCapacity) {
  const SparseRulebook window{.grid = {80, 1600, 1600}, .kernel = 3, .stride = 2, .padding = 1};
  EXPECT_EQ(output_grid(window), (Dims{40, 800, 800}));
  EXPECT_EQ(rulebook_capacity(window, 1000, 2), (SparseCapacity{1000, 2, 8000, 8000}));
  EXPECT_EQ(rulebook_capacity(window, 1000, 2, 1500), (SparseCapacity{1000, 2, 1500, 8000}));
  EXPECT_EQ(rulebook_capacity({.grid = {6, 6}, .kernel = 2}, 1000, 2).outputs, 18);
  EXPECT_EQ(rulebook_capacity({.grid = {6, 6}, .kernel = 3, .submanifold = true}, 10, 2),
            (SparseCapacity{10, 2, 10, 90}));
  EXPECT_EQ(rulebook_capacity({.grid = 6, .global = true}, 1, 7), (SparseCapacity{1, 7, 7, 1}));
}

TEST(SparseSizes, MemoryFollowsTheSitesAndNotTheGrid) {
  for (const std::int64_t edge : {100, 1'000'000}) {
    for (const bool submanifold : {false, true}) {
      for (const std::int64_t sites : {10'000, 10'000'000}) {
        const SparseRulebook window{.grid = {edge, edge, edge},
                                    .kernel = 3,
                                    .stride = submanifold ? 1 : 2,
                                    .submanifold = submanifold};
        const SparseCapacity capacity = rulebook_capacity(window, sites, 8);
        EXPECT_LT(rulebook_bytes(capacity) + workspace_bytes(window, capacity), 500 * sites);
      }
    }
  }
}

TEST(SparseSizes, LimitsAreRefused) {
  const SparseRulebook window{.grid = {largest, largest}, .kernel = 2, .stride = 1};
  const auto blamed = [&](std::int64_t sites, std::int64_t batches, std::int64_t outputs) {
    return culprit([&] { return rulebook_capacity(window, sites, batches, outputs); });
  };
  EXPECT_EQ(blamed(largest / 4, 4, 1), "nothing");
  EXPECT_EQ(blamed(largest / 4 + 1, 4, 1), "sites");
  EXPECT_EQ(blamed(-1, 1, 1), "sites");
  EXPECT_EQ(blamed(1, 5, 1), "batches");
  EXPECT_EQ(blamed(1, -1, 1), "batches");
  EXPECT_EQ(blamed(1, 1, -1), "outputs");
  EXPECT_EQ(culprit([] { return rulebook_capacity(SpconvRulebook{}, 1, 1, 27, largest / 26); }),
            "columns");
}

TEST(SparseArguments, MissingOrSmallMemoryIsRefusedByName) {
  const SparsePool pool{.channels = 4, .grid = 9, .kernel = 2, .argmax = SparseArgmax::compact};
  const Layer layer = Layer::built(rulebook_of(pool), {{0, 1}, {0, 5}}, 1);
  const auto building = [&](const auto& change) {
    SparseRulebookArguments arguments = layer.arguments();
    change(arguments);
    return culprit([&] { shared_engine().plan(rulebook_of(pool)).launch(arguments); });
  };
  EXPECT_EQ(building([](auto& given) { given.coordinates = nullptr; }), "coordinates");
  EXPECT_EQ(building([](auto& given) { given.rulebook.data = nullptr; }), "rulebook");
  EXPECT_EQ(building([](auto& given) { --given.rulebook.bytes; }), "rulebook");
  EXPECT_EQ(building([](auto& given) { --given.rulebook.capacity.pairs; }), "pairs");
  EXPECT_EQ(building([](auto& given) { --given.workspace.bytes; }), "workspace");

  const GuardedBuffer rows(256);
  void* const some = rows.data();
  const Rulebook& rulebook = layer.rulebook();
  const auto launching = [&]<class P>(const P& problem, const typename P::Arguments& arguments) {
    return culprit([&] { shared_engine().plan(problem).launch(arguments); });
  };
  EXPECT_EQ(launching(pool, {rulebook, nullptr, some, some}), "x");
  EXPECT_EQ(launching(pool, {rulebook, some, some, nullptr}), "argmax");
  EXPECT_EQ(launching(pool, {rulebook, some, some, some}), "workspace");
  EXPECT_EQ(launching(Backward{pool}, {.rulebook = rulebook, .dy = some, .dx = some}), "argmax");
  EXPECT_EQ(launching(SparseUnpool{pool}, {.rulebook = rulebook, .x = some}), "y");
}

}  // namespace
}  // namespace shapejit::test
