// A real lidar scan, which the project does not ship: the voxels of spconv's test data, as an i32
// array of batch, z, y and x. SHAPEJIT_TEST_LIDAR names the .npy file.

#include "fixture.hpp"
#include "harness/npy.hpp"
#include "ops/sparse/sizes.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

namespace shapejit::test {
namespace {

TEST(LidarScan, HasItsKnownOutputsAndPairs) {
  const char* const path = std::getenv("SHAPEJIT_TEST_LIDAR");  // NOLINT(concurrency-mt-unsafe)
  if (path == nullptr) GTEST_SKIP() << "needs the scan: set SHAPEJIT_TEST_LIDAR to its .npy file";
  const ops::HostArray file = harness::read_npy(path);
  const std::vector<int> values = ops::sparse::integers_of("coordinates", file);
  Cloud cloud;
  for (auto row = values.begin(); row != values.end(); row += 4) cloud.emplace_back(row, row + 4);

  const Dims grid = {80, 1600, 1600};
  const std::tuple<SparseRulebook, int, int> answers[] = {
      {{.grid = grid, .kernel = 2}, 67099, 125562},
      {{.grid = grid, .kernel = 3, .stride = 2, .padding = 1}, 136998, 422946},
      {{.grid = grid, .kernel = 3, .submanifold = true}, 125562, 788888}};
  for (const auto& [window, outputs, pairs] : answers) {
    const ReferenceRulebook expected = reference_rulebook(window, cloud, 1);
    EXPECT_EQ(expected.outputs.size(), outputs);
    EXPECT_EQ(flatten(expected.inputs).size(), pairs);
    Layer::built(window, cloud, 1).expect(expected, cloud.size());

    const ops::Sizes sizes = ops::sparse::cloud_sizes(window, {{"coordinates", file}}, {});
    EXPECT_EQ(sizes.at("outputs"), outputs);
    EXPECT_EQ(sizes.at("pairs"), pairs);
  }
}

}  // namespace
}  // namespace shapejit::test
