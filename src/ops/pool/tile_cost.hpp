#pragma once

#include "ops/pool/tiling.hpp"
#include "support/arithmetic.hpp"

#include <algorithm>
#include <utility>
#include <vector>

/// The tile sizes worth ranking and what a tile costs, for the `tile` and `staged` candidates.
namespace shapejit::ops::pool {

/// The instructions that a fused job's `before` takes for one element of x.
double before_instructions(const Job& job);

/// Those that a thread takes to add up its operands' gradients with its neighbours'.
double summing_instructions(const Job& job, std::int64_t lanes);

/// A few tile sizes for one axis, each with its tiling.
class AxisChoices {
 public:
  AxisChoices(const Job& job, int axis, std::initializer_list<std::int64_t> targets) {
    const AxisTiling unit = axis_tiling(job, axis, 1);
    const std::int64_t extent = tiles_along(unit, job.destinations(axis)) / unit.pitch;
    for (const std::int64_t outputs : targets) {
      const std::int64_t target = std::max<std::int64_t>(outputs / unit.per, 1);
      // The same number of tiles, as even as they can be.
      const std::int64_t size =
          job.dynamic ? std::min(target, extent) : ceil_div(extent, ceil_div(extent, target));
      if (choices_.empty() || choices_.back().first < size) {
        choices_.emplace_back(size, axis_tiling(job, axis, size));
      }
    }
  }

  [[nodiscard]] auto begin() const { return choices_.begin(); }
  [[nodiscard]] auto end() const { return choices_.end(); }

 private:
  std::vector<std::pair<std::int64_t, AxisTiling>> choices_;
};

template <class Visit>
void for_each_tile(const AxisChoices& depths, const AxisChoices& heights, const AxisChoices& widths,
                   const Visit& visit) {
  for (const auto& [depth, d] : depths) {
    for (const auto& [height, h] : heights) {
      for (const auto& [width, w] : widths) visit(TileShape{depth, height, width}, Tiling{d, h, w});
    }
  }
}

inline bool overlaps(const Axis& axis) { return (axis.kernel - 1) * axis.dilation >= axis.stride; }

/// What one tile costs its thread, in instructions, loads, stores and registers.
struct TileCost {
  double instructions;
  double loads;
  double stores;
  double registers;
};

/// `pieces` is the number of accesses that a vector of lanes takes.
TileCost tile_cost(const Job& job, const Tiling& tiling, std::int64_t lanes, double pieces,
                   bool first, bool last, bool scatters = false);

/// The tensors that the job moves on one side.
double tensor_count(const Job& job, bool x_side);

/// The L1 turns of one warp's access to its tiles' sources or destinations in global memory.
double warp_turns(const Job& job, const Tiling& tiling, std::int64_t lanes, std::int64_t chunk,
                  bool source);

}  // namespace shapejit::ops::pool
