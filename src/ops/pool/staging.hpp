#pragma once

#include "ops/pool/tiling.hpp"

#include <optional>

/// How the `staged` algorithm cuts a job into boxes and lays one out in shared memory.
namespace shapejit::ops::pool {

using device::pool::Region;
using device::pool::Staging;

/// What every architecture allows a block.
inline constexpr std::int64_t most_shared_bytes = std::int64_t{64} << 10;

struct BoxRule {
  Tiling tiling;
  std::int64_t lanes;
  std::int64_t channels;  ///< Of the inner plane axis, per box.
  std::int64_t columns;   ///< The most destinations along the width; 0 for no limit.
  bool separate;
  bool direct;          ///< Only the carries between separated passes are in shared memory.
  std::int64_t budget;  ///< The bytes to aim for. The smallest box may take more.
};

struct Boxes {
  Staging staging;
  std::int64_t shared_bytes;
  std::int64_t blocks;
};

/// Whether the channels are innermost on one side and the width is on the other, which a box then
/// holds transposed.
bool is_mixed(const Job& job);

/// Whether the channels lie as boxes need.
bool can_stage(const Job& job);

/// The most neighbouring channels that one access can move on each side that is not transposed.
std::int64_t staged_lanes(const Job& job);

Placement placement_of(const Job& job, const BoxRule& rule, bool x_side);

/// Whether two planes of halves can share each register, in every launch.
bool can_pair_planes(const Job& job);

/// Whether the rule's lanes are planes, as they are in channels first.
inline bool has_plane_lanes(const Job& job, const BoxRule& rule) {
  return rule.lanes > 1 && job.geometry.inner.count == 1;
}

/// The largest even boxes within the budget, for `geometry`, one of the job's launches. They grow
/// along the width first, so that they stay contiguous. Empty if the smallest is too large.
std::optional<Boxes> fit_boxes(const Job& job, const Geometry& geometry, const BoxRule& rule);

/// The bytes of a Carry: what one thread leaves between separated passes for one position.
std::int64_t carry_bytes(const Job& job, std::int64_t lanes);

/// Whether every run of the side's boxes starts and ends on a multiple of 16 bytes.
bool runs_are_aligned(const Job& job, const Tiling& tiling, const Staging& staging, bool x_side,
                      std::int64_t element_bytes);

std::int64_t boxes_per_plane(const Geometry& geometry, const Boxes& boxes);

/// False if the job sums planes, and the workspace has no slot for each of a plane's boxes.
bool has_slots(const Job& job, const Geometry& geometry, const Boxes& boxes);

}  // namespace shapejit::ops::pool
