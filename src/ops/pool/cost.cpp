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
const std::array<WeightTable, 2> fitted_weights = {{
    {{
        {0.0705, 0.024, 0.252, 1.25, 1560, 4.02, 0.0104, 0.00657, 4.32, 0.00173, 1820},   // tile
        {0.0727, 0.0416, 0.235, 0.869, 1280, 4.37, 0.464, 0.00541, 1.92, 0.000387, 925},  // staged
        {0.0705, 0.0493, 0.296, 1.06, 1470, 6.62, 0.0725, 0.237, 2.41, 0.000104, 2150},   // looping
        {0.0687, 0.0402, 0.347, 0.51, 821, 4.11, 0.00693, 0.0232, 4.36, 0.00347,
         2280},  // narrow_tile
        {0.0619, 0.0405, 0.304, 0.992, 731, 4.45, 0.397, 0.0456, 0.838, 0.00639,
         347},  // direct_passes
        {0.0508, 0.0598, 0.177, 0.886, 822, 4.77, 0.617, 0.0516, 1.27, 0.00201,
         226},  // staged_passes
        {0.0413, 0.0403, 0.334, 1.26, 1670, 6.78, 0.683, 0.00541, 2.29, 0.000315, 924},  // line
    }},
    {{
        {0.0726, 0.0116, 0.252, 1.38, 322, 3.09, 0.00649, 0.00657, 1.69, 0.00201, 2370},  // tile
        {0.0727, 0.0441, 0.259, 0.59, 3280, 5.13, 0.232, 0.00541, 0.481, 0.000616, 226},  // staged
        {0.0786, 0.0393, 0.135, 0.136, 1810, 2.2, 0.416, 0.114, 0.084, 0.000706, 706},    // looping
        {0.0687, 0.0355, 0.258, 0.21, 2310, 0.553, 0.00433, 0.0145, 1.29, 0.00357,
         4740},  // narrow_tile
        {0.0151, 0.0345, 0.154, 1.11, 319, 4.9, 0.278, 0.0456, 0.403, 0.0085,
         217},  // direct_passes
        {0.0273, 0.0564, 0.247, 0.83, 1710, 3.11, 0.259, 0.483, 0.711, 0.00294,
         141},  // staged_passes
        {0.0413, 0.0158, 0.284, 0.869, 1670, 6.78, 0.427, 0.00541, 3.66, 0.000315, 3780},  // line
    }},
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
