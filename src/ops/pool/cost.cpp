#include "ops/pool/planner.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

constexpr double block_cycles = 130;  // Blocks start no faster than this on a multiprocessor.
constexpr double later_kernel_cycles = 4500;

}  // namespace

// bench/cost_model/fit.cpp fits these to timings on an H100. Only the ranking matters, so other
// cards use the same weights.
const WeightTable fitted_weights = {{
    {0.0748, 0.0142, 0.305, 1.25, 765, 4.42, 0.00649, 0.00657, 3.75, 0.000399, 2300},  // tile
    {0.0727, 0.0404, 0.251, 0.767, 1790, 4.24, 0.328, 0.00541, 2.29, 0.000315, 924},   // staged
    {0.0726, 0.0479, 0.305, 1.06, 1470, 4.21, 0.0725, 0.148, 3.44, 0.000104, 2150},    // plane
    {0.0786, 0.025, 0.163, 0.217, 1810, 1.54, 0.26, 0.183, 0.084, 0.000574, 2480},     // cover
    {0.0687, 0.0355, 0.287, 0.437, 1590, 2.83, 0.00433, 0.037, 5.47, 0.00357, 2280},  // narrow_tile
    {0.0654, 0.0283, 0.395, 0.94, 1440, 4.45, 0.191, 0.0456, 0.252, 0.00773, 347},  // direct_passes
    {0.0508, 0.0564, 0.268, 0.94, 1410, 2.98, 0.539, 0.0822, 1.92, 0.0017, 141},    // staged_passes
    {0.0727, 0.0404, 0.251, 0.767, 1790, 4.24, 0.328, 0.00541, 2.29, 0.000315, 924},  // line
}};

/// A soft maximum of what each resource would take alone, plus the cost of starting and draining.
double cost_of(double least_bytes, const ResourceEstimate& estimate, const WeightTable& weights) {
  const Weights& weight = weights[static_cast<std::size_t>(estimate.regime)];
  const double warps = estimate.threads / 32;
  const double resident = std::max(
      1.0,
      std::floor(std::min({32.0, 64 / warps, 2048 / (warps * 8 * std::ceil(estimate.registers / 8)),
                           228 * 1024 / (estimate.shared_bytes + 1024)})));
  const double blocks = std::max(estimate.blocks / multiprocessors, 1.0);
  const double waves = std::max(blocks / resident, 1.0);
  const double bytes = least_bytes / multiprocessors;

  double sum = 0;
  for (const double bound :
       {bytes * weight.memory, blocks * block_cycles, bytes * estimate.traffic * weight.cache,
        blocks * warps * estimate.instructions * weight.issue,
        blocks * warps * estimate.wavefronts * weight.wavefront,
        waves * (estimate.round_trips * weight.round_trip + estimate.instructions * weight.step)}) {
    sum += bound * bound * bound * bound;
  }
  return std::sqrt(std::sqrt(sum)) *
             (1 + (weight.tail + weight.ragged * (std::ceil(waves) - waves)) / waves +
              estimate.registers * weight.bulk) +
         estimate.code * weight.code + weight.start + (estimate.kernels - 1) * later_kernel_cycles;
}

}  // namespace shapejit::ops::pool
