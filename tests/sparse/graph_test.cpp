#include "fixture.hpp"
#include "support/values.hpp"

#include <gtest/gtest.h>

namespace shapejit::test {
namespace {

constexpr std::int64_t graph_batches = 3;

/// One pooling layer with its rulebook, its outputs and the gradient of its inputs.
struct Stage {
  Stage(const SparsePool& problem, std::int64_t sites, std::int64_t outputs)
      : pool(problem),
        capacity(rulebook_capacity(rulebook_of(pool), sites, graph_batches, outputs)),
        layer(rulebook_of(pool), capacity),
        y(pool.dtype, static_cast<std::size_t>(outputs * pool.channels)),
        dx(pool.dtype, static_cast<std::size_t>(sites * pool.channels)),
        argmax(argmax_bytes(pool, capacity)),
        workspace(
            std::max(workspace_bytes(pool, capacity), workspace_bytes(Backward{pool}, capacity))) {}

  void forward(const SparseRulebookArguments& arguments, const DeviceValues& x,
               Stream stream) const {
    rulebook_plan.launch(arguments, stream);
    forward_plan.launch(
        {layer.rulebook(), x.data(), y.data(), argmax.data(), workspace.workspace()}, stream);
  }

  void backward(const DeviceValues& dy, Stream stream) const {
    backward_plan.launch({.rulebook = layer.rulebook(),
                          .argmax = argmax.data(),
                          .dy = dy.data(),
                          .dx = dx.data(),
                          .workspace = workspace.workspace()},
                         stream);
  }

  /// Checks the stage on the inputs that it really had, and returns its outputs' coordinates.
  [[nodiscard]] Cloud expect(const Cloud& cloud, const DeviceValues& x,
                             const DeviceValues& dy) const {
    const ReferenceRulebook expected = reference_rulebook(rulebook_of(pool), cloud, graph_batches);
    layer.expect(expected, cloud.size());
    const std::vector<double> zeros(cloud.size() * static_cast<std::size_t>(pool.channels));
    expect_values(y, pool.dtype, reference_forward(pool, expected, x.download()));
    expect_values(dx, pool.dtype,
                  reference_backward(pool, expected, x.download(), dy.download(), zeros));
    return expected.outputs;
  }

  SparsePool pool;
  SparseCapacity capacity;
  Layer layer;
  DeviceValues y;
  DeviceValues dx;
  GuardedBuffer argmax;
  GuardedBuffer workspace;
  Plan<SparseRulebook> rulebook_plan = shared_engine().plan(rulebook_of(pool));
  Plan<SparsePool> forward_plan = shared_engine().plan(pool);
  Plan<Backward<SparsePool>> backward_plan = shared_engine().plan(Backward{pool});
};

/// Stacks `second` on a strided maximum, and replays one graph on clouds of several sizes.
void check_stack(SparsePool second) {
  const std::int64_t sites = on_gpu() ? 12000 : 900;
  const SparsePool first{.channels = 8,
                         .grid = {40, 200, 200},
                         .kernel = 3,
                         .stride = 2,
                         .padding = 1,
                         .argmax = SparseArgmax::compact};
  second.channels = first.channels;
  second.grid = output_grid(rulebook_of(first));
  const Stage fine(first, sites, 2 * sites);
  const Stage coarse(second, 2 * sites, 2 * sites);
  const DeviceValues x(first.dtype, fine.dx.size());
  const DeviceValues dy(first.dtype, coarse.y.size());

  SparseRulebookArguments stacked = coarse.layer.arguments();
  stacked.coordinates = fine.layer.out_coordinates.data();
  stacked.count = fine.layer.out_count.data();
  stacked.status = fine.layer.status_pointer();
  const Graph graph([&](Stream stream) {
    fine.forward(fine.layer.arguments(), x, stream);
    coarse.forward(stacked, fine.y, stream);
    coarse.backward(dy, stream);
    fine.backward(coarse.dx, stream);
  });

  Random random(1);
  for (const std::int64_t count : {sites / 3, sites, std::int64_t{5}, std::int64_t{0}, sites / 2}) {
    SCOPED_TRACE(testing::Message() << count << " sites");
    const Cloud cloud = random_cloud(random, first.grid, graph_batches, count, false);
    fine.layer.load(cloud);
    coarse.layer.load({});
    for (const DeviceValues& buffer : {x, fine.y, fine.dx, coarse.y, coarse.dx}) buffer.fill();
    x.upload(random_features(random, first, cloud.size()));
    dy.upload(round_to(first.dtype, random.reals(dy.size())));
    graph.replay();
    static_cast<void>(coarse.expect(fine.expect(cloud, x, coarse.dx), fine.y, dy));
    EXPECT_TRUE(fine.layer.status().ok()) << fine.layer.status().message();
  }
}

TEST(SparseGraph, TwoStridedLayersReplayOnAnyCloud) {
  check_stack({.reduce = SparseReduce::avg, .kernel = 2});
}

TEST(SparseGraph, ASubmanifoldLayerReplaysOnAnyCloud) {
  check_stack({.kernel = 3, .submanifold = true, .argmax = SparseArgmax::compact});
}

TEST(SparseGraph, AGlobalLayerReplaysOnAnyCloud) {
  check_stack({.reduce = SparseReduce::sum, .global = true});
}

}  // namespace
}  // namespace shapejit::test
