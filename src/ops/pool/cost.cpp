#include "ops/pool/planner.hpp"

#include <algorithm>
#include <cmath>

namespace shapejit::ops::pool {
namespace {

constexpr double block_cycles = 130;  // Blocks start no faster than this on a multiprocessor.
constexpr double later_kernel_cycles = 4500;

/// Clock cycles of one multiprocessor for each unit of a Load.
struct Weights {
  double memory;      ///< Per least byte.
  double cache;       ///< Per byte through the L2.
  double issue;       ///< Per warp instruction.
  double wavefront;   ///< Per turn of the L1 or shared memory.
  double round_trip;  ///< Of a block's lifetime, per wait for memory.
  double step;        ///< Of a block's lifetime, per instruction of a thread.
  double tail;        ///< The share of a wave of blocks that the GPU idles at the ends.
  double ragged;      ///< The share that it loses of what a last wave leaves empty.
  double code;        ///< Per instruction in the kernel.
  double bulk;        ///< The share of its time lost for each register of a thread.
  double start;       ///< Per launch.
};

// bench/cost_model/fit.py fits these to timings on an H100, and has a twin of `cost_of`. Only the
// ranking matters, so other cards use the same weights.
constexpr Weights weights[] = {
    {0.0747, 0.0193, 0.29, 1.2, 1250, 3.61, 0.00721, 0.0106, 4.01, 0.00027, 2250},   // tile
    {0.071, 0.0476, 0.25, 0.753, 2640, 4.3, 0.394, 0.0221, 2.35, 0.000264, 293},     // staged
    {0.0722, 0.0471, 0.261, 1.12, 1360, 5.58, 0.0716, 0.156, 3.34, 0.000115, 2180},  // plane
    {0.081, 0.025, 0.171, 0.28, 1610, 1.16, 0.328, 0.118, 0.125, 0.000492, 2540},    // cover
    {0.0706, 0.0385, 0.328, 0.417, 1020, 1.13, 0.00768, 0.0603, 4.17, 0.00288,
     2550},                                                                         // narrow_tile
    {0.0834, 0.0276, 0.447, 1.05, 1410, 4.07, 0.188, 0.0359, 0.302, 0.00335, 717},  // direct_passes
};

}  // namespace

/// A soft maximum of what each resource would take alone, plus the cost of starting and draining.
double cost_of(double least_bytes, const Candidate& candidate) {
  const Load& load = candidate.load;
  const Weights& weight = weights[static_cast<int>(load.regime)];
  const double warps = load.threads / 32;
  const double resident = std::max(
      1.0,
      std::floor(std::min({32.0, 64 / warps, 2048 / (warps * 8 * std::ceil(load.registers / 8)),
                           228 * 1024 / (load.shared_bytes + 1024)})));
  const double blocks = std::max(load.blocks / multiprocessors, 1.0);
  const double waves = std::max(blocks / resident, 1.0);
  const double bytes = least_bytes / multiprocessors;

  double sum = 0;
  for (const double bound :
       {bytes * weight.memory, blocks * block_cycles, bytes * load.traffic * weight.cache,
        blocks * warps * load.instructions * weight.issue,
        blocks * warps * load.wavefronts * weight.wavefront,
        waves * (load.round_trips * weight.round_trip + load.instructions * weight.step)}) {
    sum += bound * bound * bound * bound;
  }
  return std::sqrt(std::sqrt(sum)) *
             (1 + (weight.tail + weight.ragged * (std::ceil(waves) - waves)) / waves +
              load.registers * weight.bulk) +
         load.code * weight.code + weight.start + (load.kernels - 1) * later_kernel_cycles;
}

}  // namespace shapejit::ops::pool
