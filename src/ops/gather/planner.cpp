#include "ops/gather/planner.hpp"

#include "ops/gather/brief.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>

namespace shapejit::ops::gather {
namespace {

using Algorithm = Shape::Algorithm;

/// What varies between the candidates. The times are of forward passes in f16 on an H100.
struct Knobs {
  /// 256 were 0 to 4% slower on rows of 32 to 600 bytes, and 4 to 9% slower on scalars.
  std::int64_t threads = 128;
  /// Of one row. With 32, rows of 128 bytes took 114 us for 106; with 8, those of 600, 258 for 242.
  std::int64_t lane_bytes = 16;
  /// Against 32, a gather that hits the L2 took 138 us for 151 (f32). See also `fitted_items`.
  std::int64_t run = 64;
  /// 4 were 1 to 5% slower.
  std::int64_t batch = 8;
  /// The flat kernel takes four times as many. With 1, 2 and 8 there: 99, 93 and 90 us.
  std::int64_t rounds = 2;
  std::int64_t extra_registers = 0;
};

std::int64_t blocks_for(std::int64_t registers, std::int64_t threads) {
  return std::clamp<std::int64_t>(65536 / (round_up(registers, 8) * threads), 1, 16);
}

/// A group spans the whole row where that takes a few warps at most, and else a warp's slab of it.
Shape with_columns(Algorithm algorithm, const Job& job, const Knobs& knobs) {
  Shape shape{.algorithm = algorithm, .vector = widest_vector(job)};
  const std::int64_t vectors = job.reduction.width / shape.vector;
  const std::int64_t vector_bytes = shape.vector * job.value_bytes();
  // With many narrow pieces in a lane, a gradient or an argmax took up to a third longer.
  const bool crowded =
      vector_bytes < 16 && job.value_bytes() == 2 && (job.gradient() || job.writes_marks());
  const std::int64_t most_pieces =
      std::clamp<std::int64_t>(knobs.lane_bytes / (crowded ? 2 : 1) / vector_bytes, 1, 8);
  shape.lanes = ceil_div(vectors, most_pieces);
  shape.pieces = ceil_div(vectors, shape.lanes);
  if (shape.lanes > 96) shape.lanes = ceil_div(shape.lanes, ceil_div(shape.lanes, 32));
  shape.groups = std::max<std::int64_t>(knobs.threads / shape.lanes, shape.lanes > 64 ? 3 : 2);
  // A few more groups fill the last warp.
  while (5 * shape.groups * shape.lanes < 4 * shape.threads()) ++shape.groups;
  return shape;
}

Shape rows_shape(const Job& job, const Knobs& knobs) {
  Shape shape = with_columns(Algorithm::rows, job, knobs);
  const std::int64_t words = shape.pieces * ceil_div(shape.vector * job.operand_bytes(), 4);
  shape.batch = std::clamp<std::int64_t>(knobs.batch * 4 / words, 2, knobs.batch);
  // Staging takes shared memory and registers for each entry of a thread, so there are eight at
  // most. With four, short segments of 64-byte rows took 154 us for 135.
  shape.run = std::min(knobs.run, knobs.run * shape.lanes / 8);
  // A segment that is cut costs a fence and an atomic, so long ones are cut less often. With
  // twice the run, a gather that hits the L2 took 129 us for 141 (f32).
  if (job.reduction.typical_length >= shape.groups * shape.run && shape.lanes >= 16) {
    shape.run = std::min<std::int64_t>(2 * shape.run, 128);
  }
  shape.run = std::max(shape.run, ceil_div(128, shape.groups));
  // Fitted to what ptxas needs without spilling. 16 more changed the time by under 1%.
  const std::int64_t registers = 26 + knobs.extra_registers + shape.batch * words +
                                 shape.accumulator_bytes(job) * 3 / 8 +
                                 shape.run / shape.lanes / 2 + (job.writes_marks() ? 8 : 0) +
                                 (job.value_bytes() == 8 ? 24 : 0);
  shape.blocks = blocks_for(registers, shape.threads());
  return shape;
}

Shape flat_shape(const Job& job, const Knobs& knobs) {
  Shape shape{.algorithm = Algorithm::flat,
              .pieces = job.reduction.width,
              .groups = knobs.threads,
              .rounds = std::min<std::int64_t>(4 * knobs.rounds, 16)};
  const std::int64_t row_bytes = job.reduction.width * job.value_bytes();
  const std::int64_t run = std::clamp<std::int64_t>(4 * knobs.lane_bytes / row_bytes, 1, 32);
  shape.run = std::max(run - run % rows_per_vector(job), rows_per_vector(job));
  while (shape.groups > 32 && shape.groups * shape.run * shape.accumulator_bytes(job) > 32768) {
    shape.groups /= 2;
  }
  const std::int64_t registers = (shape.pieces == 1 ? 32 : 40) + knobs.extra_registers +
                                 shape.run * row_bytes / 4 + (shape.run * row_bytes > 96 ? 8 : 0) +
                                 shape.accumulator_bytes(job) * 3 / 4;
  shape.blocks = blocks_for(registers, shape.threads());
  return shape;
}

Shape spread_shape(const Job& job, const Knobs& knobs) {
  Shape shape = with_columns(Algorithm::spread, job, knobs);
  shape.run = knobs.batch;
  shape.rounds = std::clamp<std::int64_t>(ceil_div(64, shape.groups * shape.run), knobs.rounds, 16);
  shape.blocks = blocks_for(64, shape.threads());
  return shape;
}

Shape packed_shape(const Job& job, const Knobs& knobs) {
  Shape shape{.algorithm = Algorithm::packed,
              .pieces = job.reduction.width,
              .groups = knobs.threads,
              .run = rows_per_vector(job) * std::max<std::int64_t>(knobs.lane_bytes / 16, 1),
              .rounds = 2 * knobs.rounds};
  shape.blocks = blocks_for(48 + 2 * shape.run * shape.pieces, shape.threads());
  return shape;
}

constexpr Knobs variations[] = {
    {},
    {.run = 32, .rounds = 1},
    {.batch = 4, .rounds = 4},
    {.threads = 64},
    {.run = 32, .batch = 4, .rounds = 8},
    {.lane_bytes = 32},
    {.lane_bytes = 8},
    {.threads = 256},
    {.extra_registers = 16},
};

}  // namespace

std::vector<Shape> plan_shapes(const Job& job, std::size_t limit) {
  std::vector<Shape> shapes;
  const auto offer = [&](const Shape& shape) {
    if (shapes.size() < limit && shape.misfit(job).empty() &&
        std::ranges::find(shapes, shape) == shapes.end()) {
      shapes.push_back(shape);
    }
  };
  const auto wide = job.spreads() ? spread_shape : rows_shape;
  const auto narrow = job.spreads() ? packed_shape : flat_shape;
  if (const std::vector<Shape> brief = brief_shapes(job); !brief.empty()) {
    if (brief_leads(job)) offer(brief.front());
    offer(wide(job, {}));
    for (const Shape& shape : brief) offer(shape);
  }
  for (const Knobs& knobs : variations) {
    if (shapes.size() == limit) break;
    if (is_flat(job)) offer(narrow(job, knobs));
    if (!is_flat(job) || &knobs == variations) offer(wide(job, knobs));
  }
  if (shapes.empty()) shapes.push_back(Shape::general_for(job));
  return shapes;
}

}  // namespace shapejit::ops::gather
