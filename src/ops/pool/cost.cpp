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
    {0.075, 0.0157, 0.301, 1.22, 696, 4.28, 0.00688, 0.00663, 3.6, 0.000425, 2140},  // tile
    {0.0721, 0.0413, 0.245, 0.873, 2360, 4.94, 0.325, 0.0143, 4.01, 0.000156, 579},  // staged
    {0.0739, 0.0484, 0.272, 0.898, 1450, 4.46, 0.0609, 0.144, 3.44, 0.000101, 1820},  // plane
    {0.079, 0.025, 0.169, 0.205, 1900, 1.5, 0.259, 0.167, 0.0881, 0.000652, 2610},  // cover
    {0.0647, 0.0335, 0.28, 0.551, 2030, 1.78, 0.00443, 0.043, 5.27, 0.00503, 2800},  // narrow_tile
    {0.0532, 0.0225, 0.458, 1.09, 3060, 2.73, 0.229, 0.0526, 0.243, 0.00672, 347},  // direct_passes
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
