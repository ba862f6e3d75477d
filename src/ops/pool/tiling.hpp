#pragma once

#include "jit/kernel_spec.hpp"
#include "ops/pool/job.hpp"
#include "problem/strategy.hpp"

#include <array>
#include <optional>

/// Register tiles, which the `tile` and `staged` algorithms share.
namespace shapejit::ops::pool {

using device::pool::AxisTiling;
using device::pool::Placement;
using Tiling = std::array<AxisTiling, 3>;

/// A tile's size along each axis: whole strides of inputs, or repeats of adaptive windows.
using TileShape = std::array<std::int64_t, 3>;

/// Whether the job's windows repeat soon and are small enough for register tiles.
bool can_tile(const Job& job);

/// Whether its axes can be reduced in separate passes, and there are at least two to reduce.
bool can_separate(const Job& job);

/// The bits of the axes that are no identity.
int window_axes(const Job& job);

AxisTiling axis_tiling(const Job& job, int axis, std::int64_t size);
Tiling tiling_of(const Job& job, const TileShape& shape);

/// The tiling of a pass over the axes in `axes` alone.
Tiling restrict_to(const Tiling& tiling, int axes);

/// The tiles along an axis of `extent` destinations.
std::int64_t tiles_along(const AxisTiling& along, std::int64_t extent);

/// What one tile unrolls into, per lane.
struct Unrolled {
  std::int64_t sources;
  std::int64_t merges;  ///< Going backward, the pairs of an output and a tap.
  std::int64_t destinations;
};

Unrolled unrolled(const Job& job, const Tiling& tiling);

/// Whether a tile compiles quickly.
bool is_bounded(const Job& job, const Tiling& tiling, std::int64_t lanes);

/// Reads `depth`, `height` and `width`, and refuses a job that takes no tiles.
TileShape read_tile_shape(const Job& job, const Strategy& strategy);

/// Adds the constants that `TileFrame` reads.
void add_tile_constants(jit::KernelSpec& kernel, const Job& job, const Tiling& tiling,
                        std::int64_t lanes, Placement source, Placement destination);

}  // namespace shapejit::ops::pool
