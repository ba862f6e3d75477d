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
        {0.0705, 0.024, 0.252, 1.25, 1290, 4.02, 0.0426, 0.00657, 3.93, 0.00157, 2000},   // tile
        {0.0727, 0.0416, 0.251, 0.869, 1320, 4.95, 0.464, 0.00541, 1.75, 0.000378, 925},  // staged
        {0.0705, 0.0493, 0.296, 1.06, 1430, 7.02, 0.116, 0.201, 0.588, 0.000104, 1950},   // looping
        {0.0687, 0.0402, 0.347, 0.541, 513, 2.57, 0.0686, 0.0112, 4.49, 0.00327,
         2280},  // narrow_tile
        {0.0619, 0.0405, 0.119, 1.09, 2260, 1.74, 0.361, 0.0285, 0.327, 0.00528,
         217},  // direct_passes
        {0.0493, 0.0616, 0.195, 0.69, 1100, 4.77, 0.475, 0.0126, 1.65, 0.00279,
         109},  // staged_passes
        {0.0413, 0.0403, 0.324, 1.26, 1670, 6.78, 0.683, 0.00541, 2.29, 0.000315, 924},  // line
    }},
    {{
        {0.0726, 0.0186, 0.252, 1.52, 515, 3.4, 0.0104, 0.00657, 1.54, 0.00221, 1480},    // tile
        {0.0727, 0.0441, 0.267, 0.649, 3610, 5.13, 0.239, 0.0222, 0.355, 0.000436, 141},  // staged
        {0.0763, 0.0459, 0.139, 0.136, 1650, 3.34, 0.485, 0.0675, 0.084, 0.00038, 945},   // looping
        {0.0687, 0.0366, 0.242, 0.381, 2540, 0.216, 0.00433, 0.109, 0.186, 0.00347,
         5210},  // narrow_tile
        {0.0425, 0.0128, 0.348, 1.11, 319, 6.29, 0.191, 0.0456, 0.252, 0.00702,
         217},  // direct_passes
        {0.0273, 0.0564, 0.264, 0.677, 1760, 3.11, 0.306, 0.372, 1.14, 0.00294,
         141},  // staged_passes
        {0.0413, 0.0158, 0.284, 0.869, 1670, 6.78, 0.555, 0.00541, 3.66, 0.000315, 3780},  // line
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
