// An embedding bag: the mean of the table rows that each bag names.

#include "device_vector.hpp"

#include <shapejit/shapejit.hpp>

#include <cstdint>

int main() try {
  const DeviceVector<float> table{1, 10, 2, 20, 3, 30, 4, 40};
  const DeviceVector<std::int32_t> indices{0, 2, 3};
  const DeviceVector<std::int32_t> offsets{0, 2, 2, 3};  // The second bag is empty.
  const DeviceVector<float> bags(6);
  const DeviceVector<shapejit::Status> status{shapejit::Status{}};

  // The width is compiled in. The counts are not, so one plan serves every batch.
  const shapejit::Engine engine;
  const shapejit::SegmentReduce bag{.reduce = shapejit::Reduce::mean, .width = 2, .gather = true};
  const shapejit::SegmentSizes sizes{.rows = 4, .entries = 3, .segments = 3};
  const DeviceVector<std::byte> scratch(shapejit::workspace_bytes(bag, sizes));
  engine.plan(bag).launch({.sizes = sizes,
                           .x = table.data(),
                           .offsets = offsets.data(),
                           .indices = indices.data(),
                           .y = bags.data(),
                           .workspace = {scratch.data(), scratch.size()},
                           .status = status.data()});

  // A bad index is never followed. It is reported here.
  const shapejit::Status outcome = status.download().front();
  if (!outcome.ok()) throw std::runtime_error(outcome.message());
  print("bags", bags);  // 2 20 0 0 4 40
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
