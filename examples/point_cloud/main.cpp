// Max pooling over the occupied voxels of a point cloud.

#include "device_vector.hpp"

#include <shapejit/shapejit.hpp>

#include <algorithm>
#include <cstdint>

int main() try {
  // Three sites, each as batch, z, y, x, with two features.
  const DeviceVector<std::int32_t> coordinates{0, 6, 6, 6, 0, 0, 0, 1, 0, 1, 1, 0};
  const DeviceVector<float> features{5, 6, 1, -2, 3, -4};
  const shapejit::Engine engine;
  const shapejit::SparsePool pool{.channels = 2, .grid = {8, 8, 8}, .kernel = 2};

  // The rulebook says which sites each output pools. It then serves any features.
  const shapejit::SparseRulebook windows = rulebook_of(pool);
  const shapejit::SparseCapacity capacity = rulebook_capacity(windows, /*sites=*/3, /*batches=*/1);
  const DeviceVector<std::byte> rules(rulebook_bytes(capacity));
  const DeviceVector<std::byte> scratch(
      std::max(workspace_bytes(windows, capacity), workspace_bytes(pool, capacity)));
  const shapejit::Rulebook rulebook{rules.data(), rules.size(), capacity};
  const shapejit::Workspace workspace{scratch.data(), scratch.size()};
  const std::int64_t outputs = build_rulebook(
      engine.plan(windows),
      {.coordinates = coordinates.data(), .rulebook = rulebook, .workspace = workspace});

  const DeviceVector<float> pooled(outputs * pool.channels);
  engine.plan(pool).launch(
      {.rulebook = rulebook, .x = features.data(), .y = pooled.data(), .workspace = workspace});
  print("pooled", pooled);  // 3 -2 5 6
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
