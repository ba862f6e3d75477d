// NVIDIA's own compiler on the real templates. It needs no GPU, so this program has a plain main.

#include "engine/engine_core.hpp"
#include "problem/problem_kind.hpp"
#include "support/environment.hpp"
#include "support/paths.hpp"
#include "support/random.hpp"

#include <shapejit/error.hpp>
#include <shapejit/manifest.hpp>
#include <shapejit/pool.hpp>
#include <shapejit/segment.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <map>

namespace shapejit::test {
namespace {

using detail::ProblemAccess;

struct Candidate {
  Problem problem;
  Strategy strategy;
};

std::vector<Problem> problems_in(const std::string& folder) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(source_path(folder))) {
    if (entry.path().extension() == ".json") paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  std::vector<Problem> problems;
  for (const std::string& path : paths) {
    for (const NamedProblem& named : Manifest::read(path).problems)
      problems.push_back(named.problem);
  }
  return problems;
}

class Compile : public testing::TestWithParam<const char*> {
 protected:
  /// The strategies of all the problems, by op, pass and algorithm, each list shuffled.
  std::map<std::string, std::vector<Candidate>> by_algorithm(const std::vector<Problem>& problems,
                                                             std::size_t limit) const {
    std::map<std::string, std::vector<Candidate>> families;
    for (const Problem& problem : problems) {
      const detail::ProblemKind& kind = ProblemAccess::kind(problem);
      for (const Strategy& strategy : kind.strategies(problem, limit)) {
        families[std::string(kind.op()).append(kind.pass()).append(strategy.algorithm)].push_back(
            {problem, strategy});
      }
    }
    Random random(target_.architecture);
    for (auto& family : families) random.shuffle(family.second);
    return families;
  }

  /// Returns the bytes that the candidate's kernels spill.
  [[nodiscard]] int compile(const Candidate& candidate) const {
    const auto& [problem, strategy] = candidate;
    SCOPED_TRACE(problem.to_json() + " with " + strategy.to_string());
    int spilled = 0;
    for (const auto& kernel :
         ProblemAccess::kind(problem).program(problem, strategy, target_).kernels) {
      EXPECT_LE(kernel.shared_bytes, target_.shared_memory) << kernel.label;
      try {
        const auto cubin =
            core_of(engine_).store().obtain(core_of(engine_).source(kernel, target_));
        EXPECT_GT(cubin.entry->registers, 0) << "ptxas said nothing of " << kernel.label;
        spilled += cubin.entry->spill_bytes;
      } catch (const Error& error) {
        ADD_FAILURE() << error.what();
      }
    }
    return spilled;
  }

  /// variety.json has the types and options whose instructions differ between architectures.
  void compile_every_algorithm() const {
    auto families = by_algorithm(problems_in("tests/compile"), 256);
    families.merge(by_algorithm(problems_in("bench/workloads"), 256));
    ASSERT_FALSE(families.empty());
    for (const auto& [name, candidates] : families) {
      for (std::size_t i = 0; i < std::min<std::size_t>(scaled(1), candidates.size()); ++i) {
        std::ignore = compile(candidates[i]);
      }
    }
  }

 private:
  Target target_ = Target::parse(GetParam());
  Engine engine_{
      {.cache_dir = "off", .bundles = std::vector<std::string>{}, .nvrtc = real_nvrtc_path()}};
};

TEST_P(Compile, EveryAlgorithm) { compile_every_algorithm(); }

TEST_P(Compile, AFusedGradient) {
  const Backward problem{
      AvgPool{.shape = {8, 16, 9, 9},
              .kernel = 3,
              .stride = 1,
              .padding = 1,
              .dtype = DType::f16,
              .layout = Layout::channels_last,
              .before = "sigmoid(x * a) + pow(x, b)",
              .after = "cbrt(y) * c - before",
              .operands = {{"a", Per::channel}, {"b", Per::input}, {"c", Per::output}}}};
  std::ignore = compile(by_algorithm({problem}, 1).begin()->second.front());
}

class Spills : public Compile {};

// One test, so that the general kernels are compiled once.
TEST_P(Spills, EveryAlgorithmCompilesAndNoDefaultOfTheWorkloadsSpills) {
  compile_every_algorithm();
  const auto families = by_algorithm(problems_in("bench/workloads"), 1);
  ASSERT_FALSE(families.empty());
  for (const auto& [name, candidates] : families) {
    for (std::size_t i = 0; i < std::min<std::size_t>(scaled(2), candidates.size()); ++i) {
      EXPECT_EQ(compile(candidates[i]), 0)
          << candidates[i].problem << " with " << candidates[i].strategy.to_string();
    }
  }
}

// The planner's guess at their registers is a few too low.
TEST_P(Spills, NoneWhereFewerResidentBlocksAvoidThem) {
  const SegmentReduce sum{.width = 96, .dtype = DType::bf16};
  const SegmentReduce odd{.reduce = Reduce::max,
                          .width = 1433,
                          .gather = true,
                          .dtype = DType::bf16,
                          .argmax = SegmentArgmax::compact};
  for (const auto& [name, candidates] : by_algorithm({sum, Backward{odd}}, 1)) {
    EXPECT_EQ(compile(candidates.front()), 0) << name;
  }
}

TEST_P(Spills, NoneWherePowersOrWideIndicesCrowdALargeTeam) {
  for (const std::string fields : {R"("op": "lp_pool", "p": 3, "shape": [1, 128, 700, 700])",
                                   R"("op": "avg_pool", "shape": [2, 136, 4000, 4000])"}) {
    const Problem problem = Problem::from_json(
        "{" + fields + R"(, "output_size": 2, "dtype": "f16", "layout": "channels_last"})");
    EXPECT_EQ(compile(by_algorithm({problem}, 1).begin()->second.front()), 0) << fields;
  }
}

TEST_P(Spills, NoneInAFusedGradient) {
  const Backward problem{
      AvgPool{.shape = {8, 16, 9, 9},
              .kernel = 3,
              .stride = 1,
              .padding = 1,
              .dtype = DType::f16,
              .layout = Layout::channels_last,
              .before = "sigmoid(x * a) + b",
              .after = "cbrt(y) * c - before",
              .operands = {{"a", Per::channel}, {"b", Per::input}, {"c", Per::output}}}};
  EXPECT_EQ(compile(by_algorithm({problem}, 1).begin()->second.front()), 0);
}

std::string target_name(const testing::TestParamInfo<const char*>& info) { return info.param; }

INSTANTIATE_TEST_SUITE_P(For, Compile, testing::Values("sm_75", "sm_120"), target_name);
INSTANTIATE_TEST_SUITE_P(For, Spills, testing::Values("sm_90"), target_name);

}  // namespace
}  // namespace shapejit::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
