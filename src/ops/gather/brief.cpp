#include "ops/gather/brief.hpp"

#include "support/arithmetic.hpp"

#include <algorithm>
#include <bit>

namespace shapejit::ops::gather {
namespace {

/// A group waits for the longest segment of its warp, and rare long ones are slow.
constexpr std::int64_t longest_typical = 12;

std::int64_t typical_entries(const Job& job) {
  return job.gradient() ? job.reduction.typical_uses : job.reduction.typical_length;
}

bool averages_gradient(const Job& job) {
  return job.gradient() && job.reduction.reduce == device::Reduce::mean;
}

/// Enough for the compiler to spill nothing.
std::int64_t registers_for(const Job& job, const Shape& shape) {
  const std::int64_t slot = shape.pieces * ceil_div(shape.vector * job.operand_bytes(), 4) +
                            (job.gradient() ? 2 : 1) + (averages_gradient(job) ? 2 : 0);
  const std::int64_t elements = shape.vector * shape.pieces;
  const std::int64_t state = elements * (job.real_bytes() + (job.writes_marks() ? 2 : 0)) / 4;
  const bool plain =
      shape.pieces == 1 && job.real_bytes() == 4 && !job.compares() && !job.reduction.floor_at_zero;
  return round_up((plain ? 32 : 48) + shape.batch * slot + state, 8);
}

Shape brief_shape(const Job& job, std::int64_t batch, std::int64_t lane_bytes) {
  Shape shape{.algorithm = Shape::Algorithm::brief, .vector = widest_vector(job), .batch = batch};
  const std::int64_t vectors = job.reduction.width / shape.vector;
  const std::int64_t most_pieces =
      std::min<std::int64_t>(lane_bytes / (shape.vector * job.value_bytes()), 4);
  shape.lanes = ceil_div(vectors, most_pieces);
  shape.pieces = ceil_div(vectors, shape.lanes);
  if (shape.lanes > 64) shape.lanes = ceil_div(shape.lanes, ceil_div(shape.lanes, 32));

  // Smaller blocks waste less of a multiprocessor where few fit.
  const std::int64_t registers = registers_for(job, shape);
  shape.groups = std::min<std::int64_t>((registers > 64 ? 128 : 256) / shape.lanes, 128);
  shape.blocks = std::clamp<std::int64_t>(65536 / (registers * shape.threads()), 1, 16);
  return shape;
}

}  // namespace

std::vector<Shape> brief_shapes(const Job& job) {
  const std::int64_t typical = typical_entries(job);
  if (!job.reduction.trusted || typical > longest_typical) return {};
  // In halves, or where lanes take a division to find, a fourth row with its marks would spill.
  const bool crowded = job.term == device::Term::marked &&
                       (job.value_bytes() == 2 ||
                        !std::has_single_bit(static_cast<std::uint64_t>(job.reduction.width)));
  const std::int64_t batch = std::clamp<std::int64_t>(typical + 1, 2, crowded ? 3 : 4);
  return {brief_shape(job, batch, 16), brief_shape(job, batch == 4 ? 3 : 4, 16),
          brief_shape(job, 2, 32), brief_shape(job, 6, 16)};
}

// On an H100, `rows` took up to 1.9 times as long even on rows of 384 to 1,024 bytes. It won only
// the gradient of an average over overlapping windows: 130 against 136 us for a lidar scan's rows
// of 256 bytes, and 229 against 268 for 512.
bool brief_leads(const Job& job) {
  return !averages_gradient(job) || typical_entries(job) == 1 ||
         job.reduction.width * job.value_bytes() < 256;
}

}  // namespace shapejit::ops::gather
